"""An empty home beside one of ten times the usual size, then a very long conversation and a rush of chats."""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks._gateway import CHATS, make_home, megabytes, seconds_to_answer
from benchmarks.bulk_import import history
from benchmarks.skills import write_skills
from famulus.app.compose import open_engine
from famulus.core.jobs import Job
from famulus.features.jobs.jobs import Jobs
from famulus.journal.transfer import import_messages
from tests.fakes.chat import FakeModel, Reply
from tests.fakes.telegram import FakeTelegram
from tests.gateway.running import gateway_process

SESSIONS, SKILLS, JOBS, TURNS = 2500, 1500, 500, 2000


async def fill(setup, size):
    write_skills(setup.home / "skills", SKILLS)
    async with open_engine(setup.config()) as engine:
        await import_messages(engine.journal.db, history(size, SESSIONS))
        jobs = Jobs(engine)
        for number in range(JOBS):
            await jobs.adopt(Job(id=f"job{number}", schedule=jobs.schedule("every 24h"), prompt="Hello."))


def launch(setup):
    began, command = time.monotonic(), [sys.executable, "-m", "famulus", "-z", "Hello"]
    subprocess.run(command, env=setup.env, cwd=setup.workspace, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def launch_times(setups, model):
    """In turn, because the machine's speed drifts by more than the homes differ."""
    model.respond = lambda body: "ok"
    rounds = [[launch(setup) for setup in setups] for _ in range(16)][1:]
    return [1000 * statistics.median(times) for times in zip(*rounds, strict=True)]


def compare(name, small, large):
    print(f"{name}: {small:.1f}, {large:.1f} ({large / small:.2f} x)")


async def measure(setup, model, telegram):
    model.respond = lambda body: "ok"
    figures = {}
    async with gateway_process(setup) as process:
        await asyncio.sleep(3)
        figures["idle gateway, MB"] = megabytes(process)
        replies = []
        for _ in range(12):
            replies.append(await seconds_to_answer(telegram, [1]))
            await asyncio.sleep(1.1)
        figures["message in to reply out, ms"] = 1000 * statistics.median(replies[1:])
        model.respond = lambda body: Reply("ok", delay=1)
        figures["500 chats at once, model takes 1 s, s"] = await seconds_to_answer(telegram, range(2, CHATS + 1))
        figures["peak of that, MB"] = megabytes(process, "VmHWM")
    return figures


async def long_conversation(setup, model):
    """In a window of 32,000 tokens, so that what is in use stays the same size while the history grows."""
    model.respond = lambda body: "Noted, and here is a thought about it. " * 10
    setup.configure(model={"context_length": 32_000})
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        session, times = await engine.new_session(), []
        for number in range(TURNS):
            began = time.monotonic()
            await session.run(f"Remark {number}. " + "Some words. " * 20)
            times.append(1000 * (time.monotonic() - began))
    early, late = statistics.median(times[:400]), statistics.median(times[-400:])
    compare(f"a turn among the first and last 400 of {TURNS:,}, ms", early, late)


async def main(folder, size):
    with FakeModel() as model, FakeTelegram() as telegram:
        empty, large = (make_home(folder / name, model, telegram) for name in ("empty", "large"))
        await fill(large, size)
        print(f"empty home, then {size:,} MB in {SESSIONS:,} sessions with {SKILLS:,} skills and {JOBS} jobs")
        compare("`famulus -z`, ms", *launch_times([empty, large], model))
        small_figures, large_figures = await measure(empty, model, telegram), await measure(large, model, telegram)
        for name, small in small_figures.items():
            compare(name, small, large_figures[name])
        await long_conversation(empty, model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2500)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder), parser.parse_args().megabytes))
