"""Handing saved chat messages to their sessions and commands, each exactly once."""

import asyncio
import json
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from famulus.channels.dialects import literal
from famulus.chat import actions, questions
from famulus.chat.access import Access
from famulus.chat.hooks import ChatMessage
from famulus.chat.questions import Asked
from famulus.chat.session_keys import Routes, SessionKey, session_key_for
from famulus.chat.targets import owner_chats
from famulus.core.channel import ChannelError, Incoming, Media
from famulus.core.entries import Input, Outgoing
from famulus.core.errors import FamulusError, NotFound, Refused, StorageError
from famulus.core.messages import Attachment
from famulus.core.people import NO_PROOF, Address, Principal, is_the_owner
from famulus.core.platforms import Limits
from famulus.engine.choices import understood
from famulus.engine.conversation import Conversation
from famulus.engine.dispatch import is_command
from famulus.engine.engine import Engine, Session
from famulus.engine.turn import CRASH_LIMIT
from famulus.gateway import attachments, codes, pastes
from famulus.gateway.admission import is_addressed
from famulus.gateway.delivery import FollowUps
from famulus.gateway.lanes import Lanes
from famulus.gateway.limits import ConcurrencyLimit, Pace
from famulus.gateway.link import Link
from famulus.gateway.paused import Holding
from famulus.gateway.posts import text_posts
from famulus.journal.arrivals import Arrival, Arrivals
from famulus.support.text import one_line

logger = logging.getLogger(__name__)

ALBUM_SECONDS = 1.0
"""How long after one part of an album the next is waited for."""
COMMAND_SECONDS = 2.0
"""How long a chat's next message waits for a command."""
_LOOK_AGAIN_SECONDS = 0.1
_DOUBLE_PRESS_SECONDS = 5


async def press(engine: Engine, link: Link, chat: Address, message: Incoming, principal: Principal) -> str:
    """Returns what to say in the chat, unless the question itself could be changed to show its answer."""
    for asked in await questions.open_in(engine, chat):
        if (value := questions.pressed(asked, message.button)) is not None:
            await asked.session.answer(asked.question.id, value, principal)
            note = f"{principal.name or 'Answer'}: {questions.label(asked.question, value)}"
            return "" if await _show_answer(link, asked, message.reply_to, note) else literal(note)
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
    value = understood(asked[0].question, message.text)
    return None if value is None else (asked[0], value)


async def _show_answer(link: Link, asked: Asked, message_id: str, note: str) -> bool:
    if message_id and link.can("edits"):
        with suppress(ChannelError):
            text = f"{questions.wording(asked.question, with_buttons=True)}\n\n{literal(note)}"
            posts = text_posts(text, asked.delivery.message.to, link.manifest, link.up().dialect)
            await link.show(posts[-1], replacing=message_id)
            return True
    return False


def _whole(album: Sequence[Arrival], limits: Limits) -> Incoming:
    parts = [arrival.message for arrival in album]
    captions = "\n".join(part.text for part in parts if part.text)
    return replace(
        parts[0],
        text=pastes.joined(parts, limits) if pastes.is_part(parts[0]) else captions,
        media=tuple(media for part in parts for media in part.media),
        mentioned=any(part.mentioned for part in parts),
    )


def _may_grow(last: Arrival, limits: Limits) -> bool:
    """Whether another part of this album or paste may still come. Other messages are never delayed."""
    age = time.time() - last.at
    if pastes.is_part(last.message):
        return pastes.may_go_on(last.message, limits) and 0 <= age < pastes.PASTE_SECONDS
    return bool(last.message.album) and 0 <= age < ALBUM_SECONDS


async def to_input(
    session: Session, link: Link, message: Incoming, principal: Principal, key: str, shown: Mapping[int, Outgoing]
) -> Input:
    """`shown` are the deliveries that the conversation has yet to hear of."""
    engine, chat = session.engine, Address(link.manifest.id, message.chat, message.thread)

    async def save(number: int, media: Media) -> Attachment | str:
        try:
            return await attachments.save(link, media, session.config.own.files, f"{key} {number}")
        except FamulusError as error:
            return f"The file '{attachments.name_as_sent(media)}' did not arrive. {error} Tell the user."

    saved = await asyncio.gather(*(save(number, media) for number, media in enumerate(message.media)))
    quote, foreign = await _quote(session, chat, message)
    earlier = [sent for sent in shown.values() if sent.text not in quote]
    foreign |= message.untrusted or message.from_bot
    follows_outside_text = any([await _may_hold_outside_text(engine, sent.session) for sent in earlier])
    reports = [f"A job of yours sent this to the chat before this message:\n{sent.text}" for sent in earlier]
    notes = [*reports, quote, *(note for note in saved if isinstance(note, str))]
    if session.info.shared or (not is_the_owner(principal.id) and not session.head):
        # Quoted, so that it cannot pose as a role.
        name = json.dumps(principal.name or message.user, ensure_ascii=False)
        notes.insert(0, f"From: {name} ({principal.role}, id {message.user})")
    input = Input(
        message.text,
        tuple(file for file in saved if isinstance(file, Attachment)),
        principal,
        attended=not message.from_bot,
        reply_to=chat,
        message_id=message.id,
        untrusted=foreign or follows_outside_text,
        # A command may put other words in the place of its own.
        only_context_untrusted=follows_outside_text and not (foreign or is_command(message.text)),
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
        # The conversation has its own messages already. Any other may be what the person asks about.
        shown = one_line(text, 1000) if ours else "\n> ".join(text.splitlines())
        return f"This replies to: {shown}", foreign
    return "", foreign and bool(message.reply_to and message.media)  # the files may be those of the original


async def _may_hold_outside_text(engine: Engine, writer: str) -> bool:
    """With no session behind it, it came from a script or a webhook."""
    try:
        return (await (await engine.session(writer)).transcript()).tainted
    except NotFound:
        return True


class _ChatConversation(Conversation):
    def __init__(self, session: Session, session_key: SessionKey, holding: Holding, arrival: Arrival) -> None:
        super().__init__(session, "chat")
        self._session_key, self._holding, self._arrival = session_key, holding, arrival

    async def switch_to(self, session: Session) -> None:
        if not self._session_key.fits(session.info):
            raise Refused("That conversation cannot be continued in this chat.")
        await Routes(session.engine).point(self._session_key, session)
        await super().switch_to(session)

    async def submit(self, input: Input, key: str | None = None) -> None:
        await self._holding.submit(self.session, input, self._arrival)


class Dispatcher:
    def __init__(self, engine: Engine, links: Mapping[str, Link], holding: Holding) -> None:
        self._engine, self._links, self._holding = engine, links, holding
        self._arrivals, self._routes = Arrivals(engine.journal.db), Routes(engine)
        self._follow_ups = FollowUps(engine.journal)
        self._presses = Pace(_DOUBLE_PRESS_SECONDS, 1)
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
            album = [a for a in waiting if a.message.album == first.message.album] if first.message.album else [first]
            if _may_grow(album[-1], link.manifest.limits):
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            elif is_command(first.message.text) or actions.is_press(first.message):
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
            text, failed = await self._handle(link, chat, album), False
        except StorageError:
            raise
        except FamulusError as error:
            text, failed = str(error), True
        except Exception as error:
            logger.exception("A message in %s could not be handled", chat)
            text, failed = f"Famulus hit a bug: {error!r}. The details are in logs/errors.log.", True
        reply_to = first.message.reply_to if first.message.button else first.message.id
        reply = Outgoing(chat, self._engine.redactor.redact(text), reply_to=reply_to, verbatim=failed) if text else None
        await self._arrivals.finish(album, reply)

    async def _handle(self, link: Link, chat: Address, album: list[Arrival]) -> str:
        """Returns what to say at once, if anything."""
        engine, first, message = self._engine, album[0], _whole(album, link.manifest.limits)
        if message.album and not await is_addressed(engine, link.manifest, message):
            return ""
        principal = await Access(engine, link.manifest).identify(message)
        if not principal:  # shut out while the message waited
            return ""
        if actions.is_press(message):
            if not self._presses.admit(f"{chat} {message.user} {message.button}"):
                return ""
            message = await actions.as_typed(engine.journal, chat, message)
        elif message.button:
            return await press(engine, link, chat, message, principal)
        if link.manifest.forgeable:
            if isinstance(screened := await codes.screen(engine, chat, message, principal), str):
                return screened
            message = screened
        command = is_command(message.text)
        if first.tries >= (CRASH_LIMIT if message.media and not command else 1):
            what = one_line(message.text, 60) or "your file"
            raise Refused(f'I was interrupted while handling "{what}". If it did not take effect, send it again.')
        may_answer = not (command or message.media or message.untrusted)
        answer = await typed(engine, chat, message, principal, at=first.at) if may_answer else None
        if command or answer or message.media:
            await self._arrivals.begin(first)
        if answer:
            asked, value = answer
            if principal.forgeable and asked.question.kind != "clarify" and value != "no":
                return codes.NEEDS_CODE if message.is_private else NO_PROOF
            await asked.session.answer(asked.question.id, value, principal)
            return ""

        if is_the_owner(principal.id) and message.direct:
            await self._remember_owner(chat, is_private=message.is_private)
        session_key = session_key_for(engine.config, chat, principal, direct=message.direct)
        if message.direct and not message.is_private:
            session_key = session_key.in_public()
        session, was_reset = await self._routes.session(session_key)
        if was_reset:
            await engine.journal.outbox.send(Outgoing(chat, "New conversation. /resume goes back to the last one."))
        shown = {} if command else await self._follow_ups.shown(chat)
        input = await to_input(session, link, message, principal, first.key, shown)
        sent = await _ChatConversation(session, session_key, self._holding, first).send(input)
        if not command:
            await self._follow_ups.taken_up(chat, shown)
        return sent.text

    async def _remember_owner(self, chat: Address, *, is_private: bool) -> None:
        """Private notices and reports go to this chat, unless a forger could read them there."""
        chats, direct = owner_chats(self._engine.journal), Address(chat.platform, chat.chat)
        is_known = await chats.get(chat.platform) == direct
        if is_private and not is_known:
            await chats.put(chat.platform, direct)
        elif is_known and not is_private:
            await chats.delete(chat.platform)
