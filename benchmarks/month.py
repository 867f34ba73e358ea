"""The bill for an ordinary month: 30 messages a day in one chat, a daily briefing, two watchers and a weekly report.

The agent's real gateway runs against a fake Telegram and a provider that bills as Anthropic does. Whenever it has
nothing to do, its clocks leap ahead, so whatever it does after a pause or on a schedule is billed too. Linux only.

Hermes and nanobot need `--harness`, a folder with the `peers.py` and `fakes.py` that launch them, and a network
namespace with only loopback. `HERMES_PYTHONPATH` names a folder with Anthropic's SDK, if Hermes lacks it.
"""

import argparse
import random
import socket
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks._month import plan
from benchmarks._month.agents import AGENTS
from benchmarks._month.model import Model
from benchmarks._month.plan import DAY, HOUR, MINUTE, START
from tests.fakes.billing import BillingMessages, Tokens

real_time = time.time


class Month:
    def __init__(self, kind, folder, days, seed):
        self._days, self._seed, self._began = days, seed, real_time()
        self._spoke_at = 0
        self.model = Model(seed)
        self.provider = BillingMessages(self.model.answer, self.now)
        self.agent = self.model.agent = kind(folder, self.provider)

    def now(self):
        return real_time() - self._began

    def play(self):
        (profile := self.agent.home / self.agent.PROFILE).parent.mkdir(exist_ok=True)
        profile.write_text(plan.prose(random.Random(self._seed), 1200))
        events = [(each.at, partial(self._talk, each)) for each in plan.messages(self._days, self._seed)]
        events += [(at, partial(self._change, *change)) for at, *change in plan.changes(self._days, self._seed)]
        events += [(MINUTE, self._set_up)]
        events += [(day * DAY, partial(self._close, day)) for day in range(1, self._days + 1)]
        with ExitStack() as stack:
            for part in (self.provider, self.agent.telegram, patch.object(time, "time", lambda: START + self.now())):
                stack.enter_context(part)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.settimeout(60)
            self.agent.before_leap(time.time())
            self._pid = self.agent.start(str(listener.getsockname()[1]), str(time.time()))
            stack.callback(self.agent.stop)
            self._clock = stack.enter_context(listener.accept()[0])
            self._began = real_time()
            while not any("getupdates" in str(each).lower() for each in self.agent.telegram.calls):
                assert self.now() < 3 * MINUTE, "the gateway did not start"
                time.sleep(0.1)
            for at, act in sorted(events, key=lambda event: event[0]):
                self._pass_time_until(at)
                act()

    def _page(self, watcher):
        return self.agent.workspace / f"{watcher.name}.txt"

    def _change(self, watcher, text):
        if self._page(watcher).exists():
            self.model.unreported.add(watcher)
        self._page(watcher).write_text(text)

    def _set_up(self):
        for job in plan.JOBS:
            self._exchange(f"Please set up the {job.name}.", [self.agent.schedule(job)], f"The {job.name} is set up")
        for watcher in plan.WATCHERS:
            call = self.agent.watch(watcher, self._page(watcher))
            self._exchange(f"Please keep an eye on the {watcher.name}.", [call], f"I am watching the {watcher.name}")

    def _talk(self, exchange):
        self._exchange(exchange.request, list(map(self.model.printing, exchange.results)), exchange.reply)

    def _exchange(self, request, calls, reply):
        self.model.expect(request, calls, reply)
        seen, opening, deadline = len(self.agent.shown()), reply[:15].split(".")[0], time.monotonic() + 180
        self.agent.say(request)
        self._settle()
        while self.model.steps or not any(opening in text for text in self.agent.shown()[seen:]):
            assert time.monotonic() < deadline, f"no reply to {request!r}: {self.agent.shown()[-2:]}"
            self._leap(0.25)
        self._spoke_at = self.now()

    def _close(self, day):
        print(f"Day {day}: ${sum(used.dollars for *_, used in self.provider.bill):.2f} so far", file=sys.stderr)

    def _pass_time_until(self, end):
        """It stops every twenty minutes, just after jobs are due, and every five in the hour after a message."""
        while (now := self.now()) < end:
            step = 5 * MINUTE if now < self._spoke_at + HOUR else 20 * MINUTE
            self._leap(min(end, (now // step + 1) * step + 5) - now)

    def _leap(self, seconds):
        self.agent.before_leap(time.time() + seconds)
        self._began -= seconds
        self._clock.sendall(f"{seconds}\n".encode())
        assert self._clock.recv(1), "the gateway has ended"
        self._settle()

    def _settle(self):
        """Until neither the agent nor the fakes have had anything to run for a few looks in a row."""
        quiet = 0
        while quiet < 3:
            quiet = 0 if _is_running(self._pid) or _is_running("self", children=False) else quiet + 1
            time.sleep(0.003 if quiet else 0.02)


def _is_running(pid, children=True):
    """Whether any thread but the caller's is at work, or waiting for a core or the disk."""
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                state = (thread / "stat").read_bytes().rpartition(b") ")[2][:1]
                if state in (b"R", b"D") and int(thread.name) != threading.get_native_id():
                    return True
                if children and any(map(_is_running, (thread / "children").read_text().split())):
                    return True
    return False


def report(month):
    totals, counts = defaultdict(Tokens), Counter()
    for _, heading, used in month.provider.bill:
        for row in (heading, "total"):
            totals[row] += used
            counts[row] += 1
    print("Thousands of tokens  Requests    Plain     Read Write 5m Write 1h   Output  Dollars")
    for row, used in sorted(totals.items(), key=lambda pair: (pair[0] == "total", pair[0])):
        thousands = "".join(f"{tokens / 1000:9,.0f}" for tokens in vars(used).values())
        print(f"{row:20}{counts[row]:9}{thousands}{used.dollars:9.2f}")
    print("Runs and changes reported:", dict(sorted(Counter(month.model.runs).items())))
    for fault in month.model.faults:
        print(fault)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", choices=AGENTS, default="famulus")
    parser.add_argument("--harness", help="the folder that launches the peers")
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the agent's home and logs")
    options = parser.parse_args()
    if options.harness:
        sys.path.append(options.harness)
    elif options.agent != "famulus":
        parser.error(f"{options.agent} needs --harness")
    with tempfile.TemporaryDirectory() as temporary:
        (folder := options.keep or Path(temporary)).mkdir(exist_ok=not options.keep)
        month = Month(AGENTS[options.agent], folder.resolve(), options.days, options.seed)
        try:
            month.play()
        finally:
            report(month)
    sys.exit(bool(month.model.faults))
