"""Linux namespaces, through bubblewrap: the rules become mounts."""

from pathlib import Path

from famulus.hosts.sandbox.rules import Rules, is_real, is_within, parent
from famulus.hosts.sandbox.temp import TempFolder
from famulus.support.posix.launcher import Enclosure

ISOLATION = ("--unshare-pid", "--unshare-ipc", "--new-session", "--as-pid-1")
TRIAL = (*ISOLATION, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true")


def enclose(program: str, rules: Rules, temp: TempFolder) -> Enclosure:
    links = [path for path, access in rules.paths.items() if access == "read" and _is_lost_link(path, rules)]
    rules = rules.existing()
    mounts = {entry: "hidden" if rules.access(entry) == "hidden" else "read" for entry in temp.lent}
    mounts |= dict.fromkeys(rules.pinned(), "write")
    mounts |= {**rules.paths, **dict.fromkeys(rules.git, "read")}
    arguments = [program, *ISOLATION, *([] if rules.network else ["--unshare-net"])]
    arguments += ["--bind" if mounts.pop("/", "read") == "write" else "--ro-bind", "/", "/"]
    arguments += ["--dev", "/dev", "--proc", "/proc"]
    if temp.replaces_tmp:
        arguments += ["--bind", temp.path, "/tmp"]
        for entry in temp.lent:
            _clear_mount_point(Path(temp.path + entry[4:]), Path(entry))
    sealed = []
    for path, access in sorted(mounts.items()):
        if is_within(path, "/tmp") and temp.outside(path) != path:
            continue  # out of sight already
        if access != "hidden":
            arguments += ["--bind" if access == "write" else "--ro-bind", path, path]
        elif Path(path).is_dir():
            arguments += ["--tmpfs", path]
            sealed += ["--remount-ro", path]
        else:
            arguments += ["--ro-bind", "/dev/null", path]
    for link in links:
        arguments += ["--symlink", str(Path(link).resolve()), link] if temp.outside(link) == link else []
    return Enclosure((*arguments, *sealed), {"grants": None, "network": True})


def _is_lost_link(path: str, rules: Rules) -> bool:
    """A readable link in a hidden folder, as managers of dotfiles make. No mount would bring it along."""
    return Path(path).is_symlink() and is_real(parent(path)) and rules.access(parent(path)) == "hidden"


def _clear_mount_point(point: Path, source: Path) -> None:
    """A command may have left a link there, or the wrong kind of thing."""
    if point.is_symlink() or (point.exists() and point.is_dir() != source.is_dir()):
        point.rename(point.with_name(f"{point.name}.{point.lstat().st_ino}"))
