"""Reading, writing, patching and searching files on the session's host."""

import asyncio
import dataclasses
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from famulus.core.errors import BadInput
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.engine.registry import Registry
from famulus.engine.state import StateKey
from famulus.engine.tool import HIDDEN, Arguments, Brief, Output, tool
from famulus.support.text import likeliest_encoding
from famulus.tools.files.places import VERSION, Place

if TYPE_CHECKING:
    from famulus.tools.files.editing import Edit

_ENCODING = StateKey("encoding", str)

_READ = Brief("read_file", "Read a file.", ("path",))
_SEARCH = Brief("search_files", "Find which of the user's files contain a word.", ("pattern",))
_WRITE = Brief("write_file", "Create a file.", ("path", "content"))
_APPEND = Brief(
    "append_file",
    "Add a new line to the end of a file.",
    ("path", "line"),
    lambda path, line: {"path": path, "content": line.removesuffix("\n") + "\n", "append": True},
)
_PATCH = Brief("patch", "Edit a file: replace old_string with new_string.", ("path", "old_string", "new_string"))


def register(registry: Registry) -> None:
    registry.add(read_file, write_file, patch, search_files)


@tool("file", effect="read", paged=True, briefs=(_READ,))
async def read_file(
    ctx: ToolContext, path: str, offset: int = 0, limit: int = 0, column: int = 0, encoding: Annotated[str, HIDDEN] = ""
) -> Output:
    """Read a text file as numbered lines (limit of them, from line offset; column skips into a very long line), or an
    image, PDF, Office file.
    """
    from famulus.tools.files import reading

    if min(offset, limit, column) < 0:
        raise BadInput("offset, limit and column cannot be negative. Lines and columns count from 1.")
    path = await _resolve(ctx, path)
    page = reading.Page(offset or 1, limit or reading.LINES, column, ctx.page_size, numbered=not ctx.fit.small)
    found = await reading.read(ctx, await _place(ctx), path, page, encoding or await _encoding(ctx, path))
    if encoding:
        await _ENCODING.of(ctx.session, path).put(encoding)
    if found.version != await _seen(ctx, path):
        await VERSION.of(ctx.session, path).put(found.version)
    return Output(found.text, attachments=found.attachments)


@tool("file", effect="read", paged=True, briefs=(_SEARCH,))
async def search_files(
    ctx: ToolContext,
    pattern: str,
    target: Literal["content", "files"] | None = None,
    path: str = "",
    file_glob: str = "",
    output_mode: Literal["content", "files_only", "count"] | None = None,
    context: int = 0,
    limit: int = 0,
    offset: int = 0,
) -> str:
    """Search contents by regex, or with target=files find names by glob. Prefer it to grep and find."""
    from famulus.tools.files.converting import gather
    from famulus.tools.files.documents import Texts
    from famulus.tools.files.searching import MATCHES, NOTHING, Search

    if min(context, limit, offset) < 0:
        raise BadInput("context, limit and offset cannot be negative.")
    if set(pattern + file_glob) & {"\0", "\n"} or len(pattern + file_glob) > 10_000:
        raise BadInput(r"The pattern must be one line of up to 10,000 characters: matches cannot span lines.")
    place, path, mode = await _place(ctx), await _resolve(ctx, path), output_mode or "content"
    search = Search(place, pattern, path, file_glob, mode, min(context, 50), offset, limit or MATCHES, ctx.page_size)
    search = dataclasses.replace(search, counted=ctx.fit.small)
    if target == "files":
        return await search.names()
    if not (await place.existing(path)).is_dir:
        search = dataclasses.replace(search, glob="")
    converted = await gather(search, ctx.engine.shared(Texts))
    found = await dataclasses.replace(search, converted=converted.texts).contents()
    if (
        found.endswith(NOTHING)
        and not target
        and re.fullmatch(r"[\w.*/ -]+", pattern)
        and (await place.existing(path)).is_dir
    ):
        named = await search.names()  # which of the two was meant is often left unsaid
        found = f"{found} There is no file of that name either." if named == NOTHING else f"Only in names:\n{named}"
    return f"{found}\n[Not searched: {'; '.join(converted.skipped)}]" if converted.skipped else found


async def _touched(ctx: ToolContext, arguments: Arguments) -> list[str]:
    paths = [arguments["path"]]
    if _is_v4a(arguments.get("mode"), arguments.get("patch", ""), arguments.get("old_string", "")):
        from famulus.tools.files.v4a import parse

        paths = [path for each in parse(arguments["patch"]) for path in (each.path, each.move_to) if path]
    if not all(paths) or "\0" in "".join(paths):
        raise BadInput("Give the file's name as path.")
    return [await _resolve(ctx, path) for path in paths]


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    from famulus.tools.files.risk import of_writing

    name = "write_file" if "content" in arguments else "patch"
    return await of_writing(name, await _touched(ctx, arguments), await _place(ctx), ctx.config)


@tool("file", assess=_assess, touches=_touched, briefs=(_WRITE, _APPEND))
async def write_file(ctx: ToolContext, path: str, content: str, append: bool = False) -> Output:
    """Create a file, append to one, or replace one you have read. For small changes use patch."""
    path = await _resolve(ctx, path)
    if not append:
        from famulus.tools.files.replacing import check_replacement

        await check_replacement(ctx, await _place(ctx), path, content)
    seen = await _seen(ctx, path)
    return await _edit(ctx, lambda edit: edit.write(path, content, append=append, seen=seen))


@tool("file", assess=_assess, touches=_touched, briefs=(_PATCH,))
async def patch(
    ctx: ToolContext,
    path: str = "",
    old_string: str = "",
    new_string: str | None = None,
    replace_all: bool = False,
    patch: str = "",
    mode: Annotated[Literal["replace", "patch"] | None, HIDDEN] = None,
) -> Output:
    """Edit a file: replace old_string, which must match exactly one place, with new_string. To edit several files at
    once give only patch, in V4A format (*** Begin Patch, *** Update File: path, @@, - and + lines, *** End Patch).
    """
    if _is_v4a(mode, patch, old_string):
        return await _edit(ctx, lambda edit: edit.patch(patch, partial(_resolve, ctx)))
    if new_string is None:
        raise BadInput('new_string is missing. To delete old_string, give "".')
    path = await _resolve(ctx, path)
    return await _edit(ctx, lambda edit: edit.replace(path, old_string, new_string, everywhere=replace_all))


def _is_v4a(mode: str | None, patch: str, old_string: str) -> bool:
    return mode == "patch" or bool(patch and not old_string)


async def _edit(ctx: ToolContext, prepare: Callable[["Edit"], Awaitable[str]]) -> Output:
    from famulus.tools.files.editing import Edit

    edit = Edit(await _place(ctx), partial(_encoding, ctx))
    async with ctx.engine.shared(_one_edit_at_a_time):
        text = await prepare(edit)
        diff = await edit.commit()
    for draft in edit.drafts.values():
        # Whoever knew a file before their own change to it knows it afterwards.
        if not draft.before or draft.version == await _seen(ctx, draft.path):
            await VERSION.of(ctx.session, draft.path).put(await edit.version_after(draft))
    return Output(text, diff=diff)


def _one_edit_at_a_time(engine: Engine) -> asyncio.Lock:
    """Otherwise two sessions that append to one file could each overwrite the other's line."""
    return asyncio.Lock()


async def _seen(ctx: ToolContext, path: str) -> str:
    return await VERSION.of(ctx.session, path).get() or ""


async def _encoding(ctx: ToolContext, path: str) -> str:
    """The one that the model has named for this file, if any. Later readings and edits use it too."""
    named = await _ENCODING.of(ctx.session, path).get() or ""
    if named and not named.lower().startswith("utf"):
        with suppress(OSError):
            start = await (await ctx.host()).read(path, limit=2**20)
            if not start.isascii() and likeliest_encoding(start).startswith("utf"):
                return ""  # The file has been converted since.
    return named


async def _resolve(ctx: ToolContext, path: str) -> str:
    return await (await _place(ctx)).as_spelled(await ctx.resolve(path))


async def _place(ctx: ToolContext) -> Place:
    host = await ctx.host()
    return Place(host, ctx.session.cwd or host.workspace)
