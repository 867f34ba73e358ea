"""Handing saved chat messages to their sessions and commands, each exactly once."""

import asyncio
import logging
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from famulus.chat import questions
from famulus.chat.access import Access
from famulus.chat.hooks import ChatMessage
from famulus.chat.questions import Asked
from famulus.chat.session_keys import Routes, seat_for
from famulus.chat.targets import owner_chats
from famulus.core.channel import ChannelError, Incoming, Media
from famulus.core.entries import Input, Outgoing
from famulus.core.errors import FamulusError, NotFound, Refused, StorageError
from famulus.core.messages import Attachment
from famulus.core.people import OWNER, Address, Principal
from famulus.engine.dispatch import dispatch, is_command
from famulus.engine.engine import Engine
from famulus.engine.session import Session
from famulus.engine.turn import CRASH_LIMIT
from famulus.gateway import attachments
from famulus.gateway.delivery import FollowUps
from famulus.gateway.lanes import Lanes
from famulus.gateway.limits import ConcurrencyLimit
from famulus.gateway.link import Link
from famulus.gateway.paused import Holding
from famulus.gateway.posts import text_posts
from famulus.journal.arrivals import Arrival, Arrivals
from famulus.support.text import one_line


async def press(engine: Engine, link: Link, chat: Address, message: Incoming, principal: Principal) -> str:
    """Returns what to say in the chat, unless the question itself could be changed to show its answer."""
    for asked in await questions.open_in(engine, chat):
        if (value := questions.pressed(asked, message.button)) is not None:
            await asked.session.answer(asked.question.id, value, principal)
            note = f"{principal.name or 'Answer'}: {questions.label(asked.question, value)}"
            return "" if await _show_answer(link, asked, message.reply_to, note) else note
    raise NotFound("That question is no longer open.")


async def typed(
    engine: Engine, chat: Address, message: Incoming, principal: Principal, *, at: float
) -> tuple[Asked, str] | None:
    """Only a question that had been shown when the message came counts, and only if it is clear which."""
    asked = [a for a in await questions.open_in(engine, chat) if a.is_for(principal) and a.delivery.at < at]
    if asked and message.reply_to:
        answered = await engine.journal.outbox.by_message_id(chat, message.reply_to)
        asked = [a for a in asked if answered and a.delivery.id == answered.id]
    elif not message.direct:
        asked = [a for a in asked if a.question.asked_of == principal.id]
    if len(asked) != 1:
        return None
    value = questions.typed(asked[0].question, message.text)
    return None if value is None else (asked[0], value)


async def _show_answer(link: Link, asked: Asked, message_id: str, note: str) -> bool:
    if message_id and link.can("edits"):
        with suppress(ChannelError):
            text, to = f"{questions.wording(asked.question, with_buttons=True)}\n\n{note}", asked.delivery.message.to
            post = text_posts(text, to, link.manifest, link.up().dialect)[-1]
            async with link.throttle.slot(to.chat):
                await link.post(replace(post, key=os.urandom(16).hex()), replacing=message_id)
            return True
    return False


def merged(album: Sequence[Arrival]) -> Incoming:
    parts = [arrival.message for arrival in album]
    return replace(
        parts[0],
        text="\n".join(filter(None, (part.text for part in parts))),
        media=tuple(media for part in parts for media in part.media),
        mentioned=any(part.mentioned for part in parts),
    )


async def to_input(
    session: Session, link: Link, message: Incoming, principal: Principal, key: str, shown: Mapping[int, Outgoing]
) -> Input:
    """`shown` are the deliveries that the conversation has yet to hear of."""
    engine, chat = session.engine, Address(link.manifest.id, message.chat, message.thread)

    async def save(number: int, media: Media) -> Attachment | str:
        try:
            return await attachments.save(link, media, session.config.own.files, f"{key} {number}")
        except FamulusError as error:
            return f"The file {one_line(media.name)!r} did not arrive. {error} Tell the user."

    saved = await asyncio.gather(*(save(number, media) for number, media in enumerate(message.media)))
    quote, foreign = await _quote(session, chat, message)
    earlier = [sent for sent in shown.values() if sent.text not in quote]
    foreign |= any([await _may_hold_outside_text(engine, sent.session) for sent in earlier])
    reports = [f"A job of yours sent this to the chat before this message:\n{sent.text}" for sent in earlier]
    speaker = f"From: {principal.name or message.user!r} ({principal.role}, id {message.user})"
    named = session.info.shared or (principal.role != "owner" and not session.head)
    notes = [speaker * named, *reports, quote, *(note for note in saved if isinstance(note, str))]
    input = Input(
        message.text,
        tuple(file for file in saved if isinstance(file, Attachment)),
        principal,
        attended=not message.from_bot,
        reply_to=chat,
        message_id=message.id,
        untrusted=message.untrusted or message.from_bot or foreign,
        context="\n".join(filter(None, notes)),
    )
    spoken = tuple(
        f for f, media in zip(saved, message.media, strict=True) if media.voice and isinstance(f, Attachment)
    )
    return (await engine.emit(ChatMessage(session, input, spoken))).input


async def _quote(session: Session, chat: Address, message: Incoming) -> tuple[str, bool]:
    """What the message replies to, and whether someone else may have written that."""
    ours = await session.engine.journal.outbox.by_message_id(chat, message.reply_to) if message.reply_to else None
    if ours and (source := ours.message.session) != session.id:
        note = f"This replies to a message that you sent from a job or another conversation:\n{ours.message.text}"
        return note, await _may_hold_outside_text(session.engine, source)
    foreign = not ours and not message.direct
    if text := message.quoted or (ours.message.text if ours else ""):
        return f"This replies to: {one_line(text, 1000)}", foreign
    return "", foreign and bool(message.reply_to and message.media)  # the files may be those of the original


async def _may_hold_outside_text(engine: Engine, writer: str) -> bool:
    """With no session behind it, it came from a script or a webhook."""
    try:
        return (await (await engine.session(writer)).transcript()).tainted
    except NotFound:
        return True


logger = logging.getLogger(__name__)

ALBUM_SECONDS = 1.0
"""How long after one part of an album the next is waited for. Other messages are never delayed."""
COMMAND_SECONDS = 2.0
"""How long a chat's next message waits for a command."""


class Dispatcher:
    def __init__(self, engine: Engine, links: Mapping[str, Link], holding: Holding) -> None:
        self._engine, self._links, self._holding = engine, links, holding
        self._arrivals, self._routes = Arrivals(engine.journal.db), Routes(engine)
        self._follow_ups = FollowUps(engine.journal)
        self._slow_commands: set[int] = set()
        # Chats that start together advance in step, so in a rush the first reply would be as late as the last.
        self._concurrency = ConcurrencyLimit(places=8, patience=0.5)
        self.lanes = Lanes(engine, self._work)
        self.closed = False
        """What arrives from now on stays in the journal for the next start."""

    async def catch_up(self, platform: str) -> None:
        for chat in await self._arrivals.waiting_chats(platform):
            self.lanes.poke(chat)

    async def _work(self, chat: Address) -> None:
        while (link := self._links.get(chat.platform)) and not self.closed:
            busy = set(self._slow_commands)
            if not (waiting := [a for a in await self._arrivals.waiting(chat) if a.id not in busy]):
                return
            first = waiting[0]
            if first.message.media and not link.channel:
                return  # until it connects
            album = [a for a in waiting if a is first or first.message.album == a.message.album != ""]
            if first.message.album and 0 < (wait := album[-1].at + ALBUM_SECONDS - time.time()) <= ALBUM_SECONDS:
                await asyncio.sleep(wait)
            elif is_command(first.message.text):
                await self._run_command(chat, link, album)
            else:
                async with self._concurrency.place():
                    if not self.closed:
                        await self._settle(link, album)

    async def _run_command(self, chat: Address, link: Link, album: list[Arrival]) -> None:
        ids = {arrival.id for arrival in album}

        def done(task: asyncio.Task[None]) -> None:
            self._slow_commands -= ids
            if not task.cancelled() and task.exception():
                self.lanes.poke(chat)

        self._slow_commands |= ids
        task = self._engine.spawn(self._settle(link, album), f"command in {chat}", wait_on_exit=True)
        task.add_done_callback(done)
        await asyncio.wait([task], timeout=COMMAND_SECONDS)
        if task.done():
            task.result()

    async def _settle(self, link: Link, album: list[Arrival]) -> None:
        first = album[0]
        chat = Address(link.manifest.id, first.message.chat, first.message.thread)
        try:
            text = await self._handle(link, chat, album)
        except StorageError:
            raise
        except FamulusError as error:
            text = str(error)
        except Exception as error:
            logger.exception("A message in %s could not be handled", chat)
            text = f"Famulus hit a bug: {error!r}. The details are in logs/errors.log."
        reply_to = first.message.reply_to if first.message.button else first.message.id
        reply = Outgoing(chat, self._engine.redactor.redact(text), reply_to=reply_to) if text else None
        await self._arrivals.finish(album, reply)

    async def _handle(self, link: Link, chat: Address, album: list[Arrival]) -> str:
        """Returns what to say at once, if anything."""
        engine, first, message = self._engine, album[0], merged(album)
        if not message.mentioned or not (principal := await Access(engine, link.manifest).identify(message)):
            return ""
        if message.button:
            return await press(engine, link, chat, message, principal)
        command = is_command(message.text)
        if first.tries >= (CRASH_LIMIT if message.media and not command else 1):
            what = one_line(message.text, 60) or "your file"
            raise Refused(f'I was interrupted while handling "{what}". If it did not take effect, send it again.')
        may_answer = not (command or message.media or message.untrusted)
        answer = await typed(engine, chat, message, principal, at=first.at) if may_answer else None
        if command or answer or message.media:
            await self._arrivals.begin(first)
        if answer:
            await answer[0].session.answer(answer[0].question.id, answer[1], principal)
            return ""

        if principal.id == OWNER.id and message.direct:
            await self._remember_owner(chat)
        session_key = seat_for(engine.config, chat, principal, direct=message.direct)
        if session_key.person != principal.id and await Access(engine, link.manifest).only_owner():
            session_key = session_key._replace(
                person=OWNER.id
            )  # a thread needs no place of its own while nobody else can join it
        session, was_reset = await self._routes.session(session_key)
        if was_reset:
            await engine.journal.outbox.send(Outgoing(chat, "New conversation. /resume goes back to the last one."))
        shown = {} if command else await self._follow_ups.shown(chat)
        input = await to_input(session, link, message, principal, first.key, shown)
        if not command or not (outcome := await dispatch(session, input, "chat")):
            await self._holding.submit(session, input, first)
            await self._follow_ups.taken_up(chat, shown)
            return ""
        if other := outcome.switch_to:
            if other.info.person != session_key.person or other.info.shared < session_key.shared:
                raise Refused("That conversation cannot be continued in this chat.")
            await self._routes.point(session_key, session := other)
        if outcome.submit:
            await self._holding.submit(session, outcome.submit, first)
        return outcome.text

    async def _remember_owner(self, chat: Address) -> None:
        chats, direct = owner_chats(self._engine.journal), Address(chat.platform, chat.chat)
        if await chats.get(chat.platform) != direct:
            await chats.put(chat.platform, direct)
