"""Fixtures for every test: a private home, a scripted model, and Famulus in this process or as the real command."""

import gc
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import famulus as package
from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.features.skills import catalog
from famulus.journal import sqlite
from tests.fakes.chat import FakeModel
from tests.fakes.postgres import Postgres, programs
from tests.helpers import Setup

KEPT_VARIABLES = ("PATH", "SSL_CERT_FILE", "TMPDIR")
# Neither Famulus nor a cloud SDK may go looking for this machine's model servers or instance credentials.
NO_LOOKING_AROUND = {"FAMULUS_NO_DISCOVERY": "1", "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Keep the journal of every `setup` in PostgreSQL.")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """More than there are cores, because tests wait for servers and timers, and the slow ones most of all."""
    cores = yield
    return cores + 1 if config.option.markexpr == "not slow" else 2 * cores


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector its walks over thousands of collected tests and all that they import."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A test that was skipped or that failed halfway is not blamed for the rest of its script."""
    report = yield
    if not report.passed and isinstance(fake := (item.funcargs or {}).get("model"), FakeModel):
        fake.allow(unused=True)
    return report


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """Only a power cut would tell the difference. The commands that tests start still wait."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite, "SYNCED", "OFF")
        patch.setattr(sqlite, "UNSYNCED", "OFF")
        patch.setattr(os, "fsync", os.fstat)  # which refuses a bad descriptor too
        yield


@pytest.fixture(scope="session", autouse=True)
def _bundled_skills_are_parsed_once():
    """Their cache is in the home, and each test has a new home."""
    parse, remembered = catalog._parse, cache(catalog._parse)

    def parse_once(path, category, origin, stamp):
        return (remembered if origin == "bundled" else parse)(path, category, origin, stamp)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalog, "_parse", parse_once)
        yield


@pytest.fixture(autouse=True)
def _never_the_real_home(tmp_path, monkeypatch):
    monkeypatch.setenv("FAMULUS_HOME", str(tmp_path / "home"))
    for name, value in NO_LOOKING_AROUND.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def model():
    with FakeModel() as fake:
        yield fake


@pytest.fixture
def setup(tmp_path, model, request):
    """A home whose config.yaml points at `model`, a workspace and an environment. Change them before `engine`."""
    for name in ("home", "user", "work"):
        (tmp_path / name).mkdir(exist_ok=True)
    env = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
    env |= {
        "HOME": str(tmp_path / "user"),
        "FAMULUS_HOME": str(tmp_path / "home"),
        **NO_LOOKING_AROUND,
        "PYTHONPATH": str(Path(package.__file__).parents[1]),
        "LANG": "C.UTF-8",
        "TZ": "UTC",
    }
    setup = Setup(tmp_path / "home", tmp_path / "work", env)
    setup.configure(
        model={
            "provider": "custom",
            "default": "fake-model",
            "base_url": model.url,
            "api_key": "fake",
            "price": {"input": 1, "output": 2},
        }
    )
    if request.config.getoption("--postgres"):
        setup.configure(journal={"url": request.getfixturevalue("postgres").new_database()})
    return setup


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        pytest.skip("needs PostgreSQL's server programs")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def each_database(setup, request):
    """Runs the test on both. Name it before `engine`."""
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else ""
    setup.configure(journal={"url": url})


@pytest.fixture
async def engine(setup):
    """`await setup.apply(engine, ...)` changes its settings."""
    async with open_engine(load_config(setup.home, environ=setup.env), workspace=setup.workspace) as opened:
        yield opened


@pytest.fixture
async def session(engine):
    return await engine.new_session()


@pytest.fixture
def famulus(setup):
    """Runs the real command in the workspace and returns the finished process."""

    def run(*args, stdin="", check=True):
        done = subprocess.run(
            [sys.executable, "-m", "famulus", *map(str, args)],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=setup.workspace,
            env=setup.env,
            timeout=120,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def eval_data():
    if not (folder := os.environ.get("FAMULUS_EVAL_DATA")):
        pytest.skip("needs the public data sets: set FAMULUS_EVAL_DATA")
    return Path(folder)
