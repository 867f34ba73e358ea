"""The format of a backup: a zip file whose manifest describes, and has a checksum of, everything in it."""

import hashlib
import json
import os
import re
import shutil
import stat
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from famulus.config.splicing import splice
from famulus.core.errors import BadInput
from famulus.core.version import __version__
from famulus.safety.secrets import find_tokens, is_secret_header, secrets_in
from famulus.support.text import Decoded, decode, read_text
from famulus.support.yaml import Node, parse_yaml

MANIFEST = "famulus-backup.json"
MAX_ITEMS = 1_000_000
MAX_DEPTH = 200
_MAX_MANIFEST_BYTES = 400 * MAX_ITEMS
_FORMAT = 1
_CHUNK = 2**20


class Item(Struct, frozen=True, omit_defaults=True):
    path: str
    kind: Literal["file", "folder", "link"]
    mode: Annotated[int, Meta(ge=0, le=0o777)] = 0o600
    modified_ns: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    size: Annotated[int, Meta(ge=0)] = 0
    sha256: str = ""
    target: str = ""


class Contents(Struct):
    home: str
    """Where it was taken."""
    secrets: bool
    left_out: list[str]
    """Names in each home, and in each person's folder, that it says nothing about, so a restore leaves them be."""
    items: list[Item] = []
    created_at: float = msgspec.field(default_factory=time.time)
    version: str = __version__
    format: int = _FORMAT


class Writer:
    def __init__(self, file: IO[bytes], contents: Contents) -> None:
        self._zip, self._contents = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1), contents

    def add(
        self, path: str, status: os.stat_result, source: IO[bytes] | None = None, *, size: int = 0, target: str = ""
    ) -> None:
        """A file if it has a `source`, of which `size` bytes are read; a link if it has a `target`; else a folder."""
        if len(self._contents.items) >= MAX_ITEMS or path.count("/") >= MAX_DEPTH:
            raise BadInput(f"{path} is past the limit of {MAX_ITEMS:,} files or {MAX_DEPTH} levels. Move some away.")
        digest = ""
        if source:
            with self._zip.open(_member(path), "w", force_zip64=True) as member:
                size, digest = _copy(source, member, size)
        kind: Literal["file", "folder", "link"] = "file" if source else "link" if target else "folder"
        mode, modified = stat.S_IMODE(status.st_mode) & 0o777, max(0, status.st_mtime_ns)
        self._contents.items.append(Item(path, kind, mode, modified, size, digest, target))

    def close(self) -> None:
        with self._zip:  # `json`, because it can spell a file name that is not UTF-8
            self._zip.writestr(MANIFEST, json.dumps(msgspec.to_builtins(self._contents)))


def read_contents(archive: Path) -> Contents:
    with _reading(archive) as zipped:
        if MANIFEST not in zipped.namelist():
            raise BadInput(
                f"{archive} was not made by `famulus backup`. If it is Hermes Agent's, unpack it and use "
                "`famulus migrate hermes --source FOLDER`."
            )
        if zipped.getinfo(MANIFEST).file_size > _MAX_MANIFEST_BYTES:
            raise ValueError(f"it lists more than the limit of {MAX_ITEMS:,} files")
        contents = msgspec.convert(json.loads(zipped.read(MANIFEST)), Contents)
        if contents.format > _FORMAT:
            raise BadInput(f"{archive} was made by a newer Famulus ({contents.version}). Run `famulus update` first.")
        _check_paths(contents.items)
        return contents


def unpack(archive: Path, contents: Contents, folder: Path) -> None:
    """Into an empty folder. Raises unless every file matches its checksum."""
    needed, free = sum(item.size for item in contents.items), shutil.disk_usage(folder).free
    if needed > free:
        raise BadInput(f"{archive} unpacks to {needed:,} bytes, and only {free:,} are free. Free some disk space.")
    with _reading(archive) as zipped:
        for item in contents.items:
            path = folder / item.path
            if item.kind == "folder":
                path.mkdir(0o700)
            elif item.kind == "link":
                path.symlink_to(item.target)
            else:
                with zipped.open(_member(item.path)) as member, path.open("xb") as file:
                    if _copy(member, file, item.size) != (item.size, item.sha256):
                        raise ValueError(f"{item.path} does not match its checksum")
    for item in reversed(contents.items):  # a folder after what is in it
        if item.kind != "link":
            os.utime(folder / item.path, ns=(item.modified_ns, item.modified_ns))
            (folder / item.path).chmod(item.mode)


def _check_paths(items: list[Item]) -> None:
    """Each is new, and in a folder listed before it, so nothing can be written through a link or outside."""
    folders, seen = {"."}, set()
    for item in items:
        path = PurePosixPath(item.path)
        plain = str(path) == item.path and path.name not in ("", "..") and len(path.parts) <= MAX_DEPTH
        if not plain or str(path.parent) not in folders or item.path in seen:
            raise ValueError(f"{item.path!r} is not a place in a home")
        seen.add(item.path)
        if item.kind == "folder":
            folders.add(item.path)


def _member(path: str) -> str:
    return "home/" + path.replace("\\", "\\\\").encode(errors="backslashreplace").decode()


def _copy(source: IO[bytes], target: IO[bytes], most: int) -> tuple[int, str]:
    digest, size = hashlib.sha256(), 0
    while chunk := source.read(min(_CHUNK, most - size)):
        target.write(chunk)
        digest.update(chunk)
        size += len(chunk)
    return size, digest.hexdigest()


@contextmanager
def _reading(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as zipped:
            yield zipped
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        ValueError,
        RuntimeError,
        msgspec.MsgspecError,
    ) as error:
        raise BadInput(f"{archive} is damaged, or is not a backup: {error}. Nothing was changed.") from error


class Inline(NamedTuple):
    path: tuple[str, ...]
    value: str

    @property
    def variable(self) -> str:
        return re.sub(r"[^A-Z0-9]+", "_", "_".join(self.path).upper())


def inline_secrets(config: Path) -> list[Inline]:
    return list(_find(parse_yaml(read_text(config), config), (), ""))


def without_secrets(config: Path) -> bytes:
    """The file with a `${VARIABLE}` for each value that holds a secret, and with no key left in a comment."""
    found, text = inline_secrets(config), read_text(config)
    if not found and not list(find_tokens(text)):
        return config.read_bytes()
    for secret in found:
        text = splice(text, config, secret.path, f"${{{secret.variable}}}")
    for token in sorted({text[span.start : span.end] for span in find_tokens(text)}, key=len, reverse=True):
        text = text if "$" in token else text.replace(token, "hidden")
    return (decode(config.read_bytes()) or Decoded("")).encode(text)


def _find(node: Node, path: tuple[str, ...], name: str) -> Iterator[Inline]:
    data = node.value
    if isinstance(data, dict):
        for key, item in data.items():
            yield from _find(item, (*path, key), key)
    elif isinstance(data, list):
        for index, item in enumerate(data):
            flag = data[index - 1].text if index else ""  # as in args: [--api-key, VALUE]
            yield from _find(item, (*path, str(index)), flag if flag.startswith("--") else name)
    elif data not in (None, "") and "${" not in (text := node.text):
        is_header = (len(path) > 1 and is_secret_header(*path[-2:])) or (name == "headers" and ":" in text)
        if is_header or (isinstance(data, str) and (any(secrets_in(name, text)) or any(find_tokens(text)))):
            yield Inline(path, text)
