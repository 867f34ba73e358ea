"""The scheduler's idle CPU with no jobs and with 500, and how late jobs start. No model is asked."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.core.jobs import Job
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler

IDLE_SECONDS = 15


async def idle_share() -> float:
    await asyncio.sleep(1)
    start = time.process_time()
    await asyncio.sleep(IDLE_SECONDS)
    return (time.process_time() - start) / IDLE_SECONDS


async def main(home: Path) -> None:
    async with open_engine(load_config(home, environ={})) as engine:
        jobs = Jobs(engine)

        async def add(name: str, count: int, schedule: str) -> None:
            task = Job(schedule=jobs.schedule(schedule), prompt="Hello.", no_agent=True)
            await asyncio.gather(*(jobs.adopt(replace(task, id=f"{name}{n}")) for n in range(count)))

        engine.spawn(engine.shared(Scheduler).serve(), "cron")
        print(f"idle with no jobs: {await idle_share():.3%} of a core")
        await add("idle", 500, "every 1h")
        print(f"idle with 500 jobs: {await idle_share():.3%} of a core")
        for count in (1, 500):
            await add(f"due{count}-", count, "3s")
            await asyncio.sleep(6)
            late = [run.started_at - run.due for run in await jobs.store.runs(limit=count)]
            print(f"{count} due at once: median {statistics.median(late):.3f} s late, worst {max(late):.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
