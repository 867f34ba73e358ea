"""The `Database` protocol on PostgreSQL. It waits out a restart of the server, and repeats no commit."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import count
from typing import Any, Self, TypeVar

import msgspec
import psycopg
from msgspec import Struct
from psycopg.adapt import Transformer

from famulus.core.home import Home
from famulus.journal.database import Tx, to_json
from famulus.journal.postgres import members, schema
from famulus.journal.postgres.connection import (
    WRITE_LOCK,
    Connection,
    PostgresTx,
    Server,
    ThreadConnection,
    around_parameters,
    storable,
)
from famulus.journal.threaded import ThreadedDatabase, Write

CHANNEL = "famulus"
_PIECE = 1950  # characters of up to four bytes, in a payload of under 8,000


class News(Struct, frozen=True, array_like=True):
    sender: str
    topics: Sequence[str] = ()
    broadcasts: Sequence[str] = ()


def send(tx: Tx, news: News) -> None:
    """The pieces arrive together and in order. Each says how many follow, which also keeps them from being merged."""
    text = to_json(news)
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    numbered = [f"{len(pieces) - number} {piece}" for number, piece in enumerate(pieces, 1)]
    tx.run(f"SELECT pg_notify('{CHANNEL}', piece) FROM unnest(CAST(? AS text[])) piece", numbered)


class Assembler:
    def __init__(self) -> None:
        self._pieces: list[str] = []

    def add(self, payload: str) -> News | None:
        following, _, piece = payload.partition(" ")
        self._pieces.append(piece)
        if following != "0":
            return None
        text, self._pieces = "".join(self._pieces), []
        try:
            return msgspec.json.decode(text, type=News)
        except msgspec.DecodeError:
            return None


# The writer's transaction. The whole cluster waits while it is open, so it makes as few round trips as it can.


_MESSAGE_BYTES = 2**20  # the server takes no message over 1 GB, and ends a transaction that is silent for long


class WritingTx(PostgresTx):
    """Statements wait until an answer is needed, and then go as one message, with their values quoted by libpq.

    Pipeline mode would not do: in it the server never times out a client that has frozen with the write lock.
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._quote = Transformer(connection).as_literal
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._savepoints = count()
        self._living: set[str] = set()

    def run(self, sql: str, *params: object) -> None:
        if self._unsent_bytes > _MESSAGE_BYTES:
            self._send()
        first, *rest = around_parameters(sql)
        filled = [self._quote(value) + piece for value, piece in zip(storable(params), rest, strict=True)]
        self._unsent.append(statement := b"".join([first, *filled]))
        self._unsent_bytes += len(statement)

    def rows(self, sql: str, *params: object) -> list[Any]:
        self.run(sql, *params)
        self._send()
        while self._cursor.nextset():
            pass
        return self._cursor.fetchall()

    def script(self, statements: str) -> None:
        self._unsent.append(statements.encode())
        self._send()

    def is_alive(self, holder: str) -> bool:
        if holder not in self._living and super().is_alive(holder):
            self._living.add(holder)
        return holder in self._living

    def attempt(self, write: Write) -> None:
        """All of it, or nothing and `write.error`. What this raises costs the whole transaction."""
        # A name of its own, or a message that is refused whole would be rolled back to the write before.
        self.run(savepoint := f"SAVEPOINT write{next(self._savepoints)}")
        try:
            write.result, write.error = write.work(self), None
            self._send()
        except Exception as error:  # raised again in the caller that it belongs to
            if self.connection.closed and isinstance(error, psycopg.Error):
                raise
            write.error = error
            is_untouched = self._unsent[:1] == [savepoint.encode()]
            self._unsent, self._unsent_bytes = [], 0
            if not is_untouched:
                self.script(f"ROLLBACK TO {savepoint}")

    def _send(self) -> None:
        if self._unsent:
            statements, self._unsent, self._unsent_bytes = b"\n;".join(self._unsent), [], 0
            self._cursor.execute(statements, prepare=False)


T = TypeVar("T")
logger = logging.getLogger(__name__)

READ_PATIENCE_SECONDS = 30.0
"""How long a read waits for a server that is away. A write waits until the journal is closed."""
RETRY_SECONDS = 0.25
_BATCH = 60  # a transaction with over 64 savepoints slows every reader


class PostgresDatabase(ThreadedDatabase):
    def __init__(self, url: str, home: Home, lease_seconds: float) -> None:
        super().__init__(home.run, readers=3)
        self.server = Server(url, lease_seconds)
        self.name = self.server.name
        self._is_worker = False
        self._home, self._lease_seconds, self._beat_seconds = home, lease_seconds, lease_seconds / 8
        self._idle_readers: list[ThreadConnection] = []
        self._broadcasts: deque[str] = deque(maxlen=10_000)
        self._commits = 0
        self._renewing = threading.Lock()

    @classmethod
    async def open(cls, url: str, home: Home, lease_seconds: float, *, check_home: bool = True) -> Self:
        database = cls(url, home, lease_seconds)
        try:
            await database._loop.run_in_executor(database._readers, database._join, check_home)
        except BaseException as error:
            await database.aclose()
            if isinstance(error, psycopg.Error | OSError):
                raise database.server.explain(error) from error
            raise
        database._writer.start()
        return database

    def enlist(self) -> None:
        """Count this process as a worker, from its next renewal."""
        self._is_worker = True

    def broadcast(self, message: str) -> None:
        self._broadcasts.append(message)
        if len(self._broadcasts) == 1 and not self._closed.is_set():
            self.write(_nothing, urgent=False)  # rouses the writer, which sends them ahead of any later commit

    def _join(self, check_home: bool) -> None:
        self._idle_readers.append(line := ThreadConnection(self.server))
        tx = line.open()
        self._presence.enter()
        tx.script(f"BEGIN; {WRITE_LOCK}")
        schema.migrate(tx, self.name)
        if check_home:
            schema.check_home(tx, self._home, self.name)
        self._renew(tx)
        tx.script("COMMIT")
        schema.check_neighbours(tx, self._home, self._presence, self._beat_seconds)
        threading.Thread(target=self._listen_forever, name="journal-listener", daemon=True).start()

    def _disconnect(self) -> None:
        for line in self._idle_readers:
            line.abandon_transaction()
        with self._renewing, suppress(psycopg.Error):
            if line_up := next((line for line in self._idle_readers if not line.is_down), None):
                members.leave(tx := line_up.open(), self.holder)
                send(tx, News(self.holder))  # ends the listener's wait
        for line in self._idle_readers:
            line.close()

    def _renew(self, tx: Tx) -> None:
        with self._renewing:
            if not self._closed.is_set():
                home = self._home.root.resolve()
                members.renew(tx, self.holder, home, self._lease_seconds, is_worker=self._is_worker)

    def _listen_forever(self) -> None:
        """Also keeps this process's leases alive, whatever its event loop and its writer are waiting for."""
        with closing(ThreadConnection(self.server)) as line:
            while not self._closed.is_set():
                try:
                    self._listen(line.open())
                except psycopg.Error:
                    self._closed.wait(RETRY_SECONDS)

    def _listen(self, tx: PostgresTx) -> None:
        assembler = Assembler()
        tx.script(f"LISTEN {CHANNEL}")
        self._call_soon(self.watchers.wake)  # for whatever happened while nobody listened
        while not self._closed.is_set():
            self._renew(tx)
            for notification in tx.connection.notifies(timeout=self._beat_seconds):
                if self._closed.is_set():
                    return
                if (heard := assembler.add(notification.payload)) and heard.sender != self.holder:
                    self._call_soon(self.watchers.hear, heard.topics, heard.broadcasts)

    def _read(self, work: Callable[[Tx], T]) -> T:
        try:
            line = self._idle_readers.pop()
        except IndexError:
            line = ThreadConnection(self.server)
        deadline = time.monotonic() + READ_PATIENCE_SECONDS
        try:
            while True:
                try:
                    tx = line.open()
                    tx.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                    result = work(tx)
                    tx.script("COMMIT")
                    return result
                except psycopg.Error as error:
                    if not line.is_down or time.monotonic() > deadline or self._closed.wait(RETRY_SECONDS):
                        raise self.server.explain(error) from error
        finally:
            line.abandon_transaction()
            self._idle_readers.append(line)

    def _write_forever(self) -> None:
        with closing(ThreadConnection(self.server)) as line:
            stopping = False
            while not stopping:
                batch, stopping = self._next_batch(3600, _BATCH)
                self._send_broadcasts(line)
                if batch := [write for write in batch if write.work is not _nothing]:
                    self._call_soon(self._announce, batch, self._commit(line, batch))

    def _send_broadcasts(self, line: ThreadConnection) -> None:
        messages = []
        while self._broadcasts:
            messages.append(self._broadcasts.popleft())
        if messages:
            with suppress(psycopg.Error):
                send(line.open(), News(self.holder, broadcasts=messages))

    def _commit(self, line: ThreadConnection, batch: list[Write]) -> set[str]:
        """Returns the topics that changed."""
        self._commits += 1
        topics: set[str] = set()
        failures = 0
        while True:
            try:
                tx = WritingTx(line.open().connection)
                tx.script(f"BEGIN; {WRITE_LOCK}")  # by itself, since some writes also rely on it to change files
                receipt = "SELECT number FROM receipts WHERE holder = ?"
                if not failures or tx.value(receipt, self.holder) != self._commits:
                    topics = tx.topics
                    self._apply(tx, batch)
                tx.script("COMMIT")
                return topics
            except psycopg.Error as error:
                line.abandon_transaction()
                failures += 1
                # The first failure may only be a connection that died unnoticed, so even the last write tries twice.
                if not line.is_down or (failures > 1 and self._closed.wait(RETRY_SECONDS)):
                    for write in batch:
                        write.error = self.server.explain(error)
                    return set()
                if failures == 2:
                    logger.warning("%s Waiting for it.", self.server.explain(error))

    def _apply(self, tx: WritingTx, batch: list[Write]) -> None:
        for write in batch:
            tx.attempt(write)
            if isinstance(write.error, psycopg.Error):
                write.error = self.server.explain(write.error)
        sql = "INSERT INTO receipts VALUES (?, ?) ON CONFLICT (holder) DO UPDATE SET number = excluded.number"
        tx.run(sql, self.holder, self._commits)
        if tx.topics:
            send(tx, News(self.holder, list(tx.topics)))


def _nothing(tx: Tx) -> None:
    pass
