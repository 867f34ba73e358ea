"""What a conversation sends to the model.

The model is scripted, and sizes are the bytes of real requests. They do not depend on the machine.
"""

import argparse
import asyncio
import json
import os
import random
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.core.entries import Masked, Summarised
from tests.fakes.chat import Call, FakeModel, Reply
from tests.helpers import bodies


@asynccontextmanager
async def conversation(window):
    with tempfile.TemporaryDirectory() as folder, FakeModel() as model:
        home, work = Path(folder, "home"), Path(folder, "work")
        for path in (home / "memories", work):
            path.mkdir(parents=True)
        model.window = window
        endpoint = {"provider": "custom", "default": "fake-model", "base_url": model.url}
        settings = {"model": endpoint | {"price": {"input": 0, "output": 0}}}
        (home / "config.yaml").write_text(json.dumps(settings))
        async with open_engine(load_config(home), workspace=work) as engine:
            yield await engine.new_session(), model, home, work


def serialised(request):
    return json.dumps(request.get("tools")) + "".join(map(json.dumps, request["messages"]))


async def cached_share(window, turns):
    """Each turn runs up to two commands that print up to 6 KB, and every tenth the user edits their memory file."""
    chance = random.Random(1)
    async with conversation(window) as (session, model, home, _):
        steps = []
        model.respond = lambda body: steps.pop(0) if body.get("tools") and steps else "A few words. " * 40
        for turn in range(turns):
            if turn % 10 == 0:
                (home / "memories/MEMORY.md").write_text(f"Is on chapter {turn // 10}.")
            lines = (chance.randint(1, 300) for _ in range(chance.randint(0, 2)))
            steps += [Call("terminal", {"command": f"seq -f 'turn {turn} output %g' {count}"}) for count in lines]
            assert (await session.run(f"Request {turn}. " + "Some detail. " * 10)).status == "done"
        passes = len(await bodies(session, Masked)), len(await bodies(session, Summarised))
    total = cached = 0
    previous = ""
    for request in model.requests:
        total += len(text := serialised(request))
        if request.get("tools"):  # all else, such as a summary, counts as uncached
            cached += len(os.path.commonprefix([previous, text]))  # noqa: RUF071
            previous = text
    print(
        f"{turns} turns, {window:,}-token window: {cached / total:.1%} of {total / 1e6:.1f} MB is a cached prefix "
        f"({len(model.requests)} requests, {passes[0]} maskings, {passes[1]} summaries)"
    )


SCRIPT = """\
from famulus_tools import read_file
for number in range(20):
    print(number, read_file(f"{number}.log")["output"].count("ERROR"))
"""


async def pipeline(*steps):
    """Count the errors in 20 logs of 4 KB each."""
    async with conversation(200_000) as (session, model, _, work):
        for number in range(20):
            lines = (
                f"12:00:{line:02} {'ERROR' if line % 7 == 0 else 'INFO'} worker {number} ran" for line in range(140)
            )
            (work / f"{number}.log").write_text("\n".join(lines))
        model.script(*steps, "Twenty each.")
        assert (await session.run("How many errors are in each log?")).text == "Twenty each."
    return sum(len(serialised(request)) for request in model.requests)


async def main(turns):
    for window in (200_000, 32_000):
        await cached_share(window, turns)
    reads = [Call("read_file", {"path": f"{number}.log"}) for number in range(20)]
    scripted = await pipeline(Call("tool_search", {"query": "execute_code"}), Call("execute_code", {"code": SCRIPT}))
    for name, sent in (("one by one", await pipeline(*reads)), ("all in one step", await pipeline(Reply(calls=reads)))):
        print(f"20 reads {name}: {sent:,} bytes; by script: {scripted:,} bytes, {1 - scripted / sent:.0%} less")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=200)
    asyncio.run(main(parser.parse_args().turns))
