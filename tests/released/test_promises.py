import json
import re
import sqlite3
import tarfile
from contextlib import closing

import pytest

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.journal import bad_rows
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
        assert await engine.journal.db.read(bad_rows.find) == []


@pytest.mark.slow
def test_a_released_home_shows_all_that_it_did_and_goes_on(kept, model):
    model.always("ok")
    use_model(kept, model)
    written = json.loads((kept / "written.json").read_text())
    written["listings"]["users list"][0]["accounts"] = ["telegram:1"]  # 0.1.0 did not store who the owner is
    for line, then in written["listings"].items():
        now = json.loads(json.dumps(listing(kept, line)).replace(written["folder"], "FOLDER"))
        assert restricted(now, then) == then, line
    run(kept, "-r Flour -z 'And in April?'")
    request = model.requests[-1]
    assert "Northmill: 100 kg 黑麦" in said(request, "tool") and "taken back" not in said(request)
    assert "Weighs in kilograms." in json.dumps(request) and "flour-report" in json.dumps(request)


@pytest.fixture
def moved(request, tmp_path, model):
    """The home that the test names, with its checkpoints moved to where the workspace now is."""
    with tarfile.open(HOMES / f"{request.param}.tar.xz") as archive:
        archive.extractall(folder := tmp_path / "kept", filter="data")
    use_model(folder, model, checkpoints={"retention_days": 36500})
    root = folder / "home/checkpoints"
    (old,) = (path for path, place in stores(root).items() if place.endswith("/work"))
    old.rename(new := Store.of(root, str(folder / "work")).folder)
    (new / "place").write_text(str(folder / "work"))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("moved", "at_first"),
    [
        ("0.1.0-busy", {"stock.txt": "wheat\n"}),
        ("0.2.0", {"stock.txt": "wheat\n", "old/menu.txt": "buns\n"}),
    ],
    indirect=["moved"],
)
def test_released_checkpoints_roll_back_and_forth(moved, at_first):
    def files():
        work = moved / "work"
        return {str(path.relative_to(work)): path.read_text() for path in work.rglob("*") if path.is_file()}

    before = files()
    run(moved, "checkpoints rollback 2")
    assert files() == at_first | {"flour.txt": before["flour.txt"]}
    run(moved, "checkpoints redo")
    assert files() == before
    run(moved, "checkpoints rollback 1")
    assert files() == at_first


@pytest.mark.slow
@pytest.mark.parametrize("moved", ["0.1.0-busy", "0.2.0"], indirect=True)
def test_released_jobs_run(moved, model):
    model.script("The oven is off.")
    assert "- 5 in the till" in run(moved, "cron run till")
    assert "The oven is off." in run(moved, "cron run oven")


@pytest.mark.slow
@pytest.mark.parametrize("moved", ["0.2.0"], indirect=True)
def test_a_released_snapshot_mends_the_journal_and_its_routine_and_reminder_run(moved, model):
    (moved / "home/state.db").write_bytes(b"damaged" * 1000)
    run(moved, "sessions repair")
    run(moved, "resume")
    (moved / "home/workspace/orders.txt").write_text("5\n6\n")
    assert "Total: 11" in run(moved, "cron run orders") and not model.requests
    assert "Renew the lease." in run(moved, "cron run lease")
