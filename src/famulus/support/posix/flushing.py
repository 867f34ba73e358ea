"""Getting files onto the device soon after they are written, without making their writer wait."""

import atexit
import fcntl
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

_GATHERING_SECONDS, _LAST_SECONDS = 0.1, 2
_MANY = 100
"""For more files, one flush of their whole file system is quicker."""

_waiting: dict[Path, None] = {}
_lock, _ending = threading.Lock(), threading.Event()
_thread: threading.Thread | None = None


def flush_soon(path: Path) -> None:
    """Its contents and its name. It may be gone by then."""
    global _thread
    with _lock:
        _waiting[path] = None
        if not _thread:
            _thread = threading.Thread(target=_work, name="flushing", daemon=True)
            _thread.start()


def _work() -> None:
    global _thread
    while True:
        _ending.wait(_GATHERING_SECONDS)
        with _lock:
            if not (paths := list(_waiting)):
                _thread = None
                return
            _waiting.clear()
        folders = dict.fromkeys(path.parent for path in paths)
        is_whole = len(paths) > _MANY and sys.platform == "linux"
        for path in () if is_whole else paths:
            _flush(path)
        for folder in folders:
            _flush(folder, whole=is_whole, last=True)


def _flush(path: Path, *, whole: bool = False, last: bool = False) -> None:
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if whole:
                import ctypes

                ctypes.CDLL(None).syncfs(descriptor)
            elif last and sys.platform == "darwin":  # There, fsync leaves it in the drive's own cache.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            else:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)


@atexit.register
def _finish() -> None:
    _ending.set()
    if thread := _thread:
        thread.join(_LAST_SECONDS)
