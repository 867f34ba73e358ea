"""The files in which llama.cpp's state after a prompt's fixed start is kept between launches."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

MOST_FILES = 8
MOST_BYTES = 2 << 30


def key_for(identity: str, tokens: Sequence[int]) -> str:
    return hashlib.sha256(repr((identity, tokens)).encode()).hexdigest()[:32]


class States:
    """A file is named for its key and its checksum, since llama.cpp would load damaged numbers without a word."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, key: str) -> Path | None:
        for file in self.folder.glob(f"{key}-*"):
            with suppress(OSError):
                if file.name == _name(key, file):
                    os.utime(file)
                    return file
                file.unlink()
        return None

    def draft(self, key: str) -> Path:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        return self.folder / f"{key}.part"

    def keep(self, key: str) -> None:
        """Gives the draft its name, and drops the files that were used longest ago. The newest always stays."""
        draft = self.draft(key)
        draft.replace(draft.with_name(_name(key, draft)))
        size = 0
        for rank, file in enumerate(sorted(self.folder.iterdir(), key=lambda file: -file.stat().st_mtime_ns)):
            size += file.stat().st_size
            if rank and (rank >= MOST_FILES or size > MOST_BYTES):
                file.unlink()


def _name(key: str, file: Path) -> str:
    checksum = 0
    with file.open("rb") as stream:
        while data := stream.read(1 << 20):
            checksum = zlib.crc32(data, checksum)
    return f"{key}-{checksum:08x}.bin"
