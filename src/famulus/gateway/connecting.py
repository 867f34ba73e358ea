"""Connecting a chat platform and keeping the gateway running. The commands and the dashboard both do it here."""

import asyncio
import dataclasses
import os
import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext

from msgspec.structs import replace

from famulus.chat.health import Health, order_file, read_health
from famulus.config import set_secret, set_setting, unset_setting
from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.core.home import Home
from famulus.core.platforms import Manifest, Variable
from famulus.engine.engine import Engine
from famulus.gateway import control
from famulus.gateway.link import open_channel
from famulus.gateway.system_service import Manager, manager_for
from famulus.safety.redaction import Redactor
from famulus.support.extras import needs_extra

CHECK_SECONDS = 60
SignIn = Callable[[Config, Callable[[str], None], Callable[[str], str]], Awaitable[Mapping[str, str]]]
"""Given ways to show and to ask, it gives the variables that the platform has issued."""


def asked_for(manifest: Manifest) -> list[Variable]:
    """Where strangers get no pairing code, the owner can only be known by their id."""
    own_id = Variable(
        manifest.variable_name("OWNER"), "Your own user id there", required=not manifest.answers_strangers
    )
    return [] if manifest.sign_in else [*manifest.variables, own_id]


def sign_in_of(manifest: Manifest) -> SignIn:
    with needs_extra(manifest.extra) if manifest.extra else nullcontext():
        sign_in: SignIn = pkgutil.resolve_name(manifest.sign_in)
    return sign_in


async def _check(engine: Engine, manifest: Manifest, config: Config, show: Callable[[str], None]) -> str:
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
        bot = await _check(engine, manifest, trial, show)
    except FamulusError as error:
        raise BadInput(Redactor(trial).redact(f"Not saved. {error}")) from None
    if base_url and base_url != old.base_url:
        set_setting(config.home, f"platforms.{manifest.id}.base_url", base_url)
    for name, value in variables.items():
        set_secret(config.home, name, value)
    if old.enabled is False:
        unset_setting(config.home, f"platforms.{manifest.id}.enabled")
    return bot


def keep_running(home: Home, env: Mapping[str, str], save_variables: Callable[[], object]) -> tuple[Health, Manager]:
    """Installs the gateway as a service, and sees it start."""
    manager = _ready_to_install(home, env, save_variables)
    control.stop(home)
    manager.install()
    return control.await_start(home), manager


def is_the_gateway(home: Home) -> bool:
    """Whether this process is."""
    health = read_health(home)
    return health is not None and health.pid == os.getpid()


def hand_over(home: Home, env: Mapping[str, str], save_variables: Callable[[], object]) -> Manager:
    """`keep_running` for the gateway itself, which stops last, so that it is still there to tell of a failure.

    The service cannot start while this process runs, but both managers try again until it can.
    """
    manager = _ready_to_install(home, env, save_variables)
    manager.install()
    order_file(home, "stop").touch()
    return manager


def _ready_to_install(home: Home, env: Mapping[str, str], save_variables: Callable[[], object]) -> Manager:
    """Nothing is saved on a machine that cannot have the service."""
    manager = manager_for(home, env)
    manager.check()
    save_variables()
    return manager
