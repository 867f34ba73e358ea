"""Saving the files that come with a chat message."""

import asyncio
import hashlib
import mimetypes
import re
import unicodedata
from pathlib import Path

from famulus.channels.files import media_type_of
from famulus.core.channel import ChannelError, Media
from famulus.core.errors import BadInput
from famulus.core.messages import Attachment
from famulus.gateway.limits import backoff
from famulus.gateway.link import Link
from famulus.support.files import write_atomically

TRIES = 6
DOWNLOAD_SECONDS = 300


async def save(link: Link, media: Media, folder: Path, key: str) -> Attachment:
    """`key` names its folder, so a second try leaves no second copy. Failures are `FamulusError`s."""
    name = safe_name(media)
    path = folder / "chat" / hashlib.sha256(key.encode()).hexdigest()[:12] / name
    _check_size(link, media.size)
    data = await _download(link, media) if media.data is None else media.data
    _check_size(link, len(data))
    try:
        await asyncio.to_thread(write_atomically, path, data, mode=0o600)
    except OSError as error:
        raise BadInput(f"It could not be saved: {error.strerror}.") from error
    return Attachment(str(path), media.media_type or media_type_of(name), name_as_sent(media))


async def _download(link: Link, media: Media) -> bytes:
    failures = 0
    while True:
        try:
            async with asyncio.timeout(DOWNLOAD_SECONDS):
                return await _fetch(link, media)
        except TimeoutError:
            raise BadInput(f"Its download took over {DOWNLOAD_SECONDS} seconds.") from None
        except ChannelError as error:
            if error.fault == "rejected" or (failures := failures + 1) == TRIES:
                raise
            await asyncio.sleep(error.retry_after or backoff(failures, 15))


async def _fetch(link: Link, media: Media) -> bytes:
    channel, data = link.up(), bytearray()
    try:
        async for chunk in channel.fetch(media):
            data += chunk
            _check_size(link, len(data))
    except Exception as error:
        if link.channel is channel:
            raise
        raise ChannelError("outage", "The connection was lost.") from error  # a closed client can raise anything
    return bytes(data)


def _check_size(link: Link, size: int) -> None:
    if size > (limit := link.manifest.limits.download_bytes):
        raise BadInput(f"It is over the limit of {limit / 2**20:.0f} MB for files from {link.manifest.title}.")


def name_as_sent(media: Media) -> str:
    """On one line and without folders, with an ending if it has none."""
    name = re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff]", " ", re.split(r"[/\\]", media.name)[-1])
    name = name.strip()[-255:] or "file"
    if "." not in name:
        name += ".ogg" if media.media_type == "audio/ogg" else mimetypes.guess_extension(media.media_type) or ""
    return name


def safe_name(media: Media) -> str:
    """For the disk, and for a command line without quotes. The marks that many scripts write vowels with stay."""
    kept = (c if c in ".-" or unicodedata.category(c)[0] in "LMN" else "_" for c in name_as_sent(media))
    return re.sub("_+", "_", "".join(kept))[-60:].lstrip(".-") or "file"
