"""What all sessions of a process share."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import aclosing
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import FamulusError, Refused
from famulus.core.host import Host
from famulus.core.messages import Attachment, UserMessage
from famulus.core.model import Completed, CutShort, Model, Models, Request
from famulus.core.people import OWNER, Role
from famulus.core.risk import Risk
from famulus.core.sessions import SessionInfo, SessionOptions
from famulus.engine.hooks import BeforeTool, Reconfigured
from famulus.engine.hosts import Hosts
from famulus.engine.meter import Meter
from famulus.engine.registry import Registry
from famulus.engine.relay import Relay
from famulus.engine.session import Session
from famulus.journal import Journal
from famulus.journal.records import Records
from famulus.journal.sessions import new_id
from famulus.safety.redaction import Redactor

T = TypeVar("T")
logger = logging.getLogger(__name__)

_SUBJECT_LIMIT = 20_000


class Engine:
    def __init__(
        self,
        config: Config,
        journal: Journal,
        registry: Registry,
        models: Callable[[Config], Models],
        workspace: str | Callable[[Config], str],
        *,
        runner: object = None,
        runs_turns: bool = True,
    ) -> None:
        self.config, self.journal, self.registry = config, journal, registry
        self._workspace_for = workspace
        self.workspace = workspace(config) if callable(workspace) else workspace
        """For sessions that name none."""
        self.models, self._models_for = models(config), models
        self.redactor = Redactor(config)
        self.meter = Meter(self)
        self.runs_turns = runs_turns
        """False in a process that leaves them to workers."""
        self.relay = Relay(self) if config.settings.journal.url else None
        self._sessions: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._hosts = Hosts(self)
        self._shared: dict[object, Any] = {}
        self._retired: list[Host | Models] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._awaited: set[asyncio.Task[Any]] = set()

    async def new_session(self, options: SessionOptions | None = None, *, id: str = "", **info: Any) -> Session:
        """`info` holds fields of `SessionInfo`. If a session has this `id` already, it is returned as it is."""
        options = options or SessionOptions()
        config = self.config.for_person(info.get("person", OWNER.id))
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

    async def host(
        self, backend: str = "", workspace: str = "", *, person: str = OWNER.id, role: Role = "owner"
    ) -> Host:
        """Anyone but the owner gets their own workspace, whichever is asked for."""
        return await self._hosts.get(backend, workspace, person, role)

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
            except Exception as error:
                if isinstance(error, Refused) and isinstance(hook, BeforeTool):
                    raise
                _report(f"The {type(hook).__name__} handler in {handler.__module__}", error)
        return hook

    def records(self, space: str, kind: type[T]) -> Records[T]:
        """Small durable values by key, for a plugin. `space` should begin with its name."""
        return self.journal.records(space, kind)

    def shared(self, make: Callable[["Engine"], T]) -> T:
        """The one object that `make` gives for this engine. If it has an `aclose`, that is called at the end."""
        if make not in self._shared:
            self._shared[make] = make(self)
        value: T = self._shared[make]
        return value

    def spawn(self, work: Coroutine[Any, Any, T], name: str, *, wait_on_exit: bool = False) -> asyncio.Task[T]:
        """Run in the background until done or until the engine closes. `settle` waits if `wait_on_exit`."""

        def done(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            self._awaited.discard(task)
            if not task.cancelled() and (error := task.exception()):
                _report(f"The task '{name}'", error)

        task = asyncio.create_task(work, name=name)
        task.add_done_callback(done)
        self._tasks.add(task)
        if wait_on_exit:
            self._awaited.add(task)
        return task

    async def settle(self) -> None:
        """Wait for running turns, and for the background work that they are owed."""
        while self._awaited:
            await asyncio.wait(self._awaited)

    async def reconfigure(self, config: Config) -> None:
        """What running turns still use, such as a host with background commands, is only closed at the end."""
        if callable(self._workspace_for):
            self.workspace = self._workspace_for(config)
        old, self.config = self.config, config
        self.redactor = Redactor(config)
        self._retired.append(self.models)
        self.models = self._models_for(config)
        if (old.settings.terminal, old.private) != (config.settings.terminal, config.private):
            self._retired += self._hosts.give_up(owners_too=True)
        elif old.settings.roles != config.settings.roles:
            self._retired += self._hosts.give_up(owners_too=False)
        await self.emit(Reconfigured(self))

    async def aclose(self) -> None:
        """Running turns are left open in the journal, and go on when their sessions are next woken."""
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        hosts = self._hosts.give_up(owners_too=True)
        for resource in (*reversed(self._shared.values()), *hosts, *self._retired, self.models):
            try:
                if hasattr(resource, "aclose"):
                    await resource.aclose()
            except Exception as error:  # noqa: BLE001
                _report(f"Closing {type(resource).__name__}", error)
        await self.journal.aclose()


def _report(what: str, error: BaseException) -> None:
    logger.error("%s failed: %s", what, error, exc_info=None if isinstance(error, FamulusError) else error)
