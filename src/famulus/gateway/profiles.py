"""Serving other profiles through this gateway's bots.

Each has its own engine and journal, and so its own memory, model, limits and jobs. It borrows the connections, and
the rules on who gets in.
"""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, get_args

from msgspec.structs import replace

from famulus.app.compose import open_engine
from famulus.app.logs import redacting
from famulus.chat.access import Access, AccessRules
from famulus.chat.gateway_status import gateway_running
from famulus.chat.health import Order, Part, health_file, order_file
from famulus.config import load_config
from famulus.config.follow import config_stamp
from famulus.config.workspace import resident_workspace
from famulus.core.channel import Channel, Incoming
from famulus.core.config import Config
from famulus.core.entries import Outgoing
from famulus.core.errors import FamulusError, Refused
from famulus.core.home import Home
from famulus.core.people import Address
from famulus.core.platforms import Manifest
from famulus.gateway.instance_lock import only_instance

if TYPE_CHECKING:
    from famulus.gateway.gateway import Gateway

logger = logging.getLogger(__name__)

TICK_SECONDS = 1.0


class HostedProfiles:
    def __init__(self, host: Gateway) -> None:
        self._host, self._engine = host, host.engine
        self._wanted: set[str] = set()
        self.running: dict[str, Gateway] = {}
        # Messages for a profile that is not up. They are never answered by another.
        self._parked = host.engine.journal.records("parked", tuple[str, Incoming])
        self._parking = asyncio.Lock()

    async def apply_config(self) -> None:
        config = self._engine.config
        wanted = {route.profile for route in config.settings.gateway.profile_routes} - {config.home.profile}
        unwanted, self._wanted = self._wanted - wanted, wanted
        async with self._parking:  # so that none is closed under a delivery
            await self._host.supervisor.stop(*map(_part, unwanted))
        for name in wanted:
            self._host.supervisor.start(Part(_part(name), "service"), partial(self._serve, name))
        await self.catch_up()

    async def aclose(self) -> None:
        await self._host.supervisor.stop(*map(_part, self._wanted))

    async def deliver(self, channel: Channel, messages: Sequence[Incoming]) -> None:
        """Commits each to the journal of the profile that answers its chat."""
        if not self._engine.config.settings.gateway.profile_routes:
            return await self._host.receive(channel, messages)
        platform = channel.spec.manifest.id
        async with self._parking:
            await self._unpark()
            for message in messages:
                name = await self._profile_for(platform, message)
                if gateway := self._gateway(name):
                    await gateway.receive(channel, [message])
                else:
                    await self._park(name, channel.spec.manifest, message)
        return None

    async def catch_up(self) -> None:
        async with self._parking:
            await self._unpark()

    def _gateway(self, name: str) -> Gateway | None:
        return self._host if name == self._engine.config.home.profile else self.running.get(name)

    async def _profile_for(self, platform: str, message: Incoming) -> str:
        """The narrowest route wins. A button belongs to whoever posted it."""
        config, chat = self._engine.config, Address(platform, message.chat, message.thread)
        routes = [r for r in config.settings.gateway.profile_routes if r.covers(platform, chat.chat, chat.thread)]
        if not routes or (message.button and await self._engine.journal.outbox.by_message_id(chat, message.reply_to)):
            return config.home.profile
        return max(routes, key=lambda route: (bool(route.thread_id), bool(route.chat_id))).profile

    async def _park(self, name: str, manifest: Manifest, message: Incoming) -> None:
        if not await Access(self._engine, manifest).admits(message):
            return
        await self._parked.put(f"{time.time_ns():020}", (manifest.id, message))
        part = self._host.supervisor.parts.get(_part(name))
        if part and part.failures and (message.direct or message.mentioned):
            chat = Address(manifest.id, message.chat, message.thread)
            text = f"The profile '{name}' cannot start; `famulus gateway status` says why. Your messages are saved."
            await self._engine.journal.outbox.send(Outgoing(chat, text), f"parked:{chat}:{time.time() // 3600:.0f}")

    async def _unpark(self) -> None:
        for key, (platform, message) in (await self._parked.all()).items():
            link, gateway = self._host.links.get(platform), self._gateway(await self._profile_for(platform, message))
            if link and link.channel and gateway:
                await gateway.receive(link.channel, [message])
                await self._parked.delete(key)

    async def _serve(self, name: str) -> None:
        from famulus.gateway.gateway import Gateway

        config = await asyncio.to_thread(self._config_of, name)
        if gateway_running(config.home):
            raise Refused(f"It has a gateway of its own. Stop that one: famulus -p {name} gateway stop")
        with only_instance(config.home), _sharing_controls(config.home, self._engine.config.home):
            async with open_engine(config) as engine:
                engine.workspace, engine.shared(AccessRules).keeper = resident_workspace(config), self._engine
                with redacting(lambda text: engine.redactor.redact(text)):
                    async with Gateway(engine, self._host.links) as gateway:
                        self.running[name] = gateway
                        try:
                            for platform in self._host.links:
                                gateway.catch_up(platform)
                            await self.catch_up()
                            await self._follow_config(name, gateway)
                        finally:
                            del self.running[name]

    async def _follow_config(self, name: str, gateway: Gateway) -> None:
        engine, seen, part = gateway.engine, None, self._host.supervisor.parts[_part(name)]
        rejection = ""
        while True:
            if seen != (now := (config_stamp(engine.config.home), self._engine.config)) and not gateway.draining:
                seen, rejection = now, ""
                try:
                    if (config := await asyncio.to_thread(self._config_of, name)) != engine.config:
                        engine.workspace = resident_workspace(config)
                        await engine.reconfigure(config)
                        await gateway.apply_config()
                except (FamulusError, OSError) as error:
                    rejection = engine.redactor.redact(f"Its new config cannot be used, so the old one stays: {error}")
            faults = (f"{p.name}: {p.detail}" for p in gateway.supervisor.parts.values() if p.state == "failing")
            part.detail = rejection or next(faults, "")
            part.state = "failing" if part.detail else "running"
            await asyncio.sleep(TICK_SECONDS)

    def _config_of(self, name: str) -> Config:
        """With the host's platforms in place of its own, so that its jobs and tools can name them."""
        host = self._engine.config
        environ = {variable: value for variable, value in host.env.items() if variable not in host.private}
        own = load_config(host.home.base, environ=environ, profile=name)
        manifests = self._engine.registry.all(Manifest).values()
        credentials = {variable.name for manifest in manifests for variable in manifest.variables}
        homes = {manifest.variable_name("HOME_CHANNEL") for manifest in manifests} - own.env.keys()
        lent = {variable: host.env[variable] for variable in (credentials | homes) & host.env.keys()}
        env = {variable: value for variable, value in own.env.items() if variable not in credentials} | lent
        settings = replace(own.settings, platforms=host.settings.platforms)
        return dataclasses.replace(own, settings=settings, env=env, private=own.private | (host.private & lent.keys()))


def _part(profile: str) -> str:
    return f"profile {profile}"


@contextmanager
def _sharing_controls(guest: Home, host: Home) -> Iterator[None]:
    """Through these links, `famulus -p NAME gateway status`, `stop` and `restart` reach the host."""
    links = {health_file(guest): health_file(host)} | {
        order_file(guest, o): order_file(host, o) for o in get_args(Order)
    }
    try:
        for link, target in links.items():
            link.symlink_to(target)
        yield
    finally:
        for link in links:
            link.unlink(missing_ok=True)
