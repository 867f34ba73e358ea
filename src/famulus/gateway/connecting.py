"""Connecting a chat platform and keeping the gateway running, for a front end that has no terminal to ask at."""

import asyncio
import dataclasses
import os
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from famulus.chat.health import read_health
from famulus.config import set_secret, set_setting, unset_setting
from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, Refused
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.gateway import control, system_service
from famulus.gateway.link import open_channel
from famulus.gateway.variables import shortfalls
from famulus.safety.redaction import Redactor

CHECK_SECONDS = 60


async def check(engine: Engine, manifest: Manifest, config: Config, show: Callable[[str], None]) -> str:
    """The bot's name. `show` is given whatever the person must act on, such as a QR code."""
    async with open_channel(engine, manifest, config) as channel:
        await channel.prepare(show)
        try:
            return await asyncio.wait_for(channel.check(), CHECK_SECONDS)
        except TimeoutError:
            raise FamulusError(f"{manifest.title} did not answer within {CHECK_SECONDS} seconds.") from None


async def connect(
    engine: Engine, manifest: Manifest, variables: Mapping[str, str], show: Callable[[str], None], base_url: str = ""
) -> str:
    """Saves the variables only if the platform accepts them. Gives the bot's name."""
    config, old = engine.config, manifest.settings(engine.config)
    for name, value in variables.items():
        if name not in config.private and config.env.get(name, value) != value:
            raise BadInput(f"{name} is set where Famulus was started, and that value would win. Unset it there.")
    platforms = config.settings.platforms | {manifest.id: replace(old, base_url=base_url or old.base_url)}
    trial = dataclasses.replace(
        config,
        settings=replace(config.settings, platforms=platforms),
        env={**config.env, **variables},
        private=config.private | variables.keys(),
    )
    if missing := manifest.missing(trial):
        raise BadInput(f"{manifest.title} needs {', '.join(missing)}.")
    try:
        bot = await check(engine, manifest, trial, show)
    except FamulusError as error:
        raise BadInput(Redactor(trial).redact(f"Not saved. {error}")) from None
    if base_url and base_url != old.base_url:
        set_setting(config.home, f"platforms.{manifest.id}.base_url", base_url)
    for name, value in variables.items():
        set_secret(config.home, name, value)
    if old.enabled is False:
        unset_setting(config.home, f"platforms.{manifest.id}.enabled")
    return bot


async def keep_running(engine: Engine) -> str:
    """Installs the gateway as a service, with the variables that only this process had. Gives the manager's advice."""
    home = engine.config.home
    if (health := read_health(home)) and health.pid == os.getpid():
        raise Refused("The gateway would have to stop itself for that. Run `famulus gateway install`.")
    manager = system_service.manager_for(home, engine.config.env)
    await asyncio.to_thread(manager.check)
    for shortfall in await shortfalls(engine):
        shortfall.save()
    await asyncio.to_thread(control.stop, home)
    await asyncio.to_thread(manager.install)
    await asyncio.to_thread(control.await_start, home)
    return manager.advice
