"""All that the journal holds of one person, to be listed, handed over or erased.

Each space of records says whose they are: see `records.Whose`.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from famulus.core.entries import Entry, Outgoing, Taken, TurnEnd
from famulus.core.jobs import Job, Run
from famulus.core.people import Principal
from famulus.core.sessions import SessionInfo
from famulus.journal import arrivals, entries, jobs, packed_runs, sessions
from famulus.journal.database import Tx, to_json
from famulus.journal.records import KEY, SPACES, UNDECLARED, Whose

ERASED = "(erased)"
"""Who paid, once a person is gone. The amounts still count towards the limits for everyone."""


class StoredRecord(Struct, frozen=True):
    space: str
    key: str
    value: Any

    def names(self, field: str) -> str | None:
        """The id that it holds in a place that `Whose` gives."""
        if field == KEY:
            return self.key
        found = self.value.get(field) if field and isinstance(self.value, dict) else None
        return found if isinstance(found, str) else None


def notice_key(account: str) -> str:
    """How the outbox keys of the owner's notices about an account begin. They are erased with its person."""
    return f"about {account} "


def sessions_of(tx: Tx, person: str) -> list[SessionInfo]:
    rows = tx.rows(f"SELECT {sessions.COLUMNS} FROM sessions WHERE person = ? ORDER BY created_at", person)
    return [sessions.decode(row) for row in rows]


def entries_of(tx: Tx, session: str) -> list[Entry]:
    """Undone ones too."""
    rows = tx.rows(f"SELECT {entries.COLUMNS} FROM entries WHERE session = ? ORDER BY seq", session)
    return [entries.decode(row) for row in rows]


def turns_elsewhere(tx: Tx, person: str) -> list[Entry]:
    """The entries of the turns that they began in conversations that are not theirs, such as a common thread."""
    sql = """SELECT DISTINCT session FROM entries JOIN sessions ON id = session
             WHERE kind = 'taken' AND person <> ? AND REPLACE(body, ?, '') <> body"""
    found = []
    for (session,) in tx.rows(sql, person, f'"id":{to_json(person)}'):
        is_theirs = False
        for entry in entries_of(tx, session):
            if isinstance(entry.body, Taken):
                is_theirs = entry.body.input.principal.id == person
            if is_theirs:
                found.append(entry)
            is_theirs = is_theirs and not isinstance(entry.body, TurnEnd)
    return found


def turns_in_groups(tx: Tx, person: str) -> list[Entry]:
    own = [entry for info in sessions_of(tx, person) if info.shared for entry in entries_of(tx, info.id)]
    return [*own, *turns_elsewhere(tx, person)]


def runs_of(tx: Tx, person: str) -> list[Run]:
    runs = (msgspec.json.decode(body, type=Run) for (body,) in tx.rows("SELECT body FROM job_runs ORDER BY seq"))
    return [run for run in runs if run.job.principal.id == person]


def change_runs(tx: Tx, person: str, changed: Callable[[Run], Run]) -> None:
    """The packed ones too."""
    for run in runs_of(tx, person):
        if (new := changed(run)) != run:
            tx.run("UPDATE job_runs SET body = ? WHERE id = ?", to_json(new), run.id)
    packed_runs.change_for(tx, person, changed)


def records_of(tx: Tx, person: str, direct_chats: Collection[str]) -> list[StoredRecord]:
    ids = {info.id for info in sessions_of(tx, person)}
    states = set(map(sessions.state_space, ids))
    return [
        record
        for record, whose in _records(tx)
        if record.names(whose.person) == person
        or record.names(whose.session) in ids
        or record.names(whose.chat) in direct_chats
        or record.space in states
    ]


def pause_jobs(tx: Tx, which: Callable[[Job], bool], reason: str) -> None:
    for (body,) in tx.rows("SELECT body FROM jobs"):
        if (job := msgspec.json.decode(body, type=Job)).state == "scheduled" and which(job):
            paused = replace(job, state="paused", next_run_at=None, paused_reason=reason)
            tx.run("UPDATE jobs SET body = ?, due = NULL WHERE id = ?", to_json(paused), job.id)
    tx.notify(jobs.TOPIC)


def hand_over(tx: Tx, old: str, new: Principal, workspace: str) -> None:
    for info in sessions_of(tx, old):
        options = to_json(info.options if info.options.group else replace(info.options, workspace=workspace, cwd=""))
        tx.run("UPDATE sessions SET person = ?, options = ? WHERE id = ?", new.id, options, info.id)
    tx.run("UPDATE spending SET person = ? WHERE person = ?", new.id, old)
    change_runs(tx, old, lambda run: replace(run, job=replace(run.job, principal=new)))
    for id, body in tx.rows("SELECT id, body FROM jobs"):
        if (job := msgspec.json.decode(body, type=Job)).principal.id == old:
            tx.run("UPDATE jobs SET body = ? WHERE id = ?", to_json(replace(job, principal=new)), id)
    for record, whose in _records(tx):
        if record.names(whose.person) != old:
            continue
        if whose.person == KEY:  # what the person has already comes first
            tx.run(
                "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                record.space,
                new.id,
                to_json(record.value),
            )
            tx.run("DELETE FROM records WHERE space = ? AND key = ?", record.space, old)
        else:
            value = to_json(record.value | {whose.person: new.id})
            tx.run("UPDATE records SET value = ? WHERE space = ? AND key = ?", value, record.space, record.key)
    tx.notify(jobs.TOPIC)


def erase(tx: Tx, person: str, accounts: Collection[str], direct_chats: Collection[str]) -> int:
    """Everything but their jobs, which have to be stopped. Returns how many conversations there were."""
    own = sessions_of(tx, person)
    ids = {info.id for info in own}
    for record in records_of(tx, person, direct_chats):
        tx.run("DELETE FROM records WHERE space = ? AND key = ?", record.space, record.key)
    for info in own:
        if info.parent not in ids:
            sessions.delete(tx, info.id)
    arrivals.erase(tx, person, accounts)
    notices = tuple(map(notice_key, accounts))
    for id, key, body in tx.rows("SELECT id, dedupe_key, body FROM outbox"):
        message = msgspec.json.decode(body, type=Outgoing)
        if message.session in ids or str(message.to) in (*direct_chats, *accounts) or (key or "").startswith(notices):
            tx.run("DELETE FROM posts WHERE outbox = ?", id)
            tx.run("DELETE FROM outbox WHERE id = ?", id)
    tx.run("UPDATE spending SET person = ? WHERE person = ?", ERASED, person)
    return sum(not info.parent for info in own)


def _records(tx: Tx) -> Iterator[tuple[StoredRecord, Whose]]:
    stored = tx.rows("SELECT key, value FROM records WHERE space = ?", SPACES.name)
    rules = {space: msgspec.json.decode(rule, type=Whose) for space, rule in stored}
    for space, key, value in tx.rows("SELECT space, key, value FROM records WHERE space <> ?", SPACES.name):
        yield StoredRecord(space, key, msgspec.json.decode(value)), rules.get(space, UNDECLARED)
