"""Finding rows whose JSON can no longer be read, which no check of the database's pages sees, and mending them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from famulus.core.channel import Incoming
from famulus.core.entries import Body, Outgoing
from famulus.core.jobs import Job, Run
from famulus.core.people import Address
from famulus.core.sessions import SessionOptions
from famulus.journal import entries, inbox, sessions
from famulus.journal.arrivals import Held
from famulus.journal.database import Tx, to_json
from famulus.journal.packed_runs import Pack

_PAGE = 200


class Column(NamedTuple):
    name: str
    key: str
    decoder: msgspec.json.Decoder[Any]
    other_decoder: msgspec.json.Decoder[Any] | None = None
    """Where some rows hold another type."""


COLUMNS = {
    "entries": Column("body", "seq", msgspec.json.Decoder(Body)),
    "sessions": Column("options", "id", msgspec.json.Decoder(SessionOptions)),
    "inputs": Column("body", "id", msgspec.json.Decoder(inbox.Sent)),
    "outbox": Column("body", "id", msgspec.json.Decoder(Outgoing)),
    "arrivals": Column("body", "id", msgspec.json.Decoder(Incoming), msgspec.json.Decoder(Held)),
    "jobs": Column("body", "id", msgspec.json.Decoder(Job)),
    "job_runs": Column("body", "seq", msgspec.json.Decoder(Run)),
    "packed_runs": Column("body", "seq", msgspec.json.Decoder(Pack)),
    "imported": Column("origin", "seq", msgspec.json.Decoder()),
    "records": Column("value", "space, key", msgspec.json.Decoder()),
}


class BadRow(NamedTuple):
    table: str
    key: tuple[Any, ...]
    text: str
    """With U+FFFD for each byte that is not UTF-8."""

    def __str__(self) -> str:
        return f"row {'/'.join(map(str, self.key))} of {self.table} cannot be read"


def is_readable(table: str, stored: str | bytes | None) -> bool:
    column = COLUMNS[table]
    return stored is None or any(_decodes(each, stored) for each in (column.decoder, column.other_decoder) if each)


def _decodes(decoder: msgspec.json.Decoder[Any], stored: str | bytes) -> bool:
    try:
        decoder.decode(stored.decode() if isinstance(stored, bytes) else stored)
    except (ValueError, TypeError, msgspec.DecodeError):
        return False
    return True


def find(tx: Tx) -> list[BadRow]:
    return [
        BadRow(table, tuple(key), stored.decode(errors="replace") if isinstance(stored, bytes) else stored)
        for table in COLUMNS
        for stored, *key in _stored(tx, table)
        if not is_readable(table, stored)
    ]


def mend(tx: Tx) -> list[BadRow]:
    """A conversation gets a note in the place of what is lost. Other rows that cannot be read are removed."""
    for row in (found := find(tx)):
        column = COLUMNS[row.table]
        where = f"WHERE ({column.key}) = ({', '.join('?' * len(row.key))})"
        if text := row.text if is_readable(row.table, row.text) else _stand_in(tx, row):
            tx.run(f"UPDATE {row.table} SET {column.name} = ? {where}", text, *row.key)
        else:
            tx.run(f"DELETE FROM {row.table} {where}", *row.key)
    return found


def _stand_in(tx: Tx, row: BadRow) -> str:
    match row.table:
        case "entries":
            head = "SELECT head FROM sessions WHERE id = (SELECT session FROM entries WHERE seq = ?)"
            entries.store_mended(tx, entries.chain(tx, tx.value(head, *row.key), whole=True))
            stored = tx.value("SELECT body FROM entries WHERE seq = ?", *row.key)
            return str(stored) if is_readable(row.table, stored) else to_json(entries.NOTHING)  # it had been undone
        case "sessions":
            return to_json(sessions.LOST_OPTIONS)
        case "outbox":
            ((platform, chat),) = tx.rows("SELECT platform, chat FROM outbox WHERE id = ?", *row.key)
            return to_json(Outgoing(Address(platform, chat), entries.LOST))
    return ""


def _stored(tx: Tx, table: str) -> Iterator[Any]:
    name, key, *_ = COLUMNS[table]
    sql, after = f"SELECT {tx.as_stored.format(name)}, {key} FROM {table}", ""
    last: list[Any] = []
    while rows := tx.rows(f"{sql} {after} ORDER BY {key} LIMIT {_PAGE}", *last):
        yield from rows
        last = rows[-1][1:]
        after = f"WHERE ({key}) > ({', '.join('?' * len(last))})"
