"""Files on their way into or out of a chat."""

import asyncio
import mimetypes
import os
from pathlib import Path
from typing import NamedTuple

from famulus.core.home import Home
from famulus.core.messages import Attachment
from famulus.support.files import write_atomically


def media_type_of(name: str) -> str:
    guessed, packing = mimetypes.guess_type(name)
    if name.lower().endswith((".ogg", ".oga", ".opus")):
        return "audio/ogg"
    return guessed if guessed and not packing else "application/octet-stream"


def opus_seconds(data: bytes) -> float:
    """0 unless it is Ogg Opus, whose last page counts the samples at 48 kHz."""
    if not data.startswith(b"OggS") or b"OpusHead" not in data[:64]:
        return 0
    last_page = data.rfind(b"OggS\0")
    return int.from_bytes(data[last_page + 6 : last_page + 14], "little") / 48000


def keep_for_sending(home: Home, name: str, data: bytes) -> Attachment:
    """A copy, because the original may be changed or deleted while the message still waits."""
    copy = home.files / "sent" / os.urandom(8).hex()
    write_atomically(copy, data, mode=0o600)
    return Attachment(str(copy), media_type_of(name), name)


def forget_sent(home: Home, before: float) -> None:
    for copy in (*home.files.glob("sent/*"), *home.root.glob("people/*/files/sent/*")):
        if copy.stat().st_mtime < before:
            copy.unlink()


_PICTURE_BYTES = 10_000_000


class Upload(NamedTuple):
    """In the order that a multipart form takes."""

    name: str
    data: bytes
    media_type: str

    @property
    def is_picture(self) -> bool:
        """Of a kind and size that every platform shows in the chat."""
        return self.media_type in ("image/jpeg", "image/png") and len(self.data) <= _PICTURE_BYTES


async def upload_of(file: Attachment) -> Upload:
    path = Path(file.path)
    return Upload(file.name or path.name, await asyncio.to_thread(path.read_bytes), file.media_type)
