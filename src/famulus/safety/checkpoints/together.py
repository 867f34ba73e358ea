"""Files that make sense only together: a SQLite database with its journals, and a repository's data."""

import re
import struct
from collections.abc import Collection
from hashlib import sha256

from famulus.safety.checkpoints.model import parents

SQLITE = b"SQLite format 3\0"
JOURNALS = (b"-wal", b"-shm", b"-journal")
_REPOSITORY = re.compile(rb"(.*?\.git|(?:.*?/)?\.(?:hg|svn|jj))(?:/|$)", re.DOTALL)
_BARE = re.compile(rb"(.*)/objects/(?:[0-9a-f]{2}/[0-9a-f]{38}|pack/pack-)", re.DOTALL)
_OBJECTS = re.compile(rb"(?:/modules/.+?)?(?:/lfs)?/objects(?:/|$)", re.DOTALL)


def database_of(path: bytes) -> bytes:
    """The path itself, unless it is named like a journal."""
    return path.rpartition(b"-")[0] if path.endswith(JOURNALS) else path


def repository_of(path: bytes) -> bytes:
    """Empty for a path that is not a repository's own data."""
    return match[1] if (match := _REPOSITORY.match(path)) else b""


def repositories(paths: Collection[bytes]) -> dict[bytes, bytes]:
    """The repository of each path that has one. A bare one may have any name, but its objects give it away."""
    bare = {match[1] for path in paths if (match := _BARE.match(path))}
    found = {
        path: repository_of(path) or next((up for up in (path, *parents(path)) if up in bare), b"") for path in paths
    }
    return {path: repository for path, repository in found.items() if repository}


def is_object(path: bytes, repository: bytes) -> bool:
    return bool(_OBJECTS.match(path, len(repository)))


def is_index(path: bytes) -> bool:
    return path.endswith(b"/index") and bool(repository_of(path))


def staged_in(index: bytes) -> str:
    """A digest of what git's index stages, without the file times that every `git status` refreshes.

    Empty if it is not understood. The layout is in gitformat-index(5).
    """
    times, name_at, extended, name_length = 24, 62, 0x4000, 0xFFF
    digest, place = sha256(), 12
    try:
        signature, version, count = struct.unpack_from(">4sII", index)
        for _ in range(count if signature == b"DIRC" else 0):
            mode, content, flags = struct.unpack_from(">4s12x20sH", index, place + times)
            start = place + name_at + (2 if flags & extended else 0)
            end = index.index(b"\0", start + (version == 4))
            if version < 4 and min(end - start, name_length) != flags & name_length:
                return ""
            digest.update(mode + content + index[place + name_at - 2 : end + 1])
            place = end + 1 if version == 4 else place + (end - place + 8) // 8 * 8
    except (struct.error, ValueError):
        return ""
    # A split index keeps most of its entries in another file.
    return digest.hexdigest() if signature == b"DIRC" and index[place : place + 4] != b"link" else ""
