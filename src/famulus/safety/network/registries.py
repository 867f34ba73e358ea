"""Where the installed package managers download from, by their own settings and defaults.

Only the user's and the system's settings count. A project's could have been written by a command.
"""

import asyncio
import mmap
import re
import shutil
import subprocess
import tomllib
from collections.abc import Iterator, Sequence
from configparser import ConfigParser, Error
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from famulus.core.config import Config
from famulus.hosts.environment import child_environment, trusted_path
from famulus.safety.network.addresses import PORTS, Place
from famulus.support.http import client_for

_URL = re.compile(r"""https?://[^\s,|"']+""")
_VARIABLES = re.compile(
    r"(PIP|UV)_(EXTRA_)?INDEX_URL|UV_(DEFAULT_)?INDEX|(NPM_CONFIG|YARN|BUN_CONFIG)_REGISTRY|YARN_NPM_REGISTRY_SERVER"
    r"|GOPROXY|CARGO_REGISTRIES_\w+_INDEX",
    re.IGNORECASE,
)
_PIP_FILES = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", ".pip/pip.conf", ".config/pip/pip.conf")
_PIP_DEFAULTS = "from pip._internal.models.index import PyPI as i; print(i.url, 'https://' + i.file_storage_domain)"


class Registries:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._home = Path(config.env.get("HOME") or Path.home())
        self._places: set[Place] | None = None
        self._cargo_indexes: list[str] = []
        self._finding = asyncio.Lock()

    async def include(self, host: str, port: int, writable: Sequence[str]) -> bool:
        """No program is run from the `writable` folders."""
        async with self._finding:
            if self._places is None:
                self._places = _places(await asyncio.to_thread(lambda: " ".join(self._settings(writable))))
            for index in [index for index in self._cargo_indexes if Place(host, port) in _places(index)]:
                self._cargo_indexes.remove(index)
                self._places |= _places(await self._cargo_downloads(index))
            return any(place.covers(host, port) for place in self._places)

    def _settings(self, writable: Sequence[str]) -> Iterator[str]:
        env = child_environment(self.config)
        env["PATH"] = trusted_path(env["PATH"], writable)
        yield from (value for name, value in self.config.env.items() if _VARIABLES.fullmatch(name))
        yield from self._pip_settings()
        yield _output(env, "python3", "-Ic", _PIP_DEFAULTS)
        yield _output(env, "npm", "config", "get", "registry", "--no-update-notifier")
        yield _output(env | {"GOTOOLCHAIN": "local"}, "go", "env", "GOPROXY")
        with suppress(OSError):
            yield from re.findall(
                r"^@[\w.-]+:registry *=(.*)", (self._home / ".npmrc").read_text(errors="replace"), re.M
            )
        cargo = [*self._cargo_settings(), *_cargo_default(env)]
        self._cargo_indexes = [each.removeprefix("sparse+") for each in cargo if each.startswith("sparse+")]
        yield from cargo

    def _pip_settings(self) -> Iterator[str]:
        for path in filter(None, (*_PIP_FILES, self.config.env.get("PIP_CONFIG_FILE"))):
            with suppress(Error, UnicodeError):
                (settings := ConfigParser(interpolation=None)).read(self._home / path, encoding="utf-8-sig")
                for section in settings.values():
                    yield from (value for name, value in section.items() if re.search(r"index.url$", name))

    def _cargo_settings(self) -> Iterator[str]:
        folder = Path(self.config.env.get("CARGO_HOME") or self._home / ".cargo")
        for name in ("config.toml", "config"):
            with suppress(OSError, ValueError, AttributeError):
                settings = tomllib.loads((folder / name).read_text(encoding="utf-8-sig"))
                for entry in (*settings.get("source", {}).values(), *settings.get("registries", {}).values()):
                    # An index in git is on a code host, which must not be opened for sending.
                    if (index := str(entry.get("registry") or entry.get("index"))).startswith("sparse+"):
                        yield index

    async def _cargo_downloads(self, index: str) -> str:
        """An index names the place that its crates are in."""
        with suppress(httpx2.HTTPError, ValueError, KeyError, TypeError):
            async with client_for(index, self.config.env, timeout=10) as client:
                return str((await client.get(f"{index.rstrip('/')}/config.json")).json()["dl"])
        return ""


def _cargo_default(env: dict[str, str]) -> list[str]:
    """No command prints it, but the program holds it."""
    program = _output(env, "rustup", "which", "cargo").strip() or shutil.which("cargo", path=env["PATH"])
    with (
        suppress(OSError, ValueError),
        Path(program or "").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code,
    ):
        if found := re.search(rb"sparse\+https://index\.[a-z.]+/", code):
            return [found[0].decode()]
    return []


def _output(env: dict[str, str], name: str, *arguments: str) -> str:
    if program := shutil.which(name, path=env["PATH"]):
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(
                [program, *arguments], cwd="/", env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20
            ).decode(errors="replace")
    return ""


def _places(text: str) -> set[Place]:
    places = set()
    for found in _URL.findall(text):
        with suppress(ValueError):
            url = urlsplit(found)
            places.add(Place(url.hostname or "", url.port or PORTS[url.scheme]))
    return places
