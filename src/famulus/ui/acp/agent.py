"""The requests that an editor can make."""

import asyncio
import base64
import binascii
import dataclasses
import mimetypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote, urlsplit

import acp
from acp import RequestError, schema
from msgspec.structs import replace

from famulus.core.entries import Input
from famulus.core.errors import BadInput, FamulusError, NotFound
from famulus.core.messages import Attachment
from famulus.core.sessions import SessionOptions
from famulus.core.settings.mcp import LentServer, McpServer
from famulus.core.version import __version__
from famulus.engine.engine import Engine, Session
from famulus.support.files import write_atomically
from famulus.ui.acp.thread import Thread

SOURCE = "acp"
_PAGE = 50


async def to_input(blocks: Sequence[object], folder: Path) -> Input:
    """Files that come inside the prompt are saved in `folder`."""
    words, context, attachments = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock():
                words.append(_place(block.uri))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as file):
                words.append(_place(file.uri))
                context.append(f"From the editor, {_place(file.uri)}:\n{file.text}")
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                attachments.append(await _save(blob.blob, blob.mime_type or "application/octet-stream", folder))
            case schema.ImageContentBlock() | schema.AudioContentBlock():
                attachments.append(await _save(block.data, block.mime_type, folder))
    if not (text := " ".join(word.strip(" ") for word in words).strip()) and not attachments:
        raise BadInput("The prompt is empty.")
    return Input(text, tuple(attachments), attended=True, context="\n\n".join(context))


def _place(uri: str) -> str:
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "") if parts.scheme == "file" else uri


async def _save(encoded: str, media_type: str, folder: Path) -> Attachment:
    try:
        data = base64.b64decode(encoded)
    except binascii.Error as error:
        raise BadInput(f"An attached {media_type} file is not valid base64.") from error
    path = folder / f"{sha256(data).hexdigest()[:16]}{mimetypes.guess_extension(media_type) or ''}"
    await asyncio.to_thread(write_atomically, path, data)
    return Attachment(str(path), media_type)


async def serve(engine: Engine) -> None:
    """Until the editor closes stdin."""
    agent = EditorAgent(engine)
    try:
        await acp.run_agent(cast(acp.Agent, agent))  # the rest of that protocol is optional
    finally:
        for session in engine.running_sessions():  # not one that was only loaded here, and runs in a terminal
            await session.cancel()
        for thread in agent.threads.values():
            await thread.session.close()


class EditorAgent:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.threads: dict[str, Thread] = {}

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="famulus", title="Famulus", version=__version__),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(list=schema.SessionListCapabilities()),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _explained():
            session = await self._engine.new_session(SessionOptions(_folder(cwd)), source=SOURCE)
            return schema.NewSessionResponse(session_id=(await self._open(session, mcp_servers)).id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _explained():
            session = await self._engine.session(session_id)
            if session.info.options.workspace != _folder(cwd):
                await session.configure(workspace=_folder(cwd), cwd="")
            if session.info.options.yolo and session.id not in self.threads:  # an editor has no status line to say so
                await session.configure(yolo=False)
            await (await self._open(session, mcp_servers)).replay()
            return schema.LoadSessionResponse()

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        offset = int(cursor) if cursor and cursor.isdecimal() else 0
        page = await self._engine.journal.sessions.recent(sources=(SOURCE, "cli"), limit=_PAGE, offset=offset)
        sessions = [
            schema.SessionInfo(
                session_id=info.id,
                cwd=info.options.workspace,
                title=info.title,
                updated_at=datetime.fromtimestamp(info.updated_at, UTC).isoformat(),
            )
            for info in page
            if cwd in (None, info.options.workspace)
        ]
        more = str(offset + _PAGE) if len(page) == _PAGE else None
        return schema.ListSessionsResponse(sessions=sessions, next_cursor=more)

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        with _explained():
            if not (thread := self.threads.get(session_id)):
                raise NotFound(f"Session {session_id} is not open. Load it first.")
            return await thread.prompt(await to_input(prompt, self._engine.config.home.files / thread.session.id))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self.threads.get(session_id):
            await thread.session.cancel()

    async def _open(self, session: Session, mcp_servers: Sequence[object] | None) -> Thread:
        config = self._engine.config
        servers = dict(filter(None, map(_mcp_server, mcp_servers or ()))) | config.settings.mcp_servers
        if servers != config.settings.mcp_servers:
            settings = replace(config.settings, mcp_servers=servers)
            await self._engine.reconfigure(dataclasses.replace(config, settings=settings))
        if session.id not in self.threads:
            self.threads[session.id] = Thread(self._editor, session)
        # Not awaited: the editor must have heard of the session first.
        self._engine.spawn(self.threads[session.id].offer_commands(), "editor's commands")
        return self.threads[session.id]


def _mcp_server(offer: object) -> tuple[str, McpServer] | None:
    match offer:
        case schema.McpServerStdio():
            env = {variable.name: variable.value for variable in offer.env}
            return offer.name, LentServer(command=offer.command, args=tuple(offer.args), env=env)
        case schema.HttpMcpServer() | schema.SseMcpServer():
            server = LentServer(url=offer.url, headers={header.name: header.value for header in offer.headers})
            return offer.name, replace(server, transport="sse") if offer.type == "sse" else server
    return None


def _folder(cwd: str) -> str:
    if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
        raise BadInput(f"{cwd} is not the absolute path of a folder.")
    return cwd


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except FamulusError as error:
        raise RequestError(-32602 if isinstance(error, BadInput | NotFound) else -32603, str(error)) from error
