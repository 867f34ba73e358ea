"""One conversation in an editor."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import Client, RequestError, schema
from msgspec.structs import replace

from famulus.core.entries import Action, Entry, Input, Question, TurnEnd
from famulus.core.errors import FamulusError, NotFound
from famulus.core.messages import ToolResult
from famulus.core.model import ReasoningDelta, Retrying, TextDelta
from famulus.core.people import OWNER
from famulus.engine.choices import choices_of
from famulus.engine.conversation import Conversation, Sent
from famulus.engine.dispatch import available
from famulus.engine.engine import Session
from famulus.engine.feed import Feed
from famulus.engine.view import Asked, Call, Change, Ended, Note, Reply, Said, View
from famulus.support.text import fenced
from famulus.ui.offers import as_question

_KINDS: dict[str, Any] = {
    **dict.fromkeys(("read_file", "skill_view"), "read"),
    **dict.fromkeys(("write_file", "patch"), "edit"),
    **dict.fromkeys(("search_files", "session_search", "web_search", "tool_search"), "search"),
    **dict.fromkeys(("terminal", "process", "execute_code"), "execute"),
    "web_extract": "fetch",
    "todo": "think",
}
_OPTION_KINDS: dict[str, Any] = {"session": "allow_always", "always": "allow_always", "no": "reject_once"}
_STOP_REASONS: dict[str, Any] = {"done": "end_turn", "limit": "max_turn_requests", "cancelled": "cancelled"}
_FILE_HEADER = re.compile(r"^--- (\S.*)\n\+\+\+ (\S.*)\n(?=@@|\(|---|\Z)", re.MULTILINE)


def text(words: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=words)


def speech(words: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=text(words))


def updates(change: Change, folder: str) -> list[Any]:
    match change:
        case TextDelta(words) | Reply(text=words, streamed="") if words:
            return [speech(words)]
        case ReasoningDelta(words):
            return [schema.AgentThoughtChunk(content=text(words))]
        case Note(is_warning=True):
            return [speech(f"\n\n> {change.text}\n\n")]
        case Retrying():  # what was streamed cannot be taken back
            return [speech(f"\n\n> Trying again: {change.reason}\n\n")]
        case Call(state="running"):
            return [_started(change)]
        case Call(result=ToolResult() as result):
            content = _edits(result.diff, folder) or [schema.ContentToolCallContent(content=text(fenced(result.text)))]
            status: Any = "failed" if result.is_error else "completed"
            finished = schema.ToolCallProgress(tool_call_id=change.id, status=status, content=content)
            return [finished] if change.since else [_started(change), finished]
        case Ended(end=TurnEnd("limit", words)):
            return [speech("\n\n" + words.rpartition("\n\n")[2])]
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
    kinds = {} if question.kind == "clarify" else _OPTION_KINDS
    return call, [
        schema.PermissionOption(option_id=choice.value, name=choice.label, kind=kinds.get(choice.value, "allow_once"))
        for choice in choices_of(question)
    ]


def _started(call: Call) -> schema.ToolCallStart:
    title, kind = f"{call.name} {call.summary}".strip(), _KINDS.get(call.name, "other")
    return schema.ToolCallStart(tool_call_id=call.id, title=title, kind=kind, status="in_progress")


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


class Thread(Conversation):
    """The editor knows it by `id`, which stays the same when a command such as /new moves it to another session."""

    def __init__(self, editor: Client, session: Session) -> None:
        super().__init__(session)
        self.id, self._editor = session.id, editor
        self._relayed = session.head
        self._progress = asyncio.Condition()
        self._in_words: Question | None = None
        """A question with no choices. The editor's turn ends with it, and the next prompt is its answer."""
        self._running = 0
        self._relay = self._follow()

    async def replay(self) -> None:
        for item in View(self.session.engine.redactor.redact).replay(await self.session.history()):
            if isinstance(item, Said) and not item.message.notice:
                await self._send(schema.UserMessageChunk(content=text(item.message.text)))
            for update in updates(item, self._folder):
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
        question = self._in_words
        try:
            sent = await self.send(input, question=question)
        except FamulusError as error:
            sent = Sent(str(error))
        if sent.text:
            await self._send(speech(sent.text))
        for offer in sent.offers:
            await self._offer(offer)
        if sent.answered and self._in_words is question:
            self._in_words = None
        if not (sent.input_id or sent.answered):
            return schema.PromptResponse(stop_reason="end_turn")
        self._running = sent.input_id or self._running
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

    async def switch_to(self, session: Session) -> None:
        self._relay.cancel()
        await super().switch_to(session)
        self._relayed, self._in_words = session.head, None
        self._relay = self._follow()

    async def submit(self, input: Input, key: str | None = None) -> int | None:
        self._in_words = None
        if question := await self.session.open_question():  # left by a process that has gone, or not answered
            self.session.engine.spawn(self._ask(question), "editor's question")
        return await super().submit(input, key)

    def _follow(self) -> asyncio.Task[None]:
        return self.session.engine.spawn(self._relay_events(self.session.events()), f"editor's view of {self.id}")

    async def _relay_events(self, feed: Feed) -> None:
        view = View(self.session.engine.redactor.redact)
        with feed:
            async for event in feed:
                for change in view.take(event):
                    if isinstance(change, Asked) and change.is_open:
                        self.session.engine.spawn(self._ask(change.question), "editor's question")
                    elif isinstance(change, Ended):
                        self._in_words = None
                    for update in updates(change, self._folder):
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
        otherwise = "The user picked none of them." if question.kind == "clarify" else "no"
        answer = await self._choice(question) or otherwise
        with suppress(NotFound):  # it timed out, or the turn was stopped
            await self.session.answer(question.id, answer)

    async def _offer(self, offer: Action) -> None:
        """The editor shows a permission request as a call, which has to be ended."""
        question = replace(as_question(offer), id=f"offer-{os.urandom(6).hex()}")
        status: Any = "failed"
        if await self._choice(question) == "yes":
            try:
                said, status = (await self.send(Input(offer.command, attended=True))).text, "completed"
            except FamulusError as error:
                said = str(error)
            await self._send(speech(f"\n\n{said}"))
        await self._send(schema.ToolCallProgress(tool_call_id=question.id, status=status))

    async def _choice(self, question: Question) -> str | None:
        with suppress(RequestError):
            outcome = (await self._editor.request_permission(self.id, *permission(question))).outcome
            if isinstance(outcome, schema.AllowedOutcome) and outcome.option_id in question.choices:
                return outcome.option_id
        return None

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
