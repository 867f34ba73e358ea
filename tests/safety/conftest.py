from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from famulus import ToolContext, tool
from famulus.core.host import Protection
from famulus.safety.shell import classify


@pytest.fixture
async def shell(engine, monkeypatch):
    """A tool named `shell` that is judged as the terminal is, but only notes its commands. Its host is sandboxed."""
    host = await engine.host()
    state = SimpleNamespace(ran=[], protect=lambda protection: monkeypatch.setattr(host, "protection", protection))
    state.protect(Protection("bubblewrap", confined=True, network="ask"))

    async def assess(ctx, arguments):
        risk = classify(arguments["command"], host.workspace)
        return replace(risk, unconfined=arguments["outside"])

    async def touches(ctx, arguments):
        return []

    @tool("shell", assess=assess, touches=touches)
    async def shell(ctx: ToolContext, command: str, outside: bool = False) -> str:
        """Pretend to run a command."""
        state.ran.append(command)
        return "ran"

    engine.registry.add(shell)
    return state
