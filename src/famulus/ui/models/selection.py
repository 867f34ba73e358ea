"""Making a model the main one: it is proved with a real request, and only then saved."""

import dataclasses
import re
import time
from contextlib import aclosing, suppress

import click
from msgspec.structs import replace

from famulus.config import set_secret, set_setting, unset_setting
from famulus.config.editing import read_or_empty
from famulus.config.secrets import expand, read_secrets
from famulus.core.config import Config
from famulus.core.errors import ModelError
from famulus.core.messages import UserMessage
from famulus.core.model import Completed, Request, ToolSpec, Truncated
from famulus.core.settings.model import ModelChoice, ModelSettings
from famulus.models.discovery import chat_models
from famulus.models.faults import Rejection
from famulus.models.provider import Provider
from famulus.models.providers import CHATGPT, CHATGPT_USAGE
from famulus.models.routes import Router
from famulus.support.files import write_atomically
from famulus.ui.cli.output import interactive, printable, warn
from famulus.ui.models.lookup import catalog_for, router_for

OFFERED = ("local", "openrouter", "anthropic", "openai-api", "gemini", "ollama", CHATGPT)
_PARTICULAR = ("api_key", "headers", "base_url", "api_mode", "context_length", "price")
# It offers a tool, because a model that takes none is of no use to an agent.
_TRIAL = Request("", [UserMessage("Say OK.")], [ToolSpec("clock", "Tells the time.", {})], max_tokens=32)


def tell(text: str) -> None:
    """On stderr, as stdout may be for the answer alone."""
    click.echo(printable(text), err=True)


def with_model(config: Config, choice: ModelChoice) -> Config:
    """The settings that belonged to another server, or to another model, do not carry over."""
    old = config.settings.model
    model = ModelSettings(choice.model, choice.provider, choice.base_url, keep_loaded=old.keep_loaded)
    if choice.provider == router_for(config).configured_provider() and choice.base_url in ("", old.base_url):
        model = replace(old, default=choice.model, provider=choice.provider)
        if old.default not in ("", choice.model):
            model = replace(model, context_length=None, price=None)
    model = replace(model, api_key=choice.api_key or model.api_key)
    return dataclasses.replace(config, settings=replace(config.settings, model=model))


def choice_at(router: Router, place: str) -> ModelChoice:
    """`place` is a provider's id or a server's address. The model is still to be chosen."""
    if re.fullmatch(r"[\w.-]+:\d+(/.*)?", place):  # as local servers print their address
        place = f"http://{place}"
    if "://" in place:
        url = place.rstrip("/") + ("/v1" if place.rstrip("/").count("/") == 2 else "")
        return ModelChoice(router.chosen(ModelChoice(model="any", base_url=url)).provider_id, "any", url)
    return ModelChoice(router.provider_id(place), "any")


async def listed(config: Config, choice: ModelChoice) -> tuple[list[str], bool]:
    """The provider's models, and whether it wants a key, or another. Not every provider lists its models."""
    async with aclosing(catalog_for(with_model(config, choice))) as catalog:
        if (route := catalog.router.main()).provider.auth == "key" and not route.keys:
            return [], True
        try:
            return chat_models([model.id for model in await catalog.list_models()]), False
        except ModelError as error:
            if choice.provider == "vertex" and isinstance(error, Rejection):  # listing takes permissions of its own
                return [], False
            if error.fault == "outage" or (error.fault == "auth" and (choice.api_key or choice.provider == "vertex")):
                raise
            if error.fault == "auth":
                tell(str(error))
            return [], error.fault == "auth"


def can_sign_in(config: Config, provider: Provider) -> bool:
    """Some sign-ins need a client id of the user's own."""
    flow = provider.sign_in
    return flow is not None and (not flow.client_id_env or bool(config.env.get(flow.client_id_env)))


def before_sign_in(provider: Provider) -> str:
    """What the person must be told first, if anything."""
    if not provider.chatgpt_plan:
        return ""
    return f"Continue with ChatGPT. Chats and scheduled jobs will count against your plan: see {CHATGPT_USAGE}."


@dataclasses.dataclass
class Adopted:
    config: Config
    answer: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)


async def adopt(config: Config, choice: ModelChoice, *, check: bool = True) -> Config:
    """At a terminal."""
    id = router_for(with_model(config, choice)).main().id
    if check:
        tell(f"Trying {id}…")
    adopted = await try_and_save(config, choice, check=check)
    for note in adopted.notes:
        tell(note)
    for warning in adopted.warnings:
        warn(warning)
    tell(f"Saved {id} as the model.")
    if interactive():
        _save_from_shell(adopted.config)
    return adopted.config


async def try_and_save(config: Config, choice: ModelChoice, *, check: bool = True) -> Adopted:
    chosen = with_model(config, choice)
    router = router_for(chosen)
    route = router.main()
    adopted = await _prove(chosen) if check else Adopted(chosen)
    old, new, home = config.settings.model, chosen.settings.model, config.home
    typed_key = choice.api_key if choice.api_key != old.api_key else ""
    if dropped := [name for name in _PARTICULAR if getattr(old, name) and getattr(old, name) != getattr(new, name)]:
        backup = home.config.with_name(time.strftime("config.yaml.%Y%m%d-%H%M%S.bak"))
        if home.config.exists() and not backup.exists():
            write_atomically(backup, home.config.read_bytes(), mode=0o600)
        for name in dropped:
            unset_setting(home, f"model.{name}")
        adopted.notes.append(f"The old model's {', '.join(dropped)} no longer applied. The file as it was is {backup}.")
    set_setting(home, "model.default", new.default)
    set_setting(home, "model.provider", new.provider)
    if new.base_url and new.base_url != old.base_url:
        set_setting(home, "model.base_url", new.base_url)
    if typed_key:
        variable = next(iter(router.providers[route.provider_id].key_env), "CUSTOM_API_KEY")
        set_secret(home, variable, typed_key)
        if not route.provider.key_env:
            set_setting(home, "model.api_key", f"${{{variable}}}")
        elif variable in config.env and variable not in config.private:
            adopted.warnings.append(
                f"{variable} is also set in your shell, and that one is tried instead. Unset it there."
            )
        adopted.config = dataclasses.replace(
            chosen, env={**config.env, variable: typed_key}, private=config.private | {variable}
        )
    return adopted


def _save_from_shell(config: Config) -> None:
    """A service gets none of the shell's variables. A key takes along those that say where and how it is used."""
    router, home = router_for(config), config.home
    route = router.main()
    if not (route.keys or route.headers):
        return
    provider = router.providers[route.provider_id]
    candidates = [*provider.key_env, *provider.header_env.values(), *router.address_variables(route.provider_id)]
    candidates += expand(read_or_empty(home.config), {})[1]
    used = {*route.keys, route.base_url, *route.headers.values()}
    used |= {value.rpartition(" ")[2] for value in route.headers.values()}  # as in "Bearer ${TOKEN}"
    used |= {f"{route.base_url}/", f"{route.base_url}/chat/completions"}
    held = read_secrets(home.env, config.env)[0]
    values = {name: config.env.get(name, "").strip() for name in candidates if not held.get(name)}
    if found := {name: value for name, value in values.items() if value and value in used}:
        for name, value in found.items():
            set_secret(home, name, value)
        tell(f"Saved {', '.join(found)} from your shell in {home.env}, where an installed service can read it.")


async def _prove(config: Config) -> Adopted:
    alone = replace(config.settings, fallback_providers=(), agent=replace(config.settings.agent, api_max_retries=1))
    async with aclosing(catalog_for(dataclasses.replace(config, settings=alone))) as catalog:
        model, answer = catalog.get(), ""
        with suppress(Truncated):
            async for event in model.stream(_TRIAL):
                if isinstance(event, Completed):
                    answer = event.message.text
        advice = await catalog.advice(model.id)
    return Adopted(config, answer, warnings=[advice] if advice else [])
