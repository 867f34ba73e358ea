import logging
import stat

import pytest

from famulus.app import logs
from famulus.core.config import Config
from famulus.core.home import Home

log = logging.getLogger("famulus.example")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    config = Config(Home(tmp_path), env={"MY_API_KEY": "correct-horse-battery"}, private=frozenset({"MY_API_KEY"}))
    logs.start_logging(config)
    logs.start_logging(config, "gateway")
    yield config.home.logs
    logging.captureWarnings(False)


def test_logs_are_redacted_and_private(folder):
    log.info("routine")
    log.error("failed", exc_info=ValueError("with correct-horse-battery"))
    everything, errors = (folder / "gateway.log").read_text(), (folder / "errors.log").read_text()
    assert "routine" in everything and "routine" not in errors and errors.count("failed") == 1
    assert "ValueError" in errors and "correct-horse" not in everything + errors
    assert {(path.name, stat.S_IMODE(path.stat().st_mode)) for path in folder.iterdir()} == {
        ("gateway.log", 0o600),
        ("errors.log", 0o600),
    }


def test_logs_rotate(folder, monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 10)
    for number in range(6):
        log.info("record %d", number)
    assert [path.read_text()[-9:-1] for path in sorted(folder.glob("*.log.*"))] == ["record 5", "record 4", "record 3"]
