import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from famulus.core.entries import Input, Outgoing, TurnEnd
from famulus.core.errors import BadInput, LeaseLost, NotFound, Refused, StorageError
from famulus.core.messages import AssistantMessage, ToolCall, UserMessage
from famulus.core.people import Address
from famulus.core.sessions import SessionInfo
from famulus.journal import Journal, inbox, scrubbing, sqlite
from famulus.journal.database import to_json


@pytest.fixture
async def journal(setup, each_database):
    opened = await Journal.open(setup.config())
    await opened.sessions.create(SessionInfo("s"))
    yield opened
    await opened.aclose()


async def say(journal, session, *texts):
    claim = await journal.claim(session)
    head = claim.entries[-1].seq if claim.entries else None
    added = await journal.commit(claim.lease, head, [UserMessage(text) for text in texts])
    await journal.release(claim.lease)
    return added


async def texts(journal, session):
    return [e.body.text for e in await journal.entries.history(session) if isinstance(e.body, UserMessage)]


async def test_a_lease_excludes_the_living_and_passes_on_from_the_dead(setup, journal):
    other = await Journal.open(setup.config())
    assert not (await other.claim("s")).lease.inherited
    assert await journal.claim("s") is None
    with pytest.raises(Refused):
        await journal.sessions.delete("s")
    await other.aclose()
    assert (await journal.claim("s")).lease.inherited


async def test_a_stale_lease_commits_nothing(journal):
    stale = (await journal.claim("s")).lease
    assert await journal.overtaken([stale, (await journal.claim("s")).lease]) == [stale]
    with pytest.raises(LeaseLost):
        await journal.commit(stale, None, [UserMessage("late")], outgoing=[Outgoing(Address("t", "1"), "late")])
    assert await journal.entries.history("s") == []
    assert await journal.db.read(lambda tx: tx.value("SELECT COUNT(*) FROM outbox")) == 0


async def test_an_input_is_work_until_its_turn_ends(journal):
    receipt = await journal.inbox.accept("s", Input("hi"), "k")
    lease = (await journal.claim("s")).lease
    (entry,) = await journal.commit(lease, None, [UserMessage("hi")], taken=[receipt.id])
    assert await journal.inbox.pending("s") == [] and await journal.inbox.sessions_with_work() == ["s"]
    (end,) = await journal.commit(lease, entry.seq, [TurnEnd("done", "hello")])
    assert await journal.inbox.outcome(receipt.id) == end.seq and not await journal.inbox.has_work("s")
    assert await journal.inbox.accept("s", Input("hi"), "k") == (receipt.id, True)


async def test_one_failing_write_does_not_spoil_its_group(journal):
    counters = journal.records("counters", int)

    def fail(tx):
        counters.put_in(tx, "n", 1000)
        raise NotFound("no")

    writes = [counters.update("n", lambda n: (n or 0) + 1) for _ in range(50)]
    results = await asyncio.gather(*writes[:25], journal.db.write(fail), *writes[25:], return_exceptions=True)
    assert sum(isinstance(result, NotFound) for result in results) == 1
    assert await counters.get("n") == 50


async def test_a_statement_that_fails_late_is_charged_to_its_own_write(journal):
    def insert(*keys):
        rows = [(key,) for key in keys]
        return journal.db.write(lambda tx: tx.run_many("INSERT INTO records VALUES ('n', ?, '1')", rows), urgent=False)

    outcomes = await asyncio.gather(insert("a"), insert("b", "a"), insert("c"), return_exceptions=True)
    assert [isinstance(outcome, StorageError) for outcome in outcomes] == [False, True, False]
    assert await journal.records("n", int).all() == {"a": 1, "c": 1}


async def test_a_long_write_that_fails_at_its_end_leaves_nothing(journal):
    rows = [(key, f'"{"x" * 600_000}"') for key in "abcda"]
    with pytest.raises(StorageError):
        await journal.db.write(lambda tx: tx.run_many("INSERT INTO records VALUES ('n', ?, ?)", rows))
    assert await journal.records("n", str).all() == {}


async def test_values_are_stored_as_they_are(journal):
    texts = ["'); DELETE FROM sessions; --", "\\'", "\\", "? $1 %s $$", "茶\r\n🍐", ""]
    times = [-1.5, 0.1 + 0.2, 1e-300, 1.7e308, float("inf"), 0]
    rows = [(text, at, -(2**62)) for text, at in zip(texts, times, strict=True)]
    sql = "INSERT INTO inputs (session, at, outcome, body) VALUES (?, ?, 0-?, '?')"
    await journal.db.write(lambda tx: tx.run_many(sql, rows))
    stored = await journal.db.read(lambda tx: tx.rows("SELECT session, at, -outcome FROM inputs ORDER BY id"))
    assert stored == rows


async def test_deleting_a_session_leaves_its_branches_whole(journal):
    first, _ = await say(journal, "s", "shared", "only in the original")
    await journal.branch(SessionInfo("b"), first.seq)
    await say(journal, "b", "only in the branch")
    await journal.sessions.delete("s")
    assert await texts(journal, "b") == ["shared", "only in the branch"]
    assert not await journal.db.read(lambda tx: tx.rows("SELECT 1 FROM entries WHERE body LIKE '%original%'"))


async def test_sessions_are_found_by_id_part_or_title_and_only_by_their_person(journal):
    await journal.sessions.create(SessionInfo("2031_aaa", title="Trip"))
    await journal.sessions.create(SessionInfo("2031_bbb", person="telegram:7"))
    assert (await journal.sessions.find("aaa")).id == (await journal.sessions.find("trip")).id == "2031_aaa"
    for vague in ("2031", "", " "):
        with pytest.raises(BadInput):
            await journal.sessions.find(vague)
    with pytest.raises(NotFound):
        await journal.sessions.find("2031_aaa", person="telegram:7")


@pytest.mark.parametrize("odd", ["NaN", r'"\ud83d"'])
def test_words_are_taken_out_of_arguments_that_only_python_reads_as_json(odd):
    stored = to_json(AssistantMessage(calls=(ToolCall("c", "act", f'{{"what": "secret", "odd": {odd}}}'),)))
    assert scrubbing.rewritten(stored, str) == stored
    assert "secret" not in scrubbing.rewritten(stored, lambda text: text.replace("secret", ""))


async def test_another_process_commit_wakes_a_watch(setup, journal):
    other = await Journal.open(setup.config())
    with journal.watch(inbox.topic("s")) as changes:
        await other.inbox.accept("s", Input("hi"))
        async with asyncio.timeout(30):
            await changes.wait()
    await other.aclose()
    assert await journal.inbox.has_work("s")


WRITER = """
import asyncio
from famulus.journal import Journal
from famulus.config import load_config

async def main():
    journal = await Journal.open(load_config())
    for _ in range(30):
        await journal.records("counters", int).update("n", lambda n: (n or 0) + 1)
    await journal.aclose()

asyncio.run(main())
"""


async def test_several_processes_create_and_write_one_journal(setup, each_database):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER], env=setup.env) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    journal = await Journal.open(setup.config())
    assert await journal.records("counters", int).get("n") == 120
    await journal.aclose()


async def test_a_locked_database_is_reported_and_recovers(setup, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    journal = await Journal.open(setup.config())
    with closing(sqlite3.connect(setup.home / "state.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match="holds a lock"):
            await journal.inbox.accept("s", Input("hi"), "k")
    assert not (await journal.inbox.accept("s", Input("hi"), "k")).duplicate
    await journal.aclose()


async def test_a_full_disk_is_reported_and_saves_nothing(engine):
    journal = engine.journal
    await journal.db.write(lambda tx: tx.rows("PRAGMA max_page_count = 1"))
    with pytest.raises(StorageError, match="Free some disk space"):
        await journal.inbox.accept("s", Input("x" * 500_000))
    assert not await journal.inbox.has_work("s")


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("CREATE TABLE migrations (name); INSERT INTO migrations VALUES ('999_later')", "newer Famulus"),
        ("CREATE TABLE messages (id)", "not a Famulus journal"),
    ],
)
async def test_a_database_that_is_not_ours_to_change_is_left_untouched(setup, script, complaint):
    path = setup.home / "state.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=complaint):
        await Journal.open(setup.config())
    assert path.read_bytes() == before
