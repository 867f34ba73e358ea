"""Jobs and their runs. Each method is one transaction; what a change means is decided by the caller's function."""

from collections.abc import Callable, Collection, Mapping
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from famulus.core.entries import Outgoing
from famulus.core.errors import BadInput, LeaseLost, NotFound, Refused
from famulus.core.jobs import MESSAGE_LIMIT, Job, Run
from famulus.journal import outbox, packed_runs
from famulus.journal.database import Database, Tx, to_json

TOPIC = "jobs"
_IDLE = "NOT EXISTS (SELECT 1 FROM job_runs WHERE job = jobs.id AND ended_at IS NULL)"
_REPORTS = "(status = 'ok' OR status = 'blocked' AND body LIKE ?)"
_HAS_OUTPUT = '%"output":"%'
_DROPS_AT_ONCE = 20
"""The end of a run looks no further back, so that it takes no longer after years of deliveries."""
_job, _run = msgspec.json.Decoder(Job), msgspec.json.Decoder(Run)

Settlement = Callable[[Job | None], tuple[Job | None, Mapping[str, Outgoing]]]
"""From the job as it is now, if it is stored: the job from here on, and the messages to queue, by key."""
Sending = Callable[[Tx, Mapping[str, Outgoing]], None]


class Backlog(Refused):
    """Too many runs of one job are waiting."""


class Outlook(NamedTuple):
    next_due: float | None
    """Of the jobs that have no open run."""
    free: dict[str, bool]
    """The runs that are first in their job's line and that no other process has, and whether each has begun."""
    elsewhere: bool
    """Another process has a run, and would not announce its death."""


def _jobs(tx: Tx, where: str, *params: object) -> list[Job]:
    return [_job.decode(body) for (body,) in tx.rows(f"SELECT body FROM jobs WHERE {where}", *params)]


def _runs(tx: Tx, where: str, *params: object) -> list[Run]:
    return [_run.decode(body) for (body,) in tx.rows(f"SELECT body FROM job_runs WHERE {where}", *params)]


def _put(tx: Tx, job: Job) -> None:
    sql = "INSERT INTO jobs VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET due = excluded.due, body = excluded.body"
    tx.run(sql, job.id, job.next_run_at if job.state == "scheduled" else None, to_json(job))
    tx.notify(TOPIC)


def _queue(tx: Tx, run: Run) -> None:
    sql = "INSERT INTO job_runs (id, job, status, body) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    tx.run(sql, run.id, run.job.id, run.status, to_json(run))
    tx.notify(TOPIC)


def _send(tx: Tx, messages: Mapping[str, Outgoing]) -> None:
    for key, message in messages.items():
        outbox.enqueue(tx, message, key)


def _latest_report(tx: Tx, job: str) -> int:
    sql = f"SELECT seq FROM job_runs WHERE job = ? AND ended_at IS NOT NULL AND {_REPORTS} ORDER BY seq DESC LIMIT 1"
    return int(tx.value(sql, job, _HAS_OUTPUT) or 0)


def _drop_old_runs(tx: Tx, job: str, keep: int) -> None:
    """The latest output outlives `keep`, for chained jobs. So does a delivery of which no session has a copy."""
    ended = "FROM job_runs WHERE job = ? AND ended_at IS NOT NULL"
    latest = _latest_report(tx, job)
    for seq, body in tx.rows(f"SELECT seq, body {ended} ORDER BY seq DESC LIMIT ? OFFSET ?", job, _DROPS_AT_ONCE, keep):
        try:
            run = _run.decode(body)
        except msgspec.DecodeError:  # it is for `sessions repair`, and must not keep this run from ending
            continue
        if run.job.no_agent and run.reports and (run.targets or run.job.is_reminder):  # a terminal is no target
            if len(run.output) > MESSAGE_LIMIT and seq != latest:  # the rest went as a file
                cut = replace(run, output=run.output[:MESSAGE_LIMIT])
                tx.run("UPDATE job_runs SET body = ? WHERE seq = ?", to_json(cut), seq)
        elif seq != latest:
            tx.run("DELETE FROM job_runs WHERE seq = ?", seq)


def pack_old_runs(tx: Tx, keep: int) -> bool:
    """Makes one pack of runs that have outlived `keep`. False if no job has enough of them."""
    size = packed_runs.RUNS_IN_A_PACK
    sql = "SELECT job FROM job_runs GROUP BY job HAVING COUNT(*) > ?"
    for (job,) in tx.rows(sql, keep + size + 1):  # one may be open, and one may be its latest output
        oldest = "FROM job_runs WHERE job = ? AND ended_at IS NOT NULL AND seq <> ? ORDER BY seq LIMIT ?"
        rows = tx.rows(f"SELECT seq, body {oldest}", job, _latest_report(tx, job), size)
        try:
            runs = [_run.decode(body) for _, body in rows]
        except msgspec.DecodeError:  # it is for `sessions repair`
            continue
        if len(runs) == size:
            packed_runs.add(tx, rows[-1][0], runs)
            tx.run_many("DELETE FROM job_runs WHERE seq = ?", [(seq,) for seq, _ in rows])
            return True
    return False


class JobStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def all(self) -> list[Job]:
        return sorted(await self._db.read(lambda tx: _jobs(tx, "1 = 1")), key=lambda job: job.created_at)

    async def get(self, id: str) -> Job | None:
        return next(iter(await self._db.read(lambda tx: _jobs(tx, "id = ?", id))), None)

    async def add(self, job: Job) -> None:
        def work(tx: Tx) -> None:
            if _jobs(tx, "id = ?", job.id):
                raise BadInput(f"There is already a job with the id {job.id}.")
            _put(tx, job)

        await self._db.write(work)

    async def change(self, id: str, change: Callable[[Job], Job]) -> Job:
        def work(tx: Tx) -> Job:
            if not (found := _jobs(tx, "id = ?", id)):
                raise NotFound(f"The job {id} has been removed.")
            _put(tx, job := change(found[0]))
            return job

        return await self._db.write(work)

    async def remove(self, id: str) -> list[Run]:
        """With its runs. Returns those that had not ended, which can no longer be saved or delivered."""

        def work(tx: Tx) -> list[Run]:
            unfinished = _runs(tx, "job = ? AND ended_at IS NULL", id)
            tx.run("DELETE FROM job_runs WHERE job = ?", id)
            tx.run("DELETE FROM packed_runs WHERE job = ?", id)
            tx.run("DELETE FROM jobs WHERE id = ?", id)
            tx.notify(TOPIC)
            return unfinished

        return await self._db.write(work)

    async def fire(self, now: float, advance: Callable[[Job], tuple[Job, Run | None]]) -> None:
        """Queue a run for each job that is due and has none open, and move its schedule on."""

        def work(tx: Tx) -> None:
            for job, run in map(advance, _jobs(tx, f"due <= ? AND {_IDLE} ORDER BY due", now)):
                _put(tx, job)
                if run:
                    _queue(tx, run)

        await self._db.write(work)

    async def queue(self, run: Run, *, backlog: int, keys: Mapping[str, float] | None = None) -> bool:
        """False, and nothing is queued, if one of the keys has been seen. Each is remembered for its seconds."""
        expiries = {key: run.due + seconds for key, seconds in (keys or {}).items()}

        def work(tx: Tx) -> bool:
            tx.run("DELETE FROM job_triggers WHERE expires <= ?", run.due)
            if any(tx.value("SELECT 1 FROM job_triggers WHERE key = ?", key) for key in expiries):
                return False
            if tx.value("SELECT COUNT(*) FROM job_runs WHERE job = ? AND ended_at IS NULL", run.job.id) >= backlog:
                raise Backlog(f"'{run.job.name}' is already running or waiting to run. Try again when it has ended.")
            tx.run_many("INSERT INTO job_triggers VALUES (?, ?)", expiries.items())
            _queue(tx, run)
            return True

        return await self._db.write(work)

    async def outlook(self) -> Outlook:
        def work(tx: Tx) -> Outlook:
            first = "SELECT MIN(seq) FROM job_runs WHERE ended_at IS NULL GROUP BY job"
            rows = tx.rows(f"SELECT id, status, holder FROM job_runs WHERE seq IN ({first}) ORDER BY seq")
            free = {id: status != "waiting" for id, status, holder in rows if self._is_free(tx, holder)}
            due = tx.value(f"SELECT due FROM jobs WHERE due IS NOT NULL AND {_IDLE} ORDER BY due LIMIT 1")
            return Outlook(due, free, len(free) < len(rows))

        return await self._db.read(work)

    async def claim(self, ids: Collection[str]) -> list[Run]:
        """Those of the runs that are still open and free now belong to this process."""

        def work(tx: Tx) -> list[Run]:
            claimed = []
            for id in ids:
                for holder, body in tx.rows("SELECT holder, body FROM job_runs WHERE id = ? AND ended_at IS NULL", id):
                    if self._is_free(tx, holder):
                        tx.run("UPDATE job_runs SET holder = ? WHERE id = ?", self._db.holder, id)
                        claimed.append(_run.decode(body))
            return claimed

        return await self._db.write(work)

    async def save(self, run: Run) -> None:
        await self._db.write(lambda tx: self._save(tx, run))

    async def finish(self, run: Run, settle: Settlement, *, keep: int, hold: Sending | None = None) -> None:
        """End the run, update its job and queue its messages.

        With `hold`, the messages are given to that instead of to the outbox.
        """

        def work(tx: Tx) -> None:
            self._save(tx, run)
            job, messages = settle(next(iter(_jobs(tx, "id = ?", run.job.id)), None))
            if job:
                _put(tx, job)
            (hold or _send)(tx, messages)
            _drop_old_runs(tx, run.job.id, keep)
            tx.notify(TOPIC)

        await self._db.write(work)

    async def resend(self, run: Run, messages: Mapping[str, Outgoing]) -> None:
        def work(tx: Tx) -> None:
            tx.run("UPDATE job_runs SET body = ? WHERE id = ?", to_json(run), run.id)
            packed_runs.put(tx, run)
            _send(tx, messages)

        await self._db.write(work)

    async def run(self, id: str) -> Run | None:
        return await self._db.read(lambda tx: next(iter(_runs(tx, "id = ?", id)), None) or packed_runs.find(tx, id))

    async def runs(self, job: str = "", *, limit: int = 20) -> list[Run]:
        """Latest first, with the packed ones last. Without `job`, everyone's."""
        where, params = ("job = ?", [job]) if job else ("1 = 1", [])

        def work(tx: Tx) -> list[Run]:
            runs = _runs(tx, f"{where} ORDER BY seq DESC LIMIT ?", *params, limit)
            return [*runs, *islice(packed_runs.latest_first(tx, job), limit - len(runs))]

        return await self._db.read(work)

    async def asking_model(self) -> list[Run]:
        return await self._select("ended_at IS NULL AND status = 'model' ORDER BY seq")

    async def latest_runs(self) -> dict[str, Run]:
        """By job."""
        return {run.job.id: run for run in await self._select("seq IN (SELECT MAX(seq) FROM job_runs GROUP BY job)")}

    async def latest_output(self, job: str) -> Run | None:
        latest = await self._select(f"job = ? AND {_REPORTS} ORDER BY seq DESC LIMIT 1", job, _HAS_OUTPUT)
        return next(iter(latest), None)

    async def _select(self, where: str, *params: Any) -> list[Run]:
        return await self._db.read(lambda tx: _runs(tx, where, *params))

    def _is_free(self, tx: Tx, holder: str | None) -> bool:
        return holder is None or holder == self._db.holder or not tx.is_alive(holder)

    def _save(self, tx: Tx, run: Run) -> None:
        sql = "UPDATE job_runs SET status = ?, ended_at = ?, body = ? WHERE id = ? AND holder = ? AND ended_at IS NULL"
        if not tx.rows(f"{sql} RETURNING id", run.status, run.ended_at or None, to_json(run), run.id, self._db.holder):
            raise LeaseLost(f"The run {run.id} has been removed or taken over.")
