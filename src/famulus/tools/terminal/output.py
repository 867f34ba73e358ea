"""What a command printed, as a model should read it."""

import asyncio
import re
import shlex
import zlib
from collections.abc import Callable

from famulus.core.host import Host
from famulus.hosts.run import run
from famulus.support import images
from famulus.support.ansi import strip_ansi

_KINDS = {
    b"\x1f\x8b": "gzip archive",
    b"PK\x03\x04": "zip archive",
    b"\xfd7zXZ": "xz archive",
    b"%PDF-": "PDF document",
    b"\x7fELF": "ELF program",
    b"SQLite format 3\0": "SQLite database",
}
_DENIED = (
    r"(?i)read-only file system|permission denied|operation not permitted|resource busy|EROFS|EACCES|no new privileges"
    r"|host key verification|could not read username|locate credentials|auth login|connect to (the docker|bus)"
    r"|unable to create temporary object directory|unpacker error"
)
_OFFLINE = (
    r"(?i)network is unreachable|resolve host|name resolution|EAI_AGAIN|ENETUNREACH|connection refused|ECONNREFUSED"
    r"|UnknownHostException"
)


def as_text(data: bytes) -> str | None:
    """Without colours and redrawn lines. None if it is not text. Single NULs are what `find -print0` prints."""
    text = data.decode(errors="replace")
    is_binary = "\0\0" in text or ("\0" in text and "\ufffd" in text)
    if is_binary or images.media_type(data) or data.startswith(tuple(_KINDS)):
        return None
    text = strip_ansi(text).replace("\0", "␀")
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return text


class Ticker:
    """Passes on the latest whole lines, a few times a second. Whole, so that no secret is shown in two halves."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._unshown = b""
        self._due: asyncio.TimerHandle | None = None

    def add(self, data: bytes) -> None:
        self._unshown += data
        if len(self._unshown) > 8192:
            self._unshown = self._unshown[-8192:].partition(b"\n")[2]
        self._due = self._due or asyncio.get_running_loop().call_later(0.2, self._tick)

    def close(self) -> None:
        if self._due:
            self._due.cancel()

    def _tick(self) -> None:
        lines, _, self._unshown = self._unshown.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rpartition(b"\n")
        self._due = None
        if text := as_text(lines):
            self._show(f"{text}\n")


async def present(host: Host, data: bytes) -> str:
    if (text := as_text(data)) is not None:
        return text.rstrip("\n")
    path = await host.keep(f"output-{zlib.crc32(data):08x}.bin", data)
    kind = images.media_type(data) or next(
        (name for start, name in _KINDS.items() if data.startswith(start)), "unknown type"
    )
    return f"[Binary output, not shown: {kind}, {len(data):,} bytes, saved in {path}]"


async def other_name(host: Host, output: str, path: str | None) -> str:
    """For a program that was not found, but is there with a version in its name. `path` is an exported PATH."""
    if not (missing := re.search(r"bash: (?:line \d+: )?([\w.+-]+): command not found", output[-4000:])):
        return ""
    script = f"compgen -c -- {missing[1]}"
    names = await run(host, f"PATH={shlex.quote(path)}; {script}" if path else script, timeout=5)
    found = re.findall(rf"^{re.escape(missing[1])}[\d.]+$", names.text, re.MULTILINE)
    return f"[Here it is called {min(found, key=len)}. Run the command again with that.]" if found else ""


def sandbox_advice(host: Host, output: str) -> str:
    """For a failure that looks like the sandbox's doing."""
    end = output[-4000:]
    if host.name != "local" or not host.protection.confined:
        return ""
    network = host.protection.network
    hidden = rf"{re.escape(host.user_home)}/\..*no such file"
    if re.search(_DENIED, end) or re.search(hidden, end.replace(f"{host.workspace}/", ""), re.IGNORECASE):
        cause = (
            "it hides credentials and the home's dot-folders, locks git's hooks and config, and allows writes in "
            f"{host.workspace} and $TMPDIR. Ask for another folder with request_access(folder, why)"
        )
    elif network == "off" and re.search(_OFFLINE, end):
        cause = "the user has turned its network off"
    elif network == "ask" and re.search(_OFFLINE, end):
        cause = (
            "its only way out is the proxy in $HTTPS_PROXY. Ask for a port of this machine with "
            'request_access(host="127.0.0.1:PORT", why)'
        )
    else:
        return ""
    return (
        f"[The sandbox may be the cause: {cause}. "
        "If the command needs more, repeat it with outside_sandbox=true, which asks the user.]"
    )
