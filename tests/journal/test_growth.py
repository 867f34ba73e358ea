"""What every turn or run asks of the journal must not read more as the journal grows."""

import sqlite3
from contextlib import closing

import pytest

from famulus.journal.audit import Audit
from famulus.journal.sqlite import SqliteTx


@pytest.fixture
def plans(setup, engine, monkeypatch):
    """SQLite's plans for the queries made so far."""
    if setup.settings.get("journal"):
        pytest.skip("reads SQLite's plans")
    asked, rows = [], SqliteTx.rows
    monkeypatch.setattr(SqliteTx, "rows", lambda tx, *query: asked.append(query) or rows(tx, *query))

    def explain():
        with closing(sqlite3.connect(setup.home / "state.db")) as database:
            return str([database.execute(f"EXPLAIN QUERY PLAN {sql}", params).fetchall() for sql, *params in asked])

    return explain


async def test_a_turn_does_not_read_the_inputs_that_were_answered(engine, plans):
    await engine.journal.inbox.pending("chat")
    await engine.journal.inbox.sessions_with_work()
    assert "inputs_open" in plans() and "inputs_by_session" not in plans()


async def test_the_effects_of_a_run_are_found_by_its_session(engine, plans):
    assert [effect async for effect in Audit(engine.journal.db).effects(session="run")] == []
    assert "entries_by_session" in plans() and "sessions_by_parent" in plans()
