"""Reading what a platform sent into typed values."""

import logging
from typing import TypeVar

import msgspec

logger = logging.getLogger(__name__)

T = TypeVar("T")


def read(payload: object, kind: type[T]) -> T | None:
    """From JSON, parsed or not. None for what does not fit: an error would have it come again and hold up the rest."""
    try:
        if isinstance(payload, str | bytes):
            return msgspec.json.decode(payload, type=kind, strict=False)
        return msgspec.convert(payload, kind, strict=False)
    except (msgspec.DecodeError, UnicodeError) as error:
        logger.error("Skipped an unreadable %s for %s: %s", kind.__name__, kind.__module__, error)
        return None
