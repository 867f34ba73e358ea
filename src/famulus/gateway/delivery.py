"""Emptying the outbox: in order within each chat, and with every post on record before and after it is sent."""

import asyncio
import logging
import time
from collections.abc import Mapping
from datetime import date

from msgspec.structs import replace

from famulus.channels.dialects import literal
from famulus.chat import targets
from famulus.chat.access import private_chat_of_owner
from famulus.core.channel import ChannelError, Post
from famulus.core.entries import Outgoing
from famulus.core.errors import StorageError
from famulus.core.people import OWNER_HOME, Address, is_the_owner
from famulus.engine.engine import Engine
from famulus.gateway.lanes import Lanes
from famulus.gateway.limits import backoff
from famulus.gateway.link import Link
from famulus.gateway.posts import as_repeat, posts_for
from famulus.gateway.previews import Previews
from famulus.journal import outbox
from famulus.journal.journal import Journal
from famulus.journal.outbox import GIVE_UP_DAYS, Delivery
from famulus.journal.records import KEY, Space, Whose
from famulus.support.posix.locks import FileLock

logger = logging.getLogger(__name__)

UNSURE_LIMIT = 30
"""Tries, nearly two hours' worth, after which a post that may keep arriving is given up."""
_LONGEST_PAUSE = 300
_RENDER_INLINE = 10_000
_FOLLOW_UPS_KEPT = 3
_FOLLOW_UPS = Space("follow_ups", tuple[int, ...], Whose(chat=KEY))


class FollowUps:
    """The latest reports that jobs sent to a chat, until its conversation has been told of them."""

    def __init__(self, journal: Journal) -> None:
        self._outbox, self._ids = journal.outbox, journal.space(_FOLLOW_UPS)

    async def expect(self, chat: Address, delivery_id: int) -> None:
        await self._ids.update(str(chat), lambda ids: tuple(sorted({*(ids or ()), delivery_id})[-_FOLLOW_UPS_KEPT:]))

    async def shown(self, chat: Address) -> dict[int, Outgoing]:
        deliveries = [await self._outbox.get(id) for id in await self._ids.get(str(chat)) or ()]
        return {d.id: d.message for d in deliveries if d and (d.posted or d.in_flight) and d.state != "failed"}

    async def taken_up(self, chat: Address, shown: dict[int, Outgoing]) -> None:
        if shown:
            await self._ids.update(str(chat), lambda ids: tuple(id for id in ids or () if id not in shown) or None)


class Deliverer:
    def __init__(self, engine: Engine, links: Mapping[str, Link], previews: Previews) -> None:
        self._engine, self._links, self._previews = engine, links, previews
        self._outbox = engine.journal.outbox
        self.lanes = Lanes(engine, self._empty)

    async def run(self) -> None:
        """One process delivers at a time: the gateway, or `famulus send` when there is none."""
        journal, lock = self._engine.journal, FileLock(self._engine.config.home.run / "outbox.lock")
        await lock.wait()
        homes = (targets.chosen_homes(journal).topic, targets.owner_chats(journal).topic)
        try:
            with journal.watch(outbox.TOPIC, *homes) as changes:
                while True:
                    for chat in await self._outbox.waiting_chats():
                        if chat == OWNER_HOME or chat.platform in self._links:
                            self.lanes.poke(chat)
                    await changes.wait()
        finally:
            await self.lanes.aclose()
            lock.release()

    def look_again(self) -> None:
        self._engine.journal.db.watchers.wake([outbox.TOPIC])

    async def _empty(self, chat: Address) -> None:
        while delivery := await self._outbox.next_for(chat):
            if chat == OWNER_HOME:
                if not (home := await self._owner_home()):
                    return
                await self._outbox.readdress(delivery, home)
            elif (link := self._links.get(chat.platform)) and link.channel:
                await self._attempt(link, delivery)
            else:
                return

    async def _owner_home(self, *, not_on: str = "") -> Address | None:
        platforms = self._links.keys() - {not_on}
        homes = [home for home in (await targets.homes(self._engine)).values() if home.platform in platforms]
        return min(homes, key=lambda home: not self._links[home.platform].channel, default=None)

    async def _attempt(self, link: Link, delivery: Delivery) -> None:
        if (question := delivery.message.question) and question.expires_at < time.time():
            return await self._outbox.fail(delivery.id, "The time to answer it ran out first.")
        try:
            await self._deliver(link, delivery)
        except StorageError:
            raise
        except ChannelError as error:
            await self._setback(link, delivery, error)
        except Exception as error:
            logger.exception("Sending to %s failed", delivery.message.to)
            await self._setback(link, delivery, ChannelError("unsure", f"{type(error).__name__}: {error}"))

    async def _deliver(self, link: Link, delivery: Delivery) -> None:
        channel, message = link.up(), delivery.message
        to = replace(message.to, chat=await channel.locate(message.to.chat))
        if to != message.to:
            await self._outbox.readdress(delivery, to)
            return
        recipe = (delivery, to, link.manifest, channel.dialect)
        is_short = len(message.text) < _RENDER_INLINE
        posts = posts_for(*recipe) if is_short else await asyncio.to_thread(posts_for, *recipe)
        await self._ask_the_owner_too(delivery)
        if message.joins_chat:
            await FollowUps(self._engine.journal).expect(to, delivery.id)
        for post in posts[delivery.posted :]:
            async with link.throttle.slot(to.chat, for_reply=bool(message.reply_to)):
                if not (message_id := await self._complete_preview(link, delivery, post)):
                    if delivery.in_flight and post.part == delivery.posted and not link.can("idempotent"):
                        post = as_repeat(post, channel.dialect, one_line=link.manifest.limits.one_line)
                    await self._outbox.mark_in_flight(delivery.id)
                    try:
                        message_id = await link.post(post)
                    except ChannelError as error:
                        if post.file and error.fault == "rejected":
                            await self._go_on_without_file(delivery, posts[post.part :], error)
                        raise
            await self._record(delivery, post.part, message_id, last=post.part == len(posts) - 1)
        if delivery.posted >= len(posts):  # nothing in it can be shown
            if await self._previews.of(message):
                await self._previews.forget(message.session)
            await self._outbox.posted(delivery, len(posts) - 1, "", last=True)

    async def _complete_preview(self, link: Link, delivery: Delivery, post: Post) -> str:
        """A reply that was streamed ends as an edit."""
        if post.part or not link.can("edits") or not (preview := await self._previews.of(delivery.message)):
            return ""
        await self._outbox.mark_in_flight(delivery.id)
        try:
            await link.post(post, replacing=preview)
        except ChannelError as error:
            if error.fault != "rejected":
                raise
            preview = ""  # someone deleted it
        await self._previews.forget(delivery.message.session)
        return preview

    async def _go_on_without_file(self, delivery: Delivery, unsent: list[Post], error: ChannelError) -> None:
        """The first of these posts has a file that was refused. The chat may well take its caption and the others."""
        message, (refused, *others) = delivery.message, unsent
        if refused.part:  # the words have arrived
            message = replace(message, text="", actions=())
        reason = self._engine.redactor.redact(str(error))
        text = f"{message.text}\n\nI could not send a file. {reason if message.verbatim else literal(reason)}"
        rest = replace(message, text=text.strip(), attachments=tuple(post.file for post in others if post.file))
        await self._outbox.send(rest, f"no-file:{delivery.id}")

    async def _record(self, delivery: Delivery, part: int, message_id: str, *, last: bool) -> None:
        """It has arrived, so the journal's trouble must not have it sent again and again."""
        while True:
            try:
                return await self._outbox.posted(delivery, part, message_id, last=last)
            except StorageError as error:
                logger.error("A delivery to %s is not on record yet: %s", delivery.message.to, error)
                await asyncio.sleep(1)

    async def _ask_the_owner_too(self, delivery: Delivery) -> None:
        """The owner cannot see a question in someone else's DM, though only they may answer it."""
        message = delivery.message
        if message.question and is_the_owner(message.question.asked_of) and message.session:
            info = await self._engine.journal.sessions.get(message.session)
            owner = await private_chat_of_owner(self._engine)
            if owner and owner != message.to and not is_the_owner(info.person) and not info.shared:
                question = replace(message.question, text=f"For {info.person}: {message.question.text}")
                copy = replace(message, to=owner, question=question, reply_to="")
                await self._outbox.send(copy, f"ask-owner:{message.session}:{question.id}")

    async def _setback(self, link: Link, before: Delivery, error: ChannelError) -> None:
        delivery = await self._outbox.get(before.id) or before
        to, reason = delivery.message.to, self._engine.redactor.redact(str(error))
        if error.fault == "rejected" or (error.fault == "unsure" and delivery.attempts >= UNSURE_LIMIT):
            logger.error("A message to %s was not delivered: %s", to, reason)
            await self._outbox.fail(delivery.id, reason)
            return
        logger.warning("A message to %s will be tried again: %s", to, reason)
        doubted = before.in_flight and delivery.posted == before.posted
        await self._outbox.postpone(delivery.id, reason, in_flight=doubted or error.fault == "unsure")
        if error.fault == "quota":
            await self._report_quota(link, reason)
        await asyncio.sleep(error.retry_after or backoff(delivery.attempts, _LONGEST_PAUSE))

    async def _report_quota(self, link: Link, reason: str) -> None:
        """Once a day, and on another platform, since this one can carry nothing."""
        manifest = link.manifest
        if home := await self._owner_home(not_on=manifest.id):
            text = (
                f"I cannot write on {manifest.title}: its quota is used up. Messages wait for up to {GIVE_UP_DAYS} "
                f"days, and `famulus gateway status` lists them.\n\n{literal(reason)}"
            )
            await self._outbox.send(Outgoing(home, text), f"quota:{manifest.id}:{date.today()}")
