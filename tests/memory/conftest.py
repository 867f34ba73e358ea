from functools import partial

import pytest

from famulus.features.memory.store import Memory
from tests.helpers import use


@pytest.fixture
def notes(setup):
    (setup.home / "memories").mkdir(exist_ok=True)
    return setup.home / "memories" / "MEMORY.md"


@pytest.fixture
def memory(engine):
    return Memory(engine.config, engine.journal)


@pytest.fixture
def call(session, model):
    return partial(use, session, model, "memory")
