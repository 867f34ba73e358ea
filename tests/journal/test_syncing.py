"""Which commits wait for the disk. Only a power cut would show it, so SQLite's own statements are watched."""

import os

import pytest

from famulus import ToolContext, tool
from famulus.journal import marks, sqlite
from tests.fakes.chat import Call
from tests.helpers import eventually


@pytest.fixture
def commits(engine, monkeypatch):
    """For each commit, whether SQLite synced it."""
    levels, commit = [], sqlite.SqliteDatabase._commit

    def commit_and_note(self, connection, batch):
        def note(statement):
            if statement.startswith("PRAGMA synchronous"):
                levels.append(statement.endswith("FULL"))

        connection.set_trace_callback(note)
        commit(self, connection, batch)

    monkeypatch.setattr(sqlite, "SYNCED", "FULL")
    monkeypatch.setattr(sqlite.SqliteDatabase, "_commit", commit_and_note)
    return levels


async def test_all_is_on_the_disk_before_an_effect_and_before_the_answer(engine, session, model, commits):
    seen = []

    @tool("probe")
    async def act(ctx: ToolContext, what: str) -> str:
        """Act."""
        seen.append((commits[-1], sum(commits)))
        return what

    engine.registry.add(act)
    model.script(Call("act", {"what": "a"}), Call("act", {"what": "b"}), "Done.")
    await session.run("Go")
    await engine.settle()
    (first_is_synced, before), (second_is_synced, after) = seen
    assert first_is_synced and second_is_synced and after - before <= 2
    assert commits[-2:] == [True, False]  # the turn's end, and the release of its lease


async def test_a_commit_that_is_not_synced_is_marked_only_once_it_is_on_the_disk(engine, monkeypatch):
    db, marks_at_sync = engine.journal.db, []
    numbers, before = engine.journal.records("numbers", int), marks.read(db.path)
    monkeypatch.setattr(os, "fsync", lambda _: marks_at_sync.append(marks.read(db.path)))
    await db.write(lambda tx: numbers.put_in(tx, "n", 1), synced=False)
    await eventually(lambda: marks.read(db.path) == before + 1)
    assert marks_at_sync == [before]

    monkeypatch.setattr(sqlite, "SYNC_SECONDS", 3600)
    await db.write(lambda tx: numbers.put_in(tx, "n", 2), synced=False)
    await db.aclose()
    assert marks_at_sync == [before, before + 1] and marks.read(db.path) == before + 2
