"""The program and its home, from inside a conversation."""
