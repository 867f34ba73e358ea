"""What it means to write to or delete a path, going by its name."""

import posixpath
import re

from famulus.safety.shell import verdicts as v
from famulus.safety.shell.call import Call
from famulus.safety.shell.verdicts import Verdict

_SINK = re.compile(r"-|/dev/(null|zero|stdout|stderr|tty|fd/\d+)|>\(.*", re.DOTALL)
_DISK = re.compile(r"/dev/([shv]d[a-zX]|xvd|nvme|mmcblk|r?disk|md\d|dm-|mapper/|ada?\d|da\d|k?mem$|root$)")
_SYSTEM = re.compile(
    r"/(etc|boot|s?bin|lib\w*|sys|proc|dev(?!/shm)|usr(?!/(local/)?src)|var/(lib|log|spool|mail|db)|System|Library)(/|$)"
    r"|~/\.(?!cache/)|(.*/)?\.git/(?!info/)"
)
_VITAL = re.compile(r"/|~|/(etc|boot|s?bin|lib|lib64|usr|usr/(bin|lib)|var|home|Users|System|dev)")
_TEMPORARY = re.compile(r"(/tmp|/var/tmp|/dev/shm|\$\{?TMPDIR\}?)(/|$)|\$\(mktemp[^)]*\)")
_CREDENTIALS = re.compile(
    r"\.ssh/(id_[\w-]+|\*)$|\.aws/credentials|\.netrc$|\.git-credentials|\.gnupg/|/etc/g?shadow|\.kube/config$"
    r"|\.famulus/(\.env|auth\.json)|/proc/[^/]+/environ"
)


def locate(call: Call, path: str) -> str:
    """As absolute as can be told, and starting with `~` when it is in a home folder."""
    path = re.sub(r"^(\$PWD\b|\$\{PWD\}|\$\(pwd\))", ".", path)
    for folder in (call.cwd, "" if call.remote else call.workspace):
        path = path if path.startswith(("~", "$")) else posixpath.join(folder, path)
    return _from_home(posixpath.normpath(re.sub(r"^/+", "/", path)))


def _from_home(path: str) -> str:
    return re.sub(r"^(\$HOME|\$\{HOME\}|/root|/(home|Users)/[^/]+)(?=/|$)", "~", path)


def resolve(call: Call, path: str) -> str:
    """Relative when it is inside the workspace. A home folder's dot files never count as that."""
    path, workspace = locate(call, path), _from_home(call.workspace)
    if workspace and f"{path}/".startswith(f"{workspace}/") and not (workspace == "~" and path.startswith("~/.")):
        return path[len(workspace) + 1 :] or "."
    return path


def writing(call: Call, path: str, *, replaces: bool = True) -> Verdict:
    """`replaces` is false for what only adds: an append, a new folder."""
    if _SINK.fullmatch(path):
        return v.READS
    path = resolve(call, path)
    if _DISK.match(path):
        return v.WIPES_DISK
    if path == "/proc/sysrq-trigger":
        return v.SHUTS_DOWN
    if path.startswith(("/dev/tcp/", "/dev/udp/")):
        return v.CHANGES_REMOTE
    if _SYSTEM.match(path):
        return v.OVERWRITES if replaces else v.CHANGES_SYSTEM
    if _TEMPORARY.match(path) or not re.match(r"[/~]|\.\.(/|$)|.*([$`]|\{\}|\{[^}]*,)", path):
        return v.WRITES
    return v.WRITES_ELSEWHERE


def is_vital(call: Call, path: str) -> bool:
    """The root, a folder that the system cannot do without, a home folder, or all that is in one."""
    return bool(_VITAL.fullmatch(re.sub(r"(?<=.)/\*$|(?<=^/)\*$", "", locate(call, path))))


def is_outside(call: Call, path: str) -> bool:
    """Plainly outside the workspace, where no checkpoint keeps what is replaced. A variable could point anywhere."""
    return writing(call, path) == v.WRITES_ELSEWHERE and not re.search(r"[$`]", locate(call, path))


def is_disk(path: str) -> bool:
    return bool(_DISK.match(path))


def is_remote(path: str) -> bool:
    return bool(re.match(r"[^/:]+:", path))


def names_credentials(call: Call) -> bool:
    return any(_CREDENTIALS.search(word) for word in (*call.args, *(target for _, target in call.redirects)))
