"""A conversation: the library's API, and the only entrance for every front end."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.entries import Answer, Cancel, Entry, Input, Question, Taken, TurnEnd
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.events import Live, Notice
from famulus.core.host import Host
from famulus.core.messages import ToolResult
from famulus.core.model import Fit, Model
from famulus.core.people import OWNER, Principal, Role
from famulus.core.sessions import SessionInfo
from famulus.engine import toolsets
from famulus.engine.executor import Executor
from famulus.engine.feed import Feed
from famulus.engine.hooks import HandedOver, SessionEnded, Stopped
from famulus.engine.log import Log
from famulus.engine.tool import Arguments, Tool
from famulus.engine.transcript import Transcript
from famulus.engine.turn import Turn
from famulus.journal import entries, sessions
from famulus.journal.inbox import Receipt, Sent
from famulus.journal.journal import Claim
from famulus.journal.records import Records
from famulus.safety.people import People

if TYPE_CHECKING:
    from famulus.engine.engine import Engine

T = TypeVar("T")
logger = logging.getLogger(__name__)

_RETRY_CLAIM_SECONDS = 1.0  # a holder's death is not a commit, so nothing announces it
_HOOKS_SECONDS = 5.0


class Session:
    """A light handle. Its state is in the journal, so it can be dropped when idle and used from several processes."""

    def __init__(self, engine: Engine, info: SessionInfo, head: int) -> None:
        self.engine, self.info, self.id = engine, info, info.id
        self.head = head
        """The latest entry that this process knows of."""
        self.turn: Turn | None = None
        """The turn that this process is running."""
        self._journal = engine.journal
        self._feeds: set[Feed] = set()
        self._driver: asyncio.Task[None] | None = None
        self._woken = False
        self._exclusive = asyncio.Lock()
        self._warned: set[str] = set()

    async def submit(self, input: Input | str, *, key: str | None = None) -> int:
        """Commit an input and set the session going. It steers a running turn. A `key` is only accepted once."""
        receipt = await self._send(input := Input(input) if isinstance(input, str) else input, key)
        if not self.engine.runs_turns and not receipt.duplicate:
            await self.engine.emit(HandedOver(self, input))
        return receipt.id

    async def _send(self, body: Sent, key: str | None = None) -> Receipt:
        receipt = await self._journal.inbox.accept(self.id, body, key, for_worker=not self.engine.runs_turns)
        self.wake()
        return receipt

    async def result(self, input_id: int) -> TurnEnd:
        """Wait for the turn that takes this input to end."""
        entry = await self._journal.entries.get(await self._outcome(input_id))
        if not entry or not isinstance(entry.body, TurnEnd):
            raise NotFound(f"Session {self.id} was deleted.")
        return entry.body

    async def _outcome(self, input_id: int) -> int:
        with self._journal.watch(entries.topic(self.id)) as changes:
            while (outcome := await self._journal.inbox.outcome(input_id)) is None:
                if not self.engine.runs_turns:
                    await changes.wait()
                    continue
                driver = self._driver if self._driver and not self._driver.done() else self.wake()
                change = asyncio.ensure_future(changes.wait())
                try:
                    await asyncio.wait((driver, change), return_when=asyncio.FIRST_COMPLETED)
                finally:
                    change.cancel()
                if driver.done():
                    driver.result()
        self.head = max(self.head, outcome)  # the turn may have run elsewhere
        if self.turn and self.turn.ending:
            await self.turn.ending.wait()  # so that a caller who exits next does not cut its hooks short
        return outcome

    async def run(self, input: Input | str, *, key: str | None = None) -> TurnEnd:
        return await self.result(await self.submit(input, key=key))

    async def call(self, name: str, arguments: Arguments) -> ToolResult:
        """Run one tool for the owner, with no model and nobody to ask. Hooks, the gate and the audit log apply."""
        async with self.leased() as log:
            if not log:
                raise Refused(f"Session {self.id} is running. Stop it first.")
            if name not in (tools := await self.tools()):
                raise Refused(f"The tool {name} is switched off. `famulus tools list` shows what is on.")
            result = await Executor(Turn(self, log), tools).call_within(f"call_{self.head}", name, arguments)
            await log.flush()
            return result

    def events(self, after: int | None = None) -> Feed:
        """The entries after `after` (by default: from now on), mixed with live events."""
        return Feed(self._journal, self.id, self.head if after is None else after, self._feeds)

    async def open_question(self) -> Question | None:
        transcript = await self.transcript()
        answered = {answer.question_id for answer in transcript.in_turn(Answer)}
        return next((question for question in transcript.in_turn(Question) if question.id not in answered), None)

    async def answer(self, question_id: str, value: str, by: Principal = OWNER) -> None:
        question = await self.open_question()
        if not question or question.id != question_id:
            raise NotFound("That question is no longer open.")
        if by.role != "owner" and by.id != question.asked_of:
            raise Refused("That question is for someone else to answer.")
        if question.kind != "clarify" and value not in question.choices:
            raise BadInput(f"Answer with one of: {', '.join(question.choices)}.")
        await self._send(Answer(question_id, value, by.id))

    async def is_busy(self) -> bool:
        return await self._journal.inbox.has_work(self.id)

    async def cancel(self) -> bool:
        """Stop the turn, what waits behind it and its subagents, in any process. False if all were idle."""
        if stopped := await self.is_busy():
            await self._outcome((await self._send(Cancel())).id)
        await self.engine.emit(Stopped(self))
        for child in await self._journal.sessions.children(self.id):
            stopped |= await (await self.engine.session(child.id)).cancel()
        return stopped

    async def close(self) -> None:
        """Say that the person has left. The session can still be resumed."""
        await self.engine.emit(SessionEnded(self))

    async def history(self) -> list[Entry]:
        return await self._journal.entries.history(self.id)

    async def transcript(self) -> Transcript:
        """The conversation since its last summary."""
        if self.turn:
            return self.turn.log.transcript
        return Transcript(await self._journal.entries.history(self.id, whole=False))

    async def update(self, **fields: Any) -> None:
        """Change `title`, `archived` or `source`."""
        await self._change(lambda info: replace(info, **fields))

    async def configure(self, **options: Any) -> None:
        """Change fields of `SessionOptions`."""
        await self._change(lambda info: replace(info, options=replace(info.options, **options)))

    async def _change(self, change: Callable[[SessionInfo], SessionInfo]) -> None:
        self.info = await self._journal.sessions.update(self.id, change)

    def state(self, kind: type[T]) -> Records[T]:
        """Durable values that are deleted with the session. All features share the keys."""
        return self._journal.records(sessions.state_space(self.id), kind)

    @property
    def config(self) -> Config:
        return self.engine.config.for_person(self.info.person)

    async def role(self) -> Role:
        """That of whoever the turn is for. Between turns, that of the session's person."""
        if self.turn:
            return self.turn.input.principal.role
        if self.info.person == OWNER.id:
            return "owner"
        if person := await People(self._journal).get(self.info.person):
            return person.role
        taken = (await self.transcript()).every(Taken)
        return taken[-1].input.principal.role if taken else "member"

    @property
    def model(self) -> Model:
        return self.engine.models.get(self.info.options.model)

    async def window(self) -> int:
        return await self.engine.models.window(self.model.id)

    async def fit(self) -> Fit:
        return await self.engine.models.fit(self.model.id)

    async def host(self) -> Host:
        options = self.info.options
        return await self.engine.host(
            options.backend, options.workspace, person=self.info.person, role=await self.role()
        )

    @property
    def cwd(self) -> str:
        """Empty until it differs from the host's workspace."""
        return self.info.options.cwd

    async def set_cwd(self, cwd: str) -> None:
        if cwd != (self.cwd or (await self.host()).workspace):
            await self.configure(cwd=cwd)

    async def tools(self) -> Mapping[str, Tool]:
        """They stay the same for the length of a turn."""
        return self.turn.executor.tools if self.turn and self.turn.executor.tools else await toolsets.available(self)

    async def root(self) -> SessionInfo:
        """The session at the top of the chain of delegation."""
        info = self.info
        while info.parent:
            info = await self._journal.sessions.get(info.parent)
        return info

    def parent_turn(self) -> Turn | None:
        parent = self.engine.loaded_session(self.info.parent)
        return parent.turn if parent else None

    def publish(self, event: Live) -> None:
        for feed in self._feeds:
            feed.push(self.head, event)
        if self.engine.relay:
            self.engine.relay.send(self, event)

    def overhear(self, preceded_by: int, event: Live) -> None:
        """Pass on what another process has published."""
        for feed in self._feeds:
            feed.push_from_afar(preceded_by, event)

    def warn(self, text: str) -> None:
        """Log and show a problem, once."""
        if text not in self._warned:
            self._warned.add(text)
            logger.warning(text)
            self.publish(Notice(self.engine.redactor.redact(text)))

    def wake(self) -> asyncio.Task[None]:
        """Run whatever waits, an interrupted turn included. The task ends when the session is idle."""
        self._woken = self.engine.runs_turns
        if not self._driver or self._driver.done():
            self._driver = self.engine.spawn(self._drive(), f"session {self.id}", wait_on_exit=True)
        return self._driver

    async def _drive(self) -> None:
        with self._journal.watch(sessions.LEASES) as leases:
            while self._woken:
                self._woken = False
                while await self.is_busy():
                    async with self.leased() as log:
                        if log:
                            await self._run_turn(log)
                    if not log:
                        await leases.wait(_RETRY_CLAIM_SECONDS)

    async def _run_turn(self, log: Log) -> None:
        self.turn = Turn(self, log)
        try:
            await self.turn.run()
        finally:
            self.turn = None

    @asynccontextmanager
    async def leased(self) -> AsyncIterator[Log | None]:
        """The right to write to the session, or None while another process has it."""
        async with self._exclusive:
            if not (claim := await self._claim()):
                yield None
                return
            log = Log(self._journal, claim, self._committed)
            self.info, self.head = claim.info, log.transcript.head or 0
            try:
                yield log
            finally:
                await self._journal.release(claim.lease)

    async def _claim(self) -> Claim | None:
        claim = await self._journal.claim(self.id)
        if not claim and not self.engine.runs_turns:  # a worker keeps the lease until an ended turn's hooks have run
            deadline = time.monotonic() + _HOOKS_SECONDS
            with self._journal.watch(sessions.LEASES) as leases:
                while not (claim := await self._journal.claim(self.id)) and time.monotonic() < deadline:
                    await leases.wait(_RETRY_CLAIM_SECONDS)
        return claim

    def _committed(self, entry: Entry) -> None:
        for feed in self._feeds:
            feed.push(self.head, entry)
        self.head = entry.seq
