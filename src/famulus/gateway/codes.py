"""A sender who can be forged may talk. An effect takes a code, which counts only where no forger reads it."""

import re
import secrets
import time

from msgspec import Struct
from msgspec.structs import replace

from famulus.chat import questions
from famulus.chat.questions import Asked
from famulus.core.channel import Incoming
from famulus.core.errors import Refused
from famulus.core.people import NO_PROOF, Address, Principal
from famulus.engine.dispatch import is_command
from famulus.engine.engine import Engine
from famulus.journal.records import Space, Whose
from famulus.support.text import fenced

SECONDS = 600
NEEDS_CODE = "Anyone could have sent that. To allow it, answer with the code in my question."
_TALK = ("/start", "/help", "/commands", "/whoami", "/status", "/new", "/reset", "/stop", "/deny", "/queue", "/steer")
_CODE = re.compile(r"(?:/?approve\s+|yes\s+)?([0-9]{6})[.!]?", re.IGNORECASE)


class _Command(Struct, frozen=True):
    person: str
    text: str
    code: str
    until: float


_WAITING = Space("unconfirmed-commands", _Command, Whose(person="person"))


async def screen(engine: Engine, chat: Address, message: Incoming, sender: Principal) -> Incoming | str:
    """The message to go on with, or else what to say in its place."""
    waiting, key = engine.journal.space(_WAITING), f"{chat} {message.user}"
    proves_nothing = sender.forgeable and not message.is_private
    if typed := _CODE.fullmatch(message.text.strip()):
        asked = [a for a in await questions.open_in(engine, chat) if a.is_for(sender) and a.question.kind != "clarify"]
        if proves_nothing:
            return NO_PROOF if asked else message
        command = await waiting.get(key)
        await waiting.delete(key)
        if command and command.code == typed[1] and time.time() < command.until:
            return replace(message, text=command.text)
        if command or asked:
            return await _answer(asked, typed[1], sender)
    name = message.text.strip().split(maxsplit=1)[0].lower() if is_command(message.text) else ""
    if not sender.forgeable or name in ("", *_TALK):
        return message
    if proves_nothing:
        return NO_PROOF
    if name == "/approve":
        return NEEDS_CODE
    code = f"{secrets.randbelow(10**6):06}"
    await waiting.put(key, _Command(sender.id, text := message.text.strip(), code, time.time() + SECONDS))
    return f"{fenced(text)}\n\nTo run this, answer with the code {code}. If you did not send it, do nothing."


async def _answer(asked: list[Asked], code: str, sender: Principal) -> str:
    """One wrong code denies all that waits, so that codes cannot be tried one after another."""
    right = next((each for each in asked if questions.code(each.question) == code), None)
    if not right:
        for each in asked:
            await each.session.answer(each.question.id, "no", sender)
        raise Refused("That code is wrong or has run out, so nothing was allowed.")
    question = right.question
    if sender.forgeable and question.risk and question.risk.unconfined:
        raise Refused("The sandbox cannot be opened from here. Answer in the dashboard, or on another platform.")
    await right.session.answer(question.id, question.choices[0], sender)
    return "Approved."
