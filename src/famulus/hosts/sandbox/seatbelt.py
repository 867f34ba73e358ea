"""macOS: the rules become a Seatbelt profile, in which the last rule that matches wins."""

from collections.abc import Iterable
from pathlib import Path

from famulus.hosts.sandbox.rules import Rules
from famulus.support.posix.launcher import Enclosure

PROGRAM = "/usr/bin/sandbox-exec"
GAPS = ("Commands can ask macOS services, such as the keychain, to act for them.",)

STAND_INS = Path(__file__).with_name("macos")
"""For those of macOS's programs that would not work in the sandbox."""

_BASE = """(version 1)
(allow default)
(deny file-write* appleevent-send lsopen job-creation signal)
(allow signal (target same-sandbox))
(allow file-write* (regex #"^/dev/(null|zero|tty|ptmx|ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))"""
_OFFLINE = """(deny network-outbound (remote ip "*:*"))
(deny network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(deny mach-lookup (global-name "com.apple.dnssd.service"))"""
_BY_ACCESS = {
    "write": "(allow file-read-data file-write* {0})",
    "read": "(allow file-read-data {0})\n(deny file-write* {0})",
    "hidden": "(deny file-read-data file-write* {0})\n(deny network-outbound (remote unix-socket {0}))",
}


def profile(rules: Rules, ports: Iterable[int | str] = ()) -> str:
    """`ports` are those of the loopback that a closed network leaves open."""
    lines = [_BASE]
    for path, access in sorted({**rules.paths, **dict.fromkeys(rules.git, "read")}.items()):
        lines.append(_BY_ACCESS[access].format(f"(subpath {_quoted(path)})"))
    lines += [f"(deny file-write-unlink (literal {_quoted(folder)}))" for folder in sorted(rules.pinned())]
    if not rules.network:
        lines += [_OFFLINE, *(f'(allow network-outbound (remote ip "localhost:{port}"))' for port in ports)]
    return "\n".join(lines)


def enclose(rules: Rules, ports: Iterable[int | str]) -> Enclosure:
    return Enclosure((PROGRAM, "-p", profile(rules, ports)))


def variables(path: str, temp: str) -> dict[str, str]:
    """These steer to the temp folder what ignores TMPDIR: mktemp, and zsh's here-documents."""
    folders = path.split(":")
    if "/usr/bin" in folders:  # A mktemp that the user put ahead of macOS's stays ahead.
        folders.insert(folders.index("/usr/bin"), str(STAND_INS))
    return {"PATH": ":".join(folders), "TMPPREFIX": f"{temp}/zsh"}


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
