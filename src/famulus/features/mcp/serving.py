"""Famulus as an MCP server. Its client acts as the owner, but can approve nothing."""

import asyncio
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import Field

from famulus.chat import targets
from famulus.core.entries import Input
from famulus.core.errors import BadInput, FamulusError, Refused
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.people import OWNER
from famulus.core.sessions import SessionOptions
from famulus.core.version import __version__
from famulus.engine.engine import Engine
from famulus.features.memory.files import limits
from famulus.features.memory.recall.questions import recall
from famulus.features.memory.store import Memory
from famulus.features.skills.files import MAX_FILE, inner_path
from famulus.features.skills.library import Library
from famulus.journal.search import Query, Scope
from famulus.support.text import read_text

Limit = Annotated[int, Field(ge=1, le=200)]
Text = Annotated[str, Field(pattern=r"\S")]

SOURCE = "mcp"


class _Offered:
    """Each method is a tool, and its docstring is what the client's model reads."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._journal = engine, engine.journal

    async def ask(self, prompt: Text, session: str = "") -> object:
        """Have Famulus, the user's personal agent, answer or do something with its own tools and memory.
        To follow up, pass the session that it returns. What would need the user's approval is not done."""
        if session:
            conversation = await self._engine.session((await self._journal.sessions.find(session, person=OWNER.id)).id)
        else:
            conversation = await self._engine.new_session(source=SOURCE)
        try:
            end = await conversation.run(Input(prompt, queued=True))
        except asyncio.CancelledError:
            if conversation.turn:  # never a turn that another process runs
                self._engine.spawn(conversation.cancel(), "stopping an abandoned question")
            raise
        if end.status == "failed":
            raise FamulusError(end.text)
        return {"session": conversation.id, "status": end.status, "answer": end.text}

    async def sessions_list(self, limit: Limit = 20) -> object:
        """List Famulus's conversations, latest first."""
        return [
            {"session": info.id, "title": info.title, "source": info.source, "updated": _time(info.updated_at)}
            for info in await self._journal.sessions.recent(person=OWNER.id, limit=limit)
        ]

    async def session_read(self, session: Text, limit: Limit = 50) -> object:
        """Read the latest messages of a conversation, given its id or title."""
        entries = await self._journal.entries.history((await self._journal.sessions.find(session, person=OWNER.id)).id)
        return [
            {"role": "user" if isinstance(body, UserMessage) else "assistant", "content": body.text, "at": _time(e.at)}
            for e in entries
            if isinstance(body := e.body, UserMessage | AssistantMessage) and body.text
        ][-limit:]

    async def session_search(self, query: Text, limit: Limit = 10) -> object:
        """Find past messages by a question or by keywords, best first."""
        return [hit.message for hit in await recall(self._engine, Query(query, Scope(person=OWNER.id), limit))]

    async def memory_read(self) -> object:
        """Read what Famulus remembers about its user and their setup."""
        notes = await Memory(self._engine.config, self._journal).notes()
        return [{"target": note.target, "text": note.text} for note in notes]

    async def memory_add(self, content: Text, target: Literal["user", "memory"] = "memory") -> object:
        """Have Famulus remember a short fact: about the person (user), or about their setup (memory)."""
        if target not in limits(self._engine.config, OWNER.id):
            raise Refused(f"The user has switched '{target}' off.")
        return await self._call("memory", action="add", target=target, content=content)

    async def skills_list(self) -> object:
        """List Famulus's skills: instructions for tasks that it has learned or been given."""
        skills = await asyncio.to_thread(Library(self._engine.config).enabled)
        return [{"name": skill.name, "description": skill.description} for skill in skills]

    async def skill_view(self, name: Text, file_path: str = "") -> object:
        """Read a skill's instructions, or one of the files that they mention."""
        library = Library(self._engine.config)
        skill = await asyncio.to_thread(library.get, name)
        path = (skill.folder / inner_path(file_path)).resolve() if file_path else Path(skill.path)
        if file_path and not (path.is_relative_to(skill.folder.resolve()) and path.is_file()):
            raise BadInput(f"The skill {skill.name} has no file '{file_path}'.")
        return await asyncio.to_thread(read_text, path, limit=MAX_FILE)

    async def send_message(self, text: Text, target: str = "origin") -> object:
        """Send Markdown to the user's home chat, or to another of their own, such as telegram or telegram:CHAT."""
        if not await targets.resolve(self._engine, target):
            raise BadInput("There is no chat to send to. The user can send /sethome in one.")
        return await self._call("send_message", target=target, message=text)

    async def _call(self, tool: str, **arguments: str) -> str:
        """Its session only holds the audit record, so it is not listed, and waits for no MCP server."""
        session = await self._engine.new_session(SessionOptions(without=("mcp",)), source=SOURCE, archived=True)
        if (result := await session.call(tool, arguments)).is_error:
            raise FamulusError(result.text)
        return result.text


def build(engine: Engine) -> MCPServer:
    server, offered = MCPServer("famulus", version=__version__, log_level=None), _Offered(engine)
    reads = ToolAnnotations(read_only_hint=True)
    adds = ToolAnnotations(read_only_hint=False, destructive_hint=False)
    for name in (name for name in vars(_Offered) if not name.startswith("_")):
        method = getattr(offered, name)
        server.add_tool(
            _presented(engine, method),
            description=" ".join(method.__doc__.split()),
            annotations=adds if name in ("ask", "memory_add", "send_message") else reads,
            structured_output=False,
        )
    return server


async def over_stdio(engine: Engine) -> None:
    await build(engine).run_stdio_async()


async def over_http(engine: Engine, port: int, announce: Callable[[str], None]) -> None:
    """The address holds a secret, since every program and user on this machine can reach the port."""
    token = engine.config.env.get("FAMULUS_MCP_TOKEN") or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", token):
        raise BadInput("FAMULUS_MCP_TOKEN must be at least 16 letters, digits, hyphens or underscores.")
    app = build(engine).streamable_http_app(streamable_http_path=f"/{token}/mcp")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise FamulusError(f"Port {port} cannot be used: {error.strerror}. Choose another with --port.") from error
    with listener:
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/mcp")
        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
        await uvicorn.Server(config).serve([listener])


def _presented(engine: Engine, method: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[str]]:
    def redacted(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: redacted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [redacted(item) for item in value]
        return engine.redactor.redact(value) if isinstance(value, str) else value

    @wraps(method)
    async def present(**arguments: Any) -> str:
        try:
            result = redacted(msgspec.to_builtins(await method(**arguments)))
        except FamulusError as error:
            raise ToolError(engine.redactor.redact(str(error))) from error
        return result if isinstance(result, str) else msgspec.json.encode(result).decode()

    return present


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
