"""Signal, through a signal-cli daemon."""

import re

from famulus.core.platforms import Limits, Manifest, Variable


def spelled(id: str) -> str:
    """A phone number as `+` and digits, and a UUID in lower case."""
    return "+" + re.sub(r"\D", "", id) if re.fullmatch(r"\+?[\d ().-]{5,24}", id) else id.lower()


MANIFEST = Manifest(
    "signal",
    "Signal",
    "famulus.channels.signal.channel:Signal",
    variables=(
        Variable("SIGNAL_HTTP_URL", "The daemon's address, such as http://127.0.0.1:8080"),
        Variable("SIGNAL_ACCOUNT", "The bot's phone number, with its country code"),
    ),
    steps=(
        "Install signal-cli, and register a number with it, or link it to your phone: signal-cli link -n Famulus",
        "Keep this running: signal-cli -a NUMBER daemon --http 127.0.0.1:8080 --receive-mode on-connection",
    ),
    abilities=("groups", "files", "typing", "catch_up", "standalone"),
    # Signal's apps drop a message of more than 2,048 bytes, though they confirm its delivery.
    limits=Limits(
        text=2000, unit="bytes", caption=2000, download_bytes=50 * 2**20, per_second=2, messages_per_hour=240
    ),
    chat_pattern=r"group:[\w+/=-]+|\+\d+|[0-9a-f-]{36}",
    user_id=spelled,
    tested_against="A fake of signal-cli's daemon",
)
