"""Letting people in who wrote to the bot. The codes themselves are kept by `chat.pairing`."""
