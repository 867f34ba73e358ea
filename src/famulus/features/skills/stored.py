"""The small JSON files that are kept beside the skills."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from famulus.core.errors import BadInput
from famulus.support.files import write_atomically
from famulus.support.text import read_text

T = TypeVar("T")

_LIMIT = 64 * 2**20


class Stored(Generic[T]):
    """Read afresh each time. A damaged file is reported and never overwritten."""

    def __init__(self, path: Path, kind: type[T], empty: Callable[[], T]) -> None:
        self.path, self._kind, self._empty = path, kind, empty

    def read(self) -> T:
        try:
            return msgspec.json.decode(read_text(self.path, limit=_LIMIT), type=self._kind)
        except FileNotFoundError:
            return self._empty()
        except msgspec.MsgspecError as error:
            raise BadInput(f"{self.path} is damaged ({error}). Repair it, or move it away to start afresh.") from None

    def write(self, value: T) -> None:
        write_atomically(self.path, msgspec.json.format(msgspec.json.encode(value), indent=1))


def now() -> datetime:
    return datetime.now(UTC)


class Usage(Struct, frozen=True):
    created_by: str | None = None
    """`agent`, or nothing for a skill that was written or installed by a person."""
    use_count: int = 0
    view_count: int = 0
    patch_count: int = 0
    created_at: datetime | None = None
    last_used_at: datetime | None = None
    last_viewed_at: datetime | None = None
    last_patched_at: datetime | None = None
    archived_at: datetime | None = None
    pinned: bool = False
    state: Literal["active", "stale", "archived"] = "active"

    @property
    def last_active(self) -> datetime | None:
        times = (self.created_at, self.last_used_at, self.last_viewed_at, self.last_patched_at)
        return max((time.replace(tzinfo=time.tzinfo or UTC) for time in times if time), default=None)
