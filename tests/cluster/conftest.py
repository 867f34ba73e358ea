import pytest

from famulus.app.compose import open_engine
from tests.cluster.running import Workers
from tests.gateway.conftest import telegram  # noqa: F401


@pytest.fixture
def url(setup, postgres):
    """Of a new database, which `setup` uses."""
    setup.configure(journal={"url": (url := postgres.new_database()), "lease_seconds": 3})
    return url


@pytest.fixture
def workers(setup, url):
    with Workers(setup) as started:
        yield started


@pytest.fixture
async def front(setup, url):
    """An engine that leaves turns to workers, as the gateway's does."""
    async with open_engine(setup.config(), resident=True, runs_turns=False) as engine:
        yield engine
