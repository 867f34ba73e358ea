"""What a running tool can reach."""

import itertools
import posixpath
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.entries import Answer, Denied, InnerResult, Input, Intent, Outgoing
from famulus.core.errors import Refused
from famulus.core.events import ToolProgress
from famulus.core.host import Host, with_home
from famulus.core.messages import Attachment, ToolResult
from famulus.core.people import Principal
from famulus.core.risk import Risk
from famulus.engine.definitions import Arguments
from famulus.engine.engine import Session
from famulus.engine.turn import CHOICES, Turn

CLARIFY_SECONDS = 3600

Call = Callable[[str, str, Arguments], Awaitable[ToolResult]]
"""Runs a tool, given the call's id, the tool's name and its arguments."""


class FileHandedOver(Struct):
    """A tool has a file for the person, in a turn that answers no chat."""

    session: Session
    call_id: str
    file: Attachment
    taken: bool = False
    """Set this if it will reach them some other way."""


class ToolContext:
    def __init__(self, session: Session, turn: Turn, call_id: str, page_size: int, call: Call) -> None:
        self.session, self.engine = session, session.engine
        self.transcript = turn.log.transcript
        self.input: Input = turn.input
        """The turn's latest input: who asked, and where replies go."""
        self.call_id = call_id
        """The same when the call runs again after a crash, so it makes a good deduplication key."""
        self.fit = turn.fit
        self.page_size = page_size
        """The bytes that a `paged` tool may return, given the model's window."""
        self._turn, self._call = turn, call
        self._serial = itertools.count(1)

    @property
    def config(self) -> Config:
        return self.session.config

    @property
    def principal(self) -> Principal:
        return self.input.principal

    @property
    def awaits_answer(self) -> bool:
        return self._turn.awaits_answer

    async def host(self) -> Host:
        return await self.session.host()

    async def resolve(self, path: str) -> str:
        """A path as the model wrote it, made absolute on the host."""
        host = await self.host()
        folder, path = self.session.cwd or host.workspace, with_home(path, host)
        first, _, rest = path.partition("/")
        if first == "workspace" and rest and self.fit.small:
            # It reads "in the workspace" as a folder's name.
            is_meant = first in self.transcript.request or await host.stat(posixpath.join(folder, first))
            path = path if is_meant else rest.lstrip("/")
        return posixpath.normpath(posixpath.join(folder, path))

    def progress(self, text: str) -> None:
        self.session.publish(ToolProgress(self.call_id, self.engine.redactor.redact(text)))

    async def ask(self, question: str, choices: Sequence[str] = ()) -> str | None:
        """The person's answer, or None if nobody is there or they did not answer in time. It survives a restart."""
        key = f"{self.call_id}.q{next(self._serial)}"
        answer = await self._turn.ask(key, "clarify", question, choices, seconds=CLARIFY_SECONDS)
        return answer.value if answer else None

    async def approve(self, key: str, text: str, risk: Risk, *, choices: Sequence[str] = CHOICES) -> Answer | None:
        """Put an approval question while the call runs. None if nobody is there. A `key` is asked once in a call."""
        seconds, shown = self.config.settings.approvals.timeout, self.engine.redacted(risk)
        return await self._turn.ask(f"{self.call_id}.{key}", "approval", text, choices, seconds=seconds, risk=shown)

    async def insist(self, key: str, tool: str, text: str, risk: Risk) -> None:
        """Raise `Refused` unless a person agrees now. No mode and no earlier answer stands in for that."""
        answer = await self.approve(key, text, risk, choices=("once", "no"))
        asked = (f"{self.call_id}.{key}", tool, self.engine.redacted(risk), self.principal.id)
        if answer and answer.value == "once":
            return await self.record(Intent(*asked, answer.by), InnerResult(asked[0]))
        await self.record(Denied(*asked, (answer.by or "timeout") if answer else "unattended"))
        why = "the user said no" if answer and answer.value else "it needs the user's approval, and nobody answered"
        raise Refused(f"Not done: {why}. Do not try another way to the same effect.")

    async def record(self, *entries: Intent | Denied | InnerResult) -> None:
        """Commit what the call has done or was refused on its way, for the audit record."""
        self._turn.log.add(*entries)
        await self._turn.log.flush()

    async def call(self, name: str, arguments: Arguments) -> ToolResult:
        """Run another tool, through the same gate as the model's own calls. The result is redacted but not cut."""
        return await self._call(f"{self.call_id}.{next(self._serial)}", name, arguments)

    async def deliver(self, attachment: Attachment, caption: str = "") -> bool:
        """Send a file to the chat that this turn answers, or with a job's report. False if there is no chat."""
        if self.input.reply_to:
            self._turn.log.send(Outgoing(self.input.reply_to, caption, (attachment,), session=self.session.id))
            return True
        return (await self.engine.emit(FileHandedOver(self.session, self.call_id, attachment))).taken

    def follow_up(self, text: str) -> Input:
        """A notice to submit later, which is answered where this turn is."""
        return replace(
            self.input,
            text=text,
            attachments=(),
            context="",
            notice=True,
            queued=False,
            message_id="",
            spoken=False,
            cause=self._turn.cause,
        )
