"""The gateway's hold on one platform: its channel while that is up, and the pace at which it may be used."""

import asyncio
import importlib
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

from msgspec.structs import replace

from famulus.core.channel import Channel, ChannelError, ChannelSpec, Post
from famulus.core.errors import BadInput
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.gateway.pacing import Pace, Turnstile
from famulus.support.extras import needs_extra

POST_SECONDS = 300
WARY_SECONDS = 600
"""How long after a platform has asked for a wait its replies are paced like everything else."""
_BLAME_SECONDS = 5
_CLOSING_SECONDS = 5


@asynccontextmanager
async def open_channel(engine: Engine, manifest: Manifest) -> AsyncIterator[Channel]:
    if missing := manifest.missing(engine.config):
        raise BadInput(f"{manifest.title} needs {', '.join(missing)}. Run `famulus gateway setup {manifest.id}`.")
    module, _, name = manifest.adapter.partition(":")
    spec = ChannelSpec(manifest, engine.config, engine.journal.records(f"channel:{manifest.id}", str))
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
        self._all_chats = Pace(1 / manifest.limits.per_second, max(1, manifest.limits.per_second))
        self._each_chat = Pace(manifest.limits.chat_interval, 3)
        # Few enough at a time that a refusal is heard before the rest of a rush has left.
        self._unpaced = Turnstile(places=16, patience=1)
        self._outran_at = self._refused_at = -math.inf
        self._posting = 0

    def can(self, ability: str) -> bool:
        return ability in self.manifest.abilities

    def up(self) -> Channel:
        if not self.channel:
            raise ChannelError("outage", f"{self.manifest.title} is not connected.")
        return self.channel

    def is_free(self, chat: str) -> bool:
        return bool(self.channel) and not self._each_chat.wait(chat) and not self._all_chats.wait()

    @asynccontextmanager
    async def slot(self, chat: str, *, for_reply: bool = False) -> AsyncIterator[None]:
        """The right to post once."""
        await self._each_chat.take(chat)
        if for_reply and self.manifest.limits.replies_exempt:
            async with self._unpaced.place():
                if time.monotonic() - self._refused_at >= WARY_SECONDS:
                    if not self._all_chats.admit():  # not booked, or a long rush would shut out all other posts
                        self._outran_at = time.monotonic()
                    yield
                    return
        await self._all_chats.take()
        yield

    async def post(self, post: Post, *, replacing: str = "") -> str:
        """Send or edit, within a `slot`. What the platform cannot parse goes again as plain text."""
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
            self._slow_down(post.to.chat, error)
            if error.fault != "markup":
                raise
            if not post.formatted:
                raise ChannelError("rejected", str(error)) from error
            return await self.post(replace(post, text=post.plain, spans=(), formatted=False), replacing=replacing)
        finally:
            self._posting -= 1

    def _slow_down(self, chat: str, error: ChannelError) -> None:
        """A platform does not say which limit was hit. It is the chat's own, unless replies just outran the other."""
        if error.retry_after:
            self._each_chat.hold(chat, error.retry_after)
        if error.fault == "rate":
            self._refused_at = time.monotonic()
            if self._refused_at - self._outran_at < _BLAME_SECONDS:
                self._all_chats.hold("", error.retry_after or 1)

    async def disconnect(self) -> None:
        """A post that is cut off has to be repeated, so those under way get a moment to finish."""
        self.channel = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                while self._posting:
                    await asyncio.sleep(0.02)
