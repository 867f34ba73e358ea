"""The resident process's parts, put together."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from typing import Self

from famulus.chat.access import Access
from famulus.chat.health import Part
from famulus.chat.owners import Owners
from famulus.core.channel import CallbackHandler, Channel, ChannelError, Incoming
from famulus.core.config import Config
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.gateway.link import Link, open_channel
from famulus.gateway.profiles import Profiles
from famulus.gateway.served import ServedProfile

logger = logging.getLogger(__name__)


class Gateway:
    """Connects the platforms, and serves its own profile and any others through them.

    Runs for the length of an `async with`. It holds no lock and handles no signal: see `process`.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.links: dict[str, Link] = {}
        self._own = ServedProfile(engine, self.links)
        self.supervisor, self.profiles = self._own.supervisor, Profiles(self._own)
        self._credentials: dict[str, object] = {}

    async def __aenter__(self) -> Self:
        await Owners(self.engine).follow_settings()
        await self.profiles.apply_config()
        await self._match_platforms()
        await self._own.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._own.stop_dispatching()  # first, so that no download fails for want of its channel
        await self.profiles.aclose()
        await self._own.__aexit__(*error)

    async def apply_config(self) -> None:
        """Start and stop platforms, profiles and services to match `engine.config`."""
        await Owners(self.engine).follow_settings()
        await self.profiles.apply_config()
        await self._match_platforms()
        self._own.start_services()

    async def drain(self) -> None:
        await asyncio.gather(*(profile.drain() for profile in self.profiles.all()))

    async def _match_platforms(self) -> None:
        """Those whose connection is the same are left alone."""
        config, manifests = self.engine.config, self.engine.registry.all(Manifest)
        wanted = {id: _connection(manifest, config) for id, manifest in manifests.items() if manifest.enabled(config)}
        changed = [id for id in self.links if self._credentials[id] != wanted.get(id)]
        await self.supervisor.stop(*changed)
        self._credentials = wanted
        for id in changed:
            del self.links[id]
        for id in wanted.keys() - self.links.keys():
            link, part = self.links.setdefault(id, Link(manifests[id])), Part(id, "platform")
            self.supervisor.start(part, partial(self._connect, link, part))

    async def _connect(self, link: Link, part: Part) -> None:
        async with open_channel(self.engine, link.manifest) as channel:

            def connected(identity: str) -> None:
                if link.channel is not channel:
                    logger.info("%s is connected as %s", link.manifest.title, identity)
                    link.channel, part.state, part.detail = channel, "running", identity
                    self.profiles.catch_up(link.manifest.id)

            try:
                await channel.run(_Inbox(self.engine, channel, self.profiles, connected))
            finally:
                await link.disconnect()
        raise ChannelError("outage", "The connection was closed.")


@dataclass
class _Inbox:
    engine: Engine
    channel: Channel
    profiles: Profiles
    on_connected: Callable[[str], None]

    def connected(self, identity: str) -> None:
        self.on_connected(identity)

    async def receive(self, *messages: Incoming) -> None:
        await self.profiles.deliver(self.channel, messages)

    async def admits(self, user: str) -> bool:
        return await Access(self.engine, self.channel.spec.manifest).admits(Incoming("", "", user))

    def callbacks(self, handler: CallbackHandler) -> AbstractAsyncContextManager[str]:
        from famulus.gateway.callbacks import Callbacks  # a web server costs memory

        return self.engine.shared(Callbacks).serve(self.channel.spec.manifest.id, handler)


def _connection(manifest: Manifest, config: Config) -> object:
    """All that a channel reads when it is made."""
    gateway = config.settings.gateway
    variables = [config.env.get(variable.name) for variable in manifest.variables]
    return (
        variables,
        manifest.settings(config).base_url,
        gateway.callback_host,
        gateway.callback_port,
        gateway.callback_url,
    )
