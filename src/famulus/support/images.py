"""Images in a form that every model accepts. One that a provider rejects would spoil the whole conversation."""

import asyncio
import hashlib
import io
import math
import re
from contextlib import suppress
from pathlib import Path

from famulus.core.errors import BadInput, FamulusError
from famulus.core.messages import Attachment
from famulus.support.extras import is_installed, needs_extra, provide
from famulus.support.files import write_atomically

ACCEPTED = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_FILE = 50 * 2**20
_MAX_BYTES = 3_700_000  # 5 MB once it is base64.
_LIGHT = 1_000_000
_MAX_SIDE = 8000
_MAX_PIXELS = 3_000_000  # A limit on the area keeps a long screenshot legible.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/tiff": rb"II\*\0|MM\0\*",
    "image/bmp": rb"BM....\0\0\0\0",
    "image/avif": rb"....ftypavi[fs]",
    "image/heic": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
}


def media_type(data: bytes) -> str:
    """By the first 12 bytes, since names lie. Empty for anything but an image."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), "")


async def fitted(name: str, data: bytes, folder: Path) -> Attachment:
    """A copy in `folder` that every model accepts. Heavy images are decoded in a process of their own."""
    from famulus.support.offload import offload

    kind = media_type(data)
    if kind in ACCEPTED and len(data) <= _LIGHT:
        data, kind = await asyncio.to_thread(fit_for_model, name, data)
    else:
        try:
            await provide("documents", "pi_heif" if kind == "image/heic" else "PIL")
        except FamulusError:
            if kind not in ACCEPTED or len(data) > _MAX_BYTES:
                raise
        else:
            work = f"{__name__}:fit_for_model"
            data, kind = await offload(work, name, data, env={}, seconds=60, megabytes=800, what=f"Converting {name}")
    return await stored(data, kind, folder)


async def stored(data: bytes, kind: str, folder: Path) -> Attachment:
    name = f"{hashlib.sha256(data).hexdigest()[:24]}.{kind.removeprefix('image/')}"
    await asyncio.to_thread(write_atomically, folder / name, data)
    return Attachment(str(folder / name), kind, name)


async def on_arrival(attachment: Attachment, folder: Path) -> Attachment:
    """What the model is shown in place of a file that a person sent: a fitted copy of a photo, or else the file."""
    path = Path(attachment.path)
    with suppress(OSError, FamulusError):  # The request then says why it is not shown, and `read_file` says more.
        with path.open("rb") as file:
            kind = media_type(file.read(12))
        if kind and path.stat().st_size <= MAX_FILE:
            data = await asyncio.to_thread(path.read_bytes)
            if kind in ACCEPTED and len(data) <= _LIGHT // 4:
                return Attachment(attachment.path, kind, attachment.name)
            copy = await fitted(path.name, data, folder)
            return Attachment(copy.path, copy.media_type, attachment.name or path.name)
    return attachment


def fit_for_model(name: str, data: bytes) -> tuple[bytes, str]:
    """The image and its type: unchanged if it will do, otherwise a smaller, upright JPEG. Blocks."""
    kind = media_type(data)
    will_do = kind in ACCEPTED and len(data) <= _MAX_BYTES
    if will_do and not is_installed("PIL"):
        return data, kind
    with needs_extra("documents"):
        from PIL import ExifTags, Image, ImageOps

        if kind == "image/heic":
            from pi_heif import register_heif_opener

            register_heif_opener()

    try:
        image = Image.open(io.BytesIO(data))
        scale = min(1, _MAX_SIDE / max(image.size), math.sqrt(_MAX_PIXELS / (image.width * image.height)))
        if will_do and scale == 1 and image.getexif().get(ExifTags.Base.Orientation, 1) == 1:
            image.load()
            return data, kind
        image.thumbnail((math.ceil(image.width * scale), math.ceil(image.height * scale)))
        upright = ImageOps.exif_transpose(image).convert("RGBA")
        flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
        flat.convert("RGB").save(shrunk := io.BytesIO(), "JPEG", quality=85)
    except (OSError, EOFError, RuntimeError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise BadInput(f"{name} is a damaged or oversized image ({error}). Ask for another copy.") from error
    return shrunk.getvalue(), "image/jpeg"
