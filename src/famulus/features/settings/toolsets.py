"""Which toolsets there are, and why some are not offered."""

from msgspec import Struct

from famulus.engine import toolsets
from famulus.engine.engine import Session
from famulus.engine.tool import Tool

_WHERE = {"messaging": "It needs a chat platform: famulus gateway setup"}


class Toolset(Struct, frozen=True):
    name: str
    state: str
    """`on`, `off`, or `unavailable` when it is switched on, but none of its tools can be offered here."""
    tools: list[str]
    switched_off: list[str]
    note: str


async def list_toolsets(session: Session) -> list[Toolset]:
    groups: dict[str, list[Tool]] = {}
    for tool in (await toolsets.known(session)).values():
        if tool.toolset != toolsets.DISCOVERY:
            groups.setdefault(tool.toolset, []).append(tool)
    offered, listing = await toolsets.available(session), []
    for name, tools in sorted(groups.items()):
        lacks = [tool.missing(session.engine.config) if tool.missing else "" for tool in tools]
        off = [tool.name for tool in tools if not toolsets.is_switched_on(session, tool)]
        state = "off" if len(off) == len(tools) else "on" if any(t.name in offered for t in tools) else "unavailable"
        note = " ".join(dict.fromkeys(filter(None, lacks))) or (_WHERE.get(name, "") if state == "unavailable" else "")
        listing.append(Toolset(name, state, [tool.name for tool in tools], off, note))
    return listing
