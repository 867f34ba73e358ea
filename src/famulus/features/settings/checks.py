"""The whole rule for a setting's value: the names that it may hold depend on what is installed."""

from collections.abc import Callable, Collection, Iterator

from famulus.config.checks import Fault, KeyPath, Rule, malformed_urls, texts
from famulus.core.config import Config
from famulus.core.errors import FamulusError, NotFound
from famulus.engine.parts import Parts
from famulus.engine.registry import Backend
from famulus.features.media.providers import CHOICES
from famulus.features.memory.provider import MemoryProvider
from famulus.hosts.backends import BACKENDS
from famulus.models.provider import Provider
from famulus.models.routes import Router
from famulus.models.wire import protocol_name
from famulus.support.text import did_you_mean, one_line
from famulus.tools.web import backends as search

Installed = Callable[[Config], Parts]
"""It may run plugins, so it is only asked about a name that is not built in."""


def settings_rule(installed: Installed) -> Rule:
    def faults(config: Config) -> Iterator[Fault]:
        yield from malformed_urls(config)
        yield from unknown_names(config, installed)

    return faults


def unknown_names(config: Config, installed: Installed) -> Iterator[Fault]:
    for path, name in texts(config.settings):
        try:
            if (known := _choices(config, installed, path, name)) and name not in known:
                hint = did_you_mean(name, known)
                yield path, f"must be one of {', '.join(known)}, not '{one_line(name, 40)}'.{hint}"
        except FamulusError as error:
            yield path, f"is wrong: {error}"


def _choices(config: Config, installed: Installed, path: KeyPath, name: str) -> Collection[str]:
    """Nothing where any text will do. Models' names have checks of their own, which raise."""
    match path:
        case ("terminal" | "delegation" | "roles", *_, "backend"):
            return BACKENDS if name in BACKENDS else installed(config).all(Backend)
        case ("web", "backend" | "search_backend") if search.usual_name(name) not in search.NAMES:
            return search.NAMES
        case ("memory", "provider"):
            return installed(config).all(MemoryProvider)
        case (section, "provider") if section in CHOICES:
            return CHOICES[section]
        case ("model" | "delegation" | "fallback_providers" | "auxiliary", *_, "provider"):
            if name != "auto" and (name != "main" or path[0] == "model"):
                _check_provider(config, installed, name)
        case (*_, "api_mode"):
            protocol_name(name)
    return ()


def _check_provider(config: Config, installed: Installed, name: str) -> None:
    try:
        Router(config).provider_id(name)
    except NotFound:
        Router(config, installed(config).all(Provider)).provider_id(name)
