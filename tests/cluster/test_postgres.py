import asyncio
import json
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import aclosing, closing

import psycopg
import pytest

from famulus.cluster import moving
from famulus.config import load_config
from famulus.core.entries import Input
from famulus.core.errors import Refused, StorageError
from famulus.core.messages import UserMessage
from famulus.core.people import Address
from famulus.core.sessions import SessionInfo
from famulus.journal import Journal, copying, search
from famulus.journal.postgres.database import WritingTx
from famulus.journal.search_index import SearchIndex
from famulus.journal.search_words import STOP_WORDS
from famulus.journal.transfer import Imported, import_messages
from tests.fakes.postgres import PASSWORD, free_port, query
from tests.helpers import said

slow = pytest.mark.slow


async def opened(config):
    return aclosing(await Journal.open(config))


@slow
@pytest.mark.parametrize("took_effect", [True, False])
async def test_a_commit_that_was_cut_off_counts_once(setup, url, monkeypatch, took_effect):
    script = WritingTx.script

    def cut_off(tx, statements):
        if statements == "COMMIT":
            monkeypatch.setattr(WritingTx, "script", script)
            if took_effect:
                script(tx, statements)
            tx.connection.close()
            raise psycopg.OperationalError("the connection was lost")
        script(tx, statements)

    async with await opened(setup.config()) as journal:
        counters = journal.records("counters", int)
        monkeypatch.setattr(WritingTx, "script", cut_off)
        assert await counters.update("n", lambda n: (n or 0) + 1) == 1
        assert await counters.get("n") == 1


@slow
async def test_a_process_that_freezes_in_a_transaction_holds_nobody_up_for_long(setup, url):
    frozen, thaw = threading.Event(), threading.Event()

    def freeze(n):
        frozen.set()
        thaw.wait()
        return (n or 0) + 1

    async with await opened(setup.config()) as one, await opened(setup.config()) as other:
        late = asyncio.create_task(one.records("counters", int).update("n", freeze))
        try:
            await asyncio.to_thread(frozen.wait)
            assert await other.records("counters", int).update("n", lambda n: (n or 0) + 10) == 10
        finally:
            thaw.set()
        assert await late == 11


@slow
async def test_a_turn_makes_few_round_trips_with_the_write_lock(url, model, engine, monkeypatch):
    model.always("ok")
    session, sent, execute = await engine.new_session(source="telegram"), [], psycopg.RawCursor.execute
    await session.run("Hello.")
    await engine.settle()

    def counting(cursor, statements, *args, **options):
        if threading.current_thread().name == "journal-writer" and not statements.startswith((b"BEGIN", b"SELECT pg_")):
            sent.append(statements)
        return execute(cursor, statements, *args, **options)

    monkeypatch.setattr(psycopg.RawCursor, "execute", counting)
    await session.run(Input("Again.", reply_to=Address("telegram", "1")))
    await engine.settle()
    commits = sum(statements.endswith(b"COMMIT") for statements in sent)
    assert 5 <= commits <= 6 and len(sent) - commits <= 16  # six of them set money aside and settle it


@slow
async def test_a_message_that_the_server_refuses_whole_undoes_no_acknowledged_write(setup, url):
    async with await opened(setup.config()) as journal:
        numbers = journal.records("numbers", int)
        good = journal.db.write(lambda tx: numbers.put_in(tx, "n", 1), urgent=False)
        bad = journal.db.write(lambda tx: tx.run("NOT SQL"))
        outcomes = await asyncio.gather(good, bad, return_exceptions=True)
        assert isinstance(outcomes[1], StorageError)
        assert await numbers.get("n") == (None if outcomes[0] else 1)


@slow
async def test_homes_that_would_drift_apart_are_refused(setup, url, postgres, tmp_path):
    async with await opened(setup.config()):
        copy = shutil.copytree(setup.home, tmp_path / "copy")
        with pytest.raises(StorageError, match="not the same folder"):
            await Journal.open(load_config(copy, environ=setup.env))
    (copy / "journal.id").unlink()
    with pytest.raises(StorageError, match="goes with another home"):
        await Journal.open(load_config(copy, environ=setup.env))
    for other, complaint in ((postgres.new_database(), "which is empty"), ("", "journal.url is not set")):
        setup.configure(journal={"url": other})
        with pytest.raises(StorageError, match=complaint):
            await Journal.open(setup.config())
    assert not (setup.home / "state.db").exists()


@slow
async def test_history_is_not_left_behind_in_the_file(setup, postgres):
    await (await Journal.open(setup.config())).aclose()
    setup.configure(journal={"url": postgres.new_database()})
    with pytest.raises(StorageError, match="famulus journal move"):
        await Journal.open(setup.config())


@slow
async def test_versions_are_not_mixed(setup, url):
    async with await opened(setup.config()):
        query(url, "UPDATE installation SET queue = 'of another Procrastinate'")
        with pytest.raises(StorageError, match="another version"):
            await Journal.open(setup.config())
    async with await opened(setup.config()) as journal:
        await journal.inbox.accept("s", Input("hi"), for_worker=True)
    query(url, "INSERT INTO migrations VALUES ('999_later')")
    with pytest.raises(StorageError, match="newer Famulus"):
        await Journal.open(setup.config())


@pytest.mark.slow
def test_a_worker_says_what_it_needs(setup, famulus):
    assert "famulus journal move" in famulus("worker", check=False).stderr
    setup.configure(journal={"url": f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/none"})
    complaint = famulus("worker", check=False).stderr
    assert "Connection refused" in complaint and PASSWORD not in complaint
    setup.configure(terminal={"cwd": str(setup.workspace)})
    assert "journal.shared_folders" in famulus("worker", check=False).stderr


def test_one_machine_imports_none_of_this(setup, model):
    model.script("ok")
    command = [sys.executable, "-X", "importtime", "-m", "famulus", "-z", "hi"]
    imports = subprocess.run(command, env=setup.env, capture_output=True, text=True, check=True).stderr
    assert "famulus.journal.sqlite" in imports
    assert not [name for name in ("psycopg", "procrastinate", "prometheus", "postgres", "cluster") if name in imports]


def dump(home):
    with closing(sqlite3.connect(home / "state.db")) as db:
        tables = ("sessions", "entries", "inputs", "spending", "jobs", "records", "search_text")
        return {table: sorted(db.execute(f"SELECT * FROM {table}"), key=repr) for table in tables}


@slow
def test_the_journal_moves_there_and_back(setup, famulus, model, postgres):
    model.script("Quinces \0 ripen late 🍐.", "Noted.")
    famulus("-z", "When do quinces ripen?")
    famulus("cron", "add", "1h", "Water them.")
    famulus("sessions", "search", "quince")
    before, url = dump(setup.home), postgres.new_database()
    assert PASSWORD not in famulus("journal", "move", url).stdout + (setup.home / "config.yaml").read_text()
    assert not (setup.home / "state.db").exists()
    famulus("journal", "move", "sqlite")
    assert dump(setup.home) == before
    assert "left untouched" in famulus("journal", "move", url, check=False).stderr

    famulus("journal", "move", postgres.new_database())
    famulus("--continue", "-z", "And medlars?")
    assert "Quinces \0 ripen late 🍐." in said(model.requests[-1], "assistant")
    found = json.loads(famulus("sessions", "search", "--json", "quince medlar").stdout)
    assert len(found) == 3


@slow
def test_a_backup_holds_the_journal_and_goes_into_a_new_database(setup, model, url, famulus, postgres, tmp_path):
    model.always("ok")
    famulus("-z", "When do quinces ripen?")
    famulus("backup", "--secrets", "-o", tmp_path / "saved.zip")
    famulus("import", "--yes", tmp_path / "saved.zip")
    assert "famulus journal move" in famulus("sessions", "list", check=False).stderr
    famulus("journal", "move", new := postgres.new_database())
    assert query(new, "SELECT * FROM entries ORDER BY seq") == query(url, "SELECT * FROM entries ORDER BY seq") != []


@slow
async def test_a_move_that_goes_wrong_changes_nothing_and_can_be_tried_again(setup, postgres, monkeypatch):
    url, insert = postgres.new_database(), copying._insert
    async with await opened(setup.config()) as journal:
        await journal.sessions.create(SessionInfo("s", title="Kept\0"))
        gone = await journal.inbox.accept("s", Input("hi"))
        await journal.db.write(lambda tx: tx.run("DELETE FROM inputs"))
        with pytest.raises(Refused, match="in use"):
            await moving.to_server(setup.config(), url)

    def garble(table, rows, tx):
        insert(table, rows, tx)
        tx.run("UPDATE sessions SET title = 'Lost'")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="sessions differs"):
        patch.setattr(copying, "_insert", garble)
        await moving.to_server(setup.config(), url)
    assert not setup.config().settings.journal.url
    await moving.to_server(setup.config(), url)
    async with await opened(setup.config()) as journal:
        assert (await journal.sessions.get("s")).title.startswith("Kept")
        assert (await journal.inbox.accept("s", Input("hi"))).id == gone.id + 1


@slow
async def test_both_databases_rank_alike(setup, postgres):
    chance, words = random.Random(1), [f"{stem}{end}" for stem in sorted(STOP_WORDS) for end in ("xing", "xed", "茶")]

    def text(most):
        return " ".join(chance.choices(words, range(len(words), 0, -1), k=chance.randint(1, most)))

    texts = [*(text(40) for _ in range(700)), "x " * 20_000 + "the " + " ".join(f"w{n:030}" for n in range(40_000))]
    messages = [Imported(SessionInfo(f"s{n // 9}"), n, n, UserMessage(text)) for n, text in enumerate(texts)]
    queries = [search.Query(text) for text in (*(text(4) for _ in range(25)), '"x x x the"', f"w{7:030}", "abo*")]

    async def results(journal):
        return await journal.db.read(lambda tx: [[hit.seq for hit in search.search(tx, query)] for query in queries])

    async with await opened(setup.config()) as journal:
        await import_messages(journal.db, messages)
        await SearchIndex(journal.db).catch_up()
        expected = await results(journal)
    await moving.to_server(setup.config(), postgres.new_database())
    async with await opened(setup.config()) as journal:
        assert all(expected) and await results(journal) == expected
