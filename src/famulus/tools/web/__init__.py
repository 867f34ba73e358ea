"""Searching the web and reading its pages."""

import asyncio
from typing import Annotated

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, Refused
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.tool import HIDDEN, Brief, Output, tool
from famulus.support.extras import MissingExtra, is_installed
from famulus.support.text import one_line
from famulus.tools.web import backends

_MAX_RESULTS = 20
_MAX_QUERY = 400
_MAX_URLS = 5

_SEARCH = Brief("web_search", "Search the web for news and other current facts.", ("query",))
_EXTRACT = Brief("web_extract", "Read web pages.", ("urls",))


def register(registry: Registry) -> None:
    registry.add(web_search, web_extract)


@tool("web", effect="read", paged=True, missing=backends.missing, briefs=(_SEARCH,))
async def web_search(ctx: ToolContext, query: str, limit: int = 5) -> Output:
    """Search the web for current or unfamiliar facts. Gives titles, URLs and snippets."""
    from famulus.tools.web import guard, searching

    if not 0 < len(query := query.strip()) <= _MAX_QUERY:
        raise BadInput(f"The query must have 1 to {_MAX_QUERY} characters. Use a few telling words.")
    guard.refuse_secrets(ctx.config, query)
    backend = backends.BACKENDS.get(backends.chosen(ctx.config))
    is_paid = bool(backend and backends.key_of(backend, ctx.config))
    async with ctx.engine.meter.paying(ctx.session, "search", 1 if is_paid else 0):
        hits = await searching.search(ctx.config, query, min(max(limit, 1), _MAX_RESULTS))
    text = "\n\n".join(f"{number}. {hit}" for number, hit in enumerate(hits, start=1))
    return Output(text or "Nothing was found. Try fewer or other words.", untrusted=bool(hits))


def _no_converter(config: Config) -> str:
    return "" if is_installed("lxml") else str(MissingExtra("web"))


@tool("web", effect="read", paged=True, missing=_no_converter, briefs=(_EXTRACT,))
async def web_extract(ctx: ToolContext, urls: list[str], char_limit: Annotated[int, HIDDEN] = 0) -> Output:
    """Read up to 5 web pages or PDFs as Markdown. Runs no JavaScript."""
    from famulus.tools.web.extracting import extract

    if not 0 < len(urls := list(dict.fromkeys(urls))) <= _MAX_URLS:
        raise BadInput(f"Give 1 to {_MAX_URLS} URLs in one call.")

    async def read(url: str) -> Output:
        try:
            text = await extract(ctx, url, characters=max(char_limit, 0), size=ctx.page_size // len(urls))
            return Output(text, untrusted=True)
        except FamulusError as error:
            ours = isinstance(error, Refused) and str(error).partition(" ")[0] in url  # not a redirect's doing
            heading = one_line(ctx.engine.redactor.redact(url), 300)
            return Output(f"# {heading}\nNot read: {error}", is_error=True, untrusted=not ours)

    pages = await asyncio.gather(*map(read, urls))
    text = "\n\n".join(page.text for page in pages)
    return Output(text, all(page.is_error for page in pages), untrusted=any(page.untrusted for page in pages))
