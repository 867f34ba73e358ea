from contextlib import ExitStack
from dataclasses import replace

import msgspec
import pytest

from famulus.core.config import Config
from famulus.core.home import Home
from famulus.core.settings import Settings
from famulus.models import clouds, resilient
from famulus.models.catalog import Catalog
from tests.cli.test_repl import Terminal
from tests.fakes.chat import FakeModel
from tests.fakes.protocols import FAKES


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(resilient, "FIRST_DELAY", 0)


@pytest.fixture(autouse=True)
def no_ambient_aws_credentials(monkeypatch):
    """AWS's search for credentials ends at the cloud's metadata address, which no test may contact."""
    monkeypatch.setattr(clouds, "_aws_profile", lambda name: pytest.fail("give this test its own AWS credentials"))


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def chat(serve):
    return serve(FakeModel())


@pytest.fixture
def internet(serve, tmp_path):
    """Puts fakes at real hosts' names, and gives the variables that lead there."""
    pytest.importorskip("cryptography")
    from tests.fakes.internet import Internet

    return lambda hosts: serve(Internet(tmp_path, hosts)).env


@pytest.fixture
def terminal(setup, serve):
    """Starts the real command at a terminal, with more variables."""
    return lambda *arguments, **env: serve(Terminal(replace(setup, env=setup.env | env), *arguments))


@pytest.fixture
def configure(tmp_path):
    def configure(env=None, **settings):
        return Config(Home(tmp_path / "home"), msgspec.convert(settings, Settings), env or {})

    return configure


@pytest.fixture
async def connect(configure):
    """Makes a catalog, as a new process would, whose main model is at the given fake."""
    made = []

    def connect(fake=None, model=(), providers=(), **settings):
        protocol = next((name for name, kind in FAKES.items() if type(fake) is kind), "")
        if protocol == "bedrock_converse":
            pytest.importorskip("botocore", reason="needs the bedrock extra")
        main = {"default": fake.MODEL, "base_url": fake.url, "api_mode": protocol} if fake else {}
        main |= {"api_key": "token"} if protocol == "bedrock_converse" else {}
        made.append(Catalog(configure(model=main | dict(model), **settings), dict(providers)))
        return made[-1]

    yield connect
    for catalog in made:
        await catalog.aclose()
