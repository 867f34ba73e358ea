"""Pieces of a request that the protocols share."""

import base64
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from famulus.core.messages import AssistantMessage, Attachment, Message
from famulus.core.model import EFFORTS
from famulus.models.provider import Endpoint
from famulus.support.images import ACCEPTED, media_type

LARGEST_IMAGE = 20 << 20
_LARGEST_FOR = {"anthropic_messages": 3_750_000, "bedrock_converse": 3_750_000}

THINKING_TOKENS = dict(zip(EFFORTS, (0, 1024, 2048, 8192, 16_384, 24_576, 32_768), strict=True))
# What Google documents as the signature of a call that another model made.
UNSIGNED = "skip_thought_signature_validator"


class Image(NamedTuple):
    media_type: str
    data: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


def turns(messages: Sequence[Message], blocks: Callable[[Message], Iterator[Any]]) -> list[tuple[str, list[Any]]]:
    """Roles and their blocks, for the protocols in which `user` and `assistant` must alternate."""
    sides = groupby(messages, lambda message: "assistant" if isinstance(message, AssistantMessage) else "user")
    return [(role, [block for message in group for block in blocks(message)]) for role, group in sides]


def images(endpoint: Endpoint, attachments: Sequence[Attachment]) -> Iterator[Image | str]:
    """An image that cannot be sent becomes a note, or it would fail every later request of its conversation."""
    for attachment in attachments:
        if attachment.media_type.startswith("image/"):
            image = _load(endpoint, Path(attachment.path))
            yield image if isinstance(image, Image) else f"[The image {attachment.path} is not shown: {image}.]"


def _load(endpoint: Endpoint, path: Path) -> Image | str:
    if "no_images" in endpoint.quirks:
        return "this model takes no images"
    limit = _LARGEST_FOR.get(str(endpoint.route.protocol), LARGEST_IMAGE)
    try:
        if not path.is_file():
            return "the file is gone"
        if path.stat().st_size > limit:
            return f"it is larger than {limit:,} bytes"
        data = path.read_bytes()
    except OSError:
        return "the file cannot be read"
    kind = media_type(data)
    return Image(kind, data) if kind in ACCEPTED else "it is not a PNG, JPEG, GIF or WebP file"
