"""What may be done to which path. Each mechanism, and the file tools, enforce this one table."""

import os
import posixpath
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Literal

from msgspec import Struct

from famulus.support.posix import nofollow

Access = Literal["write", "read", "hidden"]


class Rules(Struct, frozen=True):
    paths: Mapping[str, Access]
    """The deepest entry above a path decides. What has none can be read."""
    git: tuple[str, ...] = ()
    """Existing hooks and settings of repositories, to be read-only as well where the mechanism can do that."""
    network: bool = True
    """Whether it is open. Otherwise the proxy is the only way out."""
    apart: bool = False
    """They are for someone other than the owner, who must not even learn the names of hidden files."""

    def access(self, path: str) -> Access:
        while path not in self.paths and path != "/":
            path = parent(path)
        return self.paths.get(path, "read")

    def existing(self) -> "Rules":
        """Only the entries that are real files or folders and that change anything, outermost first."""
        kept: dict[str, Access] = {}
        for path in sorted(self.paths):
            if self.paths[path] != Rules(kept).access(path) and is_real(path):
                kept[path] = self.paths[path]
        return Rules(kept, self.git, self.network, self.apart)

    def pinned(self) -> set[str]:
        """Writable folders that must stay where they are, since moving one would take a protected path with it."""
        return {
            folder
            for path in (*(path for path, access in self.paths.items() if access != "write"), *self.git)
            for folder in lineage(parent(path))
            if folder not in self.paths and self.access(folder) == "write"
            if path in self.paths or "/.git/" in f"{folder}/"
        }


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    while path != "/":
        yield (path := parent(path))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_real(path: str) -> bool:
    """It exists, and no link leads to it."""
    return os.path.lexists(path) and os.path.realpath(path) == path


def inode(path: str) -> int:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0


def stamp(path: str) -> int:
    """Changes when the file is replaced, even if its inode number is used again."""
    try:
        found = os.stat(path)  # noqa: PTH116 (pathlib would double the cost of every command)
    except OSError:
        return 0
    return found.st_ino ^ found.st_ctime_ns


def entries(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as found:
            return sorted(entry.path for entry in found)
    except OSError:
        return []


# The places that the sandbox treats specially. Relative ones are under the user's home.


CREDENTIALS = """
    .ssh .gnupg .password-store .netrc .git-credentials .config/git/credentials .pgpass .my.cnf .pypirc .vault-token
    .cargo/credentials .cargo/credentials.toml .gem/credentials .cache/huggingface/token .Xauthority
    .local/share/keyrings .local/share/kwalletd Library/Keychains .config/op .1password .config/sops
    .aws .azure .config/gcloud .kube .oci .config/doctl .config/hcloud .config/rclone .s3cfg .boto .fly .terraform.d
    .config/gh .config/glab-cli .modal.toml .config/daytona .local/share/com.vercel.cli .config/.wrangler
    .docker .config/containers/auth.json .colima .lima .orbstack .rd/docker.sock
    .mozilla .config/mozilla .thunderbird .pki .config/google-chrome .config/chromium .config/BraveSoftware
    .config/microsoft-edge .config/vivaldi .config/opera snap/firefox snap/chromium .var/app Library/Safari
    Library/Cookies .famulus .hermes/.env .hermes/auth.json .openclaw/credentials .openclaw/openclaw.json
    .codex/auth.json .claude/.credentials.json .config/github-copilot
    /etc/shadow /etc/gshadow /etc/ssl/private /run/secrets /run/credentials
""".split()  # noqa: SIM905
CREDENTIALS += [
    f"Library/Application Support/{name}"
    for name in ("Google/Chrome", "Chromium", "Firefox", "BraveSoftware", "Microsoft Edge", "Arc", "com.vercel.cli")
]
CREDENTIALS += [f"/etc/ssh/ssh_host_{kind}_key" for kind in ("rsa", "ecdsa", "ed25519")]

SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /nix /snap /sys /proc /dev /run/current-system
    /System/Library /Library /private/var/db /private/var/select
""".split()  # noqa: SIM905
"""All that anyone but the owner sees of the machine."""

SOCKETS = """
    /var/run/docker.sock /run/docker /run/containerd /run/podman /run/crio /run/k3s /run/libvirt /run/snapd.socket
    /var/lib/lxd /var/lib/incus /var/snap/lxd /run/user /run/dbus /run/systemd/private /run/screen /run/WSL
""".split()  # noqa: SIM905
"""Whoever can talk to these can have a command run outside the sandbox."""

TEMP_SOCKETS = ("ssh-", "tmux-", "tmate-", ".X11-unix", ".ICE-unix", "vscode-", "nvim", "emacs", "com.apple.launchd")
"""How the names of such sockets in /tmp begin."""

START_UP = """
    .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion .bashrc.d .inputrc
    .zshenv .zprofile .zshrc .zlogin .zlogout .oh-my-zsh .config/zsh .config/fish .config/nushell .kshrc .cshrc
    .tcshrc .login .xprofile .xinitrc .xsession .xsessionrc .pam_environment .tmux.conf .gitconfig .config/git
    .config/autostart .config/systemd .config/environment.d .local/share/systemd .local/bin .cargo/env
    Library/LaunchAgents .npmrc .pip .config/pip .config/go/env .cargo/config .cargo/config.toml
""".split()  # noqa: SIM905
"""These run, unconfined, when the user logs in, opens a shell or calls git, or they name a registry to the proxy."""

RESOLVERS = ("/run/systemd/resolve/io.systemd.Resolve", "/run/nscd", "/run/avahi-daemon")
"""These would look up any name for a command that has no network, and a name can carry data."""

TOOLCHAINS = """
    .gitconfig .gitignore .gitignore_global .gitattributes .config/git .editorconfig .tool-versions .python-version
    .local/bin .local/lib .local/include .local/pipx .local/share/pipx .local/share/uv .local/share/virtualenvs
    .local/share/mise .local/share/fnm .local/share/pnpm .local/share/gem .local/share/fonts .fonts .config/mise
    .pyenv .virtualenvs .venv .venvs .conda .pixi .rye .pip .config/pip .config/uv .cache/ms-playwright
    .nvm .fnm .volta .npm-global .npmrc .nvmrc .bun .deno .cargo .rustup .config/go .goenv .gvm .rbenv .rvm .gem
    .sdkman .jdks .jenv .asdf .ghcup .cabal .stack .opam .elan .juliaup .julia .dotnet .swiftly .nix-profile
    .local/state/nix .linuxbrew .TinyTeX
""".split()  # noqa: SIM905
"""The dot-entries of the home that stay readable, with what is on the PATH."""

DOTENV = re.compile(r"/\.env(rc|\.(?!(example|sample|template|dist)$)[\w.-]+)?$", re.I)


def hidden_paths(user_home: str) -> list[str]:
    return [path if path.startswith("/") else f"{user_home.rstrip('/')}/{path}" for path in CREDENTIALS]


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
