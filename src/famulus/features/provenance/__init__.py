"""A file that outside text produced is still outside text when a later conversation reads it.

Commands do not say which files they write. So the moments at which a call worked under outside text are recorded, and
a file counts as outside text if it was last changed in one. The person's own next edit thereby clears it.
"""

import glob
import math
import os
import posixpath
import re
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import FamulusError
from famulus.engine.engine import Session
from famulus.engine.hooks import Action, AfterTool
from famulus.engine.registry import Registry
from famulus.features.access.visit import Visits
from famulus.features.trust.words import has_read_outside_text
from famulus.journal.records import Space, Whose
from famulus.tools.named_paths import named_paths

_DAY = 86_400
_COARSE = 0.01
"""Seconds by which a file's time may lag behind the clock."""
_BACKGROUND = 600
"""Seconds for which a command that was left running counts as still writing."""
_MOST_FILES = 200
_READERS = ("file", "terminal", "code_execution")
_FOUND_IN = re.compile(r"^([^:\n]{1,300}?)(?::|$)", re.MULTILINE)


class Moments(Struct):
    person: str
    spans: list[tuple[float, float]] = []


_MOMENTS = Space("outside_moments", Moments, Whose(person="person"))
"""By person and day."""


def register(registry: Registry) -> None:
    registry.around_tool(_traced)
    registry.on(AfterTool, _mark_matches)


async def is_from_outside(session: Session, paths: Iterable[str]) -> bool:
    """Whether any of these files is."""
    records, times = session.engine.journal.space(_MOMENTS), await _change_times(session, paths)
    for day in {int(at // _DAY) for at in times}:
        moments = await records.get(f"{session.info.person}:{day}")
        if moments and any(start <= at <= end for start, end in moments.spans for at in times):
            return True
    return False


@asynccontextmanager
async def _traced(action: Action) -> AsyncIterator[None]:
    session, downloads = action.context.session, action.tool.toolset == "browser"
    if action.tool.toolset not in _READERS and not (action.tool.touches or downloads):
        yield
        return
    only_writes = action.tool.name == "write_file" and not action.arguments.get("append")
    if not only_writes and await is_from_outside(session, await named_paths(action)):
        action.risk = replace(action.risk, fetches=True)
    start = time.time() - _COARSE
    try:
        yield
    finally:
        has_read = action.risk.fetches or session in session.engine.shared(Visits).have_read
        if downloads or (action.tool.touches and (has_read or await has_read_outside_text(session))):
            still_to_run = _BACKGROUND if action.arguments.get("background") else 0
            await _record(session, start, time.time() + still_to_run)


async def _mark_matches(hook: AfterTool) -> None:
    """A search names its files only in its result."""
    action, ctx = hook.action, hook.action.context
    is_search = action.tool.name == "search_files" or re.search(r"\b(grep|rg)\b", str(action.arguments.get("command")))
    if is_search and not hook.result.untrusted:
        names = list(dict.fromkeys(_FOUND_IN.findall(hook.result.text)))[:_MOST_FILES]
        if await is_from_outside(ctx.session, [await ctx.resolve(name) for name in names if name.isprintable()]):
            hook.result = replace(hook.result, untrusted=True)


async def _record(session: Session, start: float, end: float) -> None:
    person = session.info.person

    def add(moments: Moments | None) -> Moments:
        return Moments(person, [*(moments.spans if moments else ()), (math.floor(start * 1000) / 1000, end)])

    for day in range(int(start // _DAY), int(end // _DAY) + 1):
        await session.engine.journal.space(_MOMENTS).update(f"{person}:{day}", add)


async def _change_times(session: Session, paths: Iterable[str]) -> list[float]:
    host, times = await session.host(), list[float]()
    if host.name != "local":  # Each look is a round trip, so only what looks like a file's name gets one.
        for path in islice((path for path in paths if posixpath.splitext(path)[1]), 5):
            with suppress(OSError, FamulusError):
                if (info := await host.stat(path)) and not info.is_dir:
                    times.append(info.modified_ns / 1e9)
        return times
    for path in paths:
        is_pattern = "*" in posixpath.basename(path) and "*" not in posixpath.dirname(path)
        for found in islice(glob.iglob(path), _MOST_FILES) if is_pattern else [path]:  # noqa: PTH207
            with suppress(OSError, ValueError):
                if posixpath.isfile(found):
                    status = os.stat(found)  # noqa: PTH116
                    times += status.st_mtime, status.st_ctime  # `wget` and `tar` set the first, and nothing the second
    return times
