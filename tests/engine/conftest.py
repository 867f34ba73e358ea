import asyncio
from types import SimpleNamespace

import pytest

from famulus import ToolContext, tool
from famulus.core.risk import Risk
from famulus.engine.tool import Output


@pytest.fixture
def probe(engine):
    """Tools whose runs can be watched and held up."""
    state = SimpleNamespace(ran=[], started=asyncio.Event(), release=asyncio.Event(), pair=asyncio.Barrier(2))

    async def destructive(ctx, arguments):
        return Risk("destructive", f"shred {arguments['what']}", "it shreds", "the paper")

    @tool("probe", effect="read")
    async def look(ctx: ToolContext, at: str, times: int = 1, tags: list[str] | None = None) -> str:
        """Look."""
        state.ran.append(("look", at, times, tags))
        return at * times

    @tool("probe", effect="read")
    async def meet(ctx: ToolContext, name: str) -> str:
        """Returns only if another call runs at the same time."""
        await state.pair.wait()
        return name

    @tool("probe")
    async def act(ctx: ToolContext, what: str = "", hold: bool = False) -> str:
        """Act."""
        state.ran.append(("act", what))
        if hold:
            state.started.set()
            await state.release.wait()
        return f"did {what}"

    @tool("probe", assess=destructive)
    async def shred(ctx: ToolContext, what: str) -> str:
        """Shred."""
        state.ran.append(("shred", what))
        return "shredded"

    @tool("probe")
    async def relay(ctx: ToolContext, name: str, what: str) -> Output:
        """Call another tool."""
        result = await ctx.call(name, {"what": what})
        return Output(result.text, result.is_error)

    engine.registry.add(look, meet, act, shred, relay)
    return state
