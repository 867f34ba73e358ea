"""Finding repositories, and telling which of their settings could make git run a program outside the sandbox."""

import os
import posixpath
import re
import time
from collections import deque
from contextlib import suppress
from itertools import islice

from famulus.hosts.sandbox.rules import entries, parent, stamp
from famulus.support.posix import nofollow

RUNS_CODE = re.compile(r"/\.git(/(modules|worktrees)/.+)?/(hooks(/.*)?|config(\.worktree)?|commondir)$|/\.git$", re.I)
GIT_SETTINGS = ("config", "config.worktree")

_FOLDERS, _DEPTH, _REPOSITORIES = 500, 3, 40
_COARSEST_CLOCK = 2
"""Seconds, as on FAT."""
_SECTION = re.compile(rb'\[(\w+)( "[^"\\]*")?\]')
_NETWORK_URL = re.compile(rb"((https?|ssh|git)://|(\w[\w.-]*@)?\w[\w.-]*:(?!:|//))[\w.:@/~%+-]+")
_SET_BY_CLONING = re.compile(rb"(worktree|mirror|refstorage|sharedrepository|gh-resolved|access)\s*=[^\\]*", re.I)
_HARMLESS_SECTIONS = (
    b"core user branch remote submodule init pull push fetch commit tag color gc extensions lfs index".split()
)
_HARMLESS_SETTING = re.compile(
    rb"(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol"
    rb"|quotepath|sparsecheckout\w*|name|email|remote|merge|rebase|vscode-merge-base|url|pushurl|fetch|tagopt|promisor"
    rb"|partialclonefilter|active|defaultbranch|ff|default|autosetupremote|prune|gpgsign|ui|auto|objectformat"
    rb"|worktreeconfig|sparse)\s*=[^\\]*",
    re.I,
)


class RepositorySearch:
    """For the `.git` folders and files near the top of a workspace. Bounded, since that may be a whole home."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._listed: dict[str, tuple[int, list[str]]] = {}
        """Each folder's stamp and subfolders at the last search, which follows every command."""

    def find(self) -> list[str]:
        found: list[str] = []
        waiting = deque([(self._workspace, 0)])
        earlier, self._listed = self._listed, {}
        for _ in range(_FOLDERS):
            if not waiting or len(found) >= _REPOSITORIES:
                break
            folder, depth = waiting.popleft()
            if os.path.lexists(git := f"{folder}/.git"):
                found += [each for each in _with_linked(git) if each not in found]
            if depth < _DEPTH:
                with suppress(OSError):
                    waiting += [(path, depth + 1) for path in self._subfolders(folder, earlier.get(folder))]
        return found[:_REPOSITORIES]

    def _subfolders(self, folder: str, earlier: tuple[int, list[str]] | None) -> list[str]:
        now, began = stamp(folder), time.time()
        if earlier and earlier[0] == now:
            self._listed[folder] = earlier
            return earlier[1]
        with os.scandir(folder) as listing:
            found = [
                entry.path
                for entry in islice(listing, _FOLDERS)
                if entry.is_dir(follow_symlinks=False) and not entry.name.startswith((".", "node_modules"))
            ]
        if os.lstat(folder).st_ctime < began - _COARSEST_CLOCK:  # Otherwise a change could leave the stamp as it is.
            self._listed[folder] = now, found
        return found


def _with_linked(git: str) -> list[str]:
    """And the other folders in which git then looks for settings: a `.git` file names one."""
    linked = [*entries(f"{git}/modules"), *entries(f"{git}/worktrees")]
    with suppress(OSError, ValueError):
        named = os.fsdecode(nofollow.read(git, 0, 4096).removeprefix(b"gitdir: ").rstrip(b"\r\n"))
        linked.append(folder := os.path.realpath(posixpath.join(parent(git), named)))
        linked += [parent(parent(folder))] if parent(folder).endswith("/worktrees") else []
    return [git, *dict.fromkeys(each for each in linked if os.path.lexists(f"{each}/HEAD"))]


def disarmed(config: bytes) -> bytes:
    """A new repository's config, without the lines that could make git run a program."""
    risky = {line for _, line in risky_settings(config) if not _SET_BY_CLONING.fullmatch(line)}
    return b"\n".join(line for line in config.split(b"\n") if line.strip() not in risky)


def is_harmless_change(before: bytes, after: bytes) -> bool:
    """To a git config of the user's. A remote on this machine is not harmless, since a push runs its hooks."""
    return risky_settings(after) == risky_settings(before) and _local_remotes(after) <= _local_remotes(before)


def _local_remotes(config: bytes) -> set[bytes]:
    """Git takes a remote's name for a path if it has no URL."""
    urls, names, with_url, section = set(), set(), {b"."}, b""
    for line in map(bytes.strip, config.split(b"\n")):
        key, _, value = (part.strip() for part in line.partition(b"="))
        section = line if line.startswith(b"[") else section
        if key.lower() == b"url" and section.startswith(b'[remote "') and value:
            with_url.add(section[9:-2])
        if key.lower() in (b"url", b"pushurl"):
            urls.add(value)
        elif key.lower() == b"remote":
            names.add(value)
    return {place for place in urls | (names - with_url) if not _NETWORK_URL.fullmatch(place)}


def risky_settings(config: bytes) -> set[tuple[bytes, bytes]]:
    """Every line of a git config, with its section, that is not known to be harmless."""
    risky, header, harmless = set(), b"", False
    for line in map(bytes.strip, config.split(b"\n")):
        if section := _SECTION.fullmatch(line):
            header, harmless = line, section[1].lower() in _HARMLESS_SECTIONS
        elif line and not (harmless and _HARMLESS_SETTING.fullmatch(line)):
            risky.add((header, line))
    return risky
