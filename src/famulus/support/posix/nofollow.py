"""File operations on a path that was checked. They follow no link, so swapping one in afterwards gains nothing."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def user_id() -> int:
    return os.geteuid()


def status(path: str) -> os.stat_result:
    with beside(path) as (folder, name):
        return os.stat(name, dir_fd=folder, follow_symlinks=False)


def read(path: str, start: int, limit: int | None) -> bytes:
    with beside(path) as (folder, name):
        _require_file(os.stat(name, dir_fd=folder, follow_symlinks=False))
        with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            _require_file(os.fstat(file.fileno()))
            file.seek(start)
            return file.read(limit)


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


def put(path: str, data: bytes, mode: int) -> None:
    """Replace whatever is there, bar a folder. With the mode of a link, `data` is its target."""
    with beside(path) as (folder, name):
        draft = f".famulus-{os.urandom(6).hex()}.tmp"
        try:
            if stat.S_ISLNK(mode):
                os.symlink(data, draft, dir_fd=folder)
            else:
                with os.fdopen(
                    os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
                ) as file:
                    file.write(data)
                    file.flush()
                    with suppress(OSError):
                        old = os.stat(name, dir_fd=folder, follow_symlinks=False)
                        os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    os.fchmod(file.fileno(), stat.S_IMODE(mode))
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            raise


def remove_entry(path: str, *, is_dir: bool) -> None:
    with beside(path) as (folder, name):
        (os.rmdir if is_dir else os.unlink)(name, dir_fd=folder)


def make_folder(path: str) -> None:
    with beside(f"{path}/.", make=True):
        pass


def set_folder_mode(path: str, mode: int) -> None:
    with beside(path) as (folder, name):
        if stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            os.chmod(name, stat.S_IMODE(mode), dir_fd=folder)


def move(source: str, path: str) -> None:
    with beside(source) as (old_folder, old_name), beside(path) as (folder, name):
        os.rename(old_name, name, src_dir_fd=old_folder, dst_dir_fd=folder)
