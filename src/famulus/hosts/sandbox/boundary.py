"""Works out the rules for one workspace, and keeps them true as files come and go."""

import math
import os
import posixpath
import re
import shutil
import sys
import time
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.reach import Given
from famulus.hosts.sandbox import caches, dotenvs, places
from famulus.hosts.sandbox.git import GIT_SETTINGS, RUNS_CODE, RepositorySearch
from famulus.hosts.sandbox.rules import Access, Rules, entries, inode, is_real, is_within, lineage, parent, stamp
from famulus.hosts.sandbox.temp import TempFolder

real = os.path.realpath

_WORD = re.compile(r"[\w~$./-]+")
_SEARCH_SECONDS = 30
_MOST_SEARCHES = 5
_OBEYED_BY_GIT = ("hooks", "commondir", *GIT_SETTINGS)


class Boundary:
    def __init__(self, config: Config, workspace: str, user_home: str, *, private_tmp: bool) -> None:
        self._config = config
        self._workspace = workspace
        self._user_home = real(user_home)
        self._opened = time.time()
        self._granted = [workspace, *(real(self._absolute(path)) for path in config.settings.terminal.writable)]
        common = config.home.scripts if config.is_owners else config.home.shared.skills
        self._shown = {
            real(path) for path in (config.own.files, config.own.skills, common, config.home.cache / "trusted")
        }
        self._repositories: dict[str, bool] = {}
        """Each `.git` that is known, and whether it is older than this host."""
        self._search = RepositorySearch(workspace)
        self._stamps: tuple[int, ...] = ()
        self._rules = Rules({})
        self._checked = -math.inf
        self._searched: dict[str, float] = {}
        """When each folder was last searched for `.env` files."""
        self._dotenvs: set[str] = set()
        self._protected: list[str] = []
        """What no grant opens."""
        self.is_open = config.is_owners and config.settings.terminal.network is True
        shares_tmp = any(is_within("/tmp", folder) for folder in self._granted)
        self.temp = TempFolder(config, workspace, replaces_tmp=private_tmp and not shares_tmp)

    def show(self, path: str) -> None:
        """Let one more of Famulus's own files be read."""
        self.temp.lend(path := real(path))
        root = real(self._config.home.root)
        # Nothing at the top of the home qualifies, so no link can bring out the secrets.
        if is_within(parent(parent(path)), root) and self.rules().access(path) == "hidden":
            self._shown.add(path)
            self.rules()

    def enter(self, folder: str) -> None:
        """Take note of the repositories that a command's folder is in."""
        near = [f"{place}/.git" for place in (self._workspace, *lineage(real(folder)))]
        for git in (*self._found_at_first, *near):
            if git not in self._repositories and is_within(git, self._workspace) and os.path.lexists(git):
                self._repositories[git] = _age(git) < self._opened

    async def look_for_dotenvs(self, script: str, folder: str) -> None:
        """Before a command: those in the index, and newer ones that are near, named, or in a folder that it names."""
        if not self._config.is_owners:
            return
        words = dict.fromkeys(word for word in _WORD.findall(script) if "/" in word or word == "..")
        written = (re.sub(r"^(~|\$HOME)(?=/)", lambda _: self._user_home, word) for word in words)
        named = [posixpath.normpath(posixpath.join(folder, path)) for path in written]
        found, now = [*named, f"{folder}/.env"], time.monotonic()
        self._searched = {path: at for path, at in self._searched.items() if now - at < _SEARCH_SECONDS}
        if self._user_home not in self._searched:
            self._searched[self._user_home] = now
            found += dotenvs.nearest(self._dotenv_index.roots, self._workspace)
        fresh = (path for path in dict.fromkeys([folder, *named]) if path not in self._searched)
        for path in islice(filter(self._may_hold_projects, fresh), _MOST_SEARCHES):
            self._searched[path] = now
            found += dotenvs.nearest([path], self._workspace)
        found += await self._dotenv_index.news()
        found = [real(path) for path in found if places.DOTENV.search(path) and os.path.isfile(path)]  # noqa: PTH113
        others = {path for path in found if not any(is_within(path, own) for own in self._granted)}
        self._dotenvs = dotenvs.few_enough(self._dotenvs | others)

    @cached_property
    def _dotenv_index(self) -> dotenvs.Index:
        beside = parent(self._workspace)
        is_elsewhere = beside not in ("/", "/tmp") and not is_within(beside, self._user_home)
        return dotenvs.Index([self._user_home, beside] if is_elsewhere else [self._user_home], self._config.home.cache)

    def _may_hold_projects(self, path: str) -> bool:
        skipped = (*self._granted, "/proc", "/sys", "/dev", "/usr", "/etc")
        is_skipped = path.strip("/") in ("", "tmp") or any(is_within(path, folder) for folder in skipped)
        return not is_skipped and os.path.isdir(path)  # noqa: PTH112

    def widened(self, rules: Rules, given: Given) -> Rules:
        """With what one conversation or job was granted."""
        wanted: dict[str, Access] = dict.fromkeys(given.readable, "read")
        wanted |= dict.fromkeys(given.writable, "write")
        # A link that has since taken a folder's place must not lead the grant elsewhere.
        wanted = {path: access for path, access in wanted.items() if is_real(path) and self.can_grant(path)}
        if not wanted:
            return rules
        paths = {
            path: access
            for path, access in rules.paths.items()
            if path not in self._dotenvs or not any(is_within(path, folder) for folder in wanted)
        }
        for path, access in wanted.items():
            if rules.access(path) != "write":
                paths[path] = access
                self.temp.lend(path)
            if access == "write" and is_real(f"{path}/.git"):
                self._repositories.setdefault(f"{path}/.git", True)
            elif access == "write" and is_real(f"{path}/HEAD") and is_real(f"{path}/objects"):  # a bare one
                self._repositories.setdefault(path, True)
        git = [path for path in self._locked_git() if is_real(path) and Rules(paths).access(path) == "write"]
        return replace(rules, paths=paths, git=tuple(git))

    def can_grant(self, path: str) -> bool:
        self.recent_rules()
        is_protected = any(is_within(path, each) for each in self._protected) or RUNS_CODE.search(path)
        # Only the owner's rules hide what is personal inside a folder.
        holds_private = not self._config.is_owners and any(is_within(each, path) for each in self._protected)
        return not (is_protected or holds_private)

    def note_new_repositories(self) -> list[str]:
        """Those that have appeared or moved, and so were neither locked nor watched until now."""
        found = (git for git in self._search.find() if git not in self._repositories)
        new = [git for git in found if self._rules.access(git) == "write"]
        self._repositories |= dict.fromkeys(new, False)
        return new

    def rules(self) -> Rules:
        """The same object for as long as nothing that it depends on has changed."""
        self.temp.prepare()
        locked = self._locked_git()
        stamps = (
            *map(stamp, (*self._secrets, *self._guarded, *locked, *(() if self._config.is_owners else "/"))),
            *map(inode, (str(self._config.home.root), self.temp.path, *self._granted, self.caches, *self._shown)),
            *map(inode, (*self._dot_entries(), *self._toolchains, *sorted(self._dotenvs))),
            *map(inode, self._sockets()),
        )
        self._checked = time.monotonic()
        if stamps != self._stamps:
            self._stamps, self._rules = stamps, self._build(locked)
        return self._rules

    def recent_rules(self) -> Rules:
        """Good enough for checking paths, which unlike mounts does not depend on what exists."""
        return self._rules if time.monotonic() - self._checked < 1 else self.rules()

    @property
    def stamps(self) -> tuple[int, ...]:
        return self._stamps

    def unlockable(self, given: Given, *, git_is_locked: bool) -> list[str]:
        """Protected paths that the OS cannot hold: those that are missing or links, and some of git's."""
        rules = self.widened(self._rules, given)
        writable = Rules({path: access for path, access in rules.paths.items() if path not in self._run_at_login})
        roots = tuple(path for path, access in writable.paths.items() if access == "write")
        near = (path for path in self._run_at_login if path.startswith(roots))
        loose = [path for path in near if writable.access(path) == "write" and not is_real(path)]
        for git in self._repositories:
            parts = [git] if Path(git).is_file() else [f"{git}/{name}" for name in _OBEYED_BY_GIT]
            loose += [path for path in parts if not (git_is_locked and path in rules.git) and os.path.lexists(git)]
        return loose

    def _build(self, git: list[str]) -> Rules:
        home = self._config.home
        hidden: dict[str, Access] = dict.fromkeys(
            _with_targets([str(home.root.absolute()), *self._secrets, *self._sockets()]), "hidden"
        )
        if not self._config.is_owners:
            return self._build_apart(hidden)
        paths = dict(hidden)
        for path in _with_targets(self._guarded):
            if Rules(hidden).access(path) != "hidden" or path in self._installation:
                paths[path] = "read"
        protected = list(paths)
        self._protected = protected
        paths = self._hide_personal(paths) | dict.fromkeys(self._shown, "read")
        for folder in self._granted:
            if is_within(folder, real(home.workspace)) or not any(is_within(folder, path) for path in protected):
                paths[folder] = "write"
        paths[self.temp.path] = paths[self.caches] = "write"
        for path in (*paths, *self._config.env.get("PATH", "").split(":")):
            if paths.get(path) != "hidden":
                self.temp.lend(path)
        rules = Rules(paths)
        git = [path for path in git if is_real(path) and rules.access(path) == "write"]
        return Rules(paths, tuple(git), self.is_open)

    def _hide_personal(self, protected: dict[str, Access]) -> dict[str, Access]:
        """Add the home's dot-entries, bar toolchains, and other projects' `.env` files. A grant can open these."""
        personal: dict[str, Access] = dict.fromkeys((*self._dot_entries(), *self._dotenvs), "hidden")
        hiding = Rules(dict(personal))
        secrets = Rules({path: access for path, access in protected.items() if access == "hidden"})
        for path in self._toolchains:
            if hiding.access(path) == "hidden" and secrets.access(path) != "hidden":
                personal[path] = "read"
        for path, access in protected.items():
            # Start-up files often export tokens.
            is_unseen = access == "read" and Rules(personal).access(path) == "hidden" and path not in self._installation
            personal[path] = "hidden" if is_unseen else access
        return personal

    def _dot_entries(self) -> list[str]:
        if not self._config.is_owners:
            return []
        found = (path for path in entries(self._user_home) if path.rpartition("/")[2].startswith("."))
        return [path for path in found if path != f"{self._workspace}/.git"]

    def _build_apart(self, secrets: dict[str, Access]) -> Rules:
        """Someone other than the owner sees the system, Famulus's program and what is theirs. All else is hidden."""
        system = [*map(real, (*places.SYSTEM, "/etc/resolv.conf"))]
        owners = _with_targets([self._user_home, *map(self._absolute, self._config.off_limits)])
        paths: dict[str, Access] = dict.fromkeys(entries("/"), "hidden")
        paths |= dict.fromkeys((*places.SYSTEM, *system), "read")
        paths |= dict.fromkeys((path for path in owners if path != "/"), "hidden")
        paths |= secrets
        program = (*self._installation, *(real(f"{sys.base_prefix}/{part}") for part in ("bin", "lib")))
        paths |= dict.fromkeys((*program, *self._shown), "read")
        own, *common = self._granted
        protected = self._protected = [*secrets, *program, *_with_targets(self._guarded)]
        common = [folder for folder in common if not any(is_within(folder, path) for path in protected)]
        paths |= dict.fromkeys((own, *common, self.temp.path, self.caches), "write")
        paths |= {path: "read" for path in self._guarded if Rules(paths).access(path) == "write"}
        for path in paths:
            if paths[path] != "hidden":
                self.temp.lend(path)
        rules = Rules(paths)
        git = [path for path in self._locked_git() if is_real(path) and rules.access(path) == "write"]
        return Rules(paths, tuple(git), network=False, apart=True)

    def _locked_git(self) -> list[str]:
        """A repository that commands made is theirs to set up and delete, so it is only watched."""
        locked = []
        for git, is_users in self._repositories.items():
            if is_users:
                locked += [git] if Path(git).is_file() else [f"{git}/hooks", f"{git}/config"]
            elif git == f"{self._workspace}/.git":
                locked.append(f"{git}/hooks")
        return locked

    def _sockets(self) -> list[str]:
        env = self._config.env
        named = [
            env.get(name, "").removeprefix("unix://") for name in ("SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST")
        ]
        named.append(env.get("TMUX", "").partition(",")[0])
        if not self.temp.replaces_tmp:
            named += [path for path in entries("/tmp") if path[5:].startswith(places.TEMP_SOCKETS)]
        named += () if self.is_open else places.RESOLVERS
        return [*places.SOCKETS, *(path for path in named if path.startswith("/"))]

    @cached_property
    def _found_at_first(self) -> list[str]:
        return self._search.find()

    @cached_property
    def _secrets(self) -> list[str]:
        home = self._config.home
        secrets = places.hidden_paths(self._user_home)
        secrets += [str(home.base)] if home.base != home.root else []  # with the other profiles
        secrets += [str(path) for path in (home.env, home.auth, home.config) if path.is_symlink()]
        if key := self._config.settings.terminal.ssh_key:
            secrets.append(self._absolute(key))
        with suppress(OSError):  # Without a token in it, it only names the registry, which npm needs to know.
            if b"_auth" in Path(self._user_home, ".npmrc").read_bytes():
                secrets.append(self._absolute(".npmrc"))
        root = inode(str(home.root))  # Its time changes with every commit, so it must not be stamped.
        return [path for path in secrets if not (path.endswith("/.famulus") and inode(path) == root)]

    @cached_property
    def _installation(self) -> list[str]:
        parts = [Path(__file__).parents[3], Path(os.__file__).parent, Path(sys.executable), shutil.which("famulus")]
        if sys.prefix != sys.base_prefix:
            parts.append(sys.prefix)
        parts += [path for path in sys.path if path.endswith("-packages")]
        return [real(path) for path in parts if path]

    @cached_property
    def _guarded(self) -> list[str]:
        home = self._config.home
        linked = [str(path) for path in (home.skills, home.scripts, home.memories, home.soul) if path.is_symlink()]
        return [*map(self._absolute, places.START_UP), *self._installation, *map(real, linked)]

    @cached_property
    def _run_at_login(self) -> frozenset[str]:
        return frozenset([*map(self._absolute, (*places.START_UP, ".ssh")), str(self._config.home.root.absolute())])

    @cached_property
    def _toolchains(self) -> list[str]:
        """A folder on the PATH brings those beside it that its programs need."""
        env = self._config.env
        folders = [folder.rstrip("/") for folder in env.get("PATH", "").split(":") if folder.startswith("/")]
        beside = [f"{parent(folder)}/{name}" for folder in folders for name in ("lib", "libexec", "pyvenv.cfg")]
        named = [env.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "SSL_CERT_FILE")]
        paths = _with_targets([*map(self._absolute, places.TOOLCHAINS), *folders, *beside, *filter(None, named)])
        return [path for path in dict.fromkeys(paths) if path.startswith(f"{self._user_home}/.")]

    @cached_property
    def caches(self) -> str:
        folder = real(self._config.own.cache / "packages")
        Path(folder).mkdir(parents=True, exist_ok=True)
        if self._config.is_owners:
            caches.link_settings(folder, self._config.env.get("CARGO_HOME") or self._absolute(".cargo"))
        return folder

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._user_home, "" if path == "~" else path.removeprefix("~/")))


def _with_targets(paths: list[str]) -> list[str]:
    """Most of the paths are missing and share a few folders, which are resolved only once."""
    folders = {folder: real(folder).rstrip("/") for folder in set(map(parent, paths))}
    direct = [f"{folders[parent(path)]}/{path.rpartition('/')[2]}" for path in paths]
    return [*paths, *(real(path) if os.path.islink(path) else path for path in direct)]  # noqa: PTH114


def _age(git: str) -> float:
    """When the repository was made, near enough."""
    for path in (f"{git}/description", f"{git}/HEAD", git):
        with suppress(OSError):
            return os.lstat(path).st_mtime
    return 0
