"""Approvals and questions in a chat: how they read, and which one an answer is for."""

import hashlib
import time
from contextlib import suppress
from typing import NamedTuple

from famulus.channels.dialects import literal
from famulus.core.channel import Button
from famulus.core.entries import Answer, Question
from famulus.core.errors import NotFound
from famulus.core.people import Address, Principal
from famulus.engine.choices import choices_of
from famulus.engine.engine import Engine, Session
from famulus.journal.outbox import Delivery
from famulus.support.text import fenced, one_line


class Asked(NamedTuple):
    question: Question
    session: Session
    delivery: Delivery

    def is_for(self, principal: Principal) -> bool:
        return principal.has_owner_rights or principal.id == self.question.asked_of


def wording(question: Question, *, with_buttons: bool, sign: str = "/", with_code: bool = False) -> str:
    """Markdown. What is to be approved is shown letter for letter."""
    parts = [question.text] if question.kind == "clarify" else _request(question)
    if with_code and question.kind != "clarify":
        parts.append(f"To allow it, answer with the code {code(question)}. {sign}deny refuses it.")
    elif question.kind == "approval":
        lasting = [f", {sign}approve {choice}" for choice in question.choices if choice in ("session", "always")]
        parts += [] if with_buttons else [f"Answer {sign}approve{''.join(lasting)} or {sign}deny."]
    elif question.choices and (not with_buttons or any(len(choice) > 40 for choice in question.choices)):
        parts.append("\n".join(f"{number}. {choice}" for number, choice in enumerate(question.choices, 1)))
        parts += [] if with_buttons else ["Answer with a number."]
    return "\n\n".join(parts)


def _request(question: Question) -> list[str]:
    """The question comes first, since a phone's notification shows little more. Then its subject, and the reasons."""
    text, subject = question.text, question.risk.subject if question.risk else ""
    if not subject:
        return [literal(text)]
    heading, _, reasons = (text, "", "") if text.endswith("?") else text.partition("\n")
    visible = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in subject)
    return [literal(heading), fenced(visible), *([literal(reasons)] if reasons else [])]


def code(question: Question) -> str:
    """Six digits that only a reader of the question knows: nobody else sees its id, or its time to the microsecond."""
    digest = hashlib.sha256(f"{question.id} {question.expires_at!r}".encode()).digest()
    return f"{int.from_bytes(digest) % 10**6:06}"


def label(question: Question, value: str) -> str:
    return one_line(next(choice.label for choice in choices_of(question) if choice.value == value), 40)


def buttons(delivery_id: int, question: Question) -> tuple[Button, ...]:
    """Their data points into the outbox, so they still work after a restart."""
    return tuple(Button(label(question, c) or "…", f"q{delivery_id}.{n}") for n, c in enumerate(question.choices))


def pressed(asked: Asked, data: str) -> str | None:
    choices = zip(buttons(asked.delivery.id, asked.question), asked.question.choices, strict=True)
    return next((choice for button, choice in choices if button.data == data), None)


async def open_in(engine: Engine, chat: Address) -> list[Asked]:
    """The questions that this chat or thread has been shown and that still wait, whichever session put them."""
    found = []
    for delivery in await engine.journal.outbox.questions(chat):
        message = delivery.message
        if message.question and message.to.thread == chat.thread and (delivery.posted or delivery.in_flight):
            with suppress(NotFound):
                session = await engine.session(message.session)
                if await is_open(session, message.question):
                    found.append(Asked(message.question, session, delivery))
    return found


async def is_open(session: Session, question: Question) -> bool:
    unread = (body for _, body in await session.engine.journal.inbox.pending(session.id))
    answered = any(isinstance(body, Answer) and body.question_id == question.id for body in unread)
    current = await session.open_question()
    return not answered and time.time() < question.expires_at and current is not None and current.id == question.id
