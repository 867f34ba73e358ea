"""A year alone on a fake clock: 100 messages a day and ten jobs, with outages, kills, wrong clocks and full disks.

The engine, the scheduler, the journal's SQL, retention and snapshots are real. The model and the chat are played in
this process. A kill stops all writes at a random one and drops the engine, and a full disk refuses every write.
"""

import argparse
import asyncio
import gc
import itertools
import json
import logging
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from benchmarks._fake_time import FakeTimeLoop, UnthreadedDatabase
from famulus import Input, ToolContext, tool
from famulus.app.compose import build_registry, open_engine
from famulus.core.errors import ModelError, StorageError
from famulus.core.messages import AssistantMessage, ToolCall, UserMessage
from famulus.core.model import Completed, Fit, Price, Usage
from famulus.core.people import Address
from famulus.engine import tokens
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.features.retention import files, sweeping
from famulus.features.snapshots import taking
from famulus.features.snapshots.watching import Watcher
from famulus.gateway.recovery import resume_sessions
from famulus.journal import journal
from tests.helpers import Setup

MINUTE, HOUR, DAY = 60, 3600, 86400
START = 2_082_758_400  # 2036-01-01, so that a file that the real clock has stamped can be told apart
CHAT = Address("telegram", "1")
PRICE = Price(3, 15, cached_input=0.3)
SCHEDULES = [
    "every 5m",
    "every 1h",
    "every 6h",
    *(f"0 {hour} * * *" for hour in (6, 8, 12, 18)),
    "0 9 * * 1",
    "0 9 1 * *",
]
LOOP_SHARE = 0.004
TROUBLES = {"outage": 0.5, "kill": 1, "clock jump": 0.15, "full disk": 0.15}
"""How often a day."""


@tool("probe", effect="read")
async def look(ctx: ToolContext, page: int, size: int = 300) -> str:
    """Read a page."""
    return f"Line of page {page}.\n" * (size // 20)


class Provider:
    """Both the catalogue and its one model."""

    id = "fake:model"

    def __init__(self, chance, loop_share):
        self.down_until, self.loops, self._loop_share = 0, 0, loop_share
        self._chance, self._numbers, self._looping = chance, itertools.count(), set()

    def get(self, choice="", *, task=""):
        return self

    async def window(self, model_id):
        return 32_000

    async def price(self, model_id):
        return PRICE

    async def fit(self, model_id):
        return Fit()

    async def stream(self, request):
        await asyncio.sleep(self._chance.uniform(1, 8))
        if time.monotonic() < self.down_until:
            raise ModelError(self._chance.choice(("outage", "rate")), "The provider is having trouble (503).")
        size, (message, output) = tokens.of_request(request), self._reply(request)
        yield Completed(message, Usage(size, min(output, request.max_tokens or output), size * 9 // 10))

    def _reply(self, request):
        if not request.cache_key or request.tool_choice == "none":
            return AssistantMessage("Nothing of note.", model=self.id), 50
        is_new = isinstance(request.messages[-1], UserMessage)
        if is_new:
            self._looping.discard(request.cache_key)
            if self._chance.random() < self._loop_share:
                self._looping.add(request.cache_key)
                self.loops += 1
        is_looping = request.cache_key in self._looping
        if is_looping or (is_new and self._chance.random() < 0.1):
            number, size = next(self._numbers), 100_000 if self._chance.random() < 0.1 else 300
            call = ToolCall(f"call_{number}", "look", json.dumps({"page": number, "size": size}))
            return AssistantMessage("", (call,), model=self.id), 12_000 if is_looping else 50
        asked = next(message.text for message in reversed(request.messages) if isinstance(message, UserMessage))
        is_silent = asked == "Job every 5m" and self._chance.random() < 0.98
        return AssistantMessage("[SILENT]" if is_silent else f"About {asked} " + "So it is. " * 30, model=self.id), 100


class Year:
    def __init__(self, folder, days, seed, trouble):
        self.days, self.chance, self.counts = days, random.Random(seed), Counter()
        self.provider, self.trouble = Provider(random.Random(seed), LOOP_SHARE * trouble), trouble
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TZ": "UTC", "FAMULUS_NO_DISCOVERY": "1"}
        env |= {"TELEGRAM_BOT_TOKEN": "123456:not-a-real-token", "TELEGRAM_HOME_CHANNEL": "1"}  # nothing connects
        self.setup = Setup(folder / "home", folder / "work", env)
        for path in (self.setup.home, self.setup.workspace):
            path.mkdir()
        unused = ["web", "browser", "tts", "stt", "image_gen"]
        self.setup.configure(agent={"disabled_toolsets": unused}, terminal={"sandbox": "off"}, timezone="UTC")
        self.registry = build_registry(self.setup.config())
        self.registry.add(look)
        self.engine, self.full_until, self.commits_left = None, 0, float("inf")
        self.killed, self.reported = asyncio.Event(), 0
        self.messages, self.reminders, self.heard = [], set(), set()

    async def play(self):
        def pack(*paths, pack=taking._pack):
            pack(*paths)
            self._measure_home()  # at its largest, with the new snapshot both plain and packed

        with patch.object(taking, "_pack", pack):
            return await self._play()

    async def _play(self):
        living = asyncio.create_task(self._live())
        await self._retry(self._set_up)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._often(100, self._write_message))
            group.create_task(self._often(3, self._set_reminder))
            for kind, rate in TROUBLES.items():
                group.create_task(self._often(rate * self.trouble, lambda kind=kind: self._trouble(kind)))
        self.commits_left = float("inf")
        await asyncio.sleep(max(self.provider.down_until, self.full_until) - time.monotonic())
        await asyncio.sleep(2 * HOUR)  # for the last reminders
        for _ in range(24 * 60):  # what a limit holds goes on at midnight
            if not await self._retry(lambda: self.engine.journal.inbox.sessions_with_work()):
                break
            await asyncio.sleep(MINUTE + 1)
        await asyncio.sleep(MINUTE)
        findings = await self._retry(self._findings)
        living.cancel()
        await asyncio.wait([living])
        return findings

    async def _often(self, times_a_day, act):
        while (pause := self.chance.expovariate(times_a_day / DAY)) + time.monotonic() < self.days * DAY:
            await asyncio.sleep(pause)
            await act()
        await asyncio.sleep(self.days * DAY - time.monotonic())

    async def _retry(self, act):
        """As a platform does with a message that was not acknowledged."""
        while True:
            with suppress(StorageError):
                if self.engine:
                    return await act()
            await asyncio.sleep(MINUTE)

    async def _set_up(self):
        await self.engine.new_session(id="chat", source="telegram")
        jobs = Jobs(self.engine, chat=CHAT)
        for schedule in SCHEDULES:
            await jobs.create(schedule, prompt=f"Job {schedule}")
        await jobs.create("0 7 * * *", prompt="Take the pills.", no_agent=True)

    async def _write_message(self):
        async def send():
            session = await self.engine.session("chat")
            return await session.submit(Input(text, attended=True, reply_to=CHAT), key=text)

        text = f"message {len(self.messages)}."
        self.messages.append(await self._retry(send))

    async def _set_reminder(self):
        name, schedule = f"reminder {len(self.reminders)}.", f"{self.chance.randint(5, 90)}m"
        await self._retry(lambda: Jobs(self.engine, chat=CHAT).create(schedule, name=name, prompt=name))
        self.reminders.add(name)

    async def _trouble(self, kind):
        self.counts[kind] += 1
        loop, length = asyncio.get_running_loop(), MINUTE * 2 ** self.chance.uniform(0, 10) / self.trouble
        if kind == "outage":
            self.provider.down_until = loop.time() + length
        elif kind == "full disk":
            self.full_until = loop.time() + length / 4
        elif kind == "kill":
            self.commits_left = self.chance.randint(0, 30)
        else:
            leap = self.chance.choice((365 * DAY, -365 * DAY, DAY, -HOUR))
            loop.wall += leap
            await asyncio.sleep(self.chance.uniform(30, 120))
            loop.wall -= leap

    async def _live(self):
        while True:
            async with open_engine(
                self.setup.config(), workspace=self.setup.workspace, registry=self.registry
            ) as engine:
                engine.models = self.provider
                self._meddle_with(engine.journal.db)
                for service in (engine.shared(Scheduler).serve, lambda: resume_sessions(engine), self._keep_house):
                    engine.spawn(self._supervised(service), "service")
                self.engine = engine
                await self.killed.wait()
                self.engine = None
            await asyncio.sleep(self.chance.uniform(5, 10 * MINUTE))
            self.killed.clear()

    def _meddle_with(self, db):
        write, loop = db.write, asyncio.get_running_loop()

        def meddled(work, **options):
            self.commits_left -= 1
            if self.commits_left < 0:
                self.commits_left = float("inf")
                self.killed.set()
            if self.killed.is_set() or loop.time() < self.full_until:
                (refused := loop.create_future()).set_exception(StorageError("The disk is full."))
                return refused
            return write(work, **options)

        db.write = meddled

    async def _supervised(self, service):
        while True:
            with suppress(StorageError):
                await service()
            await asyncio.sleep(15)

    async def _keep_house(self):
        while True:
            await asyncio.sleep(HOUR)
            engine, now = self.engine, START + time.monotonic()
            await self._deliver()
            for path in engine.config.home.files.rglob("*.txt"):
                if path.stat().st_mtime < START:
                    os.utime(path, (now, now))
            await sweeping.sweep(engine, now)
            # Each look reads the whole journal. The last three days make the snapshots as large as daily ones would be.
            if (day := time.monotonic() // DAY) % 30 == 0 or day >= self.days - 3:
                await engine.shared(Watcher).look(now)
            self._measure_home()
            if day % 30 == 0 and day > self.reported:
                self.reported = day
                print(f"Day {day:.0f}, after {time.process_time():.0f} s of CPU: {dict(self.counts)}", file=sys.stderr)

    def _measure_home(self):
        self.counts["largest home"] = max(self.counts["largest home"], files.size_of(self.setup.home))

    async def _deliver(self):
        def work(tx):
            return tx.rows("UPDATE outbox SET state = 'sent' WHERE state = 'pending' RETURNING body")

        for (body,) in await self.engine.journal.db.write(work):
            text = json.loads(body)["text"]
            if not re.search("keeps trying|waits until", text):
                self.heard.update(re.findall(r"reminder \d+\.", text))
            self.counts["deliveries"] += 1

    async def _findings(self):
        def read(tx):
            ends = dict(tx.rows("SELECT inputs.id, entries.body FROM inputs JOIN entries ON seq = outcome"))
            days = tx.rows(f"SELECT SUM(charge) FROM spending GROUP BY CAST(at / {DAY} AS INTEGER)")
            said = tx.value("SELECT COUNT(*) FROM entries WHERE kind = 'user' AND body LIKE '%\"text\":\"message %'")
            return ends, [dollars for (dollars,) in days], tx.value("SELECT COUNT(*) FROM spending"), said

        await self._deliver()
        ends, days, requests, said = await self.engine.journal.db.read(read)
        outcomes = Counter(_outcome(json.loads(ends[id])) if id in ends else "lost" for id in self.messages)
        jobs = [job for job in await Jobs(self.engine).all() if job.prompt not in self.reminders]
        limit = self.engine.config.settings.spend_limit.day
        return {
            **self.counts,
            "loops": self.provider.loops,
            "requests": requests,
            "messages answered": outcomes["done"],
            "messages reported": {why: count for why, count in outcomes.items() if why not in ("done", "lost")},
            "reminders": len(self.reminders),
            "dearest day": round(max(days), 2),
            "days at the limit": sum(dollars > limit * 0.95 for dollars in days),
            "faults": {
                "messages lost": outcomes["lost"],
                "messages refused at the day's limit": outcomes["day's limit"],
                "messages not kept": len(self.messages) - said,
                "reminders lost": len(self.reminders - self.heard),
                "jobs paused": sum(job.state == "paused" for job in jobs),
                "jobs astray": sum(abs((job.next_run_at or 0) - time.time()) > _longest_pause(job) for job in jobs),
                "days over the limit": sum(dollars > limit + PRICE.cost(Usage(0, 32_000)) for dollars in days),
                "gigabytes": self.counts["largest home"] // 10**9,
            },
        }


def _outcome(end):
    """`done`, or the reason that the person was given."""
    return "day's limit" if "limit for today" in end["text"] else end.get("fault") or end["status"]


def _longest_pause(job):
    return 2 * job.schedule.every or 32 * DAY


def play(days, seed, trouble):
    loop, memory = FakeTimeLoop(START), "/dev/shm" if Path("/dev/shm").is_dir() else None  # commits need not last
    logging.disable(logging.CRITICAL)
    gc.set_threshold(50_000, 20, 20)
    with (
        tempfile.TemporaryDirectory(dir=memory) as folder,
        loop.as_system_clock(),
        patch.object(journal, "SqliteDatabase", UnthreadedDatabase),
        asyncio.Runner(loop_factory=lambda: loop) as runner,
    ):
        return runner.run(Year(Path(folder), days, seed, trouble).play())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=365)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trouble", type=float, default=1, help="multiplies how often things go wrong")
    options = parser.parse_args()
    findings = play(options.days, options.seed, options.trouble)
    print(json.dumps(findings, indent=1))
    sys.exit(any(findings["faults"].values()))
