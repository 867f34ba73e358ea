"""MCP servers in a conversation: their tools and prompts, and following changes to their settings."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from famulus.core.errors import Refused
from famulus.engine.commands import Invocation, SlashCommand, command
from famulus.engine.engine import Engine, Session
from famulus.engine.hooks import Reconfigured
from famulus.engine.registry import CommandSource, Registry, ToolSource
from famulus.engine.state import StateKey
from famulus.engine.tool import Tool
from famulus.features.settings.following import ConfigFollower

if TYPE_CHECKING:
    from famulus.features.mcp.server import Server
    from famulus.features.mcp.servers import Servers

_SHOWN = StateKey("mcp.shown", str)


class _Mcp:
    """Until a server is configured, nothing more is imported."""

    def __init__(self) -> None:
        self._used = False

    def servers(self, engine: Engine) -> "Servers | None":
        self._used |= bool(engine.config.settings.mcp_servers)
        if not self._used:
            return None
        from famulus.features.mcp.servers import Servers

        return engine.shared(Servers)

    async def tools(self, session: Session) -> Iterable[Tool]:
        follower = session.engine.shared(ConfigFollower)
        known = follower.problem
        await follower.follow()  # a terminal has no loop that would, and a new server is to work in the next turn
        if follower.problem not in ("", known):
            session.warn(f"The settings stay as they were, because the new ones cannot be used. {follower.problem}")
        servers = self.servers(session.engine)
        tools, digest = await servers.offer(session) if servers else ([], "")
        # The prompt stays the same byte for byte, except when its list of tools has become wrong.
        if session.turn and digest != (await _SHOWN.of(session).get() or ""):
            await session.configure(prompt_revision=session.info.options.prompt_revision + 1)
            await _SHOWN.of(session).put(digest)
        return tools

    async def prompts(self, session: Session) -> Iterable[SlashCommand]:
        if not (servers := self.servers(session.engine)):
            return []
        from famulus.features.mcp.documents import prompt_commands

        return [prompt for server in servers.current() for prompt in prompt_commands(server)]

    async def reconfigured(self, hook: Reconfigured) -> None:
        if servers := self.servers(hook.engine):
            servers.current()

    async def reload(self, call: Invocation) -> str:
        """Read the MCP servers' settings again, and reconnect to each."""
        if call.engine.config.safe_mode:
            raise Refused("Safe mode runs no MCP servers.")
        await call.engine.shared(ConfigFollower).reload()
        servers = self.servers(call.engine)
        current = servers.current(afresh=True) if servers else []
        await asyncio.gather(*(server.discover(again=True) for server in current))
        return _report(current)


def _report(servers: "list[Server]") -> str:
    lines = [f"- **{server.name}**: {server.status}" for server in servers]
    return "\n".join(lines) or "No MCP servers. `famulus mcp add` adds one."


def register(registry: Registry) -> None:
    mcp = _Mcp()
    registry.add(ToolSource("MCP", mcp.tools), CommandSource("MCP", mcp.prompts))
    registry.add(command("reload-mcp", owner_only=True)(mcp.reload))
    registry.on(Reconfigured, mcp.reconfigured)
