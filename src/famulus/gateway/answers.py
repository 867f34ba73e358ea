"""Telling whether a chat message answers an open question, and passing the answer on."""

import os
from contextlib import suppress

from msgspec.structs import replace

from famulus.channels import questions
from famulus.channels.questions import Asked
from famulus.core.channel import ChannelError, Incoming
from famulus.core.errors import NotFound
from famulus.core.people import Address, Principal
from famulus.engine.engine import Engine
from famulus.gateway.link import Link
from famulus.gateway.posts import text_posts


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
        answered = await engine.journal.outbox.behind(chat, message.reply_to)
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
