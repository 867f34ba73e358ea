import asyncio
import random
import time

import pytest

from famulus.core.errors import StorageError
from famulus.core.people import OWNER_HOME
from famulus.features.snapshots import damage, repair, taking
from famulus.features.snapshots.watching import Watcher
from famulus.journal.entries import LOST
from tests.gateway.running import gateway_here, gateway_process
from tests.helpers import eventually, said, use
from tests.storage.helpers import exported, import_history

PAGE, DAY = 4096, 86400


def overwrite(file, offset, data):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(data)


def in_a_message(file):
    return file.read_bytes().index(b'"text":"word-2-4')


HARM = {
    "emptied": lambda file: file.write_bytes(b""),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 3]),
    "no header": lambda file: overwrite(file, 0, bytes(100)),
    "a bad page": lambda file: overwrite(file, in_a_message(file) // PAGE * PAGE, b"\xaa" * PAGE),
    "a byte that is not UTF-8": lambda file: overwrite(file, in_a_message(file) + 20, b"\xff"),
    "a byte that breaks the JSON": lambda file: overwrite(file, in_a_message(file) + 6, b"x"),
    "deleted": lambda file: file.unlink(),
}


@pytest.mark.parametrize("harm", HARM)
def test_damage_is_reported_and_a_snapshot_makes_it_good(setup, cli, harm):
    import_history(cli, size=600)
    before, home = exported(cli), setup.config().home
    taking.take(home, time.time(), keep=3)
    HARM[harm](home.database)

    (finding,) = [row for row in cli("doctor", "--offline", "--json", code=1) if row["check"] == "journal"]
    assert "sessions repair" in finding["fix"] and "is damaged" in cli("status")
    assert "damaged" in cli("sessions", "repair", "--check-only", code=1)
    assert "The journal is sound." in cli("sessions", "repair")

    assert exported(cli) == before and cli("sessions", "search", "--json", "word-2-4")
    assert not [row for row in cli("doctor", "--offline", "--json") if row["check"] == "journal"]
    assert cli("status", "--json")["paused"] == ("byte" not in harm and harm != "a bad page")


def test_without_a_snapshot_all_but_the_bad_page_is_saved(setup, cli, model):
    import_history(cli, size=600)
    before, database = exported(cli), setup.home / "state.db"
    HARM["a bad page"](database)
    harmed = database.read_bytes()
    assert "damaged" in cli("backup", code=1)
    cli("sessions", "repair")
    after = exported(cli)
    assert set(after) < set(before) and len(after) >= len(before) - 7
    assert [file.read_bytes() for file in setup.home.glob("backups/damaged-*/state.db")] == [harmed]


@pytest.mark.slow
def test_any_page_may_be_lost(setup, cli):
    import_history(cli, size=600)
    before, home, rng = exported(cli), setup.config().home, random.Random(7)
    taking.take(home, time.time(), keep=3)
    sound = home.database.read_bytes()
    for page in range(0, len(sound) // PAGE, 7):
        (home.root / "state.db-mark").unlink()
        home.database.write_bytes(sound)
        overwrite(home.database, page * PAGE, rng.randbytes(PAGE))
        cli("sessions", "repair")
        assert exported(cli) == before, page


def test_a_lost_write_ahead_log_is_noticed(setup, cli):
    import_history(cli, sessions=1, size=10)
    without_its_log = (database := setup.home / "state.db").read_bytes()
    cli("sessions", "rename", "s0", "Later")
    database.write_bytes(without_its_log)
    assert "lost its latest changes" in cli("doctor", "--offline", code=1)
    assert "paused" in cli("sessions", "repair") and len(exported(cli)) == 10


def test_moving_the_journal_away_still_starts_afresh(setup, cli):
    import_history(cli, sessions=1, size=10)
    (setup.home / "state.db").unlink()
    assert exported(cli) == []


@pytest.mark.parametrize("kind", ["prompt", "taken", "user", "assistant", "tool", "turn_end"])
async def test_one_bad_row_does_not_kill_its_chat(each_database, setup, engine, session, model, kind):
    await use(session, model, "todo")
    first = "SELECT MIN(seq) FROM entries WHERE kind = ?"
    await engine.journal.db.write(
        lambda tx: tx.run(f"UPDATE entries SET body = 'x' || body WHERE seq = ({first})", kind)
    )
    model.script("Still here.")

    assert (await session.run("Hello?")).text == "Still here."
    messages = model.requests[-1]["messages"]
    calls = [call["id"] for message in messages for call in message.get("tool_calls") or ()]
    assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert kind not in ("user", "assistant", "tool") or LOST in said(model.requests[-1], kind)

    with pytest.raises(StorageError, match="of entries cannot be read"):
        await Watcher(engine).look(time.time())
    assert "sessions repair" in (await engine.journal.outbox.next_for(OWNER_HOME)).message.text
    assert not taking.listed(engine.config.home)
    if engine.config.settings.journal.url:
        await repair.repair(engine.config)
        assert not await damage.examine(engine, 0)


async def test_snapshots_rotate_by_the_clock_that_they_are_given(setup, engine):
    if engine.config.settings.journal.url:
        pytest.skip("a server's snapshots are its own business")
    watcher, start = Watcher(engine), 1_800_000_000
    for hours in (0, 1, 23, 24, 48, 24 * 365, 72):  # the clock jumps ahead, and returns
        await watcher.look(start + hours * 3600)
    kept = taking.listed(engine.config.home)
    assert [(snapshot.at - start) / DAY for snapshot in kept] == [3, 365, 2]
    assert {snapshot.path.stat().st_mode & 0o777 for snapshot in kept} == {0o600}

    kept[0].path.write_bytes(kept[0].path.read_bytes()[:-20])
    assert taking.unpack_latest(engine.config.home, setup.workspace / "copy") == kept[1]


async def test_a_start_repairs_an_emptied_journal_and_tells_the_owner(setup, cli, telegram):
    await asyncio.to_thread(import_history, cli, sessions=1, size=10)
    taking.take(home := setup.config().home, time.time(), keep=3)
    home.database.write_bytes(b"")
    await repair.before_start(setup.config())
    async with gateway_here(setup) as gateway:
        (told,) = await eventually(lambda: telegram.texts(1))
        assert "emptied" in told and "famulus resume" in told
        assert len(await gateway.engine.journal.entries.history("s0")) == 10


@pytest.mark.slow
async def test_a_running_gateway_gets_over_an_emptied_journal(setup, cli, telegram):
    await asyncio.to_thread(import_history, cli, sessions=1, size=10)
    home = setup.config().home
    async with gateway_process(setup):
        await eventually(lambda: taking.listed(home))
        home.database.write_bytes(b"")
        (told,) = await eventually(lambda: telegram.texts(1))
    assert "was damaged" in told and len(await asyncio.to_thread(exported, cli)) == 10
