"""Small things that many tests do."""

import asyncio
import inspect
import json
from dataclasses import dataclass, field
from pathlib import Path

from famulus.config import load_config
from famulus.core.entries import Entry, Input
from famulus.core.messages import ToolResult
from famulus.engine.dispatch import dispatch
from tests.fakes.chat import Call


@dataclass
class Setup:
    home: Path
    workspace: Path
    env: dict
    settings: dict = field(default_factory=dict)

    def configure(self, **sections):
        """Merge into config.yaml, one level deep."""
        for name, value in sections.items():
            self.settings[name] = {**self.settings.get(name, {}), **value} if isinstance(value, dict) else value
        (self.home / "config.yaml").write_text(json.dumps(self.settings, indent=1))

    def config(self):
        return load_config(self.home, environ=self.env)

    async def apply(self, engine, **sections):
        self.configure(**sections)
        await engine.reconfigure(self.config())


async def use(session, model, tool, /, **arguments):
    """Have the model make one call in a turn of its own, and return the `ToolResult`."""
    model.script(Call(tool, arguments), "Done.")
    end = await session.run(f"Use {tool}.")
    assert end.status == "done", end
    return (await bodies(session, ToolResult))[-1]


async def slash(session, line, surface="terminal", **fields):
    return await dispatch(session, Input(line, **fields), surface)


async def bodies(session, kind):
    return [entry.body for entry in await session.history() if isinstance(entry.body, kind)]


async def next_event(feed, kind):
    """The next live event or entry body of this type."""
    async with asyncio.timeout(60):
        async for event in feed:
            if isinstance(body := event.body if isinstance(event, Entry) else event, kind):
                return body
    raise AssertionError("a feed never ends")


async def eventually(check, timeout=60):
    """Wait until `check()` gives something true, and return that."""
    async with asyncio.timeout(timeout):
        while True:
            result = check()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


def said(request, role="user"):
    """The text of a chat completions request's messages in one role."""
    contents = (message.get("content") or "" for message in request["messages"] if message["role"] == role)
    return "\n".join(c if isinstance(c, str) else "".join(part.get("text", "") for part in c) for c in contents)


def offered(request):
    """The parameters of each tool in a chat completions request."""
    functions = (tool["function"] for tool in request.get("tools", ()))
    return {function["name"]: list(function["parameters"]["properties"]) for function in functions}
