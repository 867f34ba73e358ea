"""Tokens and dollars, one row for each model request."""

import asyncio
import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from famulus.core.model import Usage
from famulus.journal.database import Database, Tx

TOPIC = "spending"
Grouping = Literal["model", "source", "job", "task", "person", "root"]


class Payer(Struct, frozen=True):
    session: str = ""
    root: str = ""
    """The conversation or job run at the top of the chain of delegation."""
    source: str = ""
    job: str = ""
    person: str = "owner"
    task: str = ""
    """Empty for the conversation itself, else the auxiliary task."""
    unattended: bool = False
    cause: str = ""
    """The message that set it off."""
    guest: bool = False


class Bill(Struct, frozen=True):
    model: str
    usage: Usage
    cost: float | None
    charge: float


class Scope(Struct, frozen=True):
    """Which rows count. An empty field leaves all in."""

    since: float = 0
    until: float = 0
    root: str = ""
    person: str = ""
    only_unattended: bool = False
    cause: str = ""
    only_guests: bool = False


class Total(Struct, frozen=True):
    requests: int = 0
    usage: Usage = Usage()
    cost: float = 0
    """For the requests whose price is known."""
    unpriced_tokens: int = 0
    charge: float = 0


class Standing(Struct, frozen=True):
    spent: float
    held: float
    """Set aside for the output of requests that are running."""


_TOTALS = """COUNT(*), SUM(input), SUM(output), SUM(cache_read), SUM(cache_write), SUM(cost),
             SUM(CASE WHEN cost IS NULL THEN input + output END), SUM(charge)"""


def _where(scope: Scope) -> tuple[str, list[object]]:
    tests = {
        "at >= ?": scope.since,
        "at < ?": scope.until,
        "root = ?": scope.root,
        "person = ?": scope.person,
        "unattended = ?": int(scope.only_unattended),
        "cause = ? AND cause != ''": scope.cause,  # the second test lets the partial index be used
        "guest = ?": int(scope.only_guests),
    }
    used = {test: value for test, value in tests.items() if value}
    return " AND ".join(used) or "1 = 1", list(used.values())


def _total(row: Sequence[float | None]) -> Total:
    requests, input, output, cache_read, cache_write, cost, unpriced, charge = (value or 0 for value in row)
    usage = Usage(int(input), int(output), int(cache_read), int(cache_write))
    return Total(int(requests), usage, cost, int(unpriced), charge)


def standings(tx: Tx, scopes: Sequence[Scope]) -> list[Standing]:
    """All in one query, since the write lock is held meanwhile."""
    for (holder,) in tx.rows("SELECT DISTINCT holder FROM spending WHERE holder IS NOT NULL"):
        if not tx.is_alive(holder):  # its input was probably billed, so that estimate stays
            tx.run("UPDATE spending SET held = 0, holder = NULL WHERE holder = ?", holder)
    selects, params = [], []
    for number, (where, values) in enumerate(map(_where, scopes)):
        selects.append(
            f"""SELECT {number}, SUM(CASE WHEN holder IS NULL THEN charge END),
                       SUM(CASE WHEN holder IS NOT NULL THEN charge + held END)
                FROM spending WHERE {where}"""
        )
        params += values
    rows = tx.rows(f"{' UNION ALL '.join(selects)} ORDER BY 1", *params)
    return [Standing(spent or 0, held or 0) for _, spent, held in rows]


def add(tx: Tx, payer: Payer, bill: Bill, *, held: float = 0, holder: str | None = None, at: float = 0) -> int:
    usage = bill.usage
    row: int = tx.value(
        """INSERT INTO spending (at, session, root, source, job, person, task, unattended, cause, guest, model, input,
           output, cache_read, cache_write, cost, charge, held, holder)
           VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?) RETURNING id""",
        *(at or time.time(), payer.session, payer.root, payer.source, payer.job, payer.person, payer.task),
        *(int(payer.unattended), payer.cause, int(payer.guest)),
        *(bill.model, usage.input, usage.output, usage.cache_read, usage.cache_write),
        *(bill.cost, bill.charge, held, holder),
    )
    return row


class Ledger:
    def __init__(self, db: Database) -> None:
        self._db = db

    def settle(self, payer: Payer, bills: Sequence[Bill], reservation: int | None) -> asyncio.Future[None]:
        """Replace a reservation with what was really used. It shares the commit of whatever is written next."""

        def work(tx: Tx) -> None:
            # It stays in the day whose limit it was checked against.
            at = tx.value("DELETE FROM spending WHERE id = ? RETURNING at", reservation)
            for bill in bills:
                add(tx, payer, bill, at=at or 0)
            tx.notify(TOPIC)

        return self._db.write(work, urgent=False)

    async def total(self, scope: Scope) -> Total:
        return (await self.totals([scope]))[0]

    async def totals(self, scopes: Sequence[Scope]) -> list[Total]:
        def work(tx: Tx) -> list[Total]:
            sql = f"SELECT {_TOTALS} FROM spending WHERE "
            return [_total(tx.rows(sql + where, *params)[0]) for where, params in map(_where, scopes)]

        return await self._db.read(work)

    async def totals_by(self, grouping: Grouping, scope: Scope) -> dict[str, Total]:
        """Dearest first."""
        where, params = _where(scope)
        sql = f"SELECT {grouping}, {_TOTALS} FROM spending WHERE {where} GROUP BY 1 ORDER BY SUM(charge) DESC"
        return {row[0]: _total(row[1:]) for row in await self._db.read(lambda tx: tx.rows(sql, *params))}
