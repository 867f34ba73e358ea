"""Serving other profiles through this gateway's bots.

Each has its own engine and journal, and so its own memory, model, limits and jobs. It borrows the connections, and
the rules on who gets in.
"""

import asyncio
import dataclasses
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import get_args

from msgspec.structs import replace

from famulus.app.compose import build_registry, open_engine
from famulus.chat.access import Access
from famulus.chat.gateway_status import gateway_running
from famulus.chat.health import Order, Part, health_file, order_file
from famulus.chat.keeper import BorrowedAccess
from famulus.config import load_config
from famulus.core.channel import Channel, Incoming
from famulus.core.config import Config
from famulus.core.entries import Outgoing
from famulus.core.errors import Refused
from famulus.core.home import Home
from famulus.core.people import Address
from famulus.core.platforms import Manifest
from famulus.features.settings.following import ConfigFollower
from famulus.gateway.instance_lock import only_instance
from famulus.gateway.served import ServedProfile
from famulus.journal.arrivals import Arrivals

TICK_SECONDS = 1.0


class Profiles:
    """Hands each message to the profile that answers its chat: the gateway's own, the `host`, or a guest."""

    def __init__(self, host: ServedProfile) -> None:
        self._host, self._engine = host, host.engine
        self._wanted: set[str] = set()
        self.running: dict[str, ServedProfile] = {}
        self._arrivals = Arrivals(host.engine.journal.db)
        self._parking = asyncio.Lock()

    async def apply_config(self) -> None:
        config = self._engine.config
        wanted = {route.profile for route in config.settings.gateway.profile_routes} - {config.home.profile}
        unwanted, self._wanted = self._wanted - wanted, wanted
        async with self._parking:  # so that none is closed under a delivery
            await self._host.supervisor.stop(*map(_part, unwanted))
        for name in wanted:
            self._host.supervisor.start(Part(_part(name), "service"), partial(self._serve, name))
        await self._hand_over_parked()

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
                if profile := self._named(name):
                    await profile.receive(channel, [message])
                else:
                    await self._park(name, channel.spec.manifest, message)
        return None

    def all(self) -> list[ServedProfile]:
        return [self._host, *self.running.values()]

    def catch_up(self, platform: str) -> None:
        """Take up what has waited for its connection."""
        for profile in self.all():
            profile.catch_up(platform)
        self._engine.spawn(self._hand_over_parked(), "handing messages to profiles")

    async def _hand_over_parked(self) -> None:
        async with self._parking:
            await self._unpark()

    def _named(self, name: str) -> ServedProfile | None:
        return self._host if name == self._engine.config.home.profile else self.running.get(name)

    async def _profile_for(self, platform: str, message: Incoming) -> str:
        """The narrowest route wins. A button belongs to whoever posted it."""
        config, chat = self._engine.config, Address(platform, message.chat, message.thread)
        routes = [r for r in config.settings.gateway.profile_routes if r.covers(platform, chat.chat, chat.thread)]
        if not routes or (message.button and await self._engine.journal.outbox.by_message_id(chat, message.reply_to)):
            return config.home.profile
        return max(routes, key=lambda route: (bool(route.thread_id), bool(route.chat_id))).profile

    async def _park(self, name: str, manifest: Manifest, message: Incoming) -> None:
        """A message for a profile that is not up is never answered by another."""
        if not await Access(self._engine, manifest).admits(message):
            return
        redact = self._engine.redactor.redact  # a pasted key cannot be put away in a home that is not open
        await self._arrivals.park(
            manifest.id, replace(message, text=redact(message.text), quoted=redact(message.quoted))
        )
        part = self._host.supervisor.parts.get(_part(name))
        if part and part.failures and (message.direct or message.mentioned):
            chat = Address(manifest.id, message.chat, message.thread)
            text = f"The profile '{name}' cannot start; `famulus gateway status` says why. Your messages are saved."
            await self._engine.journal.outbox.send(Outgoing(chat, text), f"parked:{chat}:{time.time() // 3600:.0f}")

    async def _unpark(self) -> None:
        for id, platform, message in await self._arrivals.parked():
            link, profile = self._host.links.get(platform), self._named(await self._profile_for(platform, message))
            if link and link.channel and profile:
                await profile.receive(link.channel, [message])
                await self._arrivals.remove(id)

    async def _serve(self, name: str) -> None:
        host = self._engine.config
        environ = {variable: value for variable, value in host.env.items() if variable not in host.private}
        config = await asyncio.to_thread(load_config, host.home.base, environ=environ, profile=name)
        config = config.overridden(self._lend_platforms)
        if gateway_running(config.home):
            raise Refused(f"It has a gateway of its own. Stop that one: famulus -p {name} gateway stop")
        with only_instance(config.home), _sharing_controls(config.home, host.home):
            registry, runs_turns = build_registry(config), not config.settings.journal.url
            registry.add(BorrowedAccess(self._engine))
            async with (
                open_engine(config, registry=registry, resident=True, runs_turns=runs_turns) as engine,
                ServedProfile(engine, self._host.links) as guest,
            ):
                self.running[name] = guest
                try:
                    for platform in self._host.links:
                        guest.catch_up(platform)
                    await self._hand_over_parked()
                    await self._watch(guest, self._host.supervisor.parts[_part(name)], lent_by=host)
                finally:
                    del self.running[name]

    async def _watch(self, guest: ServedProfile, part: Part, lent_by: Config) -> None:
        """Follows the guest's config and the host's, and shows the guest's faults in `part`."""
        follower, applied = guest.engine.shared(ConfigFollower), guest.engine.config
        while True:
            if not guest.draining:
                host_changed, lent_by = lent_by is not self._engine.config, self._engine.config
                await follower.follow(even_unchanged=host_changed)
                if applied is not guest.engine.config:
                    applied = guest.engine.config
                    guest.start_services()
            rejection = follower.problem and f"Its new config cannot be used, so the old one stays: {follower.problem}"
            faults = (f"{p.name}: {p.detail}" for p in guest.supervisor.parts.values() if p.state == "failing")
            part.detail = rejection or next(faults, "")
            part.state = "failing" if part.detail else "running"
            await asyncio.sleep(TICK_SECONDS)

    def _lend_platforms(self, own: Config) -> Config:
        """With the host's platforms in place of its own, so that its jobs and tools can name them."""
        host = self._engine.config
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
