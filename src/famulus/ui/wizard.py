"""`famulus setup`. Each part is saved once it has been shown to work, and Enter keeps what is there."""

import asyncio
import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import click
from msgspec.structs import replace

from famulus.app.compose import build_registry
from famulus.config import set_setting
from famulus.config.workspace import resident_workspace
from famulus.core.errors import BadInput, FamulusError
from famulus.core.platforms import Manifest
from famulus.core.settings.model import ModelChoice
from famulus.engine.engine import Engine
from famulus.engine.registry import Backend
from famulus.gateway import system_service
from famulus.hosts.trial import try_out
from famulus.migrate import find_homes
from famulus.ui import platform_setup
from famulus.ui.cli.context import current_config, current_profile, with_engine
from famulus.ui.cli.output import checked_key, read_secret, say, warn
from famulus.ui.models.first_run import ensure_model
from famulus.ui.models.lookup import router_for
from famulus.ui.models.pricing import offer_price
from famulus.ui.models.questions import ask, ask_for_model, ask_with
from famulus.ui.models.selection import adopt
from famulus.ui.service_setup import install_service

PORTAL = "nous"


@dataclass(frozen=True)
class Wishes:
    model: str
    base_url: str
    api_key_stdin: bool
    portal: bool
    platforms: tuple[str, ...]
    backend: str
    service: bool | None

    def parts(self) -> list[str]:
        model = self.model or self.base_url or self.api_key_stdin or self.portal
        given = {"model": model, "gateway": self.platforms, "terminal": self.backend, "service": self.service}
        return [part for part, wish in given.items() if wish]


class Wizard:
    def __init__(self, wishes: Wishes, *, asks: bool) -> None:
        self._wishes, self._asks = wishes, asks

    def run(self, parts: Sequence[str], *, welcome: bool) -> None:
        steps = {"model": self._model, "gateway": self._platforms, "terminal": self._backend, "service": self._service}
        if welcome:
            self._offer_migration()
        for part in parts:
            try:
                steps[part]()
            except FamulusError as error:
                if not (self._asks and welcome):
                    raise
                warn(f"{error} `famulus setup {part}` comes back to this.")
        say("`famulus` starts a conversation, and `famulus doctor` checks everything.")

    def _agrees(self, question: str, default: bool = False) -> bool:
        return self._asks and click.confirm(question, default, err=True)

    def _offer_migration(self) -> None:
        root = click.get_current_context().find_root().command
        for found in find_homes(os.environ):
            new = not current_config().settings.model.default
            if self._agrees(f"{found.title} is in {found.path}. Bring its memory, skills, jobs and history over?", new):
                keys = ["--migrate-secrets"] if self._agrees("Its API keys and bot tokens too?") else []
                profile = ["-p", current_profile()] if current_profile() else []
                root.main([*profile, "migrate", found.kind, "--yes", *keys], "famulus", standalone_mode=False)
            elif not self._asks:
                say(f"{found.title} is in {found.path}. `famulus migrate {found.kind}` brings it over.")

    def _model(self) -> None:
        wishes, config = self._wishes, current_config()
        current = config.settings.model
        if wishes.portal and not wishes.model and self._asks and not wishes.api_key_stdin:
            asyncio.run(ask_with(config, ModelChoice(PORTAL, "any")))
        elif "model" in wishes.parts():
            if not (name := wishes.model or ("" if wishes.portal else current.default)):
                raise BadInput("Name the model too, with --model.")
            name = f"{PORTAL}:{name.removeprefix(f'{PORTAL}:')}" if wishes.portal else name
            route = router_for(config).typed(name, wishes.base_url)
            key = checked_key(read_secret("API key")) if wishes.api_key_stdin else ""
            asyncio.run(adopt(config, ModelChoice(route.provider_id, route.model, wishes.base_url, key)))
        elif not current.default:
            chosen = asyncio.run(ensure_model(config, interactive=self._asks))
            if self._asks:
                offer_price(chosen)
            else:
                found = chosen.settings.model
                asyncio.run(adopt(config, ModelChoice(found.provider, found.default, found.base_url)))
        elif self._agrees(f"The model is {current.default}. Choose another?"):
            offer_price(asyncio.run(ask_for_model(config)))
        elif not self._asks:
            say(f"The model stays {current.default}.")

    def _platforms(self) -> None:
        connect = partial(platform_setup.set_up, profile=current_profile(), asks=self._asks)
        for name in self._wishes.platforms:
            with_engine(partial(connect, name=name))
        while not self._wishes.platforms and self._asks:
            config = current_config()
            known = [m.title for m in build_registry(config).all(Manifest).values() if m.enabled(config)]
            if not self._agrees(f"Connected: {', '.join(known)}. Add another?" if known else "Connect a chat app?"):
                break
            with_engine(partial(connect, name=None))

    def _backend(self) -> None:
        config, name = current_config(), self._wishes.backend
        terminal = config.settings.terminal
        if not name and self._asks:
            name = ask(f"Where do commands run? ({', '.join(build_registry(config).all(Backend))})", terminal.backend)
        changes = {"backend": name.lower()} if name else {}
        if name.lower() == "ssh" and self._asks:
            changes["ssh_host"] = ask("Host, or an alias from your SSH config", terminal.ssh_host or None)
        if self._wishes.backend or any(getattr(terminal, key) != value for key, value in changes.items()):
            with_engine(partial(_try_backend, changes))
            for key, value in changes.items():
                set_setting(config.home, f"terminal.{key}", value)

    def _service(self) -> None:
        manager, wish = system_service.manager_for(current_config().home, os.environ), self._wishes.service
        if wish is None and manager.file.exists():
            say(f"The service is installed, as {manager.file}.")
        elif wish or (wish is None and self._agrees("Keep the gateway running, for chats and scheduled jobs?")):
            install_service(asks=self._asks)


async def _try_backend(changes: dict[str, str], engine: Engine) -> None:
    settings = replace(engine.config.settings, terminal=replace(engine.config.settings.terminal, **changes))
    await engine.reconfigure(config := dataclasses.replace(engine.config, settings=settings))
    host = await engine.host(workspace=resident_workspace(config))
    async for step in try_out(host):
        if step.problem:
            raise FamulusError(f"The back end was not saved, because its {step.check} check failed: {step.problem}")
    say(f"Commands run on the {host.name} back end (protection: {host.protection.name}).")
