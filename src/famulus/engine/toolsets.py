"""Which tools a session gets."""

import time
from collections.abc import Callable, Collection, Mapping

from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.model import Fit, ToolSpec
from famulus.core.people import Role
from famulus.engine.definitions import ToolDefinition
from famulus.engine.engine import Engine, Session
from famulus.engine.registry import ToolSource
from famulus.engine.tool import Brief, Tool

DISCOVERY = "discovery"
"""The toolset that finds and calls deferred tools. It is there exactly when some are."""
RECHECK_SECONDS = 1.0
HERMES_WEBHOOK = ("web", "vision", "clarify")


class _Prerequisites:
    """The checks search the disk, so tools that share one, and turns that start together, share its answer."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._config, self._until = engine, engine.config, 0.0
        self._lacking: dict[Callable[[Config], str], str] = {}

    def are_met(self, tool: Tool) -> bool:
        if not tool.missing:
            return True
        if self._config is not self._engine.config or time.monotonic() >= self._until:
            self._config, self._until, self._lacking = self._engine.config, time.monotonic() + RECHECK_SECONDS, {}
        if tool.missing not in self._lacking:
            self._lacking[tool.missing] = tool.missing(self._config)
        return not self._lacking[tool.missing]


async def known(session: Session) -> dict[str, Tool]:
    """Offered or not. A source's tool never replaces a registered one."""
    tools = dict(session.engine.registry.all(Tool))
    for source in session.engine.registry.all(ToolSource).values():
        try:
            tools = tools | {tool.name: tool for tool in await source.tools(session)} | tools
        except FamulusError as error:
            session.warn(f"The {source.name} tools are not available: {error}")
    return tools


async def available(session: Session, role: Role | None = None) -> dict[str, Tool]:
    """`role` is for a command, which has no turn to tell it."""
    permitted = of_role(session, role or await session.role())
    prerequisites = session.engine.shared(_Prerequisites)
    chosen = {
        name: tool
        for name, tool in (await known(session)).items()
        if is_switched_on(session, tool) and is_permitted(tool, permitted)
        if prerequisites.are_met(tool) and (not tool.offered or tool.offered(session))
    }
    if any(tool.deferred for tool in chosen.values()):
        return chosen
    return {name: tool for name, tool in chosen.items() if tool.toolset != DISCOVERY}


def is_permitted(tool: Tool, permitted: tuple[str, ...]) -> bool:
    """Looking for tools needs no permission."""
    return tool.toolset == DISCOVERY or is_named(tool, permitted)


def of_role(session: Session, role: Role) -> tuple[str, ...]:
    """A job's or webhook's run may be `shared` and still work in the owner's place, and then it is in no group."""
    config = session.config
    return config.settings.roles.toolsets(role, in_group=session.info.shared and not config.is_owners)


def listed(tools: Mapping[str, ToolDefinition], fit: Fit) -> dict[str, ToolSpec]:
    """Those that a request carries. The others are found with `tool_search`."""
    if not fit.small:
        return {name: tool.spec for name, tool in tools.items() if not tool.deferred}
    plain = [tool for tool in tools.values() if not tool.advanced]
    if not any(tool.deferred for tool in plain):
        plain = [tool for tool in plain if tool.toolset != DISCOVERY]
    specs = (spec for tool in plain if not tool.deferred for spec in [*map(tool.spec_of, tool.briefs)] or [tool.spec])
    return {spec.name: spec for spec in specs}


def briefs(tools: Mapping[str, Tool]) -> dict[str, tuple[Tool, Brief]]:
    """By the name that a small model knows."""
    return {brief.name: (tool, brief) for tool in tools.values() for brief in tool.briefs}


def callable_names(tools: Mapping[str, Tool]) -> set[str]:
    """All that a call may use."""
    return {*tools, *briefs(tools)}


def is_switched_on(session: Session, tool: ToolDefinition) -> bool:
    if is_named(tool, (*session.info.options.without, *session.engine.config.settings.agent.disabled_toolsets)):
        return False
    return tool.toolset == DISCOVERY or (only := allowed(session)) is None or is_named(tool, only)


def allowed(session: Session) -> tuple[str, ...] | None:
    """None for all."""
    own = session.info.options.toolsets
    return session.engine.config.settings.platform_toolsets.get(session.info.source) if own is None else own


def is_named(tool: ToolDefinition, names: Collection[str]) -> bool:
    return tool.name in names or is_among(names, tool.toolset)


def is_among(names: Collection[str], toolset: str) -> bool:
    """`mcp` names every `mcp-<server>` toolset."""
    return any(name in (toolset, "all", toolset.partition("-")[0]) or _preset_has(name, toolset) for name in names)


def _preset_has(name: str, toolset: str) -> bool:
    """Hermes's `hermes-<platform>` presets stand for everything, except the one that strangers reach."""
    return toolset in HERMES_WEBHOOK if name == "hermes-webhook" else name.startswith("hermes-")
