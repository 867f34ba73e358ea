"""systemd and launchd pass on none of the shell's variables. This finds those that the gateway would miss."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial

from famulus.config import load_config, set_secret
from famulus.config.editing import read_or_empty
from famulus.config.secrets import read_secrets
from famulus.config.validation import Reader
from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.home import Home
from famulus.core.jobs import Job
from famulus.core.platforms import Manifest, is_true
from famulus.core.settings.model import ModelChoice
from famulus.engine.engine import Engine
from famulus.engine.parts import Parts
from famulus.features.jobs.jobs import Jobs
from famulus.features.media import providers as media
from famulus.features.memory.provider import MemoryProvider
from famulus.hosts.environment import child_environment
from famulus.models.provider import Provider, Route
from famulus.models.routes import Router
from famulus.support.yaml import parse_yaml
from famulus.tools.web import backends as search

_OF_THE_MACHINE = re.compile(
    r"PATH|LANG|TZ|SSL_CERT_FILE|REQUESTS_CA_BUNDLE|(?i:(https?|all|no)_proxy)|(DOCKER|CONTAINER)_(HOST|CONTEXT)"
    r"|DOCKER_(CERT_PATH|TLS_VERIFY)"
)
_FROM_THE_MANAGER = ("HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "XDG_RUNTIME_DIR", "FAMULUS_HOME")
_BY_SIGN_IN = {
    "aws": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_*REGION"),
    "google": ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
}
_BY_BACKEND = {
    "modal": ("MODAL_TOKEN_*",),
    "daytona": ("DAYTONA_API_KEY", "DAYTONA_TARGET"),
    "vercel": ("VERCEL_TOKEN", "VERCEL_TEAM_ID", "VERCEL_PROJECT_ID"),
}
_ALWAYS = ("GATEWAY_ALLOW*_USERS", "HASS_TOKEN", "HASS_URL", "BROWSER_CDP_URL", "HF_ENDPOINT", "LLAMA_ARG_*")


@dataclass(frozen=True)
class Shortfall:
    """How what the service of one home would see differs from what this process does."""

    home: Home
    unsaved: Mapping[str, str]
    different: Sequence[str]
    """Saved with another value, which the shell's hides."""
    stops_model: bool
    """Without the unsaved ones, no message can be answered."""

    def save(self) -> None:
        for name, value in self.unsaved.items():
            set_secret(self.home, name, value)


def machine_settings(config: Config) -> dict[str, str]:
    """For the service's own file: commands need them too, and do not see `.env`. None of them holds a secret."""
    plain = child_environment(Config(config.home, env=config.env, private=config.private))
    return {name: value for name, value in plain.items() if _OF_THE_MACHINE.fullmatch(name)}


async def shortfalls(engine: Engine) -> list[Shortfall]:
    """For the engine's home, and for the profiles that its gateway serves too."""
    own = engine.config
    shell = {name: value for name, value in own.env.items() if name not in own.private}
    config = load_config(own.home.root, environ=shell)  # whole, whatever the engine was opened with
    names = {*_for_serving(config, engine.registry), *_for_working(config, engine.registry, await Jobs(engine).all())}
    found = [_compare(config, engine.registry, names)]
    for profile in sorted({route.profile for route in config.settings.gateway.profile_routes} - {own.home.profile}):
        with suppress(FamulusError):  # The gateway reports a profile that is missing or broken.
            hosted = load_config(own.home.base, environ=shell, profile=profile)
            found.append(_compare(hosted, engine.registry, set(_for_working(hosted, engine.registry, ()))))
    return found


def _compare(config: Config, registry: Parts, patterns: set[str]) -> Shortfall:
    shell = {name: value for name, value in config.env.items() if name not in config.private}
    given = machine_settings(config) | {name: shell[name] for name in _FROM_THE_MANAGER if name in shell}
    saved, here = (read_secrets(config.home.env, environ)[0] for environ in (given, shell))
    # A line such as KEY=${OTHER} is only as good as what it names.
    borrowed = {name for name, value in here.items() if value != saved[name]}
    needed = {name for name in config.env if any(fnmatchcase(name, pattern) for pattern in patterns)}
    needed |= {*borrowed, *filter(_OF_THE_MACHINE.fullmatch, config.env)}
    differing = sorted(name for name in needed - given.keys() if config.env[name] not in ("", saved.get(name)))
    unsaved = {name: config.env[name] for name in differing if name in borrowed or not saved.get(name)}
    stops_model = bool(unsaved) and _model(config, registry, config.env) != _model(config, registry, saved | given)
    return Shortfall(config.home, unsaved, [name for name in differing if name not in unsaved], stops_model)


def _model(config: Config, registry: Parts, env: Mapping[str, str]) -> tuple[str, str, bool] | None:
    """The main model, its address and whether it has a key, given these variables."""
    config = _read_with(config, env)
    with suppress(FamulusError):
        route = Router(config, registry.all(Provider)).main()
        return route.id, route.base_url, any("${" not in key for key in route.keys)
    return None


def _for_serving(config: Config, registry: Parts) -> Iterator[str]:
    """Names, or patterns of them."""
    for manifest in registry.all(Manifest).values():
        if manifest.enabled(config):
            yield from (variable.name for variable in manifest.variables)
            yield from map(manifest.variable_name, ("ALLOWED_USERS", "ALLOW_ALL_USERS", "OWNER", "HOME_CHANNEL"))
    for server in ("API_SERVER", "WEBHOOK"):
        if is_true(config.env.get(f"{server}_ENABLED", "")):
            yield from (f"{server}_{part}" for part in ("ENABLED", "HOST", "PORT", "RATE_LIMIT", "KEY", "SECRET"))


def _for_working(config: Config, registry: Parts, jobs: Sequence[Job]) -> Iterator[str]:
    settings = config.settings
    _read_with(config, placeholders := _Watched(config.env))
    yield from (*placeholders.asked, *_ALWAYS, *settings.terminal.env_passthrough)
    yield from _for_models(config, registry, [job.model for job in jobs])
    backends = [settings.terminal.backend, settings.delegation.backend, *(job.backend for job in jobs)]
    for name in (*backends, settings.roles.member.backend, settings.roles.guest.backend):
        yield from _BY_BACKEND.get(name, ())
    if backend := search.BACKENDS.get(search.chosen(config)):
        yield from (*backend.keys, backend.url_variable)
    voices = (settings.tts.provider, settings.stt.provider)
    for provider, voice in (*((each, True) for each in voices), (media.image_provider(config), False)):
        if provider in media.TITLES:
            yield media.key(config, provider, voice=voice)[0]
    if memory := registry.all(MemoryProvider).get(settings.memory.provider):
        yield from (memory.key, f"{memory.name.upper()}_*")


def _for_models(config: Config, registry: Parts, typed: Iterable[str]) -> Iterator[str]:
    settings, env = config.settings, _Watched(config.env)
    router = Router(replace(config, env=env), registry.all(Provider))
    choices = [*settings.fallback_providers, *settings.auxiliary.values()]
    if settings.delegation.provider:
        choices.append(ModelChoice(settings.delegation.provider, settings.delegation.model))
    else:
        typed = [*typed, settings.delegation.model]
    lookups: list[Callable[[], Route]] = [router.main, *(partial(router.chosen, choice) for choice in choices)]
    lookups += [partial(router.typed, text) for text in typed if text]
    for lookup in lookups:
        with suppress(FamulusError):
            provider = router.providers[(route := lookup()).provider_id]
            yield from (name for name in provider.key_env if config.env.get(name, "").strip() in route.keys)
            yield from _BY_SIGN_IN.get(provider.auth, ())
            yield provider.sign_in.client_id_env if provider.sign_in else ""
    yield from (choice.key_env for choice in choices)
    # Addresses and headers. In guessing a provider it also looks at the keys of those that are not used.
    yield from env.asked - {name for provider in router.providers.values() for name in provider.key_env}


def _read_with(config: Config, env: Mapping[str, str]) -> Config:
    file = config.home.config
    return replace(config, env=env, settings=Reader(file, env).settings(parse_yaml(read_or_empty(file), file)))


class _Watched(Mapping[str, str]):
    """Variables that note which of them were asked for."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> str:
        self.asked.add(name)
        return self._env[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._env)

    def __len__(self) -> int:
        return len(self._env)
