"""The time to load each page of the dashboard from a large home, beside the same page from a nearly empty one.

    python -m benchmarks dashboard --sessions 10000

Each session has two turns, a command and three model requests, spread over 90 days. One more has 500 turns, and there
are 50 jobs. Times are medians over loopback HTTP. CPU covers the server and the client, and is less upset by load.
"""

import argparse
import asyncio
import tempfile
import time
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

PAGES = (
    *("/", "/chat", "/chat/long", "/history", "/history?page=200", "/history?q=disk+report", "/activity", "/memory"),
    *("/skills", "/skills/research", "/jobs", "/usage", "/usage?days=90", "/pairing", "/settings", "/logs"),
)
ANSWER = "The **disk** is 61% full.\n\n- `/var/log` holds 12 GB\n- old backups hold 30 GB\n\nShall I write a report?"
TARGET_MS = 300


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.sessions, arguments.rounds))
