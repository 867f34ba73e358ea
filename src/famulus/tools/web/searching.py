"""Each search back end's request and answer."""

import html
import re

import msgspec
from msgspec import Struct

from famulus.core.config import Config
from famulus.hosts.environment import child_environment
from famulus.support.http import proxy_for
from famulus.support.offload import offload
from famulus.support.services import ServiceClient
from famulus.support.text import one_line
from famulus.tools.web import backends

_SNIPPET = 400


class Hit(Struct, frozen=True):
    url: str = ""
    title: str | None = None
    content: str | None = None
    description: str | None = None
    text: str | None = None

    def __str__(self) -> str:
        snippet = self.content or self.description or self.text or ""
        return "\n".join(filter(None, (_plain(self.title or "", 150), self.url, _plain(snippet, _SNIPPET))))


class _Results(Struct, frozen=True):
    results: tuple[Hit, ...]


class _Brave(Struct, frozen=True):
    web: _Results = _Results(())


class _Sources(Struct, frozen=True):
    web: tuple[Hit, ...] = ()


class _Firecrawl(Struct, frozen=True):
    data: _Sources


async def search(config: Config, query: str, limit: int) -> list[Hit]:
    name = backends.chosen(config)
    hits = await (_keyless(config, query, limit) if name == backends.KEYLESS else _ask(config, name, query, limit))
    return [hit for hit in hits if hit.url][:limit]


async def _keyless(config: Config, query: str, limit: int) -> tuple[Hit, ...]:
    arguments = query, limit, config.settings.web.keyless_engines, proxy_for("https://duckduckgo.com", config.env)
    env = child_environment(config)
    found = await offload("famulus.tools.web.keyless:search", *arguments, env=env, seconds=60, what="The search")
    return msgspec.convert(found, tuple[Hit, ...])


async def _ask(config: Config, name: str, query: str, limit: int) -> tuple[Hit, ...]:
    backend = backends.BACKENDS[name]
    key = backends.key_of(backend, config)
    header = {"brave": "X-Subscription-Token", "exa": "x-api-key"}.get(name)
    headers = {header: key} if header else {"Authorization": f"Bearer {key}"} if key else {}
    advice = f"Check {backend.keys[0]}." if backend.keys else "Add json to search.formats in its settings.yml."
    url = backends.own_url(backend, config) or backend.url
    service = ServiceClient(backend.title, url, config.env, {"Accept": "application/json", **headers}, advice)
    match name:
        case "searxng":
            return (await service.json(_Results, "GET", "/search", params={"q": query, "format": "json"})).results
        case "brave":
            params = {"q": query, "count": limit}
            return (await service.json(_Brave, "GET", "/res/v1/web/search", params=params)).web.results
        case "firecrawl":
            return (
                await service.json(_Firecrawl, "POST", "/v2/search", json={"query": query, "limit": limit})
            ).data.web
        case "exa":
            body = {"query": query, "numResults": limit, "contents": {"text": {"maxCharacters": _SNIPPET}}}
        case _:
            body = {"query": query, "max_results": limit}
    return (await service.json(_Results, "POST", "/search", json=body)).results


def _plain(text: str, width: int) -> str:
    return one_line(html.unescape(re.sub(r"</?(strong|b|em)>", "", text)), width)
