"""Keeping large files at the least cost: a hard link, a reflink, or a copy with the same holes.

Small files are stored by their SHA-256. A large one is named after its inode and times, so it need not be read.
"""

import errno
import fcntl
import os
import shutil
import stat
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

from famulus.core.errors import BadInput
from famulus.safety.checkpoints.model import COPY, LINK, MB, Node
from famulus.support.posix import nofollow
from famulus.support.posix.flushing import flush_soon

_CLONE, _MAP = 0x40049409, 0xC020660B
_MAP_HEAD, _EXTENT = struct.Struct("QQIIII"), struct.Struct("Q8xQ16xI12x")
_SHARED, _EXTENTS_AT_ONCE = 0x2000, 512
_SPARE = 256 * MB
"""Copies never fill the disk further than this."""
_TICK_NS = 50_000_000


class TooLarge(Exception):
    pass


class Copies:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def link(self, path: str, info: os.stat_result) -> str:
        """For a file that is about to lose its name. Empty where it cannot be linked, as on another disk."""
        name = _link_name(info)
        try:
            with nofollow.beside(path) as (folder, entry):
                os.link(entry, self._folder / name, src_dir_fd=folder, follow_symlinks=False)
        except FileExistsError:
            pass
        except OSError:
            return ""
        flush_soon(self._folder / name)
        return name

    def copy(self, path: str, info: os.stat_result, room: float) -> tuple[str, int]:
        """Its name, and the bytes that it took. Raises `TooLarge` if they would be more than `room`."""
        name = f"{COPY}{info.st_dev}-{info.st_ino}-{info.st_ctime_ns}"
        if info.st_ctime_ns > time.time_ns() - _TICK_NS:  # It could change again under the same time.
            name += f"-{os.urandom(4).hex()}"
        name += _seal(info)
        return name, 0 if (self._folder / name).exists() else self._copy(path, info, name, room)

    def separate(self, path: str, info: os.stat_result, room: float) -> int:
        """Before a file is changed in place: if it was kept by a link when it moved, that must become a copy."""
        with suppress(FileNotFoundError):
            if os.path.samestat((self._folder / _link_name(info)).lstat(), info):
                return self._copy(path, info, _link_name(info), room)
        return 0

    def space(self, name: str) -> int:
        with suppress(FileNotFoundError):
            info = (self._folder / name).lstat()
            return 0 if name == _link_name(info) else own_space(self._folder / name, info)
        return 0

    def check(self, node: Node) -> os.stat_result:
        with suppress(FileNotFoundError):
            info = (self._folder / node.digest).lstat()
            if stat.S_ISREG(info.st_mode) and node.digest.endswith(_seal(info)):
                return info
        raise BadInput(f"its saved copy in {self._folder} is missing, or was changed under another name")

    def put(self, node: Node, path: str) -> None:
        saved = self._folder / node.digest
        info = self.check(node)
        if node.digest == _link_name(info) and (info.st_mode, info.st_mtime_ns) == (node.mode, node.modified_ns):
            with suppress(OSError):
                return nofollow.put_link(path, str(saved))
        with saved.open("rb") as source, nofollow.putting(path, node.mode, node.modified_ns, node.inode) as target:
            if not _clone(source.fileno(), target.fileno()):
                _copy_data(source.fileno(), target.fileno(), node.size)
        return None

    def _copy(self, path: str, info: os.stat_result, name: str, room: float) -> int:
        draft, cost = self._folder / f"draft-{os.urandom(6).hex()}", 0
        try:
            with nofollow.opened(path) as source, draft.open("xb") as target:
                if not _clone(source, target.fileno()):
                    cost = min(info.st_size, info.st_blocks * 512)
                    if cost > room:
                        raise TooLarge
                    if cost > shutil.disk_usage(self._folder).free - _SPARE:
                        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                    _copy_data(source, target.fileno(), info.st_size)
            os.utime(draft, ns=(info.st_mtime_ns, info.st_mtime_ns))
            draft.replace(self._folder / name)
            flush_soon(self._folder / name)
        finally:
            draft.unlink(missing_ok=True)
        return cost


def own_space(path: Path, info: os.stat_result) -> int:
    """Without its holes, and without the blocks that it shares as a reflink."""
    space, start = min(info.st_size, info.st_blocks * 512), 0
    if sys.platform != "linux" or not path.name.startswith((COPY, LINK)):
        return space
    with suppress(OSError), path.open("rb") as file:
        while start < info.st_size:
            request = _MAP_HEAD.pack(start, info.st_size - start, 0, 0, _EXTENTS_AT_ONCE, 0)
            fcntl.ioctl(file, _MAP, answer := bytearray(request + bytes(_EXTENTS_AT_ONCE * _EXTENT.size)))
            if not (count := _MAP_HEAD.unpack_from(answer)[3]):
                break
            for place, length, flags in _EXTENT.iter_unpack(answer[_MAP_HEAD.size :][: count * _EXTENT.size]):
                space -= length if flags & _SHARED else 0
                start = place + length
    return max(space, 0)


def _link_name(info: os.stat_result) -> str:
    return f"{LINK}{info.st_dev}-{info.st_ino}{_seal(info)}"


def _seal(info: os.stat_result) -> str:
    """How a copy's name ends, for as long as the copy is unchanged."""
    return f"-{info.st_size}-{info.st_mtime_ns}"


def _clone(source: int, target: int) -> bool:
    """Btrfs, XFS and ZFS can share the blocks until one side changes."""
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.ioctl(target, _CLONE, source)
            return True
    return False


def _copy_data(source: int, target: int, size: int) -> None:
    place = 0
    while place < size:
        try:
            place = os.lseek(source, place, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # The rest is a hole.
                break
            raise
        end = os.lseek(source, place, os.SEEK_HOLE)
        while place < end and (data := os.pread(source, min(end - place, 4 * MB), place)):
            place += os.pwrite(target, data, place)
    os.ftruncate(target, size)
