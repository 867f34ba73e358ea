"""One conversation in an editor."""

import asyncio
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import Client, RequestError, schema

from famulus.core.entries import Entry, Input, Question, TurnEnd
from famulus.core.errors import FamulusError, NotFound
from famulus.core.events import Notice, ToolStarted
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.core.model import ReasoningDelta, Retrying, TextDelta
from famulus.core.people import OWNER
from famulus.engine.dispatch import available, dispatch
from famulus.engine.feed import Feed
from famulus.engine.session import Session
from famulus.engine.tool import summarise
from famulus.support.text import fenced

_KINDS: dict[str, Any] = {
    **dict.fromkeys(("read_file", "skill_view"), "read"),
    **dict.fromkeys(("write_file", "patch"), "edit"),
    **dict.fromkeys(("search_files", "session_search", "web_search", "tool_search"), "search"),
    **dict.fromkeys(("terminal", "process", "execute_code"), "execute"),
    "web_extract": "fetch",
    "todo": "think",
}
_OPTIONS: dict[str, tuple[str, Any]] = {
    "once": ("Allow once", "allow_once"),
    "session": ("Allow in this conversation", "allow_always"),
    "always": ("Always allow exactly this", "allow_always"),
    "no": ("No", "reject_once"),
}
_FILE_HEADER = re.compile(r"^--- (\S.*)\n\+\+\+ (\S.*)\n(?=@@|\(|---|\Z)", re.MULTILINE)


def text(words: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=words)


def speech(words: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=text(words))


def live(event: object, folder: str) -> Any:
    """None for what an editor need not hear of."""
    match event:
        case TextDelta():
            return speech(event.text)
        case ReasoningDelta():
            return schema.AgentThoughtChunk(content=text(event.text))
        case Notice():
            return speech(f"\n\n> {event.text}\n\n")
        case Retrying():  # what was streamed cannot be taken back
            return speech(f"\n\n> Trying again: {event.reason}\n\n")
        case ToolStarted():
            return _started(event.call_id, event.name, event.summary)
        case ToolResult():
            content = _edits(event.diff, folder) or [schema.ContentToolCallContent(content=text(fenced(event.text)))]
            status: Any = "failed" if event.is_error else "completed"
            return schema.ToolCallProgress(tool_call_id=event.call_id, status=status, content=content)
    return None


def replayed(body: object, folder: str) -> list[Any]:
    match body:
        case UserMessage(notice=False):
            return [schema.UserMessageChunk(content=text(body.text))]
        case AssistantMessage():
            calls = [_started(call.id, call.name, summarise(json.loads(call.arguments))) for call in body.calls]
            return [speech(body.text), *calls] if body.text else calls
        case ToolResult():
            return [live(body, folder)]
    return []


def permission(question: Question) -> tuple[schema.ToolCallUpdate, list[schema.PermissionOption]]:
    subject = question.risk.subject if question.risk else ""
    details = f"{fenced(subject)}\n\n{question.text}" if subject else question.text
    call = schema.ToolCallUpdate(
        tool_call_id=question.id,
        title=subject or question.text,
        status="pending",
        content=[schema.ContentToolCallContent(content=text(details))],
    )
    labels = {} if question.kind == "clarify" else _OPTIONS
    named = ((choice, *labels.get(choice, (choice, "allow_once"))) for choice in question.choices)
    return call, [schema.PermissionOption(option_id=choice, name=name, kind=kind) for choice, name, kind in named]


def _started(call_id: str, name: str, summary: str) -> schema.ToolCallStart:
    title, kind = f"{name} {summary}".strip(), _KINDS.get(name, "other")
    return schema.ToolCallStart(tool_call_id=call_id, title=title, kind=kind, status="in_progress")


def _edits(diff: str, folder: str) -> list[Any]:
    """The protocol wants the text before and after, which each hunk of a unified diff holds for its part."""
    edits = []
    _, *parts = _FILE_HEADER.split(diff)
    for old_name, new_name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        name = (old_name if new_name == "/dev/null" else new_name)[2:]
        # A diff names a file outside the current folder from the root.
        path = str(
            next((place for place in (Path(folder, name), Path("/", name)) if place.exists()), Path(folder, name))
        )
        for hunk in re.split(r"^@@.*\n", body, flags=re.MULTILINE)[1:]:
            lines = [line for line in hunk.split("\n") if line]
            old, new = ("".join(f"{line[1:]}\n" for line in lines if line[0] in marks) for marks in (" -", " +"))
            before = None if old_name == "/dev/null" else old
            edits.append(schema.FileEditToolCallContent(path=path, old_text=before, new_text=new))
    return edits


_STOP_REASONS: dict[str, Any] = {"done": "end_turn", "limit": "max_turn_requests", "cancelled": "cancelled"}


class Thread:
    """The editor knows it by `id`, which stays the same when a command such as /new moves it to another session."""

    def __init__(self, editor: Client, session: Session) -> None:
        self.id, self.session, self._editor = session.id, session, editor
        self._relayed = session.head
        self._progress = asyncio.Condition()
        self._in_words: Question | None = None
        """A question with no choices. The editor's turn ends with it, and the next prompt is its answer."""
        self._running = 0
        self._relay = self._follow()

    async def replay(self) -> None:
        for entry in await self.session.history():
            for update in replayed(entry.body, self._folder):
                await self._send(update)

    async def offer_commands(self) -> None:
        commands = [
            schema.AvailableCommand.model_validate(
                {"name": c.name, "description": c.help, "input": {"hint": c.usage} if c.usage else None}
            )
            for c in await available(self.session, OWNER, "terminal")
        ]
        await self._send(schema.AvailableCommandsUpdate(available_commands=commands))

    async def prompt(self, input: Input) -> schema.PromptResponse:
        try:
            if not await self._start(input):
                return schema.PromptResponse(stop_reason="end_turn")
        except FamulusError as error:
            await self._send(speech(str(error)))
            return schema.PromptResponse(stop_reason="end_turn")
        ending = asyncio.ensure_future(self.session.result(self._running))
        asking = asyncio.ensure_future(self._until(lambda: self._in_words))
        try:
            await asyncio.wait((ending, asking), return_when=asyncio.FIRST_COMPLETED)
        finally:
            ending.cancel()
            asking.cancel()
        if not ending.done():
            return schema.PromptResponse(stop_reason="end_turn")
        end, head = ending.result(), self.session.head
        await self._until(lambda: self._relayed >= head)
        if end.status == "failed":
            raise RequestError(-32603, end.text)
        return schema.PromptResponse(stop_reason=_STOP_REASONS[end.status])

    async def _start(self, input: Input) -> bool:
        """False if there is no turn to wait for."""
        if outcome := await dispatch(self.session, input, "terminal"):
            if outcome.text:
                await self._send(speech(outcome.text))
            if outcome.switch_to:
                self._relay.cancel()
                self.session, self._relayed, self._in_words = outcome.switch_to, outcome.switch_to.head, None
                self._relay = self._follow()
            if not outcome.submit:
                return False
            input = outcome.submit
        elif question := self._in_words:
            self._in_words = None
            with suppress(NotFound):  # it has lapsed, so these words are an ordinary message
                await self.session.answer(question.id, input.text)
                return True
        elif question := await self.session.open_question():  # left by a process that has gone
            self.session.engine.spawn(self._ask(question), "editor's question")
        self._running = await self.session.submit(input)
        return True

    def _follow(self) -> asyncio.Task[None]:
        return self.session.engine.spawn(self._relay_events(self.session.events()), f"editor's view of {self.id}")

    async def _relay_events(self, feed: Feed) -> None:
        with feed:
            async for event in feed:
                match body := event.body if isinstance(event, Entry) else event:
                    case Question():
                        self.session.engine.spawn(self._ask(body), "editor's question")
                    case TurnEnd():
                        self._in_words = None
                        if body.status == "limit":
                            await self._send(speech("\n\n" + body.text.rpartition("\n\n")[2]))
                    case _ if update := live(body, self._folder):
                        await self._send(update)
                if isinstance(event, Entry):
                    self._relayed = event.seq
                    await self._announce()

    async def _ask(self, question: Question) -> None:
        if not question.choices:
            await self._send(speech(f"\n\n{question.text}"))
            self._in_words = question
            await self._announce()
            return
        call, options = permission(question)
        answer = "The user picked none of them." if question.kind == "clarify" else "no"
        with suppress(RequestError):
            outcome = (await self._editor.request_permission(self.id, call, options)).outcome
            if isinstance(outcome, schema.AllowedOutcome) and outcome.option_id in question.choices:
                answer = outcome.option_id
        with suppress(NotFound):  # it timed out, or the turn was stopped
            await self.session.answer(question.id, answer)

    @property
    def _folder(self) -> str:
        return self.session.cwd or self.session.info.options.workspace

    async def _send(self, update: Any) -> None:
        await self._editor.session_update(self.id, update)

    async def _announce(self) -> None:
        async with self._progress:
            self._progress.notify_all()

    async def _until(self, condition: Callable[[], object]) -> None:
        async with self._progress:
            await self._progress.wait_for(condition)
