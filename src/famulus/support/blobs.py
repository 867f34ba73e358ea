"""A folder that holds each content once, under its SHA-256."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from famulus.support.files import write_atomically


class Blobs:
    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        """Waiting for the disk is too slow for thousands of files. Without `durable`, a crash can cut one short."""
        self.folder, self._durable = folder, durable

    def keep(self, data: bytes) -> tuple[str, bool]:
        """Its digest, and whether it had to be written."""
        digest = sha256(data).hexdigest()
        path = self.folder / digest
        with suppress(FileNotFoundError):
            if path.stat().st_size == len(data):
                return digest, False
        if self._durable:
            write_atomically(path, data)
        else:
            path.write_bytes(data)
        return digest, True

    def load(self, digest: str) -> bytes | None:
        """None if it is missing or damaged."""
        with suppress(FileNotFoundError):
            data = (self.folder / digest).read_bytes()
            if sha256(data).hexdigest() == digest:
                return data
        return None
