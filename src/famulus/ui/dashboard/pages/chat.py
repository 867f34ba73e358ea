"""A conversation: reading it, writing in it, answering and stopping."""

import asyncio
import os
import shutil
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace
from starlette.datastructures import UploadFile
from starlette.responses import FileResponse, Response

from famulus.channels.files import media_type_of
from famulus.core.channel import Media
from famulus.core.entries import Input, Question
from famulus.core.errors import BadInput, NotFound
from famulus.core.messages import Attachment, ToolResult, UserMessage
from famulus.engine.conversation import Conversation, Sent
from famulus.engine.dispatch import is_command
from famulus.engine.engine import Session
from famulus.engine.state import StateKey
from famulus.engine.view import View
from famulus.features.chats.commands import SIDES
from famulus.features.status import operations as status
from famulus.gateway.attachments import safe_name
from famulus.journal import inbox
from famulus.support.files import write_atomically
from famulus.ui.dashboard.blocks import Block, blocks_of
from famulus.ui.dashboard.live_updates import Follower, sides_of, status_of
from famulus.ui.dashboard.login_sessions import digest
from famulus.ui.dashboard.rendering import PICTURES, version_of
from famulus.ui.dashboard.site import SOURCE
from famulus.ui.dashboard.web import ANYONE, Call, Changed, Data, Done, Routes, event_stream

_SHOWN = 100
_LAST_MESSAGE = StateKey("last_message_key", str)
routes = Routes(ANYONE)


@routes.page("/chat", "chat.html", "")
async def blank(call: Call) -> Data:
    recent = await call.engine.journal.sessions.recent(person=call.principal.id, limit=30)
    return {"session": None, "recent": [info for info in recent if not info.job][:4]}


@routes.page("/chat/{id:path}", "chat.html", "sessions/{id}")
async def conversation(call: Call) -> Data:
    info = await call.conversation(call.text("id"))
    session = await call.engine.session(info.id)
    history = await session.history()
    blocks = blocks_of(View(call.engine.redactor.redact).replay(history), call.language)
    hidden = 0 if call.text("all") else max(len(blocks) - _SHOWN, 0)
    shown = {"blocks": blocks[hidden:], "earlier": hidden, "head": history[-1].seq if history else 0}
    shown["thread"] = _with_sides(blocks[hidden:], await sides_of(session))
    return {"session": info, **shown, "status": await status_of(session)}


@routes.get("/api/events")
async def events(call: Call) -> Response:
    return event_stream(Follower(call, await _session(call), call.number("after")).updates())


class _Tab(Conversation):
    def __init__(self, call: Call, session: Session, files: tuple[Attachment, ...], *, is_new: bool) -> None:
        super().__init__(session, "terminal" if call.may("owner") else "chat")
        self._call, self._files = call, files
        self.moved = is_new

    async def send_once(self, input: Input, key: str | None) -> Sent:
        """A message must not answer a question that has come up since it was begun, or first sent."""
        state, question = _LAST_MESSAGE.of(self.session), await self.session.open_question()
        if key and key == await state.get():
            return Sent()
        if question and (seen := self._call.text("question")) and seen != version_of(*_identity(question)):
            if input.text.lower().split()[:1] in (["/approve"], ["/deny"]):
                raise Changed(self._call.language("Another question has come up since. Read it, then answer again."))
            question = None
        sent = await self.send(input, question=question, key=key)
        if key and (question or sent.input_id):
            await state.put(key)
        return sent

    async def switch_to(self, session: Session) -> None:
        self.moved = True
        await super().switch_to(session)

    async def submit(self, input: Input, key: str | None = None) -> int | None:
        if self.moved:
            self._call.site.listen_early(self.session)
        input = replace(input, attachments=tuple(dict.fromkeys((*input.attachments, *self._files))))
        return await super().submit(input, key)


@routes.action("messages")
async def send(call: Call) -> Done:
    """Without a `session` it starts one. A message that is sent again with the same `key` is taken once."""
    text, is_new = call.text("text").strip(), not call.text("session")
    uploads = [file for file in call.form.getlist("files") if isinstance(file, UploadFile) and file.filename]
    if not text and not uploads:
        raise BadInput(call.language("Write something first."))
    person, key = call.principal.id, f"{SOURCE}:{call.principal.id}:{call.text('key')}" if call.text("key") else None
    id = f"{SOURCE}_{digest(key)[:12]}" if key else ""
    session = await (call.engine.new_session(id=id, source=SOURCE, person=person) if is_new else _session(call))
    input = Input(text, tuple([await _save(call, file) for file in uploads]), call.principal, attended=True)
    tab, sides = _Tab(call, session, input.attachments, is_new=is_new), await SIDES.of(session).get()
    sent = await tab.send_once(input, key)
    if files_left := sent.input_id is None and is_command(text) and sides == await SIDES.of(session).get():
        for file in input.attachments:
            await asyncio.to_thread(shutil.rmtree, Path(file.path).parent)
    session = tab.session
    said = [Block(f"n{os.urandom(4).hex()}", "assistant", sent.text, offers=sent.offers)] if sent.text else []
    html = call.render("messages.html", session=session.info, blocks=said, status=None)
    call.engine.journal.db.watchers.wake([inbox.topic(session.id)])  # a command may have changed the status
    return Done(go=f"/chat/{quote(session.id)}" if tab.moved else "", html=html.strip(), files_left=files_left)


@routes.action("answers")
async def answer(call: Call) -> Done:
    session = await (call.engine.session(call.text("session")) if call.may("owner") else _session(call))
    if not (value := call.text("value").strip()):
        raise BadInput(call.language("Write something first."))
    if question := await session.open_question():
        call.must_be_as_seen(*_identity(question))
    await session.answer(call.text("question"), value, call.principal)
    return Done()


@routes.action("stop")
async def stop(call: Call) -> Done:
    """With the `turn` that the page showed, a later one is left alone."""
    session = await _session(call)
    if turn := call.number("turn"):
        await status.stop_work(call.caller, session.id, turn)
    else:
        await session.cancel()
    return Done()


@routes.get("/api/files/{seq}/{number}")
async def attachment(call: Call) -> Response:
    """Only what Famulus has stored, and only pictures are shown in place: anything else could hold a script."""
    missing = NotFound(call.language("That file is not stored here."))
    entry = await call.engine.journal.entries.get(call.number("seq"))
    if not entry or not isinstance(entry.body, UserMessage | ToolResult):
        raise missing
    await call.conversation(entry.session)
    files = (await call.engine.session(entry.session)).config.own.files
    for file in entry.body.attachments[call.number("number") :][:1]:
        if (path := Path(file.path).resolve()).is_relative_to(files.resolve()) and path.is_file():
            if file.media_type in PICTURES:
                return FileResponse(path, media_type=file.media_type)
            return FileResponse(path, media_type="application/octet-stream", filename=file.name or path.name)
    raise missing


def _with_sides(blocks: list[Block], sides: list[Block]) -> list[Block]:
    for side in sides:
        blocks.insert(next((n for n, block in enumerate(blocks) if block.at > side.at), len(blocks)), side)
    return blocks


def _identity(question: Question) -> tuple[str, float]:
    """Some models give every call the same id."""
    return question.id, question.expires_at


async def _session(call: Call) -> Session:
    return await call.engine.session((await call.conversation(call.text("session"))).id)


async def _save(call: Call, upload: UploadFile) -> Attachment:
    name = safe_name(Media(name=upload.filename or ""))
    path = call.config.own.files / SOURCE / os.urandom(6).hex() / name
    await asyncio.to_thread(write_atomically, path, await upload.read(), mode=0o600)
    return Attachment(str(path), media_type_of(name), name)
