"""Which search back end is in use. Light enough to ask at every start."""

from typing import NamedTuple

from famulus.core.config import Config
from famulus.support.extras import MissingExtra, is_installed

KEYLESS = "ddgs"


class Backend(NamedTuple):
    title: str
    url: str
    keys: tuple[str, ...] = ()
    """The variables that may hold its key."""
    url_variable: str = ""
    """It names a server of the user's own, which needs no key."""


BACKENDS = {
    "searxng": Backend("SearXNG", "", url_variable="SEARXNG_URL"),
    "brave": Backend("Brave Search", "https://api.search.brave.com", ("BRAVE_SEARCH_API_KEY", "BRAVE_API_KEY")),
    "tavily": Backend("Tavily", "https://api.tavily.com", ("TAVILY_API_KEY",)),
    "exa": Backend("Exa", "https://api.exa.ai", ("EXA_API_KEY",)),
    "firecrawl": Backend("Firecrawl", "https://api.firecrawl.dev", ("FIRECRAWL_API_KEY",), "FIRECRAWL_API_URL"),
}
NAMES = (KEYLESS, *BACKENDS)


def usual_name(name: str) -> str:
    return {"brave-free": "brave", "duckduckgo": KEYLESS}.get(name.lower(), name.lower())


def chosen(config: Config) -> str:
    """A key that is merely in the shell's environment was not meant for Famulus, so it is not spent unasked."""
    if name := config.settings.web.search_backend or config.settings.web.backend:
        return usual_name(name)
    filled = {variable for variable in config.private if config.env.get(variable)}
    return next((name for name, each in BACKENDS.items() if filled & {*each.keys, each.url_variable}), KEYLESS)


def key_of(backend: Backend, config: Config) -> str:
    return next(filter(None, map(config.env.get, backend.keys)), "")


def own_url(backend: Backend, config: Config) -> str:
    return config.settings.web.base_url or config.env.get(backend.url_variable, "")


def missing(config: Config) -> str:
    if (name := chosen(config)) == KEYLESS:
        return "" if is_installed("ddgs") else str(MissingExtra("web"))
    if not (backend := BACKENDS.get(name)):
        return f"There is no search back end '{name}'. Set web.backend to one of: {KEYLESS}, {', '.join(BACKENDS)}."
    if key_of(backend, config) or (backend.url_variable and own_url(backend, config)):
        return ""
    return f"Put {backend.keys[0] if backend.keys else backend.url_variable} in .env to search with {backend.title}."
