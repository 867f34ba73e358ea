import json
import re
import sqlite3
import tarfile
from contextlib import closing

import pytest

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.safety.checkpoints.store import Store, stores
from tests.helpers import said
from tests.released.keep_home import HOMES, listing, run, use_model
from tests.released.surface import RECORD, surface


def test_all_that_was_public_still_is():
    recorded, now = set(RECORD.read_text().splitlines()), surface()
    gone = {line for line in recorded - now if re.sub(r"\(\d+: (\w+)\)", r"(\1=)", line) not in now}
    assert not gone, "a release offered these"
    assert not now - recorded, "if these are meant to be public for good, run: python -m tests.released.surface"


@pytest.fixture(params=sorted(HOMES.glob("*.tar.xz")), ids=lambda archive: archive.name)
def kept(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "kept", filter="data")
    return tmp_path / "kept"


def restricted(now, then):
    """`now` without the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: restricted(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(restricted, now, then))
    return now


async def test_every_entry_of_a_released_home_can_be_read(kept):
    with closing(sqlite3.connect(kept / "home/state.db")) as database:
        stored = database.execute("SELECT session, count(*) FROM entries GROUP BY session").fetchall()
    async with open_engine(load_config(kept / "home", environ={})) as engine:
        assert stored and [(id, len(await engine.journal.entries.after(id, 0))) for id, _ in stored] == stored


@pytest.mark.slow
def test_a_released_home_shows_all_that_it_did_and_goes_on(kept, model):
    model.always("ok")
    use_model(kept, model)
    written = json.loads((kept / "written.json").read_text())
    written["listings"]["users list"][0]["accounts"] = ["telegram:1"]  # the upgrade stores who the owner is
    for line, then in written["listings"].items():
        now = json.loads(json.dumps(listing(kept, line)).replace(written["folder"], "FOLDER"))
        assert restricted(now, then) == then, line
    run(kept, "-r Flour -z 'And in April?'")
    request = model.requests[-1]
    assert "Northmill: 100 kg 黑麦" in said(request, "tool") and "taken back" not in said(request)
    assert "Weighs in kilograms." in json.dumps(request) and "flour-report" in json.dumps(request)


@pytest.fixture
def busy(tmp_path, model):
    """0.1.0's second home, with its checkpoints moved to where the workspace now is."""
    with tarfile.open(HOMES / "0.1.0-busy.tar.xz") as archive:
        archive.extractall(folder := tmp_path / "kept", filter="data")
    use_model(folder, model, checkpoints={"retention_days": 36500})
    root = folder / "home/checkpoints"
    (old,) = (path for path, place in stores(root).items() if place.endswith("/work"))
    old.rename(new := Store.of(root, str(folder / "work")).folder)
    (new / "place").write_text(str(folder / "work"))
    return folder


@pytest.mark.slow
def test_released_checkpoints_roll_back_and_forth(busy):
    def files():
        return {path.name: path.read_text() for path in (busy / "work").iterdir()}

    before = files()
    run(busy, "checkpoints rollback 2")
    assert files() == {"flour.txt": before["flour.txt"], "stock.txt": "wheat\n"}
    run(busy, "checkpoints redo")
    assert files() == before
    run(busy, "checkpoints rollback 1")
    assert files() == {"stock.txt": "wheat\n"}


@pytest.mark.slow
def test_released_jobs_run(busy, model):
    model.script("The oven is off.")
    assert "- 5 in the till" in run(busy, "cron run till")
    assert "The oven is off." in run(busy, "cron run oven")
