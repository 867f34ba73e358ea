"""Before a search: getting the text of the files that grep cannot read, and noting those that stay unsearched."""

import asyncio
import os
import posixpath
import re
import shlex
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from famulus.core.errors import FamulusError
from famulus.core.host import Command
from famulus.hosts.run import run
from famulus.support import documents
from famulus.support.text import one_line
from famulus.tools.files.documents import Texts
from famulus.tools.files.searching import SKIPPED, Search, some

_SECONDS = 20
_MAX_CHARACTERS = 50_000_000
_UNREADABLE = {
    "pictures": ("png", "jpg", "jpeg", "gif", "webp", "heic", "avif", "tif", "tiff", "bmp"),
    "recordings": ("mp3", "m4a", "ogg", "opus", "wav", "flac", "mp4", "mov", "mkv", "webm"),
    "archives": ("zip", "gz", "tgz", "tar", "bz2", "xz", "zst", "7z", "rar"),
    "other formats": ("db", "sqlite", "sqlite3", "parquet", "pages", "numbers", "pst", "one", "mobi", "odg"),
}
_KINDS = {suffix: kind for kind, suffixes in _UNREADABLE.items() for suffix in suffixes}
# Text with a byte that is not UTF-8, which a pattern outside ASCII would miss.
_IN_CODE_PAGE = r"""LC_ALL=C xargs -0 grep -lI --null $'[\x80-\xff]' | LC_ALL=C.UTF-8 xargs -0 grep -laxv --null '.*'"""
_IN_UTF_16 = r"""LC_ALL=C xargs -0 grep -la --null -e $'^\xff\xfe' -e $'^\xfe\xff'"""


class Converted(NamedTuple):
    texts: dict[str, str]
    """By name, as the searcher prints it."""
    skipped: list[str]


async def gather(search: Search, cache: Texts) -> Converted:
    place, texts, skipped = search.place, dict[str, str](), defaultdict[str, list[str]](list)
    is_dir = (await place.existing(search.path)).is_dir
    names, complete = await _candidates(search, is_dir=is_dir)
    wanted: list[str] = []
    for name in names:
        shown = place.short(posixpath.join(search.path, name))
        if posixpath.basename(name) in SKIPPED:
            skipped["folders"] += [] if name.endswith((".git", "__pycache__")) else [shown]
        elif not search.wants(name):
            continue
        elif kind := _KINDS.get(name.lower().rpartition(".")[2]):
            skipped[kind].append(shown)
        else:
            wanted.append(name)

    async def convert() -> None:
        while waiting and sum(map(len, texts.values())) < _MAX_CHARACTERS:
            path = posixpath.join(search.path, name := waiting.pop())
            try:
                text = await cache.of(place, path, await place.existing(path))
            except FamulusError as error:
                why = one_line(str(error).replace(place.short(path), "it"), 300)
                skipped[f"unreadable ({why})"].append(place.short(path))
            else:
                if text is not None:
                    texts[name] = text
                    skipped["scanned pages in"] += [place.short(path)] if documents.SCAN.search(text) else []
            unread.discard(name)

    waiting, unread = wanted[::-1], set(wanted)
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS):
            await asyncio.gather(convert(), convert())
    skipped["not reached yet (search again, or narrow path)"] = sorted(unread)
    notes = [f"{why} {some(files)}" for why, files in skipped.items() if files]
    return Converted(texts, notes[:8] + ([] if complete and len(notes) <= 8 else ["and more: narrow path"]))


async def _candidates(search: Search, *, is_dir: bool) -> tuple[list[str], bool]:
    """Documents, text in other encodings, and what is skipped. Also whether the list is complete."""
    start = "." if is_dir else f"-H {shlex.quote(search.path)}"
    pruned = rf"\( {' -o '.join(f'-name {name}' for name in SKIPPED)} \) -prune"
    special = _named(*documents.SUFFIXES, *_KINDS)
    steps = [
        f"find {start} {pruned} -print0 -o -type f {special} -print0",
        f"find {start} {pruned} -o -type f {_named('txt', 'csv', 'tsv', 'log', 'md', 'xml', 'ini', 'reg')} -print0"
        f" | {{ command -v rg >/dev/null || {_IN_UTF_16}; }}",
    ]
    if not search.pattern.isascii() or re.search(r"\\[wpxu]", search.pattern):
        steps.append(f"find {start} {pruned} -o -type f ! {special} -print0 | {_IN_CODE_PAGE}")
    script = "; ".join(steps)
    done = await run(search.place.host, Command(script, search.path if is_dir else "", merge_stderr=False), timeout=10)
    names = (os.fsdecode(name).removeprefix("./") for name in done.output.split(b"\0")[:-1])
    return sorted(set(names)), not (done.timed_out or done.dropped)


def _named(*suffixes: str) -> str:
    tests = " -o ".join(f"-iname '*.{suffix}'" for suffix in suffixes)
    return rf"\( {tests} \)"
