"""How this copy of Famulus was installed, and so how it moves to another revision."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from famulus.core.errors import FamulusError, NotFound, Refused
from famulus.core.version import __version__
from famulus.support.extras import pip_command

PACKAGE = Path(__file__).parents[1]
_RELEASE = re.compile(r"v?(\d+(?:\.\d+)+)")
_DEPENDENCY_FILES = ("pyproject.toml", "constraints.txt")
_SECONDS = 1800


class Revision(Struct, frozen=True):
    commit: str
    name: str


class Checkout(Struct, frozen=True, tag=True):
    """A git clone, which `scripts/run` or an editable install runs in place."""

    folder: str

    def current(self) -> Revision:
        return Revision(self._git("rev-parse", "HEAD"), self._git("describe", "--tags", "--always"))

    def newer(self, channel: str) -> Revision | None:
        remotes = self._git("remote").split()
        if not remotes:
            raise NotFound(f"{self.folder} has no remote to update from. Add one with `git remote add origin URL`.")
        remote = "origin" if "origin" in remotes else remotes[0]
        ref, latest = _latest(self._git("ls-remote", remote), channel)
        self._git("fetch", "--quiet", remote, f"{ref}:{ref}" if channel == "stable" else ref)
        return latest if self._git("rev-list", "-1", f"HEAD..{latest.commit}") else None

    def check_can_move(self, to: Revision) -> None:
        if changed := self._git("diff", "--name-only", "HEAD").splitlines():
            raise Refused(f"{self.folder} has changes of yours, as in {changed[0]}. Commit or undo them first.")
        if self._git("rev-list", "-1", f"{to.commit}..HEAD"):
            raise Refused(f"{self.folder} has commits that {to.name} lacks. Merge it yourself, with `git pull`.")
        self._git("update-index", "-q", "--refresh")
        self._git("read-tree", "--dry-run", "-m", "-u", "HEAD", to.commit)  # fails if it would overwrite a file

    def recover(self, patch: Path) -> None:
        """After a kill: drops git's locks, and saves in `patch` whatever differs from the last commit."""
        for name in ("index", "HEAD", self._git("rev-parse", "--symbolic-full-name", "HEAD")):
            Path(self.folder, self._git("rev-parse", "--git-path", f"{name}.lock")).unlink(missing_ok=True)
        if self._git("diff", "--name-only", "HEAD"):
            self._git("diff", "--binary", f"--output={patch}", "HEAD")

    def move(self, to: Revision, other: Revision, extras: list[str]) -> None:
        """From `other`, or from anywhere between the two."""
        self._git("reset", "--quiet", "--hard", to.commit)
        changed = self._git("diff", "--name-only", "--no-renames", other.commit, to.commit).splitlines()
        for name in changed:  # Python takes a file of the same size, written in the same second, for the same
            if name.endswith(".py"):
                Path(cache_from_source(Path(self.folder, name))).unlink(missing_ok=True)
        if set(changed) & set(_DEPENDENCY_FILES) and self.is_installed():
            known = tomllib.loads(Path(self.folder, "pyproject.toml").read_text("utf-8"))["project"]
            wanted = _brackets([extra for extra in extras if extra in known.get("optional-dependencies", ())])
            _run(*pip_command("install"), "--constraint", "constraints.txt", "-e", f".{wanted}", folder=self.folder)

    def is_installed(self) -> bool:
        """Rather than merely on the path of a Python that is not its own to change."""
        url = urlsplit(_origin().get("url", ""))
        return url.scheme == "file" and Path(unquote(url.path)).resolve() == Path(self.folder).resolve()

    def _git(self, *arguments: str) -> str:
        return _run("git", *arguments, folder=self.folder)


class Package(Struct, frozen=True, tag=True):
    """Installed from a git URL, by pip, pipx or uv."""

    url: str
    commit: str

    def current(self) -> Revision:
        return Revision(self.commit, f"{__version__} ({self.commit[:7]})")

    def newer(self, channel: str) -> Revision | None:
        _, latest = _latest(_run("git", "ls-remote", "--", self.url), channel)
        behind = channel == "main" or _numbers(latest.name) > _numbers(__version__)
        return latest if behind and latest.commit != self.commit else None

    def check_can_move(self, to: Revision) -> None:
        if not os.access(PACKAGE.parent, os.W_OK):
            raise Refused(f"{PACKAGE.parent} is not yours to change. Update as the user who installed Famulus.")

    def recover(self, patch: Path) -> None:
        """Installing again mends whatever a kill left."""

    def move(self, to: Revision, other: Revision, extras: list[str]) -> None:
        requirement = f"famulus{_brackets(extras)} @ git+{self.url}@{to.commit}"
        _run(*pip_command("install"), "--force-reinstall", "--no-deps", requirement)  # the version may be the same
        _run(*pip_command("install"), requirement)


def checkout() -> Checkout | None:
    folder = PACKAGE.parents[1]
    return Checkout(str(folder)) if (folder / ".git").exists() and (folder / "pyproject.toml").exists() else None


def detect() -> Checkout | Package:
    if found := checkout():
        return found
    if (vcs := (origin := _origin()).get("vcs_info", {})).get("vcs") == "git":
        return Package(origin["url"], vcs["commit_id"])
    raise Refused(
        "This copy did not come from git, so it cannot fetch a newer one. Run `famulus backup --secrets`, then install "
        "the new version as you did this one. In Docker, that is: git pull && docker compose up --build --detach"
    )


def installed_extras() -> list[str]:
    """Those of which every requirement is there."""
    present = {_canonical(found.name or "") for found in metadata.distributions()}
    extras: dict[str, bool] = {}
    for line in (metadata.requires("famulus") if "famulus" in present else None) or ():
        if match := re.match(r"""([\w.-]+).*extra == ['"]([\w-]+)""", line):
            extras[match[2]] = extras.get(match[2], True) and _canonical(match[1]) in present
    return [extra for extra, whole in extras.items() if whole]


def _origin() -> dict[str, Any]:
    try:
        return dict(json.loads(metadata.distribution("famulus").read_text("direct_url.json") or "{}"))
    except metadata.PackageNotFoundError:
        return {}


def _latest(listing: str, channel: str) -> tuple[str, Revision]:
    """A ref and what it points at, from the output of `git ls-remote`. A tag's commit is listed after the tag."""
    refs = {ref.removesuffix("^{}"): commit for commit, ref in map(str.split, listing.splitlines())}
    if channel == "main":
        if not (ref := next((ref for ref in ("refs/heads/main", "HEAD") if ref in refs), "")):
            raise NotFound("The repository that Famulus came from has no main branch.")
        return ref, Revision(refs[ref], f"main ({refs[ref][:7]})")
    tags = [ref.removeprefix("refs/tags/") for ref in refs if ref.startswith("refs/tags/")]
    if not (tag := max(filter(_RELEASE.fullmatch, tags), key=_numbers, default="")):
        raise NotFound("There is no release yet. `famulus update --channel main` takes the latest commit.")
    return f"refs/tags/{tag}", Revision(refs[f"refs/tags/{tag}"], tag)


def _numbers(version: str) -> tuple[int, ...]:
    match = _RELEASE.match(version)
    return tuple(map(int, match[1].split("."))) if match else ()


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _brackets(extras: list[str]) -> str:
    return f"[{','.join(extras)}]" if extras else ""


def _run(*command: str, folder: str = sys.prefix) -> str:
    env = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=env | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FamulusError(f"{command[0]} could not be run: {error}") from error
    if done.returncode:
        raise FamulusError(f"`{shlex.join(command)}` failed: {done.stderr.strip()[-1500:]}")
    return done.stdout.strip()
