"""The gateway's hold on one platform: its channel while that is up, and the pace at which it may be used."""

import asyncio
import importlib
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

from msgspec.structs import replace

from famulus.chat.targets import channel_state
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Post
from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.gateway.limits import Throttle
from famulus.support.extras import needs_extra

POST_SECONDS = 300
_CLOSING_SECONDS = 5


@asynccontextmanager
async def open_channel(engine: Engine, manifest: Manifest, config: Config | None = None) -> AsyncIterator[Channel]:
    config = config or engine.config
    if missing := manifest.missing(config):
        raise BadInput(f"{manifest.title} needs {', '.join(missing)}. Run `famulus gateway setup {manifest.id}`.")
    module, _, name = manifest.adapter.partition(":")
    state = channel_state(engine.journal, manifest.id)
    spec = ChannelSpec(manifest, config, state)
    with needs_extra(manifest.extra) if manifest.extra else nullcontext():
        # In a thread, because some SDKs take seconds to import.
        channel: Channel = getattr(await asyncio.to_thread(importlib.import_module, module), name)(spec)
        try:
            yield channel
        finally:
            await channel.aclose()


class Link:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.channel: Channel | None = None
        """Set while it is connected."""
        self.throttle = Throttle(manifest.limits)
        self._posting = 0

    def can(self, ability: str) -> bool:
        return ability in self.manifest.abilities

    def up(self) -> Channel:
        if not self.channel:
            raise ChannelError("outage", f"{self.manifest.title} is not connected.")
        return self.channel

    def is_free(self, chat: str) -> bool:
        return bool(self.channel) and not self.throttle.wait(chat)

    async def post(self, post: Post, *, replacing: str = "") -> str:
        """Send or edit, within a slot of the throttle. What the platform cannot parse goes again as plain text."""
        channel = self.up()
        self._posting += 1
        try:
            async with asyncio.timeout(POST_SECONDS):
                if not replacing:
                    return await channel.send(post)
                await channel.edit(replacing, post)
                return replacing
        except TimeoutError:
            raise ChannelError("unsure", f"{self.manifest.title} did not answer.") from None
        except ChannelError as error:
            self.throttle.heed(post.to.chat, error)
            if error.fault != "markup":
                raise
            if not post.formatted:
                raise ChannelError("rejected", str(error)) from error
            return await self.post(replace(post, text=post.plain, spans=(), formatted=False), replacing=replacing)
        finally:
            self._posting -= 1

    async def show(self, post: Post, *, replacing: str = "") -> str:
        """`post` for what is not in the outbox, and so has neither a slot nor a key yet."""
        async with self.throttle.slot(post.to.chat):
            return await self.post(replace(post, key=os.urandom(16).hex()), replacing=replacing)

    async def disconnect(self) -> None:
        """A post that is cut off has to be repeated, so those under way get a moment to finish."""
        self.channel = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                while self._posting:
                    await asyncio.sleep(0.02)
