"""Finding and calling the tools that are left out of the list, so that they cost no prompt until they are needed."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from famulus.core.errors import Refused
from famulus.engine.context import ToolContext
from famulus.engine.definitions import ToolDefinition
from famulus.engine.engine import Session
from famulus.engine.executor import INDIRECT
from famulus.engine.registry import Registry, Section
from famulus.engine.tool import tool
from famulus.engine.toolsets import DISCOVERY

_IN_FULL = 5
_BY_NAME = 25
_OVERVIEW_BYTES = 700


@tool(DISCOVERY, effect="read", paged=True)
async def tool_search(ctx: ToolContext, query: str) -> str:
    """Find more tools and their parameters, by name or purpose."""
    tools = await ctx.session.tools()
    found = _ranked(query, [tool for tool in tools.values() if tool.deferred])
    if not found:
        return f"No tool matches '{query}'. {await overview(ctx.session)}"
    # A toolset asked for by name comes whole, as far as a page allows, since its tools are used together.
    whole = all(query.strip() == tool.toolset for tool in found)
    lines: list[str] = []
    size = 0
    for match in found if whole else found[:_IN_FULL]:
        spec = {"name": match.name, "description": match.description, "parameters": match.spec.parameters}
        line = json.dumps(spec, ensure_ascii=False, separators=(",", ":"))
        if (size := size + len(line)) > min(ctx.page_size, 8000) and lines:
            break
        lines.append(line)
    if rest := found[len(lines) :]:
        more = f" and {len(rest) - _BY_NAME} more" if len(rest) > _BY_NAME else ""
        lines.append(f"Also matching: {', '.join(match.name for match in rest[:_BY_NAME])}{more}.")
    return "\n".join([*lines, f"Use one through {INDIRECT}."])


@tool(DISCOVERY, name=INDIRECT)
async def tool_call(ctx: ToolContext, name: str, arguments: dict[str, Any] | None = None) -> str:
    """Call a tool that tool_search found."""
    raise Refused(f"{INDIRECT} cannot call itself.")  # the executor runs any other tool in its place


async def overview(session: Session) -> str:
    toolsets: dict[str, list[str]] = {}
    small = (await session.fit()).small
    for candidate in (await session.tools()).values():
        if candidate.deferred and not (small and candidate.advanced):
            toolsets.setdefault(candidate.toolset, []).append(candidate.name)
    parts = [", ".join(names) if len(names) < 3 else f"{name} ({len(names)} tools)" for name, names in toolsets.items()]
    listing = ", ".join(parts)
    if len(listing) > _OVERVIEW_BYTES:
        listing = f"{listing[:_OVERVIEW_BYTES].rpartition(', ')[0]} and others"
    return f"More tools, through tool_search: {listing}." if parts else ""


def _ranked(query: str, tools: Collection[ToolDefinition]) -> list[ToolDefinition]:
    """Rare words count most, and a word in the name more than one in the description."""
    asked = set(re.split(r"[\s,]+", query.strip()))
    if exact := [tool for tool in tools if tool.name in asked] or [t for t in tools if t.toolset == query.strip()]:
        return exact
    wanted = _stems(query)
    hits = [(tool, wanted & _stems(f"{tool.name} {tool.toolset}"), wanted & _stems(tool.description)) for tool in tools]
    frequency = Counter(stem for _, named, described in hits for stem in named | described)
    weight = {stem: math.log(1 + len(tools) / count) for stem, count in frequency.items()}
    scored = [(sum(weight[stem] * (3 if stem in named else 1) for stem in named | described), tool)
              for tool, named, described in hits]  # fmt: skip
    cutoff = max((score for score, _ in scored), default=0) / 3  # far weaker matches are only noise
    return [tool for score, tool in sorted(scored, key=lambda pair: (-pair[0], len(pair[1].name))) if score > cutoff]


def _stems(text: str) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[\u2e80-\u9fff]|[^\W\d_\u2e80-\u9fff]+", text)
    return {re.sub(r"(?<=...)(ing|ed|es|s|e)$", "", word.lower()) for word in words}


def register(registry: Registry) -> None:
    registry.add(tool_search, tool_call, Section("more tools", 20, overview))
