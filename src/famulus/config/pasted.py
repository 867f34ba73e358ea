"""A key that is pasted into a message goes to `.env`, and the message gets the variable's name instead."""

import dataclasses
import logging
import re
from itertools import count
from typing import Protocol

from msgspec.structs import replace

from famulus.config.editing import set_secret
from famulus.config.secrets import read_secrets
from famulus.core.config import Config
from famulus.core.entries import Input
from famulus.core.errors import BadInput
from famulus.safety.redaction import Redactor, mask
from famulus.safety.secrets import PASTED

logger = logging.getLogger(__name__)

_MOST_KEPT = 20
"""From one message. A pasted log may hold thousands."""


class Configured(Protocol):
    """An engine."""

    config: Config
    redactor: Redactor


def input_without_keys(engine: Configured, input: Input) -> Input:
    is_owners = input.principal.has_owner_rights and not (input.has_foreign_words or input.notice)
    text = without_keys(engine, input.text, keep=is_owners)
    return replace(input, text=text, context=engine.redactor.redact(input.context))


def without_keys(engine: Configured, text: str, *, keep: bool) -> str:
    """Only the owner has secrets, so without `keep` a key is just masked."""
    pieces, done = list[str](), 0
    for number, (start, end, label) in enumerate(engine.redactor.find(text)):
        value, reference = text[start:end], mask(label)
        if keep and engine.config.env.get(label) == value:
            reference = f"${label}"
        elif keep and number < _MOST_KEPT:
            try:
                reference = f"${_store(engine, label, value)}"
            except BadInput as error:
                logger.warning("A pasted key was masked, and not kept: %s", error)
        pieces += text[done:start], reference
        done = end
    return "".join(pieces) + text[done:]


def take_up(engine: Configured, name: str, value: str) -> None:
    """One new variable of `.env`, without a whole reload, which would replace the sandbox in the middle of a turn."""
    config = engine.config
    engine.config = dataclasses.replace(config, env={**config.env, name: value}, private=config.private | {name})
    engine.redactor = Redactor(engine.config)


def _store(engine: Configured, label: str, value: str) -> str:
    home, stem = engine.config.home, PASTED + re.sub(r"\W", "_", label.upper(), flags=re.ASCII)
    taken = {**engine.config.env, **read_secrets(home.env, {})[0]}
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    name = next(name for name in names if taken.get(name, value) == value)
    set_secret(home, name, value)
    take_up(engine, name, value)
    return name
