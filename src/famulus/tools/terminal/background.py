"""Background commands, and the variables that each session has exported. Both last as long as this process."""

import asyncio
import os
import time
from contextlib import AsyncExitStack, suppress

from msgspec.structs import replace

from famulus.core import reach
from famulus.core.errors import NotFound, OutcomeUnknown, Refused
from famulus.core.host import Process
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.support.text import one_line
from famulus.tools.terminal.output import as_text
from famulus.tools.terminal.state import Exports

LOG_BYTES = 2**20
_RUNNING_PER_SESSION = 16
_FINISHED_KEPT = 32
_SESSIONS_KEPT = 1000


class Job:
    def __init__(self, ctx: ToolContext, command: str, cwd: str, process: Process, *, unconfined: bool) -> None:
        self.id = f"p{os.urandom(3).hex()}"
        self.session, self.command, self.process, self.unconfined = ctx.session, command, process, unconfined
        self.cwd = cwd
        self.log = bytearray()
        self.printed = 0
        """The end of its output."""
        self.exit_code: int | None = None
        self.ended = asyncio.Event()
        self.watchers = 0
        """Calls that will report its end themselves, so that no notice is needed."""
        self.typed = ""
        """Input since the last complete line."""
        self._follow_up = ctx.follow_up("")
        self._reach = reach.current.get()
        self._started = time.monotonic()
        self._unread = 0
        self._how_it_ended = ""

    @property
    def status(self) -> str:
        state = self._how_it_ended or f"running for {time.monotonic() - self._started:.0f} s"
        return f"{self.id} `{one_line(self.command, 60)}`: {state}"

    def take_new(self) -> bytes:
        unread, self._unread = self._unread, 0
        skipped = b"[%d earlier bytes dropped]\n" % (unread - len(self.log)) if unread > len(self.log) else b""
        return skipped + bytes(self.log[max(0, len(self.log) - unread) :])

    async def wait(self, seconds: float) -> None:
        self.watchers += 1
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.ended.wait(), seconds)
        finally:
            self.watchers -= 1

    async def follow(self, held: AsyncExitStack, patterns: list[str], seconds: float | None, *, notify: bool) -> None:
        """Collect its output until it ends, and then let go of what is `held` for it."""
        try:
            async with held:
                await self._collect(patterns, seconds)
        finally:
            self.ended.set()
        if notify and not self.watchers:
            await self._tell("")

    async def _collect(self, patterns: list[str], seconds: float | None) -> None:
        try:
            async with asyncio.timeout(seconds):
                while data := await self.process.read():
                    await self._record(data, patterns)
                self.exit_code = await self.process.wait()
            self._how_it_ended = f"ended with exit code {self.exit_code}"
        except TimeoutError:
            await self.process.kill()
            self._how_it_ended = f"killed at its timeout of {seconds:g} s"
        except OutcomeUnknown as error:
            self._how_it_ended = f"outcome unknown. {error}"

    async def _record(self, data: bytes, patterns: list[str]) -> None:
        """Each pattern gives one notice, since every notice costs a model call."""
        self.log += data
        self.printed += len(data)
        self._unread += len(data)
        del self.log[:-LOG_BYTES]
        if patterns:
            recent = self.log[-len(data) - 1024 :]
            text = as_text(bytes(recent)) or ""
            if seen := [pattern for pattern in patterns if pattern in text]:
                patterns[:] = [pattern for pattern in patterns if pattern not in seen]
                await self._tell(f", and printed {' and '.join(map(repr, seen))}")

    async def _tell(self, news: str) -> None:
        # Redact before cutting, so that no secret is cut in two.
        redact = self.session.engine.redactor.redact
        end = redact(as_text(bytes(self.log[-16384:])) or "")[-1500:].strip()
        text = redact(f"Background process {self.status}{news}") + (f"\nIts last output (data):\n{end}" if end else "")
        notice = replace(self._follow_up, text=text)
        if end and self._reach and self._reach.has_read:
            notice = replace(notice, untrusted=True, only_context_untrusted=False)
        await self.session.submit(notice)


class Shells:
    def __init__(self, engine: Engine) -> None:
        self._jobs: dict[str, Job] = {}
        self._exports: dict[str, Exports] = {}

    def exports(self, session: str) -> Exports:
        return self._exports.get(session, {})

    def export(self, session: str, changes: Exports) -> None:
        if changes:
            self._exports[session] = {**self._exports.pop(session, {}), **changes}
            for oldest in list(self._exports)[:-_SESSIONS_KEPT]:
                del self._exports[oldest]

    def jobs(self, session: str) -> list[Job]:
        return [job for job in self._jobs.values() if job.session.id == session]

    def job(self, session: str, id: str) -> Job:
        """Without an id, the only one."""
        own = self.jobs(session)
        if len(found := [job for job in own if id in ("", job.id)]) == 1:
            return found[0]
        known = "".join(f"\n{job.status}" for job in own) or " none (they end when Famulus does)."
        raise NotFound(f"session_id '{id}' names no background process. This conversation has:{known}")

    def make_room(self, session: str) -> None:
        if sum(not job.ended.is_set() for job in self.jobs(session)) >= _RUNNING_PER_SESSION:
            raise Refused(f"{_RUNNING_PER_SESSION} background processes are running. Kill one with `process` first.")
        for id in [id for id, job in self._jobs.items() if job.ended.is_set()][:-_FINISHED_KEPT]:
            del self._jobs[id]

    def add(self, job: Job) -> None:
        self._jobs[job.id] = job
