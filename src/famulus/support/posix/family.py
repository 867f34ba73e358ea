"""Finding all that a command started, even what has left its process group."""

import os
import signal
from collections.abc import Collection
from contextlib import suppress

MARK = "FAMULUS_COMMAND"
"""A variable that every command inherits: `<owner>:<Famulus's process id>:<warden>:<command>:`."""


def signal_family(which: int, mark: str, sessions: set[int], *, parent: int = -1) -> None:
    """Signal the sessions' members, whoever's mark starts with `mark`, the children of `parent`, and all of theirs."""
    signalled: set[int] = set()
    for _ in range(20 if which == signal.SIGKILL else 1):  # again, for those born meanwhile
        table = _processes()
        family = {
            pid
            for pid, (above, session, own) in table.items()
            if session in sessions or above == parent or own.startswith(mark)
        }
        family = _with_descendants(family, table)
        for target in family - signalled if table else {-session for session in sessions}:
            with suppress(OSError):
                os.kill(target, which)
        if family <= signalled:
            return
        signalled |= family


def kill_orphans(owner: str) -> None:
    """End the commands of any Famulus that is gone and lost its warden too."""
    table = _processes()
    for pid in {mark.split(":")[1] for _, _, mark in table.values() if mark.startswith(f"{owner}:")}:
        if pid.isdecimal() and int(pid) not in table:
            signal_family(signal.SIGKILL, f"{owner}:{pid}:", set())


def descendants(parents: Collection[int]) -> set[int]:
    return _with_descendants(set(parents), _processes()) - set(parents)


def marks() -> set[str]:
    """Those of the commands that have a process left."""
    return {mark for _, _, mark in _processes().values()}


def mark_of(pid: int) -> str:
    """Its own or its nearest ancestor's. Empty for a process that no command started."""
    while pid > 1 and pid != os.getpid():
        if mark := _own_mark(pid):
            return mark
        pid = parent_of(pid)
    return ""


def parent_of(pid: int) -> int:
    """0 if it is gone."""
    return int(fields[1]) if (fields := _status(pid)) else 0


def name_of(pid: int) -> str:
    """Empty if it is gone, or is in the middle of ending or of starting a program, when it has no mark either."""
    name = _read(f"/proc/{pid}/comm").decode(errors="replace").strip()
    return name if _read(f"/proc/{pid}/cmdline") else ""


def _with_descendants(family: set[int], table: dict[int, tuple[int, int, str]]) -> set[int]:
    while born := {pid for pid, (above, _, _) in table.items() if above in family} - family:
        family = family | born
    return family


def _processes() -> dict[int, tuple[int, int, str]]:
    """Each live process's parent, session and mark. Empty where there is no /proc."""
    table = {}
    with suppress(FileNotFoundError), os.scandir("/proc") as entries:
        for pid in (int(entry.name) for entry in entries if entry.name.isdecimal()):
            if (fields := _status(pid)) and fields[0] != b"Z":
                table[pid] = (int(fields[1]), int(fields[3]), _own_mark(pid))
    return table


def _status(pid: int) -> list[bytes]:
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def _own_mark(pid: int) -> str:
    variables = b"\0" + _read(f"/proc/{pid}/environ")
    return variables.partition(f"\0{MARK}=".encode())[2].partition(b"\0")[0].decode(errors="replace")


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:  # noqa: PTH123 (pathlib would slow the warden's start)
            return file.read()
    except OSError:
        return b""
