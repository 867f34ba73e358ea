"""Reads that SQLite does on the event loop, and what sends them to a thread after all."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from famulus.core.errors import StorageError
from famulus.journal import Journal, sqlite

COUNT = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) SELECT MAX(i) FROM n"


@pytest.fixture
async def journal(setup):
    opened = await Journal.open(setup.config())
    yield opened
    await opened.aclose()


async def read_inline(journal, sql, *params):
    """The value, and whether the event loop's thread got it."""
    value, thread = await journal.db.read_inline(lambda tx: (tx.value(sql, *params), threading.current_thread()))
    return value, thread is threading.current_thread()


async def test_a_quick_read_stays_on_the_loop_and_a_slow_one_leaves_it(journal, monkeypatch):
    monkeypatch.setattr(sqlite, "GLANCE_SECONDS", 0)
    assert await read_inline(journal, COUNT, 5000) == (5000, False)
    monkeypatch.setattr(sqlite, "GLANCE_SECONDS", 600)
    assert await read_inline(journal, COUNT, 5000) == (5000, True)


async def test_an_inline_read_sees_every_commit_and_nothing_else(journal, setup, monkeypatch):
    monkeypatch.setattr(sqlite, "GLANCE_SECONDS", 0)
    await read_inline(journal, COUNT, 5000)  # one that was cut off must not keep its snapshot
    monkeypatch.setattr(sqlite, "GLANCE_SECONDS", 600)
    records = journal.records("numbers", int)
    await records.put("n", 1)
    assert await records.get("n") == 1
    with closing(sqlite3.connect(setup.home / "state.db")) as other:
        other.execute("UPDATE records SET value = '2' WHERE space = 'numbers'")
        assert await records.get("n") == 1
        other.commit()
    assert await records.get("n") == 2


async def test_a_lock_is_waited_for_off_the_loop(tmp_path):
    with closing(sqlite3.connect(tmp_path / "plain.db")) as other:  # without WAL, so that a writer locks readers out
        other.executescript("CREATE TABLE t (n); BEGIN EXCLUSIVE; INSERT INTO t VALUES (7)")
        database = sqlite.SqliteDatabase(tmp_path / "plain.db", tmp_path)
        asyncio.get_running_loop().call_soon(other.commit)
        assert await database.read_inline(lambda tx: tx.value("SELECT n FROM t")) == 7
        await database.aclose()


async def test_a_failing_inline_read_is_explained(journal):
    with pytest.raises(StorageError, match="no such table"):
        await read_inline(journal, "SELECT 1 FROM absent")
    await journal.aclose()
    with pytest.raises(StorageError, match="closed"):
        await read_inline(journal, "SELECT 1")
