"""The two handles that everything else is given: `Engine` and `Session`. Each leads to the other, in the public
interface too, so apart they would import each other.

Tools, hooks and the loop are built on them, so neither imports those: a `Runner` is handed in to run the turns.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import replace

from famulus.config.pasted import input_without_keys, without_keys
from famulus.core.config import Config
from famulus.core.entries import Answer, Cancel, Entry, Input, Question, Taken, TurnEnd
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.events import Live, Notice
from famulus.core.host import Host
from famulus.core.messages import Attachment, ToolResult, UserMessage
from famulus.core.model import Completed, CutShort, Fit, Model, Models, Request
from famulus.core.people import OWNER, Principal, Role, is_the_owner
from famulus.core.risk import Risk
from famulus.core.sessions import SessionInfo, SessionOptions
from famulus.engine.background import Background, close_all, report
from famulus.engine.definitions import Arguments, ToolDefinition
from famulus.engine.feed import Feed, Relay
from famulus.engine.hosts import Hosts, until_idle
from famulus.engine.log import Log
from famulus.engine.meter import Meter
from famulus.engine.parts import Parts
from famulus.engine.transcript import Transcript
from famulus.engine.turn import Turn
from famulus.journal import Journal, inbox, sessions
from famulus.journal.inbox import Receipt, Sent
from famulus.journal.journal import Claim
from famulus.journal.records import NOBODYS, Records, Space
from famulus.journal.sessions import new_id
from famulus.safety.people import People
from famulus.safety.redaction import Redactor

T = TypeVar("T")
logger = logging.getLogger(__name__)

_HOSTS = Space("hosts", str, NOBODYS)
_SUBJECT_LIMIT = 20_000
_RETRY_CLAIM_SECONDS = 1.0  # a holder's death is not a commit, so nothing announces it
_HOOKS_SECONDS = 5.0


class Runner(Protocol):
    async def run(self, session: Session, turn: Turn) -> None: ...

    async def call(self, session: Session, turn: Turn, name: str, arguments: Arguments) -> ToolResult: ...

    async def tools(self, session: Session) -> Mapping[str, ToolDefinition]: ...


class Engine:
    def __init__(
        self,
        config: Config,
        journal: Journal,
        registry: Parts,
        models: Callable[[Config], Models],
        workspace: Callable[[Config], str],
        *,
        runner: Runner,
        runs_turns: bool = True,
    ) -> None:
        self.config, self.journal, self.registry, self.runner = config, journal, registry, runner
        self.workspace, self._workspace_for = workspace(config), workspace
        """For sessions that name none."""
        self.models, self._models_for = models(config), models
        self.redactor = Redactor(config)
        self.meter = Meter(journal, lambda: self.config, lambda model: self.models.price(model))
        self.runs_turns = runs_turns
        """False in a process that leaves them to workers."""
        self.relay = Relay(journal, self._overhear) if config.settings.journal.url else None
        self.background = Background()
        self._sessions: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._hosts = Hosts(registry, journal.space(_HOSTS), self.spawn)
        self._shared: dict[object, Any] = {}

    async def new_session(self, options: SessionOptions | None = None, *, id: str = "", **info: Any) -> Session:
        """`info` holds fields of `SessionInfo`. If a session has this `id` already, it is returned as it is."""
        options = options or SessionOptions()
        config = self.config.for_person(options.group or info.get("person", OWNER.id))
        workspace = (options.workspace or self.workspace) if config.is_owners else str(config.own.workspace)
        options = replace(options, workspace=workspace)
        created = await self.journal.sessions.create(SessionInfo(id or new_id(), options=options, **info))
        return await self.session(id) if id else self._sessions.setdefault(created.id, Session(self, created, 0))

    async def session(self, id: str) -> Session:
        if session := self._sessions.get(id):
            return session
        info, head = await self.journal.sessions.get(id), await self.journal.sessions.head(id)
        return self._sessions.setdefault(id, Session(self, info, head))

    def draft_session(self, source: str, person: str = OWNER.id) -> Session:
        """One that is not stored, to see which prompt and tools a new one would get."""
        return Session(self, SessionInfo("draft", source, person, options=SessionOptions(self.workspace)), 0)

    def loaded_session(self, id: str) -> Session | None:
        return self._sessions.get(id)

    def running_sessions(self) -> list[Session]:
        return [session for session in self._sessions.values() if session.turn]

    def _overhear(self, id: str, preceded_by: int, event: Live) -> None:
        if session := self._sessions.get(id):
            session.overhear(preceded_by, event)

    async def host(
        self, backend: str = "", workspace: str = "", *, person: str = OWNER.id, role: Role = "owner"
    ) -> Host:
        """Anyone but the owner gets their own workspace, whichever is asked for."""
        return await self._hosts.get(self.config.for_person(person), backend, workspace or self.workspace, role)

    def model_for(self, task: str, session: Session | None) -> Model:
        if session and task not in self.config.settings.auxiliary:
            return session.model
        return self.models.get(task=task)

    async def consult(
        self,
        task: str,
        system: str,
        question: str,
        *,
        session: Session | None = None,
        attachments: Sequence[Attachment] = (),
        max_tokens: int | None = None,
        reasoning_effort: str = "",
    ) -> str:
        """One question to the auxiliary model for `task`, paid for by `session`, or else as unattended work.

        The answer is whole: one that the output limit ended raises `CutShort`, a `ModelError` that holds its `text`.
        """
        model, asked = self.model_for(task, session), UserMessage(question, tuple(attachments))
        request = Request(system, [asked], max_tokens=max_tokens, reasoning_effort=reasoning_effort)
        with self.background.in_use():
            async with aclosing(self.meter.stream(model, request, session=session, task=task)) as deltas:
                *_, reply = [delta async for delta in deltas if isinstance(delta, Completed)]
        text = self.redactor.redact(reply.message.text.strip())
        if reply.cut_short:
            raise CutShort(reply.message.model or model.id, text)
        return text

    def redacted(self, risk: Risk) -> Risk:
        """As it may be shown and stored."""
        subject, reason, loss = map(self.redactor.redact, (risk.subject, risk.reason, risk.loss))
        if len(subject) > _SUBJECT_LIMIT:
            subject = f"{subject[:_SUBJECT_LIMIT]}\n[and {len(subject) - _SUBJECT_LIMIT:,} more characters]"
        return replace(risk, subject=subject, reason=reason, loss=loss, parts=())

    async def emit(self, hook: T) -> T:
        for handler in self.registry.handlers[type(hook)]:
            try:
                await handler(hook)
            except Exception as error:  # noqa: BLE001
                report(f"The {type(hook).__name__} handler in {handler.__module__}", error)
        return hook

    def records(self, space: str, kind: type[T]) -> Records[T]:
        """Small durable values by key, for a plugin. `space` should begin with its name."""
        return self.journal.records(space, kind)

    def shared(self, make: Callable[[Engine], T]) -> T:
        """The one object that `make` gives for this engine. If it has an `aclose`, that is called at the end."""
        if make not in self._shared:
            self._shared[make] = make(self)
        value: T = self._shared[make]
        return value

    def spawn(self, work: Coroutine[Any, Any, T], name: str, *, wait_on_exit: bool = False) -> asyncio.Task[T]:
        """Run in the background until done or until the engine closes. `settle` waits if `wait_on_exit`."""
        return self.background.spawn(work, name, wait_on_exit=wait_on_exit)

    async def settle(self) -> None:
        """Wait for running turns, and for the background work that they are owed."""
        await self.background.settle()

    async def reconfigure(self, config: Config) -> None:
        """The models and hosts that it replaces are closed when the work that may be using them is over."""
        self.workspace = self._workspace_for(config)
        old, self.config = self.config, config
        self.redactor = Redactor(config)
        replaced, self.models = self.models, self._models_for(config)
        self.background.retire(replaced)
        everyones = (old.settings.terminal, old.private) != (config.settings.terminal, config.private)
        if everyones or old.settings.roles != config.settings.roles:
            for host in self._hosts.give_up(owners_too=everyones):
                self.background.retire(host, partial(until_idle, host))
        await self.emit(Reconfigured(self))

    async def aclose(self) -> None:
        """Running turns are left open in the journal, and go on when their sessions are next woken."""
        await self.background.cancel()
        hosts = self._hosts.give_up(owners_too=True)
        await close_all([*reversed(self._shared.values()), *hosts, *self.background.retired, self.models])
        await self.journal.aclose()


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
        input = input_without_keys(self.engine, Input(input) if isinstance(input, str) else input)
        receipt = await self._send(input, key)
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
        with self._journal.watch(inbox.outcomes_topic(self.id)) as changes:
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
            result = await self.engine.runner.call(self, Turn(self._journal, log, self), name, arguments)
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
        if not by.has_owner_rights and by.id != question.asked_of:
            raise Refused("That question is for someone else to answer.")
        if question.kind != "clarify" and value not in question.choices:
            raise BadInput(f"Answer with one of: {', '.join(question.choices)}.")
        await self._send(Answer(question_id, without_keys(self.engine, value, keep=by.has_owner_rights), by.id))

    @property
    def is_waiting(self) -> bool:
        """Whether its turn in this process, or a subagent of that, waits for an outage or a spending limit to pass."""
        turns = (session.turn for session in self.engine.running_sessions())
        return any(turn and turn.waits_for and self.turn in (turn, turn.outermost()) for turn in turns)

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
            return await self.turn.log.caught_up()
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
        """A plugin's durable values, which are deleted with the session. Plugins share the keys."""
        return self._journal.records(sessions.state_space(self.id), kind)

    @property
    def config(self) -> Config:
        return self.engine.config.for_person(self.info.place)

    async def role(self) -> Role:
        """That of whoever the turn is for. Between turns, that of the session's person."""
        if self.turn:
            return self.turn.input.principal.role
        if is_the_owner(self.info.person):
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
        """It stays the same for the length of a turn."""
        if self.turn and self.turn.tools:
            return self.turn.fit
        return await self.engine.models.fit(self.model.id)

    async def host(self) -> Host:
        options = self.info.options
        return await self.engine.host(
            options.backend, options.workspace, person=self.info.place, role=await self.role()
        )

    @property
    def cwd(self) -> str:
        """Empty until it differs from the host's workspace."""
        return self.info.options.cwd

    async def set_cwd(self, cwd: str) -> None:
        if cwd != (self.cwd or (await self.host()).workspace):
            await self.configure(cwd=cwd)

    async def tools(self) -> Mapping[str, ToolDefinition]:
        """They stay the same for the length of a turn."""
        return self.turn.tools if self.turn and self.turn.tools else await self.engine.runner.tools(self)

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
        self._stir()
        for feed in self._feeds:
            feed.push(self.head, event)
        if self.engine.relay:
            self.engine.relay.send(self.id, self.head, event)

    def overhear(self, preceded_by: int, event: Live) -> None:
        """Pass on what another process has published."""
        for feed in self._feeds:
            feed.push_from_afar(preceded_by, event)

    def redact(self, text: str) -> str:
        return self.engine.redactor.redact(text)

    def warn(self, text: str) -> None:
        """Log and show a problem, once."""
        if text not in self._warned:
            self._warned.add(text)
            logger.warning(text)
            self.publish(Notice(self.redact(text)))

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
        self.turn = Turn(self._journal, log, self)
        try:
            await self.engine.runner.run(self, self.turn)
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
                with self.engine.background.in_use():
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

    def _stir(self) -> None:
        if self.turn:
            self.turn.outermost().stirred_at = time.monotonic()

    def _committed(self, entry: Entry) -> None:
        self._stir()
        for feed in self._feeds:
            feed.push(self.head, entry)
        self.head = entry.seq


class HandedOver(Struct):
    """An input has been left to a worker. The hooks of its turn run there."""

    session: Session
    input: Input


class SessionEnded(Struct):
    """The person has left the conversation or begun a new one. They may still come back to it."""

    session: Session


class Stopped(Struct):
    """The person has asked for the session's work to stop, and its turn has ended."""

    session: Session


class Reconfigured(Struct):
    engine: Engine
