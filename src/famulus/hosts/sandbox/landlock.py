"""Landlock can only allow, so a folder that holds something protected is allowed entry by entry."""

from collections.abc import Iterator

from msgspec.structs import replace

from famulus.hosts.sandbox.rules import Access, Rules, entries, lineage, parent
from famulus.support.posix import linux
from famulus.support.posix.launcher import Enclosure

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_COMMON = ("ptmx", "pts", "shm")
"""Through these, a command can reach the terminals and shared memory of other programs."""
_RANK = {"hidden": 0, "read": 1, "write": 2}


def enclose(rules: Rules) -> tuple[Enclosure, list[str]]:
    """And the folders whose entries it lists, so that a change in one calls for a new enclosure."""
    devices: dict[str, Access] = {f"/dev/{name}": "write" for name in (*_DEVICES, *(() if rules.apart else _COMMON))}
    rules = replace(rules, paths={**rules.paths, "/dev": "hidden", **devices}, git=()).existing()
    divided = _divided(rules)
    holders = {folder for path in rules.paths for folder in lineage(parent(path))}
    grants = [*([] if rules.apart else [("/", "list")]), *_grants("/", rules, divided, holders)]
    # /tmp never rests, and what matters in it is lent by name.
    listed = sorted(folder for folder in divided if folder != "/tmp" or rules.access(folder) == "write")
    return Enclosure((), {"grants": grants, "network": rules.network}), listed


def gaps(rules: Rules, workspace: str, *, watched: bool) -> tuple[str, ...]:
    abi, rules = linux.landlock_abi(), rules.existing()
    found = {
        "Git hooks and settings are put back after a change instead of being locked.": True,
        "Commands can list the names in hidden folders.": True,
        "Commands can change the permissions of any of your files.": not watched,
        "The workspace holds protected files, so commands can add or remove files only in its subfolders.": (
            workspace in _divided(rules)
        ),
        "Commands can empty files outside the workspace.": abi < linux.TRUNCATE_ABI,
        "Commands can signal your other programs.": abi < linux.SCOPE_ABI,
        "Commands can reach container, agent and desktop sockets.": abi < linux.SOCKET_ABI and rules.network,
    }
    return tuple(gap for gap, applies in found.items() if applies)


def _divided(rules: Rules) -> set[str]:
    """Folders with something inside that is allowed less than they are."""
    return {
        folder
        for path, access in rules.paths.items()
        for folder in lineage(parent(path))
        if _RANK[rules.access(folder)] > _RANK[access]
    }


def _grants(path: str, rules: Rules, divided: set[str], holders: set[str]) -> Iterator[tuple[str, str]]:
    if path in divided:
        for entry in entries(path):
            yield from _grants(entry, rules, divided, holders)
        return
    if (access := rules.access(path)) != "hidden":
        yield path, access
    for inner in rules.paths if path in holders else ():
        if inner.startswith(f"{path}/") and _nearest_above(inner, rules, path) == path:
            yield from _grants(inner, rules, divided, holders)


def _nearest_above(path: str, rules: Rules, top: str) -> str:
    return next(folder for folder in lineage(parent(path)) if folder == top or folder in rules.paths)
