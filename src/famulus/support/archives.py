"""Looking into a zip or tar archive in memory, within limits."""

import io
from collections.abc import Iterator
from typing import IO

_MOST_BYTES = 32 * 2**20
_MOST_MEMBERS = 5000
REST = "the rest"


def members(data: bytes, limit: int) -> Iterator[tuple[str, bytes]]:
    """Each file's name and its first `limit` bytes. Where reading has to stop, `REST` follows, with no bytes."""
    import lzma
    import tarfile
    import zipfile
    import zlib

    room = _MOST_BYTES
    try:
        for number, (name, file) in enumerate(_opened(data)):
            if room <= 0 or number >= _MOST_MEMBERS:
                yield REST, b""
                return
            room -= len(content := file.read(limit))
            yield name, content
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, tarfile.TarError):
        yield REST, b""


def _opened(data: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    import tarfile
    import zipfile

    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            yield from ((entry.filename, zipped.open(entry)) for entry in zipped.infolist())
    else:
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            yield from ((each.name, file) for each in tar if each.isfile() and (file := tar.extractfile(each)))
