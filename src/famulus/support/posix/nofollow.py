"""File operations on a path that was checked. They follow no link, so swapping one in afterwards gains nothing."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def user_id() -> int:
    return os.geteuid()


def status(path: str) -> os.stat_result:
    with beside(path) as (folder, name):
        return os.stat(name, dir_fd=folder, follow_symlinks=False)


def read(path: str, start: int, limit: int | None) -> bytes:
    with opened(path) as descriptor, os.fdopen(descriptor, "rb", closefd=False) as file:
        file.seek(start)
        return file.read(limit)


def read_link(path: str) -> bytes:
    with beside(path) as (folder, name):
        return os.readlink(os.fsencode(name), dir_fd=folder)


@contextmanager
def opened(path: str) -> Iterator[int]:
    """A regular file, for reading."""
    with beside(path) as (folder, name):
        _require_file(os.stat(name, dir_fd=folder, follow_symlinks=False))
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            _require_file(os.fstat(descriptor))
            yield descriptor
        finally:
            os.close(descriptor)


def write(path: str, data: bytes, *, mode: int | None = None) -> None:
    """Atomic. An existing file keeps its mode and, where we may set it, its owner."""
    with beside(path, make=True) as (folder, name):
        old = None
        with suppress(FileNotFoundError):
            _require_file(old := os.stat(name, dir_fd=folder, follow_symlinks=False))
        draft = f".famulus-{os.urandom(6).hex()}.tmp"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666, dir_fd=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                if old:
                    with suppress(OSError):
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    mode = stat.S_IMODE(old.st_mode)
                if mode is not None:
                    os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            raise


def remove(path: str) -> None:
    with beside(path) as (folder, name):
        os.unlink(name, dir_fd=folder)


def rename(path: str, new_name: str) -> None:
    with beside(path) as (folder, name):
        os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=folder)


def symlink(path: str, target: str) -> None:
    with beside(path) as (folder, name):
        os.symlink(target, name, dir_fd=folder)


@contextmanager
def beside(path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
    """The open folder that holds the path, and the name in it."""
    *steps, name = path.strip("/").split("/")
    folder = os.open("/", _FOLDER)
    try:
        for step in steps:
            try:
                inner = os.open(step, _FOLDER, dir_fd=folder)
            except FileNotFoundError:
                if not make:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(step, dir_fd=folder)
                inner = os.open(step, _FOLDER, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder, name or "."
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(folder)


def _require_file(found: os.stat_result) -> None:
    if stat.S_ISDIR(found.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(found.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")


# Putting files back. This runs outside the sandbox, so it follows no link that a command could have swapped in.


@contextmanager
def putting(path: str, mode: int, modified_ns: int, inode: int) -> Iterator[BinaryIO]:
    """A file that replaces whatever is there, bar a folder. With `modified_ns` of 0, it is dated now.

    If `inode` is there and has other names too, it is rewritten in place, so that they all show the same again.
    """
    old = None
    with suppress(FileNotFoundError):
        old = status(path)
    in_place = old is not None and old.st_ino == inode and old.st_nlink > 1
    if in_place:
        set_mode(path, 0o600)
    flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK | (os.O_TRUNC if in_place else os.O_CREAT | os.O_EXCL)
    with (
        beside(path) if in_place else _draft_for(path) as (folder, name),
        os.fdopen(os.open(name, flags, 0o600, dir_fd=folder), "wb") as file,
    ):
        yield file
        file.flush()
        if old:
            with suppress(OSError):
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
        os.fchmod(file.fileno(), stat.S_IMODE(mode))
        if modified_ns:
            os.utime(file.fileno(), ns=(modified_ns, modified_ns))


def put_symlink(path: str, target: bytes) -> None:
    with _draft_for(path) as (folder, draft):
        os.symlink(target, draft, dir_fd=folder)


def put_link(path: str, source: str) -> None:
    with _draft_for(path) as (folder, draft):
        os.link(source, draft, dst_dir_fd=folder, follow_symlinks=False)


@contextmanager
def _draft_for(path: str) -> Iterator[tuple[int, str]]:
    """An open folder and a free name in it. What is made there takes the path's place."""
    with beside(path) as (folder, name):
        draft = f".famulus-{os.urandom(6).hex()}.tmp"
        try:
            yield folder, draft
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(OSError):  # It also stays if both are names of one file.
                os.unlink(draft, dir_fd=folder)


def remove_entry(path: str, *, is_dir: bool) -> None:
    with beside(path) as (folder, name):
        (os.rmdir if is_dir else os.unlink)(name, dir_fd=folder)


def make_folder(path: str) -> None:
    with beside(f"{path}/.", make=True):
        pass


def set_mode(path: str, mode: int, modified_ns: int = 0) -> None:
    with beside(path) as (folder, name):
        if not stat.S_ISLNK(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            os.chmod(name, stat.S_IMODE(mode), dir_fd=folder)
        if modified_ns:
            os.utime(name, ns=(modified_ns, modified_ns), dir_fd=folder, follow_symlinks=False)


class Traits(NamedTuple):
    user: int
    group: int
    attributes: tuple[tuple[bytes, bytes], ...] = ()
    """The extended ones, which include access lists. Python reaches them only on Linux."""


def traits(path: str, info: os.stat_result) -> Traits:
    attributes = []
    if sys.platform == "linux":
        with suppress(OSError):
            for name in sorted(os.listxattr(path, follow_symlinks=False)):
                attributes.append((os.fsencode(name), os.getxattr(path, name, follow_symlinks=False)))
    return Traits(info.st_uid, info.st_gid, tuple(attributes))


def set_traits(path: str, wanted: Traits) -> None:
    """As far as we may: only root can give a file away."""
    info = status(path)
    if (now := traits(path, info)) == wanted:
        return
    set_mode(path, info.st_mode | stat.S_IWUSR)  # A read-only file takes no attributes.
    with beside(path) as (folder, name):
        for user, group in ((-1, wanted.group), (wanted.user, -1)):
            with suppress(OSError):
                os.chown(name, user, group, dir_fd=folder, follow_symlinks=False)
        if sys.platform == "linux":
            entry = f"/proc/self/fd/{folder}/{name}"
            for attribute in dict(now.attributes).keys() - dict(wanted.attributes).keys():
                with suppress(OSError):
                    os.removexattr(entry, attribute, follow_symlinks=False)
            for attribute, value in wanted.attributes:
                with suppress(OSError):
                    os.setxattr(entry, attribute, value, follow_symlinks=False)
    set_mode(path, info.st_mode)


def move(source: str, path: str) -> None:
    with beside(source) as (old_folder, old_name), beside(path) as (folder, name):
        os.rename(old_name, name, src_dir_fd=old_folder, dst_dir_fd=folder)
