import asyncio
import shlex
import sqlite3
import subprocess
import sys
import threading
import zipfile
from contextlib import closing

import pytest

from famulus.app.compose import open_engine
from famulus.chat.gateway_status import set_paused
from famulus.core.entries import Input, Outgoing
from famulus.core.people import Address
from famulus.upkeep.removal import removals
from tests.gateway.running import gateway_here, settled
from tests.helpers import eventually
from tests.storage.helpers import import_history, query


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_a_database_that_takes_inserts_is_copied_soundly(setup, cli, tmp_path, mode):
    (folder := setup.home / "workspace").mkdir()
    (folder / "my-journal").write_text("no database's")
    stop = threading.Event()
    with closing(sqlite3.connect(folder / "app.db", isolation_level=None, check_same_thread=False)) as live:
        live.executescript(
            f"PRAGMA journal_mode = {mode}; PRAGMA synchronous = OFF; CREATE TABLE migrations (v UNIQUE)"
        )
        live.executemany("INSERT INTO migrations VALUES (randomblob(500))", [()] * 500)

        def insert():
            while not stop.wait(0.001):
                live.execute("INSERT INTO migrations VALUES (randomblob(500))")

        (writer := threading.Thread(target=insert)).start()
        try:
            cli("backup", "-o", archive := tmp_path / "b.zip")
        finally:
            stop.set()
            writer.join()
    with zipfile.ZipFile(archive) as zipped:
        assert [name for name in zipped.namelist() if "workspace" in name] == [
            "home/workspace/app.db",
            "home/workspace/my-journal",
        ]
        copy = zipped.extract("home/workspace/app.db", tmp_path / "out")
    assert query(copy, "PRAGMA integrity_check") == [("ok",)]
    assert query(copy, "SELECT COUNT(*) >= 500 FROM migrations") == [(1,)]


def test_a_database_at_rest_is_left_as_it_is(setup, cli, tmp_path):
    (folder := setup.home / "workspace").mkdir()
    query(database := folder / "app.db", "PRAGMA journal_mode = WAL")
    query(database, "CREATE TABLE t AS SELECT 7")
    before = database.read_bytes()
    with zipfile.ZipFile(cli("backup", "--json")["path"]) as zipped:
        assert query(zipped.extract("home/workspace/app.db", tmp_path / "out"), "SELECT * FROM t") == [(7,)]
    assert list(folder.iterdir()) == [database] and database.read_bytes() == before


def test_a_database_that_cannot_be_copied_is_named(setup, cli, monkeypatch):
    monkeypatch.setattr("famulus.journal.snapshots.BUSY_SECONDS", 0.05)
    (folder := setup.home / "workspace").mkdir()
    with closing(sqlite3.connect(folder / "app.db", isolation_level=None)) as live:
        live.executescript("CREATE TABLE t (v); BEGIN EXCLUSIVE")
        assert "workspace/app.db, a database that could not be copied: database is locked" in cli("backup", code=1)


async def test_a_restored_home_does_nothing_until_it_is_resumed(setup, cli, telegram, model, tmp_path):
    chat = Address("telegram", "1")
    async with open_engine(setup.config()) as engine:
        await engine.journal.outbox.send(Outgoing(chat, "The rent is paid."))
        session = await engine.new_session(source="telegram")
        await engine.journal.inbox.accept(session.id, Input("Pay the gas.", reply_to=chat))
    await asyncio.to_thread(cli, "backup", "-o", tmp_path / "b.zip")
    assert "famulus resume" in await asyncio.to_thread(cli, "import", tmp_path / "b.zip", "--yes")

    async with gateway_here(setup) as gateway:
        await gateway.engine.journal.outbox.send(Outgoing(chat, "New."))
        assert await eventually(lambda: telegram.texts(1)) == ["New."] and not model.requests
        model.script("Paid.")
        await set_paused(gateway.engine.journal, False)
        await settled(gateway)
    assert "The rent is paid." in telegram.texts(1)[1] and telegram.texts(1)[-1] == "Paid."


def test_a_full_uninstall_keeps_the_backups(setup, cli):
    import_history(cli, sessions=1, size=10)
    cli("profile", "create", "work")
    made = {cli("-p", profile, "backup", "--json")["path"] for profile in ("default", "work")}
    (removal,) = [step for step in removals(setup.home, setup.env, data=True) if step.what.startswith("all data")]
    removal.do()
    assert {str(path) for path in setup.home.rglob("*") if not path.is_dir()} == made


@pytest.fixture
def on_small_disk(setup, tmp_path):
    """Runs a script with a copy of the home on a tmpfs of its own, in a mount namespace that ends with it."""
    (disk := tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=40m none {shlex.quote(str(disk))}"
    if sys.platform != "linux" or subprocess.run(["unshare", "-rm", "sh", "-c", mount], capture_output=True).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")

    def run(script):
        start = f"""{mount} || exit 9; cp -a {shlex.quote(str(setup.home))} "$FAMULUS_HOME"
            famulus() {{ {shlex.quote(sys.executable)} -m famulus "$@"; echo "exit $?"; }}
            fill() {{ head -c 50000000 /dev/zero >"$DISK/filler" 2>/dev/null; }}"""
        env = setup.env | {"FAMULUS_HOME": str(disk / "home"), "DISK": str(disk)}
        command = ["unshare", "-rm", "sh", "-c", f"exec 2>&1; {start}\n{script}"]
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=200).stdout

    return run


@pytest.mark.slow
def test_a_full_disk_can_be_backed_up_and_pruned(cli, on_small_disk, tmp_path):
    import_history(cli, size=60_000)
    output = on_small_disk("""fill
        famulus doctor --offline; famulus backup; famulus backup -o b.zip; famulus sessions prune --yes
        stat -c 'size %s' "$FAMULUS_HOME/state.db"; famulus sessions repair --check-only""")
    doctor, in_place, elsewhere, pruned, checked, _ = output.split("exit ")
    assert "disk is full" in doctor and "import" not in doctor and "repair" not in doctor, output
    assert "backup -o FOLDER" in in_place and "Saved" in elsewhere and "Deleted 6" in pruned, output
    assert int(checked.split()[2]) < 500_000 and "sound" in checked, output
    cli("import", "--check", tmp_path / "b.zip")


@pytest.mark.slow
def test_a_read_only_disk_can_be_backed_up(cli, on_small_disk, tmp_path):
    import_history(cli, size=10)
    output = on_small_disk("""mount -o remount,bind,ro "$DISK"
        famulus doctor --offline; famulus sessions prune --yes; famulus backup; famulus backup -o b.zip""")
    *refusals, saved, code = output.split("exit ")
    assert all("read-only" in text and "backup -o FOLDER" in text and "import" not in text for text in refusals), output
    assert "Saved" in saved and code == "0\n", output
    cli("import", "--check", tmp_path / "b.zip")
