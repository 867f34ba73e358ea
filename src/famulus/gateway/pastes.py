"""A chat app cuts a long paste into several messages. They are made one request again, as an album's parts are."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from famulus.core.channel import Incoming
from famulus.core.platforms import Limits, measure
from famulus.engine.dispatch import is_command

PASTE_SECONDS = 2.0
"""How long the rest of a paste is waited for."""
_NEARLY_FULL = 0.8  # apps cut at the last line break or space before the limit
_ALBUM = "paste:"


class Pastes:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._unfinished: dict[tuple[str, str, str], tuple[str, float]] = {}
        """By chat, thread and sender: the album, and until when it takes more."""

    def marked(self, message: Incoming) -> Incoming:
        """With an `album`, if it is a part of a paste."""
        if message.album or message.media or message.button or message.untrusted:
            return message
        now, sender = time.monotonic(), (message.chat, message.thread, message.user)
        self._unfinished = {other: paste for other, paste in self._unfinished.items() if paste[1] > now}
        album, _ = self._unfinished.pop(sender, ("", 0))
        if is_command(message.text):  # such as /stop
            album = ""
        if may_go_on(message, self._limits):
            album = album or f"{_ALBUM}{message.id}"
            self._unfinished[sender] = album, now + PASTE_SECONDS
        return replace(message, album=album) if album else message


def is_part(message: Incoming) -> bool:
    return message.album.startswith(_ALBUM)


def may_go_on(message: Incoming, limits: Limits) -> bool:
    return measure(message.text, limits.unit) >= _NEARLY_FULL * limits.text


def joined(parts: Sequence[Incoming], limits: Limits) -> str:
    """A part that is exactly full was cut wherever the limit fell. Any other ends its line."""
    text = ""
    for part in parts[:-1]:
        is_full = measure(part.text, limits.unit) == limits.text
        text += part.text if is_full else f"{part.text}\n"
    return text + parts[-1].text
