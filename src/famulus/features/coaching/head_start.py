"""What a small model would not think to look up: the folder, the files that a message names, a skill."""

import asyncio
import csv
import posixpath
import re
from contextlib import suppress

from famulus.core.errors import FamulusError
from famulus.engine import prompt, toolsets
from famulus.engine.context import ToolContext
from famulus.engine.engine import Session
from famulus.engine.hooks import LookingAhead
from famulus.features.coaching import wording
from famulus.features.coaching.record import can_change
from famulus.features.skills import matching
from famulus.features.skills.library import Library
from famulus.support.text import one_line
from famulus.tools.files.places import Place

_LISTED = 30
_MOST_FILES = 3
_SMALL_FILE = 2000
_SMALL_SKILL = 6000
_MESSAGE = 2000
"""Only this many characters are looked at. What follows is most likely pasted."""


async def folder(session: Session) -> str:
    if "read_file" not in await session.tools():
        return ""
    with suppress(OSError, FamulusError):
        files = [one_line(file, 80) for file in await (await _place(session)).files()]
        more = " and more" if len(files) > _LISTED else ""
        return f"The user's files here: {', '.join(files[:_LISTED])}{more}" if files else ""
    return ""


async def look_ahead(ahead: LookingAhead) -> None:
    ctx = ahead.context
    request, tools = ctx.input.text[:_MESSAGE], await ctx.session.tools()
    if wording.speaks_of_time(request) and not wording.asks_for_later(request):
        ahead.notes.append(prompt.clock(ctx.session))
    if ctx.input.notice or ctx.input.has_foreign_words:
        return
    files = await _named_files(ctx, request) if "read_file" in tools else {}
    skill = await _skill(ctx, request) if "skill_view" in tools else ""
    # Shown a script or a column of figures, it guesses the outcome rather than run anything.
    to_run = "terminal" in tools and wording.asks_for_a_run(request)
    to_compute = "terminal" in tools and any(files.values()) and wording.asks_for_a_figure(request)
    for name, exists in files.items():
        if not exists:
            ahead.notes.append(f"{name} does not exist.")
        elif not to_run:
            ahead.notes.append(await _contents(ctx, name, lines=3 if to_compute else 0))
    if skill:
        ahead.notes.append(skill)
    to_change = can_change(request, toolsets.listed(tools, ctx.fit))
    ahead.needs_call = to_run or to_compute or to_change


async def _place(session: Session) -> Place:
    host = await session.host()
    return Place(host, session.cwd or host.workspace)


async def _named_files(ctx: ToolContext, request: str) -> dict[str, bool]:
    """Whether each exists. "My shopping list" names shopping.md, unless a file is named in full."""
    with suppress(OSError, FamulusError):
        place = await _place(ctx.session)
        files = await place.files()
        named = {file: True for file in files if _mentions(request, posixpath.basename(file)) and "." in file}
        for name in re.findall(wording.FILE_NAME, request):
            if not any(_mentions(file, name) for file in named):
                named[name] = bool(await place.stat(await ctx.resolve(name)))
        stems = (file for file in files if len(stem := _stem(file)) > 3 and _mentions(request, stem))
        return dict(list((named or dict.fromkeys(stems, True)).items())[:_MOST_FILES])
    return {}


def _mentions(text: str, name: str) -> bool:
    return name.casefold() in text.casefold() and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text, re.I))


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


async def _contents(ctx: ToolContext, name: str, *, lines: int) -> str:
    info = await (await ctx.host()).stat(await ctx.resolve(name))
    if not info or info.is_dir or (info.size > _SMALL_FILE and not lines):
        return ""
    result = await ctx.call("read_file", {"path": name, "limit": lines})
    if result.is_error or result.attachments or len(result.text) > 2 * _SMALL_FILE:
        return ""
    if lines:
        start = "\n".join(result.text.splitlines()[:lines])
        return f"{name} begins:\n```\n{start}\n```\n{_columns(start)}Work the answer out with a terminal command."
    return f"{name} holds:\n```\n{result.text}\n```"


def _columns(start: str) -> str:
    try:
        dialect = csv.Sniffer().sniff(start, ",;\t")
    except csv.Error:
        return ""
    names = (f"${number} is {name}" for number, name in enumerate(next(csv.reader(start.splitlines(), dialect)), 1))
    return f"With awk -F{dialect.delimiter!r}, {', '.join(names)}. "


async def _skill(ctx: ToolContext, request: str) -> str:
    """One of the user's own. Those that come with Famulus are written for larger models."""
    enabled = await asyncio.to_thread(Library(ctx.config).enabled)
    own = [skill for skill in enabled if skill.origin != "bundled" and skill.for_model]
    asked = set(matching.terms(request))
    for skill in (await asyncio.to_thread(matching.search, own, request))[:1]:
        named, described = set(matching.terms(skill.name)), set(matching.terms(skill.description))
        if named <= asked or (named & asked and len((named | described) & asked) > 1):
            result = await ctx.call("skill_view", {"name": skill.name})
            if not result.is_error and len(result.text) <= _SMALL_SKILL:
                return f"Follow these instructions now, with your tools.\n{result.text}"
    return ""
