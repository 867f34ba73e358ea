"""Recording an action as it happens: each file is kept just before it changes, and looked at again once it has.

Nothing is listed beforehand, so a folder's size does not matter, and what other programs do is never seen.
"""

import errno
import math
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec.structs import replace

from famulus.core.recording import How, Irreversible, Target, Touch
from famulus.core.settings.safety import CheckpointSettings
from famulus.safety.checkpoints import together
from famulus.safety.checkpoints.copies import TooLarge
from famulus.safety.checkpoints.log import Log
from famulus.safety.checkpoints.model import CACHES, MB, SMALL, Action, Change, Node, size_in_words
from famulus.safety.checkpoints.store import Store
from famulus.support.posix import family, nofollow, open_files

_SHOWN = 200
"""How many new versions an action keeps, for its diff. Undo itself needs only the old ones."""
_ENVIRONMENT = {"bin", "lib", "lib64", "include", "share", "pyvenv.cfg"}
_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")
_OUTSIDE = ("mode", "time")
"""The changes that leave a file's contents alone."""

Version = tuple[int, ...] | None
"""Differs whenever a file may."""


@dataclass
class _Open:
    """A change that may still be going on."""

    recorder: "Recorder"
    change: Change
    version: Version
    tally: open_files.Tally
    calls: deque[Callable[[], bool]] = field(default_factory=lambda: deque(maxlen=8))
    is_retimed: bool = False
    is_inside: bool = False
    """The action has touched more than its mode and its times."""
    own_writes: float = 0
    """The action's share of the tally, at most."""

    def expect(self, how: How, path: str, touch: Touch) -> None:
        self.calls.append(touch.is_over)
        self.is_retimed |= how == "time"
        self.is_inside |= how not in _OUTSIDE
        arrives = touch.how == "swap" or (touch.how == "move" and path == touch.target.path)
        self.own_writes += arrives or touch.by_file_tool or touch.how in ("write", "create")
        if arrives and (touch.how == "swap" or open_files.is_being_written(touch.source.path)):
            self.own_writes = math.inf  # It was opened under another name.

    def has_other_writers(self) -> bool:
        """This ends the tally."""
        open_files.tallies().stop(self.tally)
        return self.tally.count > self.own_writes


class _Place:
    """What the recorders of one workspace share, so that each change is booked to one of them."""

    def __init__(self) -> None:
        self.open: dict[str, _Open] = {}
        self.move: tuple[Recorder, Change, Touch] | None = None
        """A folder's, while its outcome is not known."""
        self.lock = threading.RLock()
        self._clock = 0

    def now(self) -> int:
        self._clock = max(self._clock + 1, time.time_ns())
        return self._clock


_places: WeakValueDictionary[Path, _Place] = WeakValueDictionary()


class Recorder:
    """Its methods block, and any thread may call them."""

    def __init__(
        self, action: Action, root: str, store: Store, settings: CheckpointSettings, wake: Callable[[], object]
    ) -> None:
        """`wake` is called when there is something to `settle`."""
        self.action, self.began = action, time.time()
        self.permitted: set[str] = set()
        """The `covers` or the `path` of each `Irreversible` that may happen."""
        self._root, self._store, self._wake = root.rstrip("/") + "/", store, wake
        self._place = _places.setdefault(store.folder, _Place())
        # A script may append to the same large file every minute.
        self._setting = "max_file_mb" if action.job else "max_size_mb"
        self._limit = self._room = getattr(settings, self._setting) * MB
        self._log: Log | None = None
        self._new: dict[int, Change] = {}
        """Those that are settled and in no checkpoint yet, by their times."""
        self._settled: dict[str, tuple[Version, Change]] = {}
        self._shown = 0
        self._markers: dict[str, str] = {}
        self._names: dict[int, list[str]] | None = None
        self._writers: tuple[float, dict[str, set[int]]] = (0, {})

    @property
    def is_active(self) -> bool:
        return self._log is not None

    @property
    def has_news(self) -> bool:
        """Whether `hand_over` has anything to do."""
        return bool(self._new) or not any(each.recorder is self for each in list(self._place.open.values()))

    def before(self, touch: Touch) -> None:
        target, source = touch.target, touch.source
        with self._place.lock:
            self._confirm_move()
            if touch.how in ("move", "swap"):
                self._move(touch)
            elif touch.how == "link" and self._covers(source) and not self._covers(target):
                # It could be changed unseen under its new name. Programs copy when they are told this.
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
            elif touch.how == "link":
                self._names = None
                self._touch("create", target, touch)
            else:
                self._touch(touch.how, target, touch)

    def settle(self) -> None:
        """Look at what has come to rest. From then on, a change to it is somebody else's."""
        with self._place.lock:
            self._confirm_move()
            paths = [path for path, each in self._place.open.items() if each.recorder is self]
            if self._log:
                self._log.beat()
        for path in paths:
            with self._place.lock:
                if (each := self._place.open.get(path)) and each.recorder is self and self._is_at_rest(path, each):
                    self._close(path)

    def hand_over(self, keep: Callable[[list[Change]], None], *, final: bool = False) -> None:
        """Give `keep` the changes that have settled since the last time. With `final`, no more will be looked for."""
        with self._place.lock:
            for path, each in list(self._place.open.items()):
                if final and each.recorder is self:
                    self._close(path)
            if self._new:
                keep(list(self._new.values()))
            going = [each.change for each in self._place.open.values() if each.recorder is self]
            if self._place.move and self._place.move[0] is self:
                going.append(self._place.move[1])
            if self._log and (self._new or not going):
                with self._store.keeping():
                    old, self._log = self._log, self._store.start_log(self.action, self.began) if going else None
                    for change in going:
                        self._note(change)
                    old.discard()
            self._new = {}

    def _touch(self, how: How, target: Target, touch: Touch) -> None:
        if not (target.root if touch.by_file_tool else self._covers(target)):
            return
        info = _status(target.path)
        if how == ("create" if info else "mode") or (how == "time" and not _file(target.path)):
            return
        if info and stat.S_ISDIR(info.st_mode) and how == "mode":
            # What is inside may be out of sight afterwards, so this is a change of its own, after all of those.
            self.settle()
            self._settled.pop(target.path, None)
        self._begin(how, target.path, touch)
        if info and how in ("write", "mode", "time") and stat.S_ISREG(info.st_mode) and info.st_nlink > 1:
            for name in self._other_names(target):
                self._begin(how, name, touch)

    def _begin(self, how: How, path: str, touch: Touch) -> None:
        going = self._place.open.get(path)
        if going and not going.is_inside and how not in _OUTSIDE:  # Nobody has yet looked at who else writes it.
            going.recorder._close(path)
            going = None
        is_own = going is not None and going.recorder is self
        is_shared = not is_own and how not in _OUTSIDE and self._is_in_use(path)
        if going and not is_own:
            going.recorder._close(path)
        try:
            with self._store.keeping():
                going = self._open(how, path, going if is_own else None, is_shared)
        except OSError as error:
            why = f"no copy can be kept in {self._store.folder.parent}: {error.strerror}"
            self._insist(Irreversible(path, why, covers="storage"))
        else:
            going.expect(how, path, touch)

    def _insist(self, change: Irreversible) -> None:
        if self.permitted.isdisjoint((change.covers, change.path)):
            raise change

    def _open(self, how: How, path: str, going: _Open | None, is_shared: bool) -> _Open:
        if how in ("write", "time") and (linked := _file(path)) and linked.st_nlink > 1:
            self._spend(path, linked, lambda room: ("", self._store.copies.separate(path, linked, room)))
        version, info = _version(path), _file(path)
        change = going.change if going else self._new_change(path, is_shared)
        if info and how not in _OUTSIDE and change.before and change.before.is_bare:
            kept = self._keep_large(how, path, info, change.before)
            change = replace(change, before=kept, after=kept if change.after is change.before else change.after)
        if going and change is going.change:
            return going
        self._note(change)
        if not going:
            going = self._place.open[path] = _Open(self, change, version, open_files.tallies().start(path))
            if _contents(_version(path)) != _contents(version):  # It was written while it was being copied.
                change = replace(change, doubtful=True)
        going.change = change
        return going

    def _new_change(self, path: str, is_shared: bool) -> Change:
        if (last := self._settled.get(path)) and last[0] == _version(path) and self._store.has(last[1].before):
            return last[1]  # Nobody else has touched it since, so the version from before the action will do.
        before = _uncopied(info) if is_shared and (info := _file(path)) else self._describe(path, keep=True)
        return Change(self._name(path), before, before, is_shared, self._place.now())

    def _keep_large(self, how: How, path: str, info: os.stat_result, node: Node) -> Node:
        can_link = how == "remove" and not open_files.is_being_written(path)
        name = self._store.copies.link(path, info) if can_link else ""
        name = name or self._spend(path, info, lambda room: self._store.copies.copy(path, info, room))
        return replace(node, digest=name) if name else _uncopied(info)

    def _spend(self, path: str, info: os.stat_result, copy: Callable[[float], tuple[str, int]]) -> str:
        """The copy's name, or nothing if it is permitted to go without."""
        try:
            name, cost = copy(self._room)
        except TooLarge:
            covers = f"checkpoints.{self._setting}"
            why = f"and one action's copies may take {size_in_words(self._limit)} ({covers})"
        except PermissionError:
            covers, why = path, "and cannot be read"
        else:
            self._room -= cost
            return name
        self._insist(Irreversible(path, f"it has {size_in_words(info.st_size)}, {why}", covers=covers))
        return ""

    def _describe(self, path: str, *, keep: bool) -> Node | None:
        """With `keep`, a small file is stored. A large one is left bare."""
        if not (info := _status(path)):
            return None
        traits = nofollow.traits(path, info)
        if stat.S_ISDIR(info.st_mode):
            return Node(info.st_mode, traits=traits)
        if stat.S_ISLNK(info.st_mode):
            target = nofollow.read_link(path)
            return Node(stat.S_IFLNK, len(target), self._store.keep(target), traits=traits)
        if not stat.S_ISREG(info.st_mode):  # Sockets and pipes hold nothing.
            return None
        node = Node(info.st_mode, info.st_size, modified_ns=info.st_mtime_ns, changed_ns=info.st_ctime_ns)
        node = replace(node, inode=info.st_ino if info.st_nlink > 1 else 0, traits=traits)
        is_index = together.is_index(os.fsencode(path))
        if info.st_size > SMALL and not is_index:
            return node
        try:
            data = nofollow.read(path, 0, None if is_index else SMALL + 1)
        except (PermissionError, FileNotFoundError):
            return node
        node = replace(node, gist=together.staged_in(data) if is_index else "")
        if len(data) > SMALL or (keep and len(data) > self._room):
            return node
        if keep:
            self._room -= len(data)
            return replace(node, size=len(data), digest=self._store.keep(data))
        if self._shown < _SHOWN:
            self._shown += 1
            with suppress(OSError):
                self._store.keep(data)
        return replace(node, size=len(data), digest=sha256(data).hexdigest())

    def _is_at_rest(self, path: str, going: _Open) -> bool:
        while going.calls and going.calls[-1]():
            going.calls.pop()
        if going.calls:
            return False
        if not self._holders(path, fresh=False):
            return True
        if self._stranger(path):
            going.change = replace(going.change, doubtful=True)
        return going.change.doubtful

    def _close(self, path: str) -> None:
        going = self._place.open[path]
        change, version = going.change, _version(path)
        with suppress(OSError), self._store.keeping():
            # A small file is read in any case, since it can change twice within one tick of the clock.
            if version != going.version or (change.after and change.after.is_hashed):
                change = replace(change, after=self._describe(path, keep=False))
        # In this order, whoever wrote what was just seen either still has it open or has been counted.
        is_held = bool(self._stranger(path))
        is_shared = going.has_other_writers() or is_held
        del self._place.open[path]
        if is_shared and not (going.is_inside or going.is_retimed) and _look_alike(going.change.after, change.after):
            change, version = going.change, going.version  # All that has changed is the other program's doing.
        elif is_shared:
            change = replace(change, doubtful=True)
        self._settled[path] = version, change
        self._new[change.at] = change = _as_retimed(change) if going.is_retimed else change
        with suppress(OSError), self._store.keeping():
            self._note(change, settled=True)

    def _note(self, change: Change, *, settled: bool = False) -> None:
        if not self._log:
            self._log = self._store.start_log(self.action, self.began)
            self._wake()
        self._log.add(change, settled=settled)

    def _is_in_use(self, path: str) -> bool:
        """A copy of what another program is writing is not sound, and putting it back would lose that one's work."""
        database = os.fsdecode(together.database_of(os.fsencode(path)))
        for each in dict.fromkeys((database, path)):
            going = self._place.open.get(each)
            going = going if going and going.is_inside else None
            if (going and going.recorder is self) or not self._holders(each, fresh=not going):
                continue
            # The log of the conversation's own server may be cleared. Its database could not be copied in one piece.
            is_others = going is not None and going.recorder.action.owner != self.action.owner
            if not (who := self._stranger(each)) and (is_others or _is_database(database)):
                who = "another command"
            if who:
                size = size_in_words(info.st_size if (info := _status(each)) else 0)
                self._insist(Irreversible(each, f"it has {size}, and {who} has it open for writing", covers=database))
                return True
        return False

    def _holders(self, path: str, *, fresh: bool) -> set[int]:
        """Those that have it open for writing. 0 stands for a process that we cannot see."""
        if not _file(path) or (held := open_files.is_being_written(path)) is False:
            return set()
        is_known = time.monotonic() - self._writers[0] < 1
        if not is_known or (held and (fresh or path not in self._writers[1])):
            self._writers = time.monotonic(), open_files.writers()
        return self._writers[1].get(path) or ({0} if held and open_files.is_being_written(path) else set())

    def _stranger(self, path: str) -> str:
        """A program that is none of the agent's commands, and has it open for writing."""
        for pid in self._holders(path, fresh=path not in self._place.open):
            if not pid and path not in self._place.open:
                return "another program"
            if pid and not family.mark_of(pid) and (name := family.name_of(pid)):
                return f"{name} (process {pid})"
        return ""

    def _other_names(self, target: Target) -> list[str]:
        """A write shows under each of a file's hard links."""
        if not (info := _status(target.path)) or info.st_nlink == 1:
            return []
        if self._names is None:
            self._names = {}
            for root in {self._root.rstrip("/") or "/", target.root}:
                for entry in _below(root, without=CACHES):
                    self._names.setdefault(entry.inode(), []).append(entry.path)
        names = [name for name in self._names.get(info.st_ino, ()) if name != target.path]
        return [name for name in names if (other := _status(name)) and os.path.samestat(info, other)]

    def _move(self, touch: Touch) -> None:
        source, target = touch.source, touch.target
        self._names = None
        if not (self._covers(source) or self._covers(target)) or source.path == target.path:
            return
        info, replaced = _status(source.path), _status(target.path)
        if touch.how == "swap" and any(each and stat.S_ISDIR(each.st_mode) for each in (info, replaced)):
            raise OSError(errno.EINVAL, "As on the file systems that cannot swap, programs move one by one")
        if not info:
            return
        if stat.S_ISDIR(info.st_mode) and self._covers(source) and self._covers(target):
            self._move_folder(touch, info)
            return
        self._touch("remove", target, touch)
        self._touch("remove", source, touch)
        if stat.S_ISDIR(info.st_mode):  # It leaves undo's reach or enters it, as if file by file.
            for entry in _below(source.path):
                inner = entry.path.removeprefix(source.path)
                self._touch("remove", Target(entry.path, source.root), touch)
                self._touch("create", Target(target.path + inner, target.root), touch)

    def _move_folder(self, touch: Touch, info: os.stat_result) -> None:
        """It is one change, whatever it holds. All that came before it is settled first, under the old names."""
        source, target = touch.source.path, touch.target.path
        for path, going in list(self._place.open.items()):
            if path == target or going.recorder._is_at_rest(path, going):
                going.recorder._close(path)
        before, after = self._describe(target, keep=False), Node(info.st_mode, inode=info.st_ino)
        change = Change(self._name(target), before, after, at=self._place.now(), source=self._name(source))
        with self._store.keeping():
            self._note(change)
        self._place.move = self, change, touch
        self._settled.clear()

    def _confirm_move(self) -> None:
        if not self._place.move:
            return
        recorder, change, touch = self._place.move
        source, target, deadline = touch.source.path, touch.target.path, time.monotonic() + 2

        def has_moved() -> bool:
            return bool((info := _status(target)) and change.after and info.st_ino == change.after.inode)

        while not (has_moved() or touch.is_over() or time.monotonic() > deadline):
            time.sleep(0.001)
        self._place.move = None
        if not has_moved():
            return
        recorder._new[change.at] = change
        with suppress(OSError):
            recorder._note(change, settled=True)
        for path in [path for path in self._place.open if f"{path}/".startswith(f"{source}/")]:
            # It is still being written, so its change goes along and counts as coming after the move.
            going = self._place.open.pop(path)
            moved = target + path.removeprefix(source)
            going.change = replace(going.change, path=self._name(moved), at=self._place.now())
            self._place.open[moved] = going
            with suppress(OSError):
                going.recorder._note(going.change)

    def _covers(self, target: Target) -> bool:
        """All but scratch space and what can be made again."""
        if not target.root:
            return False
        folder = target.root.rstrip("/")
        names = target.path.removeprefix(folder).split("/")[1:]
        for depth, name in enumerate(names):
            if name == ".git":  # A branch may have any name.
                return True
            marker = self._marker(folder) if depth else ""
            if os.fsencode(name) in CACHES or marker == "CACHEDIR.TAG" or (marker and name in _ENVIRONMENT):
                return False
            if depth and name in _MARKERS:
                self._markers.pop(folder, None)
                return False
            folder = f"{folder}/{name}"
        return True

    def _marker(self, folder: str) -> str:
        if folder not in self._markers:
            self._markers[folder] = next((name for name in _MARKERS if os.path.lexists(f"{folder}/{name}")), "")
        return self._markers[folder]

    def _name(self, path: str) -> bytes:
        return os.fsencode(path.removeprefix(self._root))


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _file(path: str) -> os.stat_result | None:
    return info if (info := _status(path)) and stat.S_ISREG(info.st_mode) else None


def _version(path: str) -> Version:
    info = _status(path)
    return (info.st_ino, info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns) if info else None


def _contents(version: Version) -> Version:
    """Without the time of the inode's last change, which keeping a file by a link moves."""
    return version and version[:-1]


def _is_database(path: str) -> bool:
    with suppress(OSError):
        return nofollow.read(path, 0, len(together.SQLITE)) == together.SQLITE
    return False


def _look_alike(one: Node | None, other: Node | None) -> bool:
    return bool(one and other and (one.mode, one.traits) == (other.mode, other.traits))


def _as_retimed(change: Change) -> Change:
    """If nothing else has changed, its digests are left out. Without them, nodes are compared by their times."""
    old, new = change.before, change.after
    if change.is_real or not (old and new and old.is_hashed) or old.gist or old.inode != new.inode:
        return change
    before, after = (Node(node.mode, node.size, modified_ns=node.modified_ns) for node in (old, new))
    return replace(change, before=before, after=after)


def _uncopied(info: os.stat_result) -> Node:
    return Node(info.st_mode, info.st_size, mark=f"{info.st_ino} {info.st_size} {info.st_mtime_ns}")


def _below(folder: str, without: Collection[bytes] = ()) -> Iterator[os.DirEntry[str]]:
    waiting = [folder]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and os.fsencode(entry.name) not in without:
                    waiting.append(entry.path)
                yield entry
