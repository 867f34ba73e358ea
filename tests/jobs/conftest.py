from datetime import datetime

import pytest

from famulus.core.people import Address
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler


class Clock:
    def __init__(self, scheduler):
        self._scheduler = scheduler
        self.now = datetime.fromisoformat("2031-03-04T07:10Z").timestamp()  # a Tuesday

    def __call__(self):
        return self.now

    async def pass_(self, **time):
        """Move on, and carry out what is then due."""
        self.now += time.get("minutes", 0) * 60 + time.get("days", 0) * 86400
        return await self._scheduler.tick()


@pytest.fixture
def setup(setup):
    """Telegram counts as set up, so that it can be a target. Nothing connects to it."""
    setup.env |= {
        "TELEGRAM_BOT_TOKEN": "123456:not-a-real-token",
        "TELEGRAM_HOME_CHANNEL": "1",
        "TELEGRAM_ALLOWED_USERS": "1,2",
    }
    setup.configure(agent={"api_max_retries": 0}, platforms={"telegram": {"base_url": "http://127.0.0.1:9"}})
    return setup


@pytest.fixture
def clock(engine):
    scheduler = engine.shared(Scheduler)
    scheduler.clock = Clock(scheduler)
    return scheduler.clock


@pytest.fixture
def jobs(engine, clock):
    """The owner's, from their own chat."""
    return Jobs(engine, chat=Address("telegram", "1"))


@pytest.fixture
def sent(engine):
    async def queued():
        return [(str(d.message.to), d.message.text) for d in await engine.journal.outbox.undelivered(0)]

    return queued


@pytest.fixture
def script(setup):
    def write(text, name="job.sh"):
        (setup.home / "scripts").mkdir(exist_ok=True)
        (setup.home / "scripts" / name).write_text(text)
        return name

    return write
