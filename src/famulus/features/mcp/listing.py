"""What a server offers, kept on disk so that a start needs neither the server nor the SDK."""

import logging
import re
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from famulus.core.home import Home
from famulus.core.settings.mcp import McpServer
from famulus.support.files import write_atomically

logger = logging.getLogger(__name__)

_LONGEST_NAME = 64
_STALL_SECONDS = 3600
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")


class Hints(Struct, frozen=True, omit_defaults=True):
    """A tool's annotations. None where it declares nothing."""

    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class RemoteTool(Struct, frozen=True, omit_defaults=True):
    name: str
    input_schema: dict[str, Any] = {}
    description: str = ""
    annotations: Hints = Hints()


class PromptArgument(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str = ""
    required: bool = False


class RemotePrompt(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str = ""
    arguments: tuple[PromptArgument, ...] = ()


class Listing(Struct, frozen=True):
    tools: tuple[RemoteTool, ...] = ()
    prompts: tuple[RemotePrompt, ...] = ()
    has_resources: bool = False


class _Saved(Struct, frozen=True):
    fingerprint: str
    listing: Listing | None = None
    stalled_at: float = 0


class Cache:
    """One server's listing. It lapses when the way to the server changes, or the script that it runs."""

    def __init__(self, home: Home, name: str, settings: McpServer, workspace: str) -> None:
        self._path = home.cache / "mcp" / f"{_digest(name)[:16]}.json"
        way = (settings.command, settings.args, settings.env, settings.cwd, settings.url, settings.headers)
        scripts = [word for word in (settings.command, *settings.args) if word.endswith(_SCRIPTS)]
        edited = [_modified(Path(workspace, settings.cwd, script)) for script in scripts]
        self._fingerprint = _digest(repr((way, edited)))

    def load(self) -> Listing | None:
        return self._read().listing

    def save(self, listing: Listing) -> None:
        self._write(_Saved(self._fingerprint, listing))

    def stalled_lately(self) -> bool:
        """Whether some process has waited for it in vain."""
        return 0 <= time.time() - self._read().stalled_at < _STALL_SECONDS

    def note_stall(self) -> None:
        if self.load() is None and not self.stalled_lately():
            self._write(_Saved(self._fingerprint, stalled_at=time.time()))

    def _read(self) -> _Saved:
        with suppress(OSError, ValueError):
            saved = msgspec.json.decode(self._path.read_bytes(), type=_Saved)
            if saved.fingerprint == self._fingerprint:
                return saved
        return _Saved(self._fingerprint)

    def _write(self, saved: _Saved) -> None:
        try:
            write_atomically(self._path, msgspec.json.encode(saved))
        except OSError as error:
            logger.warning("An MCP server's tools could not be cached: %s", error)


def public_name(server: str, tool: str) -> str:
    """A name that every provider accepts. It depends on nothing else, so other tools can come and go."""
    name = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= _LONGEST_NAME and "__" not in f"{server}_":
        return name
    if len(plain) > _LONGEST_NAME - 9:  # the tool's name says more than the server's
        plain = plain[: len("mcp__") + min(len(server), 16)] + plain[len("mcp__") + len(server) :]
    return f"{plain[: _LONGEST_NAME - 9]}_{_digest(repr((server, tool)))[:8]}"


def _digest(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except (OSError, ValueError):
        return 0
