"""What is kept about routines, and which one a turn belongs to."""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from famulus.core.entries import Entry, Taken
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.core.people import OWNER
from famulus.engine.context import ToolContext
from famulus.engine.engine import Session
from famulus.engine.state import StateKey
from famulus.engine.transcript import Transcript
from famulus.journal.ledger import Total
from famulus.journal.records import NOBODYS, Space, Whose

OCCASIONS = 3
_CALL = "routine_"
_JOBS_DATA = "<data>"
"""It opens a script's output, a webhook's payload or another job's report in a run's context."""
_SHORTEST = 12
"""Characters of a request. "Yes" and "go ahead" mean something else each time."""


class Cost(Struct, frozen=True):
    tokens: int = 0
    dollars: float = 0

    def plus(self, total: Total) -> "Cost":
        return Cost(self.tokens + total.usage.input + total.usage.output, self.dollars + total.cost)


class Routine(Struct, frozen=True):
    id: str
    """Made from the job and the request's words, so a job whose prompt is edited goes back to the model."""
    name: str
    skill: str
    arguments: tuple[str, ...]
    wording: str
    """What a model is to write from the script's output. Empty if that is the message itself."""
    before: Cost
    """What the model's own runs cost on average."""
    job: str = ""
    prompt: str = ""
    """The job's, when the routine was made."""
    state: Literal["drafted", "offered", "on", "off"] = "drafted"
    runs: int = 0
    takeovers: int = 0
    failures: int = 0
    """In a row."""
    spent: Cost = Cost()
    """On its runs, and on the reviews that wrote and mended it."""
    opening: str = ""
    """The first words of its last message, so that the next can be worded differently."""
    person: str = OWNER.id


class Occasion(Struct, frozen=True):
    session: str
    since: int
    at: float
    cause: str
    """What the ledger has its requests under."""


class Streak(Struct, frozen=True):
    """The latest times that a job or request went the same way. It holds no words, only their checksums."""

    way: frozenset[int]
    occasions: tuple[Occasion, ...]
    rest: int = 0
    """Occasions to let pass before a review is tried again."""

    @property
    def is_ripe(self) -> bool:
        return len(self.occasions) == OCCASIONS and not self.rest


class Attempt(Struct, frozen=True):
    """A routine's part in one turn."""

    routine: str
    since: int
    printed: str = ""
    handed_over: bool = False
    failure: str = ""
    """Empty if the script was not at fault."""


ROUTINES = Space("routines", Routine, Whose(person="person"))
STREAKS = Space("routine-streaks", Streak, NOBODYS)
ATTEMPT = StateKey("routines.attempt", Attempt)


def call_id(step: str, since: int) -> str:
    return f"{_CALL}{since}_{step}"


def step_of(call_id: str) -> str:
    """Empty for a call that no routine made."""
    return call_id.rpartition("_")[2] if call_id.startswith(_CALL) else ""


def request_in(turn: Sequence[Entry]) -> UserMessage:
    return next(entry.body for entry in turn if isinstance(entry.body, UserMessage))


def id_of(session: Session, turn: Sequence[Entry]) -> str:
    """Empty if the turn rests on more than the owner's words, since a script would be given nothing else."""
    info, request = session.info, request_in(turn)
    input, *steering = (entry.body.input for entry in turn if isinstance(entry.body, Taken))
    if not info.private_to_owner or info.parent or not input.principal.has_owner_rights:
        return ""
    is_given_more = _JOBS_DATA in input.context if info.job else input.context or input.untrusted
    if steering or is_given_more or request.notice or request.attachments:
        return ""
    words = " ".join(request.text.split()).rstrip(".!?")
    if not info.job and len(words) < _SHORTEST:
        return ""
    skills = re.findall(r"(?m)^Skill \S+:", input.context)
    workspace = info.options.workspace.removeprefix(f"{session.config.home.root}/")  # a home may be moved
    parts = (info.job, info.options.backend, workspace, words[:1].lower() + words[1:], *skills)
    return sha256("\0".join(parts).encode()).hexdigest()[:12]


def results_in(transcript: Transcript) -> dict[str, ToolResult]:
    """Those of a routine's calls in the running turn, by step."""
    return {step: result for result in transcript.in_turn(ToolResult) if (step := step_of(result.call_id))}


async def in_charge(ctx: ToolContext) -> Routine | None:
    """The routine that is to take the turn's next step. It is asked before every step, so it reads little."""
    routines, session = ctx.engine.journal.space(ROUTINES), ctx.session
    if steps := ctx.transcript.in_turn(AssistantMessage):
        if not any(step_of(call.id) for call in steps[-1].calls):
            return None
        attempt = await ATTEMPT.of(session).get()
        return await routines.get(attempt.routine) if attempt else None
    id = id_of(session, ctx.transcript.turn)
    routine = await routines.get(id) if id else None
    return routine if routine and routine.state == "on" and not session.config.safe_mode else None
