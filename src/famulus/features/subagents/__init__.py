"""Subagents are sessions with a parent. Their ids and keys follow from the call that made them, so a call that
runs again after a crash finds the same subagents, and each reports once.
"""

import asyncio
from collections.abc import Callable, Sequence
from hashlib import sha256
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.entries import Input, TurnEnd
from famulus.core.errors import BadInput, NotFound
from famulus.core.events import ToolStarted
from famulus.engine import toolsets
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine, Session
from famulus.engine.hooks import InputTaken, Stopped, SubagentEnded
from famulus.engine.registry import Registry, Service
from famulus.journal.records import Space, Whose
from famulus.support.text import one_line

WITHHELD = ("clarify", "memory", "skill_manage", "send_message", "cronjob")
INSTRUCTIONS = (
    "You are a subagent, doing one task for another agent. You cannot ask anyone anything. Only your last message "
    "reaches it, so end with a short, complete report: the result, the files you changed, and what failed or is "
    "unchecked."
)


class Task(Struct, frozen=True):
    session: str
    parent: str
    input: Input
    report_as: Input
    """How a background task's report enters the parent."""


class TaskReport(Struct, frozen=True):
    text: str
    succeeded: bool
    untrusted: bool


_BACKGROUND = Space("background-tasks", Task, Whose(session="session"))


class Subagents:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.background = engine.journal.space(_BACKGROUND)
        self._slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._supervised: set[str] = set()

    async def prepare(
        self, ctx: ToolContext, number: int, goal: str, context: str, only: Sequence[str] | None, *, may_delegate: bool
    ) -> Task:
        parent, settings = ctx.session, ctx.config.settings.delegation
        own = parent.info.options
        may_delegate &= await self._depth(parent) + 1 < settings.max_spawn_depth
        model = f"{settings.provider}:{settings.model}" if settings.provider and settings.model else settings.model
        moved = bool(settings.backend) and settings.backend != (await parent.host()).name
        options = replace(
            own,
            model=model or own.model,
            backend=settings.backend or own.backend,
            cwd="" if moved else own.cwd,
            toolsets=await _subset(parent, only),
            without=(*own.without, *WITHHELD, *(() if may_delegate else ("delegation",))),
            instructions=INSTRUCTIONS,
            max_steps=settings.max_iterations,
            yolo=False,  # the gate goes by the root's, which can be turned off
            owner_process="",
        )
        call = f"{parent.id} {ctx.transcript.turn[0].seq} {ctx.call_id} {number}"
        child = await self._engine.new_session(
            options,
            id=f"sub_{sha256(call.encode()).hexdigest()[:16]}",
            source="subagent",
            parent=parent.id,
            person=parent.info.person,
            shared=parent.info.shared,
            title=one_line(goal, 60),
        )
        report_as = replace(ctx.follow_up(""), queued=True)
        input = Input(
            f"{goal}\n\n{context}".strip(),
            principal=ctx.principal,
            attended=ctx.input.attended,
            patient=ctx.input.can_wait,
            cause=report_as.cause,
        )
        return Task(child.id, parent.id, input, report_as)

    async def run_all(self, tasks: Sequence[Task], progress: Callable[[str], None]) -> list[TaskReport]:
        async def run(task: Task) -> TaskReport:
            async with self._slot(task):
                return await self._run(task, progress)

        async with asyncio.TaskGroup() as group:
            running = [group.create_task(run(task)) for task in tasks]
        return [each.result() for each in running]

    async def start(self, task: Task) -> None:
        # The turn that could have put its questions to a person will be over.
        task = replace(task, input=replace(task.input, attended=False))
        await self.background.put(task.session, task)
        self._supervise(task)

    async def resume(self, wanted: Callable[[Task], bool]) -> None:
        for task in (await self.background.all()).values():
            if wanted(task):
                self._supervise(task)

    def _supervise(self, task: Task) -> None:
        if task.session not in self._supervised:
            self._supervised.add(task.session)
            work = self._engine.spawn(self._run_and_report(task), f"subagent {task.session}", wait_on_exit=True)
            work.add_done_callback(lambda _: self._supervised.discard(task.session))

    async def _run_and_report(self, task: Task) -> None:
        try:
            async with self._slot(task):
                if not await self.background.get(task.session):  # stopped while it waited
                    return
                report = await self._run(task, lambda _: None)
            if await self.background.get(task.session):
                notice = replace(task.report_as, text=report.text, untrusted=report.untrusted)
                await (await self._engine.session(task.parent)).submit(notice, key=f"report:{task.session}")
        except NotFound:
            pass  # the conversation was deleted
        await self.background.delete(task.session)

    async def _run(self, task: Task, progress: Callable[[str], None]) -> TaskReport:
        child = await self._engine.session(task.session)
        seconds = self._engine.config.settings.delegation.child_timeout_seconds
        relay = asyncio.create_task(_relay(child, progress))
        try:
            async with asyncio.timeout(seconds):
                end = await child.run(task.input, key=f"task:{task.session}")
        except TimeoutError:
            await child.cancel()
            end = TurnEnd("failed", f"It was stopped after {seconds:g} seconds. Some of its work may be done.")
        finally:
            relay.cancel()
        await self._engine.emit(SubagentEnded(child, end))
        state = {"done": "reports", "limit": "did not finish", "failed": "failed", "cancelled": "was stopped"}
        text = f'Subagent "{child.info.title}" {state[end.status]}:\n{end.text}'
        return TaskReport(text, end.status == "done", (await child.transcript()).tainted)

    def _slot(self, task: Task) -> asyncio.Semaphore:
        most = self._engine.config.settings.delegation.max_concurrent_children
        return self._slots.setdefault(task.parent, asyncio.Semaphore(most))

    async def _depth(self, session: Session) -> int:
        return 1 + await self._depth(await self._engine.session(session.info.parent)) if session.info.parent else 0


async def _subset(parent: Session, only: Sequence[str] | None) -> tuple[str, ...] | None:
    if not only:
        return toolsets.allowed(parent)
    tools = (await parent.tools()).values()
    if unknown := [name for name in only if not any(toolsets.is_named(tool, [name]) for tool in tools)]:
        yours = ", ".join(sorted({tool.toolset for tool in tools}))
        raise BadInput(f"You have no toolset '{unknown[0]}' to pass on. Yours are: {yours}.")
    return tuple(tool.name for tool in tools if toolsets.is_named(tool, only))


async def _relay(child: Session, progress: Callable[[str], None]) -> None:
    with child.events() as feed:
        async for event in feed:
            if isinstance(event, ToolStarted):
                progress(f"{one_line(child.info.title, 30)}: {event.name} {event.summary}\n")


def register(registry: Registry) -> None:
    async def resume_for_chats(engine: Engine) -> None:
        from famulus.chat.gateway_status import until_released

        await until_released(engine.journal)
        await engine.shared(Subagents).resume(lambda task: task.report_as.reply_to is not None)

    async def resume_for_session(taken: InputTaken) -> None:
        await taken.session.engine.shared(Subagents).resume(lambda task: task.parent == taken.session.id)

    async def drop(stopped: Stopped) -> None:
        background = stopped.session.engine.shared(Subagents).background
        for key, task in (await background.all()).items():
            if task.parent == stopped.session.id:
                await background.delete(key)

    registry.add(Service("subagents", resume_for_chats))
    registry.on(InputTaken, resume_for_session)
    registry.on(Stopped, drop)
