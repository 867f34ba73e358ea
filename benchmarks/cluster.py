"""Many conversations on one worker and on two, against a real PostgreSQL that syncs to disk.

python -m benchmarks cluster [--conversations 1000]    # Linux only: it reads /proc

This process stands in for the gateway and the model. Each conversation has two turns, and `--at-once` of them are
under way at a time. A turn's latency runs from submitting its input to reading its end.
"""

import argparse
import asyncio
import math
import os
import statistics
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from famulus.app.compose import open_engine
from famulus.core.entries import Input
from famulus.core.people import Address
from tests.cluster.running import Workers
from tests.fakes.chat import FakeModel, Reply
from tests.fakes.postgres import Postgres, query
from tests.helpers import Setup, eventually

TURNS, QUIET_TURNS = 2, 20
LOCK_IS_HELD = "SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"


def cpu_seconds(*pids):
    """With that of their children that have ended."""
    ticks = 0
    for pid in pids:
        with suppress(FileNotFoundError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def counters(server, url, workers):
    postmaster = (server.folder / "data" / "postmaster.pid").read_text().split()[0]
    backends = [pid for (pid,) in query(url, "SELECT pid FROM pg_stat_activity")]
    ((commits, log),) = query(url, "SELECT pg_current_xact_id()::text::bigint, (pg_current_wal_lsn() - '0/0')::bigint")
    return {
        "Workers' CPU, ms a turn": 1000 * cpu_seconds(*(process.pid for process in workers)),
        "PostgreSQL's CPU, ms a turn": 1000 * cpu_seconds(postmaster, *backends),
        "Sender's and model's CPU, ms a turn": 1000 * time.process_time(),
        "Transaction ids a turn": commits,
        "Write-ahead log, kB a turn": log / 1000,
    }


async def converse(engine, number, turns, latencies):
    session = await engine.new_session(source="telegram")
    for turn in range(turns):
        began = time.monotonic()
        end = await session.run(Input(f"Message {turn}.", reply_to=Address("telegram", str(number))))
        assert end.status == "done", end
        latencies.append(time.monotonic() - began)


async def seconds_to_take_over(engine, workers, model):
    """With the default lease."""
    model.requests.clear()
    model.script(Reply(hold=threading.Event()))
    session = await engine.new_session(source="api")
    input_id = await session.submit("Go on.")
    await eventually(lambda: model.requests)
    (await workers.running(session)).kill()
    began = time.monotonic()
    await session.result(input_id)
    return time.monotonic() - began


async def sample_lock(db, samples):
    while True:
        samples.append(await db.read(lambda tx: tx.value(LOCK_IS_HELD)))
        await asyncio.sleep(0.1)


async def measure(folder, server, model, count, options):
    env = {**os.environ, "FAMULUS_HOME": str(folder / "home"), "PYTHONPATH": str(Path("src").resolve())}
    setup, url = Setup(folder / "home", folder, env), server.new_database()
    setup.home.mkdir()
    endpoint = {"provider": "custom", "default": model.MODEL, "base_url": model.url, "api_key": "fake"}
    setup.configure(model=endpoint | {"price": {"input": 0.01, "output": 0.01}}, journal={"url": url})
    with Workers(setup) as workers:
        processes = await workers.start(count)
        async with open_engine(setup.config(), resident=True, runs_turns=False) as engine:
            model.always("Noted.")
            await asyncio.gather(*(converse(engine, number, 1, []) for number in range(10)))  # warms the workers up
            await converse(engine, 0, QUIET_TURNS, quiet := [])

            model.respond = lambda body: Reply("Noted, with thanks.", delay=options.model_seconds)
            numbers, latencies, held = iter(range(options.conversations)), [], []

            async def lane():
                for number in numbers:
                    await converse(engine, number, TURNS, latencies)
                    for kept in (model.requests, model.raw, model.headers):
                        kept.clear()

            before, began = counters(server, url, processes), time.monotonic()
            sampling = engine.spawn(sample_lock(engine.journal.db, held), "sampling")
            await asyncio.gather(*(lane() for _ in range(options.at_once)))
            sampling.cancel()
            seconds, after = time.monotonic() - began, counters(server, url, processes)
            ((connections,),) = query(url, "SELECT COUNT(*) FROM pg_stat_activity WHERE application_name = 'famulus'")
            takeover = await seconds_to_take_over(engine, workers, model) if count > 1 else math.nan
    ((ended,),) = query(url, "SELECT COUNT(*) FROM outbox")
    assert ended == 10 + QUIET_TURNS + len(latencies), "a reply was lost or repeated"
    return {
        "Turns a second": len(latencies) / seconds,
        "Latency, median ms": 1000 * statistics.median(latencies),
        "Latency, 95th percentile ms": 1000 * statistics.quantiles(latencies, n=20)[-1],
        "Latency when idle with an instant model, ms": 1000 * statistics.median(quiet),
        **{name: (after[name] - before[name]) / len(latencies) for name in after},
        "Write lock held, % of the time": 100 * statistics.mean(held),
        "Connections": connections,
        "From killing a worker to its turn's end, s": takeover,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--at-once", type=int, default=200)
    parser.add_argument("--model-seconds", type=float, default=1.0)
    options, columns = parser.parse_args(), []
    sys.setswitchinterval(0.0005)  # the model's threads must not starve the journal's writer
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as folder, Postgres(fsync=True) as server, FakeModel() as model:
            columns.append(asyncio.run(measure(Path(folder), server, model, count, options)))
    print(f"{vars(options)}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| | One worker | Two workers |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]:,.1f} | {columns[1][name]:,.1f} |".replace("nan", "-"))


if __name__ == "__main__":
    main()
