"""Buttons that run a slash command, on any message in the outbox."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from famulus.core.channel import Button, Incoming
from famulus.core.entries import Action
from famulus.core.errors import NotFound
from famulus.core.people import Address
from famulus.journal import Journal
from famulus.journal.outbox import Delivery

_DATA = re.compile(r"a([0-9]{1,18})\.([0-9]{1,3})")


def buttons(delivery: Delivery) -> tuple[Button, ...]:
    """Their data points into the outbox, so they work after a restart, and a command can be of any length."""
    return tuple(Button(action.label, f"a{delivery.id}.{n}") for n, action in enumerate(delivery.message.actions))


def in_words(actions: Iterable[Action], sign: str, *, verbatim: bool = False) -> str:
    """For where there are no buttons. It is Markdown, unless it joins a `verbatim` text."""
    line = "• {}: {}" if verbatim else "- {}: `{}`"
    return "\n".join(line.format(action.label, sign + action.command.removeprefix("/")) for action in actions)


def is_press(message: Incoming) -> bool:
    return _DATA.fullmatch(message.button) is not None


async def as_typed(journal: Journal, chat: Address, press: Incoming) -> Incoming:
    """The press as if its command had been typed. A button only works in the chat that it was sent to."""
    delivery_id, number = map(int, press.button.removeprefix("a").split("."))
    delivery = await journal.outbox.get(delivery_id)
    if delivery and number < len(delivery.message.actions):
        to = delivery.message.to
        if (to.platform, to.chat) == (chat.platform, chat.chat):
            command = delivery.message.actions[number].command
            return replace(press, id=press.reply_to, text=command, button="", reply_to="", quoted="")
    raise NotFound("That button no longer works.")
