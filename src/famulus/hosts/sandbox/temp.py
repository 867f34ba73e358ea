"""The sandbox's temp folder, which lasts from one command, and one start of Famulus, to the next."""

import os
import re
import stat
import zlib
from contextlib import suppress
from pathlib import Path

from famulus.core.config import Config
from famulus.core.errors import Refused
from famulus.hosts.sandbox.places import TEMP_SOCKETS
from famulus.hosts.sandbox.rules import entries, inode, is_real
from famulus.support.posix.locks import SharedFolder
from famulus.support.posix.nofollow import user_id

_IN_TMP = re.compile(r"""(?<=["'])/tmp/([^/"']+)|(?<![\w./-])/tmp/((?:\\.|[^/\s"'`;&|<>():])+)""")


class TempFolder:
    """Of the real /tmp, commands can count on reading the entries that are lent: those that they or Famulus name."""

    def __init__(self, config: Config, workspace: str, *, replaces_tmp: bool) -> None:
        base = Path(config.env.get("TMPDIR") or "/tmp")
        identity = zlib.crc32(os.fsencode(f"{config.home.root}\0{workspace}"))
        self.path = f"{base.resolve() if base.is_dir() else '/tmp'}/famulus-{user_id()}-{identity:08x}"
        if not config.is_owners:  # where everyone else's sandbox hides it
            self.path = os.path.realpath(config.own.root / "tmp")
        self.replaces_tmp = replaces_tmp
        self._is_owners = config.is_owners
        self._lent: set[str] = set()
        self._use: SharedFolder | None = None

    @property
    def lent(self) -> list[str]:
        return sorted(filter(is_real, self._lent))

    def prepare(self) -> None:
        Path(self.path).mkdir(mode=0o700, parents=True, exist_ok=True)
        found = os.lstat(self.path)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != user_id():
            raise Refused(f"The temp folder {self.path} is not yours. Remove it, or set TMPDIR to another place.")
        # Other people's stay among their files, because holding each for removal would cost a descriptor a person.
        if self._is_owners and (self._use is None or self._use.inode != found.st_ino):
            self.close()
            self._use = SharedFolder(self.path)

    def close(self) -> None:
        """Remove it, unless something was left in it or another Famulus is using it."""
        if self._use is None:
            return
        if self._use.inode == inode(self.path) and self._use.is_alone():
            with suppress(OSError):
                for point in (Path(self.path + entry[4:]) for entry in self._lent if self._is_free(entry)):
                    with suppress(FileNotFoundError):
                        point.rmdir() if point.is_dir() else point.unlink()
                Path(self.path).rmdir()
        self._use.close()
        self._use = None

    def lend(self, path: str) -> None:
        if (entry := _top(path)) and entry != self.path:
            self._lent.add(entry)

    def lend_named(self, script: str) -> None:
        for quoted, bare in _IN_TMP.findall(script):
            for name in (quoted.split(" ")[0], quoted, bare.replace("\\", "")):
                self.offer(f"/tmp/{name}")

    def offer(self, path: str) -> None:
        """Lend it, unless the sandbox has something of its own by that name."""
        entry = _top(path)
        if not (entry and self._is_owners) or entry in self._lent or entry[5:].startswith(TEMP_SOCKETS):
            return
        with suppress(OSError, ValueError):
            if stat.S_IFMT(os.lstat(entry).st_mode) in (stat.S_IFREG, stat.S_IFDIR) and self._is_free(entry):
                self.lend(entry)

    def outside(self, path: str) -> str:
        """Where a path that commands see really is."""
        if self.replaces_tmp and (path == "/tmp" or ((entry := _top(path)) and not self._has_lent(entry))):
            return self.path + path[4:]
        return path

    def _has_lent(self, entry: str) -> bool:
        return entry in self._lent and is_real(entry)

    def _is_free(self, entry: str) -> bool:
        """An empty file or folder is the mount point of an earlier loan."""
        try:
            own = os.lstat(self.path + entry[4:])
        except FileNotFoundError:
            return True
        return not entries(self.path + entry[4:]) if stat.S_ISDIR(own.st_mode) else own.st_size == 0


def _top(path: str) -> str:
    name = path[5:].partition("/")[0] if path.startswith("/tmp/") else ""
    return f"/tmp/{name}" if name not in ("", ".", "..") else ""
