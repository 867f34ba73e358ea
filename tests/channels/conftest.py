import pytest

from famulus.gateway import limits
from tests.gateway.fork_server import open_nursery


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(limits, "FIRST_PAUSE", 0.02)


@pytest.fixture(scope="session")
def fork_server():
    with open_nursery() as opened:
        yield opened
