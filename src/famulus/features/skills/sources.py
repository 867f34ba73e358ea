"""Where skills are installed from: a folder, an archive, a URL or a git repository."""

import io
import lzma
import re
import stat
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, NotFound, Refused
from famulus.features.skills.catalog import MAIN
from famulus.hosts.environment import child_environment

MAX_PACKED = 100 * 2**20
MAX_UNPACKED = 256 * 2**20
MAX_ENTRIES = 30_000
ARCHIVES = (".zip", ".skill", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_FETCH_SECONDS = 300
_GITHUB_PAGE = re.compile(r"(https://github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^/]+)/?(.*?)(?:/?SKILL\.md)?")
_GITHUB_SHORT = re.compile(r"(?:github:)?(\w[\w-]*/[\w.-]+)/?(.*)")

_Entry = tuple[str, int, Callable[[], IO[bytes] | None] | None]
"""Its name, its size, and for a plain file how to open it."""


def unpack(data: bytes, folder: Path, source: str) -> None:
    """A zip or tar file, whatever it is called. Links and devices are left out."""
    total = 0
    try:
        for count, (name, size, opener) in enumerate(_entries(data), 1):
            path = PurePosixPath(name.replace("\\", "/"))
            if path.is_absolute() or ".." in path.parts:
                raise Refused(f"{source} is refused: its entry '{name}' would land outside its folder.")
            if (total := total + size) > MAX_UNPACKED or count > MAX_ENTRIES:
                raise Refused(f"{source} is refused: it unpacks to over 256 MiB or {MAX_ENTRIES:,} files.")
            if opener and (file := opener()):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with file, (folder / path).open("wb") as target:
                    while chunk := file.read(2**16):
                        target.write(chunk)
    except OSError as error:  # such as an entry that is both a file and a folder
        raise BadInput(f"{source} could not be unpacked: {error.strerror or error}.") from error
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise BadInput(f"{source} is not a zip or tar archive that can be read. Fetch it again.") from error


def _entries(data: bytes) -> Iterator[_Entry]:
    """Both libraries stop reading an entry at its stated size, so that size can be trusted."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            for info in zipped.infolist():
                plain = not info.is_dir() and stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG)
                yield info.filename, info.file_size, partial(zipped.open, info) if plain else None
    else:
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            for member in tar:
                yield member.name, member.size, partial(tar.extractfile, member) if member.isfile() else None


class Source(Struct, frozen=True):
    kind: Literal["folder", "file", "url", "git"]
    location: str
    ref: str = ""
    """A branch, tag or commit."""
    inner: str = ""
    """A folder within it."""

    def __str__(self) -> str:
        return f"{self.location}#{self.inner}" if self.inner else self.location


def parse_source(text: str, ref: str = "") -> Source:
    """`#folder` after any of them picks a part. `owner/repo/folder` is on GitHub."""
    location, _, inner = (text, "", "") if Path(text).expanduser().exists() else text.partition("#")
    if (path := Path(location).expanduser().absolute()).exists() and location:
        if path.name.lower() == "skill.md":
            path = path.parent
        repository = path.suffix == ".git" or ref
        return Source("file" if path.is_file() else "git" if repository else "folder", str(path), ref, inner)
    if page := _GITHUB_PAGE.fullmatch(location):
        return Source("git", page[1], ref or page[2], page[3])
    if re.match(r"https?://", location) and urlsplit(location).path.lower().endswith((*ARCHIVES, ".md")):
        return Source("url", location, "", inner)
    if re.match(r"(https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:", location):
        return Source("git", location, ref, inner)
    if (short := _GITHUB_SHORT.fullmatch(location)) and not location.endswith(ARCHIVES):
        return Source("git", f"https://github.com/{short[1]}", ref, inner or short[2])
    raise NotFound(f"'{text}' is no folder, archive, URL or repository, nor a name that `famulus skills browse` shows.")


@contextmanager
def opened(config: Config, source: Source) -> Iterator[tuple[Path, str]]:
    """The source as a folder, and its commit if it has one."""
    with tempfile.TemporaryDirectory(prefix="famulus-skills-") as scratch:
        root, commit = Path(scratch, "skill"), ""
        root.mkdir()
        if source.kind == "folder":
            root = Path(source.location)
        elif source.kind == "git":
            commit = _export(config, source, Path(scratch), root)
        else:
            data = _download(config, source.location) if source.kind == "url" else _read(Path(source.location))
            if source.location.partition("?")[0].lower().endswith(".md"):
                (root / MAIN).write_bytes(data)
            else:
                unpack(data, root, source.location)
        folder = root / source.inner
        if not folder.is_dir() or not folder.resolve().is_relative_to(root.resolve()):
            raise NotFound(f"There is no folder {source}. Check the path.")
        yield folder, commit


def git(config: Config, folder: Path, *arguments: str) -> str:
    """With the user's credentials, but without hooks or a prompt."""
    command = ["git", "-C", str(folder), "-c", "core.hooksPath=/dev/null", "-c", "protocol.ext.allow=never", *arguments]
    env = child_environment(config) | {"GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_FETCH_SECONDS)
    except FileNotFoundError:
        raise FamulusError("This needs git. Install it, or use an archive or a folder.") from None
    except subprocess.TimeoutExpired:
        raise FamulusError(f"git {arguments[0]} took over {_FETCH_SECONDS} seconds. Check the network.") from None
    if done.returncode:
        raise FamulusError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()[-500:]}")
    return done.stdout.decode(errors="replace").strip()


def _export(config: Config, source: Source, scratch: Path, root: Path) -> str:
    """Through an archive rather than a checkout, so that the same limits hold and no link is ever made."""
    git(config, scratch, "init", "-q", "--bare", "repository")
    repository, packed = scratch / "repository", scratch / "export.zip"
    git(config, repository, "fetch", "-q", "--depth=1", "--", source.location, source.ref or "HEAD")
    git(config, repository, "archive", "-o", str(packed), "FETCH_HEAD", "--", *filter(None, [source.inner]))
    unpack(_read(packed), root, source.location)
    return git(config, repository, "rev-parse", "FETCH_HEAD^{commit}")


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_PACKED:
        raise Refused(f"{path.name} is over the limit of 100 MiB for an archive.")
    return path.read_bytes()


def _download(config: Config, url: str) -> bytes:
    import asyncio

    import httpx2

    from famulus.support.http import client_for

    async def fetch() -> bytes:
        data = bytearray()
        async with client_for(url, config.env, follow_redirects=True) as client, client.stream("GET", url) as response:
            if not response.is_success:
                raise BadInput(f"{url} answered {response.status_code}. Check the address.")
            async for chunk in response.aiter_bytes():
                data += chunk
                if len(data) > MAX_PACKED:
                    raise Refused(f"{url} is over the limit of 100 MiB for an archive.")
        return bytes(data)

    try:
        return asyncio.run(asyncio.wait_for(fetch(), _FETCH_SECONDS))
    except TimeoutError:
        raise FamulusError(f"{url} took over {_FETCH_SECONDS} seconds. Check the network.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise FamulusError(f"{url} could not be fetched: {str(error) or type(error).__name__}") from error
