"""Procrastinate's jobs, as the journal's transactions see them. There is one kind: advance this session."""

import time
from typing import NamedTuple

from famulus.journal.database import Tx, to_json
from famulus.journal.postgres.members import ALIVE

SCHEMA, QUEUE, TASK = "famulus_queue", "sessions", "advance"


class Load(NamedTuple):
    workers: int
    sessions_with_work: int
    jobs_waiting: int
    messages_undelivered: int
    longest_wait_seconds: float


def defer(tx: Tx, session: str) -> None:
    job = f"ROW('{QUEUE}', '{TASK}', 0, CAST(? AS text), NULL, CAST(? AS jsonb), NULL)::procrastinate_job_to_defer_v1"
    tx.run(f"SELECT procrastinate_defer_jobs_v1(ARRAY[{job}])", session, to_json({"session": session}))


def defer_once(tx: Tx, session: str) -> None:
    """Unless it has a job. That will not do for a new input, which a job that is just ending would miss."""
    if not tx.value("SELECT 1 FROM procrastinate_jobs WHERE lock = ? AND status IN ('todo', 'doing')", session):
        defer(tx, session)


def is_with_another_worker(tx: Tx, session: str, asking: str) -> bool:
    sql = f"""SELECT 1 FROM members WHERE is_worker AND {ALIVE} AND holder <> ?
              AND holder = (SELECT holder FROM sessions WHERE id = ?)"""
    return bool(tx.value(sql, asking, session))


def load(tx: Tx) -> Load:
    ((*counts, oldest),) = tx.rows(
        f"""SELECT (SELECT COUNT(*) FROM members WHERE is_worker AND {ALIVE}),
            (SELECT COUNT(DISTINCT session) FROM inputs WHERE outcome IS NULL),
            (SELECT COUNT(*) FROM procrastinate_jobs WHERE status = 'todo'),
            (SELECT COUNT(*) FROM outbox WHERE state = 'pending'),
            (SELECT MIN(at) FROM inputs JOIN sessions s ON s.id = session
             WHERE outcome IS NULL AND body IS NOT NULL AND s.holder IS NULL)"""
    )
    return Load._make([*counts, max(0, time.time() - oldest) if oldest else 0])


def stranded(tx: Tx, asking: str) -> list[tuple[str, bool]]:
    """Sessions with work that nobody else has or is about to have, and whether the holder `asking` has the lease."""
    return tx.rows(
        f"""SELECT id, holder IS NOT DISTINCT FROM ? FROM sessions s
            WHERE id IN (SELECT session FROM inputs WHERE outcome IS NULL) AND (
                holder = ?
                OR NOT EXISTS (SELECT 1 FROM members WHERE holder = s.holder AND {ALIVE})
                AND NOT EXISTS (SELECT 1 FROM procrastinate_jobs WHERE lock = s.id AND status IN ('todo', 'doing'))
            )""",
        *(asking, asking),
    )
