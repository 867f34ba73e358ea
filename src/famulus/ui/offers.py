"""The next steps that an operation offers, such as the grants that a new job lacks."""

import math
from typing import Any

from famulus.core.entries import Action, Question
from famulus.core.people import OWNER
from famulus.engine.operation import AnyOperation
from famulus.engine.parts import Parts
from famulus.features.operations.slash import families

OFFER = "offer of "
"""How the id of a question from `as_question` begins."""


def as_question(offer: Action) -> Question:
    return Question(OFFER + offer.command, "approval", f"{offer.label}?", ("yes", "no"), OWNER.id, math.inf)


def read_offer(registry: Parts, offer: Action) -> tuple[AnyOperation, dict[str, Any]]:
    """The operation that it stands for and its arguments, where there is no conversation to send it to."""
    name, _, rest = offer.command.removeprefix("/").partition(" ")
    found = families(registry)[name].read(rest)
    assert found
    return found
