"""Which messages are kept. A stranger's words are never stored, and never reach a model."""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from famulus.channels import notes
from famulus.chat.access import Access, private_chat_of_owner
from famulus.chat.keeper import keeper_of
from famulus.chat.pairing import Pairing
from famulus.config.pasted import without_keys
from famulus.core.channel import Channel, ChannelError, Incoming, Post
from famulus.core.entries import Outgoing
from famulus.core.errors import StorageError
from famulus.core.people import Address
from famulus.core.platforms import Manifest
from famulus.engine.dispatch import is_command
from famulus.engine.engine import Engine
from famulus.gateway.limits import Pace
from famulus.gateway.pastes import Pastes
from famulus.journal.arrivals import Arrivals
from famulus.journal.records import NOBODYS, Space
from famulus.safety.people import People

logger = logging.getLogger(__name__)

BOT_MESSAGES_PER_HOUR = 10
_HOUR = 3600
_FOLLOWED_THREADS = Space("followed_threads", bool, NOBODYS)


class Admission:
    def __init__(self, engine: Engine, manifest: Manifest) -> None:
        self._engine, self._manifest = engine, manifest
        self._access = Access(engine, manifest)
        self._arrivals = Arrivals(engine.journal.db)
        self._pastes = Pastes(manifest.limits)
        hourly = manifest.limits.messages_per_hour
        self._people = Pace(_HOUR / hourly, hourly) if hourly else None
        self._bots = Pace(_HOUR / BOT_MESSAGES_PER_HOUR, BOT_MESSAGES_PER_HOUR)
        self._remarks = Pace(600, 1)

    async def receive(self, channel: Channel, messages: Sequence[Incoming]) -> set[Address]:
        """Commit those that are for Famulus, and return their chats."""
        kept = []
        try:
            for sent in messages:
                message = await self._or_its_edit(await self._access.under_usual_id(sent))
                message = self._pastes.marked(_disarmed(message))
                # An album's mention is in one of its parts, so the dispatcher asks once it is whole.
                may_be_for_us = message.album or await is_addressed(self._engine, self._manifest, message)
                if may_be_for_us and await self._admits(channel, message):
                    kept.append(await self._without_keys(message))
            if kept:
                # One that comes for the first time already says what its edit would.
                edits = [edit for message in kept if (edit := _edit_in(message))]
                await self._arrivals.add(self._manifest.id, kept, handled=edits)
        except StorageError:
            for message in kept:  # it will come again, and must not look like a loop by then
                if pace := self._pace(message):
                    pace.refund(str(self._address(message)))
            await self._apologise(channel, kept)
            raise
        return {Address(self._manifest.id, message.chat) for message in kept}

    async def _or_its_edit(self, message: Incoming) -> Incoming:
        """For a message from history that was received before, as it was sent or as edited, only an edit is news."""
        if not (edit := _edit_in(message)):
            return message
        is_known = [await self._arrivals.has(self._manifest.id, each) for each in (message, edit)]
        return edit if any(is_known) else message

    async def _without_keys(self, message: Incoming) -> Incoming:
        """Before it is stored. The platform has its own copy, which only the sender can delete."""
        redactor = self._engine.redactor
        message = replace(message, quoted=redactor.redact(message.quoted))
        if not redactor.find(message.text):
            return message
        sender = await self._access.identify(message)
        keep = bool(sender and sender.has_owner_rights) and not message.untrusted
        return replace(message, text=without_keys(self._engine, message.text, keep=keep))

    def _address(self, message: Incoming) -> Address:
        return Address(self._manifest.id, message.chat, message.thread)

    async def _admits(self, channel: Channel, message: Incoming) -> bool:
        chat, groups = self._address(message), self._manifest.settings(self._engine.config).allowed_chats
        # A button is only where Famulus put it, and some platforms do not say whether that is a direct chat.
        if not (message.direct or message.button) and groups is not None and message.chat not in map(str, groups):
            if self._remarks.admit(f"group {message.chat}"):
                logger.info("%s is not in platforms.%s.allowed_chats, so is not heard.", chat, self._manifest.id)
            return False
        if not await self._access.admits(message):
            await self._turn_away(channel, message)
            return False
        if not await self._access.knows(message.user) and await channel.is_personal():
            return False
        if self._manifest.follows_threads and message.mentioned and message.thread and not message.direct:
            await self._engine.journal.space(_FOLLOWED_THREADS).put(str(chat), True)
        pace = self._pace(message)
        if pace and not await self._arrivals.has(self._manifest.id, message) and not pace.admit(str(chat)):
            await self._report_loop(message)
            return False
        return True

    def _pace(self, message: Incoming) -> Pace | None:
        return self._bots if message.from_bot else self._people

    async def _report_loop(self, message: Incoming) -> None:
        """A person is told, at most once an hour, which is too seldom to keep a loop going."""
        if not self._remarks.admit(f"loop {(chat := self._address(message))}"):
            return
        logger.warning("Not answering %s in %s for now: it looks like a loop.", message.user, chat)
        if not message.from_bot:
            hourly = self._manifest.limits.messages_per_hour
            text = f"I am skipping messages, because over {hourly} an hour looks like a loop. Send them again later."
            key = f"loop:{chat}:{time.time() // _HOUR:.0f}"
            await self._engine.journal.outbox.send(Outgoing(chat, text, reply_to=message.id), key)

    async def _turn_away(self, channel: Channel, message: Incoming) -> None:
        config, manifest = self._engine.config, self._manifest
        if news := self._remarks.admit(f"stranger {message.user}"):
            allowlist = manifest.variable_name("ALLOWED_USERS")
            logger.info("%s user %r is not paired or in %s, so is not let in.", manifest.title, message.user, allowlist)
        if not message.direct or message.from_bot or message.button or not manifest.answers_strangers:
            return
        if await channel.is_personal():
            return
        behaviour = manifest.settings(config).unauthorized_dm_behavior or config.settings.unauthorized_dm_behavior
        if behaviour == "pair":
            keeper = keeper_of(self._engine)
            was_shut_out = await People(keeper.journal).is_shut_out(f"{manifest.id}:{message.user}")
            owner = None if was_shut_out else await private_chat_of_owner(keeper)
            await Pairing(keeper.journal).offer_code(manifest.id, message, tell=owner)
        elif behaviour == "decline" and news:
            refusal = Outgoing(self._address(message), "Sorry, this is a private assistant.", reply_to=message.id)
            await self._engine.journal.outbox.send(refusal, f"decline:{refusal.to}:{time.time() // _HOUR:.0f}")

    async def _apologise(self, channel: Channel, messages: Sequence[Incoming]) -> None:
        """Past the outbox, which cannot be written either."""
        then = "I will answer once that is fixed" if "catch_up" in self._manifest.abilities else "Send it again later"
        text = f"I cannot save your message: my disk is full or my database is locked. {then}."
        for message in messages:
            if self._remarks.admit(f"storage {message.chat}"):
                to, key = self._address(message), os.urandom(16).hex()
                with suppress(ChannelError):
                    await channel.send(Post(to, text, text, formatted=False, key=key, reply_to=message.id))


async def is_addressed(engine: Engine, manifest: Manifest, message: Incoming) -> bool:
    settings, chat = manifest.settings(engine.config), Address(manifest.id, message.chat, message.thread)
    if message.direct or message.mentioned or message.button or is_command(message.text):
        return True
    if not settings.require_mention or message.chat in map(str, settings.free_response_chats):
        return True
    if message.reply_to and await engine.journal.outbox.by_message_id(chat, message.reply_to):
        return True
    followed = engine.journal.space(_FOLLOWED_THREADS)
    return bool(message.thread and manifest.follows_threads and await followed.get(str(chat)))


def _edit_in(message: Incoming) -> Incoming | None:
    return notes.edit_of(message, message.edited) if message.edited else None


def _disarmed(message: Incoming) -> Incoming:
    """Whoever wrote a shared card or a forwarded text must not command in the name of whoever passes it on."""
    if message.untrusted and is_command(message.text):
        return replace(message, text=f"Forwarded message:\n{message.text}")
    return message
