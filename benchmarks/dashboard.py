"""The time to load each page of the dashboard from a large home, beside the same page from a nearly empty one.

    python -m benchmarks dashboard --sessions 10000

Each session has two turns, a command and three model requests, spread over 90 days. One more has 500 turns, and there
are 50 jobs. Times are medians over loopback HTTP. CPU covers the server and the client, and is less upset by load.

    python -m benchmarks dashboard --truth

measures instead how long an open page in Chromium takes to show a change that another process made. Over the rounds,
the changes are spread evenly between two drawings of the page. It needs Chromium.
"""

import argparse
import asyncio
import os
import signal
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from statistics import median

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.core.entries import Intent, TurnEnd
from famulus.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from famulus.core.model import Usage
from famulus.core.risk import Risk
from famulus.core.sessions import SessionInfo
from famulus.features.jobs.jobs import Jobs
from famulus.journal import entries, ledger, sessions
from famulus.journal.search_index import SearchIndex
from famulus.support.http import client_for
from famulus.ui.dashboard.login_sessions import LoginSessions
from famulus.ui.dashboard.serving import serving
from famulus.ui.dashboard.web import PULSE_SECONDS
from tests.conftest import NO_LOOKING_AROUND
from tests.fakes.chat import Call, FakeModel, Reply
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.gateway.running import gateway_process
from tests.helpers import Setup, eventually

PAGES = (
    *("/", "/chat", "/chat/long", "/history", "/history?page=200", "/history?q=disk+report", "/activity", "/memory"),
    *("/skills", "/skills/research", "/jobs", "/usage", "/usage?days=90", "/pairing", "/settings", "/logs"),
)
ANSWER = "The **disk** is 61% full.\n\n- `/var/log` holds 12 GB\n- old backups hold 30 GB\n\nShall I write a report?"
UNUSED_MODEL = "model: {provider: custom, default: unused, base_url: 'http://127.0.0.1:9/v1', context_length: 200000}"
"""Without one, the overview leads to the guided start."""
TARGET_MS, TARGET_SECONDS = 300, 5
SHOWS = "([selector, text]) => document.querySelector(selector)?.textContent.includes(text)"


def turn(topic, *, command):
    call = ToolCall("c", "terminal", '{"command": "du -sh /var/*"}')
    intent = Intent("c", "terminal", Risk("read", "du -sh /var/*"), "owner", "read")
    work = [AssistantMessage(calls=(call,)), intent, ToolResult("c", "terminal", "12G /var/log\n" * 20, exit_code=0)]
    return [UserMessage(f"What about {topic}?"), *work * command, AssistantMessage(ANSWER), TurnEnd("done", ANSWER)]


def fill(tx, count, jobs):
    for number in range(count + 1):
        id, at = f"s{number}" if number < count else "long", time.time() - 90 * 86400 * (1 - number / count)
        turns = range(2 if number < count else 500)
        sessions.create(tx, SessionInfo(id, title=f"Conversation {number}", created_at=at))
        bodies = [(at, body) for n in turns for body in turn(f"topic{number}", command=n % 2)]
        entries.append(tx, id, None, bodies)
        for n in range(3):
            payer = ledger.Payer(id, id, "cli", "" if n else jobs[number % len(jobs)])
            row = ledger.add(tx, payer, ledger.Bill(f"model-{n}", Usage(9000, 300, 7000), 0.01, 0.01))
            tx.run("UPDATE spending SET at = ? WHERE id = ?", at, row)


async def signed_in(stack, count, job_count):
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (home / "config.yaml").write_text(UNUSED_MODEL)
    config = load_config(home, environ={"HOME": str(home)})
    engine = await stack.enter_async_context(open_engine(config, workspace=home / "workspace"))
    (home / "workspace").mkdir()
    jobs = [(await Jobs(engine).create("every 6h", prompt=f"Job {n}", no_agent=True)).id for n in range(job_count)]
    await engine.journal.db.write(partial(fill, count=count, jobs=jobs))
    await SearchIndex(engine.journal.db).catch_up()
    origin = await stack.enter_async_context(serving(engine, "127.0.0.1", 0))
    client = await stack.enter_async_context(client_for(origin, {}, base_url=origin))
    await client.get(await LoginSessions(engine).link(origin))
    return client


async def load(client, path):
    wall, cpu = time.perf_counter(), time.process_time()
    (await client.get(path)).raise_for_status()
    return 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)


async def main(count, rounds):
    async with AsyncExitStack() as stack:
        small, large = await signed_in(stack, 10, 1), await signed_in(stack, count, 50)
        print(f"{'page':26}{'ms':>8}{'CPU ms':>8}{'first':>8}   CPU, as a multiple of that with 10 sessions")
        slowest = 0
        for path in PAGES:
            samples = [(*await load(large, path), (await load(small, path))[1]) for _ in range(rounds)]
            wall, cpu, baseline = map(median, zip(*samples, strict=True))
            slowest = max(slowest, wall)
            print(f"{path:26}{wall:8.0f}{cpu:8.0f}{samples[0][0]:8.0f}   {cpu / baseline:.1f}")
        print(f"With {count:,} sessions the slowest page takes {slowest:.0f} ms. The target is {TARGET_MS} ms.")


async def truth(rounds):
    from playwright.async_api import async_playwright

    from famulus.features.browser.finding import executable
    from famulus.features.browser.window import _FLAGS

    delays = defaultdict(list)

    async def watch(name, change, selector, text):
        await asyncio.sleep(PULSE_SECONDS * len(delays[name]) / rounds)
        start = time.perf_counter()
        change()
        await page.wait_for_function(SHOWS, arg=[selector, text], polling=20, timeout=60_000)
        delays[name].append(time.perf_counter() - start)

    async def held(reply_with, begin):
        """Gives what lets the model answer, which is when the clock starts."""
        model.script(reply_with(hold=(hold := threading.Event())))
        before = len(model.requests)
        await begin()
        await eventually(lambda: len(model.requests) > before)
        return hold.set

    async with AsyncExitStack() as stack:
        model, telegram = stack.enter_context(FakeModel()), stack.enter_context(FakeTelegram())
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        env |= {"HOME": str(root), "FAMULUS_HOME": str(root / "home"), **NO_LOOKING_AROUND}
        env |= {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_OWNER": "1"}
        setup = Setup(root / "home", root / "workspace", env)
        setup.home.mkdir()
        setup.workspace.mkdir()
        setup.configure(
            model={"provider": "custom", "base_url": model.url, "default": "fake-model", "context_length": 128_000},
            agent={"disabled_toolsets": ["web", "browser"]},
            platforms={"telegram": {"base_url": telegram.origin}},
        )
        engine = await stack.enter_async_context(open_engine(setup.config(), workspace=setup.workspace))
        origin = await stack.enter_async_context(serving(engine, "127.0.0.1", 0))
        playwright = await stack.enter_async_context(async_playwright())
        browser = await playwright.chromium.launch(executable_path=executable(engine.config), args=_FLAGS)
        stack.push_async_callback(browser.close)
        page = await browser.new_page()
        await page.goto(await LoginSessions(engine).link(origin))
        await page.get_by_role("heading", name="Overview").wait_for()

        async def write():
            telegram.say("Book a ferry")

        for number in range(rounds):
            async with gateway_process(setup) as gateway:
                await page.goto(f"{origin}/inbox")
                (folder := root / f"folder{number}").mkdir()
                call = Call("request_access", {"folder": str(folder), "why": "For the tickets"})
                await watch("a new approval", await held(partial(Reply, calls=[call]), write), ".question", folder.name)
                model.script("Left alone.")
                await page.get_by_role("button", name="Deny").click()
                await eventually(lambda count=number: telegram.texts().count("Left alone.") > count)

                create = partial(Jobs(engine).create, "in 1s", prompt="Report", name=f"Job {number}")
                answer = await held(partial(Reply, f"Result {number}"), create)
                job = await Jobs(engine).find(f"Job {number}")
                await page.goto(f"{origin}/jobs/{job.id}")
                await watch("a job's result", answer, ".message", f"Result {number}")

                await page.goto(origin)
                freeze = partial(gateway.send_signal, signal.SIGSTOP)
                await watch("a frozen gateway", freeze, ".state", "Not responding")
                await watch("a gateway that goes on", partial(gateway.send_signal, signal.SIGCONT), ".state", "Running")
                await watch("a killed gateway", gateway.kill, ".state", "Stopped")
    print(f"{'seconds until the page shows':30}{'median':>8}{'most':>8}")
    for name, seconds in delays.items():
        print(f"{name:30}{median(seconds):8.1f}{max(seconds):8.1f}")
    print(f"{rounds} rounds, at a load of {os.getloadavg()[0]:.1f}. The target is {TARGET_SECONDS} seconds.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--truth", action="store_true", help="Measure how soon a page shows a change.")
    arguments = parser.parse_args()
    asyncio.run(truth(arguments.rounds) if arguments.truth else main(arguments.sessions, arguments.rounds))
