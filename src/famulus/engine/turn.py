"""A running turn: what it is working on, and what passes between it and the person meanwhile."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from famulus.core.config import Config
from famulus.core.entries import Answer, Cancel, Input, Outgoing, Question, Taken, Waiting
from famulus.core.model import Fit
from famulus.core.people import OWNER
from famulus.core.risk import Risk
from famulus.core.sessions import SessionInfo
from famulus.engine.definitions import ToolDefinition
from famulus.engine.log import Log
from famulus.journal import Journal, inbox
from famulus.journal.inbox import Pending

CRASH_LIMIT = 3
CHOICES = ("once", "session", "always", "no")
"""Of an approval question."""

QuestionKind = Literal["approval", "clarify", "budget"]


class Asker(Protocol):
    """What a turn needs of its session to put a question."""

    info: SessionInfo

    @property
    def config(self) -> Config: ...

    def redact(self, text: str) -> str: ...

    def parent_turn(self) -> "Turn | None": ...


class Ask(Protocol):
    """`Turn.ask`, for the parts that need no more of a turn."""

    async def __call__(
        self,
        key: str,
        kind: QuestionKind,
        text: str,
        choices: Sequence[str],
        *,
        seconds: float,
        risk: Risk | None = None,
    ) -> Answer | None: ...


class Turn:
    def __init__(self, journal: Journal, log: Log, asker: Asker) -> None:
        self.log, self._asker = log, asker
        self.mailbox = Mailbox(journal, log)
        self.input = Input("")
        self.attended = False
        """Whether it began with someone there to ask. Its tools are chosen then, and stay."""
        self.tools: Mapping[str, ToolDefinition] = {}
        self.fit = Fit()
        self.ending: asyncio.Event | None = None
        """There once the turn has begun to end, and set when its hooks have run."""
        self.waits_for: Waiting | None = None
        """The outage or spending limit that it is sitting out."""
        self.stirred_at = time.monotonic()
        """When it, or one of its subagents, last showed a sign of life."""
        self._one_question_at_a_time = asyncio.Lock()

    @property
    def cause(self) -> str:
        """The message that its spending counts against. Empty until it has taken an input."""
        taken = self.log.transcript.in_turn(Taken)
        latest = next((each for each in reversed(taken) if not each.input.notice), taken[0] if taken else None)
        return (latest.input.cause or f"{self._asker.info.id}:{latest.input_id}") if latest else ""

    def outermost(self) -> "Turn":
        """The running turn at the top of the chain of delegation."""
        parent = self._asker.parent_turn()
        return parent.outermost() if parent else self

    @property
    def awaits_answer(self) -> bool:
        parent = self._asker.parent_turn()
        return parent.awaits_answer if parent else self._one_question_at_a_time.locked()

    async def ask(
        self,
        key: str,
        kind: QuestionKind,
        text: str,
        choices: Sequence[str],
        *,
        seconds: float,
        risk: Risk | None = None,
    ) -> Answer | None:
        """None if nobody is there to ask. After a restart the same `key` finds the same question and its answer."""
        proves_nothing = kind != "clarify" and self.input.principal.forgeable and self._asker.info.shared
        if proves_nothing or not self.input.attended:
            return None
        if self._asker.info.parent:
            # Subagents that meet the same spending limit share one question.
            parent, key = self._asker.parent_turn(), key if kind == "budget" else f"{self._asker.info.id}.{key}"
            return await parent.ask(key, kind, text, choices, seconds=seconds, risk=risk) if parent else None
        async with self._one_question_at_a_time:
            transcript = self.log.transcript
            if answer := next((a for a in transcript.in_turn(Answer) if a.question_id == key), None):
                return answer
            if not (question := next((q for q in transcript.in_turn(Question) if q.id == key), None)):
                text, person = self._asker.redact(text), self._entitled(kind, risk)
                question = Question(key, kind, text, tuple(choices), person, time.time() + seconds, risk)
                self.log.add(question)
                if self.input.reply_to:
                    self.log.send(Outgoing(self.input.reply_to, text, question=question, session=self._asker.info.id))
                await self.log.flush()
            self.log.add(answer := await self.mailbox.answer_to(question))
            await self.log.flush()
            return answer

    def _entitled(self, kind: QuestionKind, risk: Risk | None) -> str:
        """A role may let people approve their own calls, but only an owner opens the sandbox or the purse."""
        who = self.input.principal
        approves = self._asker.config.settings.roles.of(who.role).approve and risk and not risk.unconfined
        return who.id if kind == "clarify" or who.has_owner_rights or approves else OWNER.id


class Mailbox:
    """What reaches a turn while it runs, from any process: steering, answers and the order to stop."""

    def __init__(self, journal: Journal, log: Log) -> None:
        self._journal, self._log, self._session = journal, log, log.lease.session

    async def pending(self) -> list[Pending]:
        return await self._journal.inbox.pending(self._session)

    async def first_input(self) -> tuple[int, Input] | None:
        """The input that starts a turn. Whatever came before it was meant for a turn that is over."""
        pending = await self.pending()
        first = next(((id, body) for id, body in pending if isinstance(body, Input)), None)
        if late := [id for id, _ in pending if not first or id < first[0]]:
            await self._journal.discard(self._log.lease, late)
        return first

    async def steering(self, current: Input) -> list[tuple[int, Input]]:
        """Only the turn's own person steers it: it runs with their rights, and its reply goes to one place."""
        return [
            (id, body)
            for id, body in await self.pending()
            if isinstance(body, Input) and not body.queued
            if (body.principal.id, body.reply_to) == (current.principal.id, current.reply_to)
            if current.principal.forgeable or not body.principal.forgeable
        ]

    async def person_is_waiting(self, current: Input) -> bool:
        return any(not steer.notice for _, steer in await self.steering(current))

    async def cancellation(self) -> int:
        """Waits for the order to stop, and returns its id."""
        with self._journal.watch(inbox.topic(self._session)) as changes:
            while True:
                if orders := [id for id, body in await self.pending() if isinstance(body, Cancel)]:
                    return orders[-1]
                await changes.wait()

    async def answer_to(self, question: Question) -> Answer:
        with self._journal.watch(inbox.topic(self._session)) as changes:
            while True:
                for id, body in await self.pending():
                    if isinstance(body, Answer) and body.question_id == question.id:
                        self._log.take(id)
                        return body
                if (left := question.expires_at - time.time()) <= 0:
                    return Answer(question.id, None)
                await changes.wait(left)
