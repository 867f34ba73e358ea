"""The journal in one SQLite file, shared safely between the processes of one machine."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from famulus.core.errors import StorageError
from famulus.journal import schema
from famulus.journal.database import Tx
from famulus.journal.presence import Presence
from famulus.journal.search_words import Fts5Index, TextIndex
from famulus.journal.threaded import ThreadedDatabase, Write

T = TypeVar("T")

BUSY_SECONDS = 10.0
POLL_SECONDS, IDLE_POLL_SECONDS = 0.25, 1.0
"""SQLite cannot push, so this is how late another process's commit can be noticed."""
GLANCE_SECONDS = 0.002
"""How long a query may search on the event loop before it is left to a thread."""
_IDLE_AFTER_SECONDS = 10.0


class _Tx:
    words: TextIndex = Fts5Index()

    def __init__(self, connection: sqlite3.Connection, presence: Presence) -> None:
        self._connection, self._presence = connection, presence
        self.topics: set[str] = set()

    def run(self, sql: str, *params: object) -> None:
        self._connection.execute(sql, params)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, rows)

    def rows(self, sql: str, *params: object) -> list[Any]:
        return self._connection.execute(sql, params).fetchall()

    def value(self, sql: str, *params: object) -> Any:
        rows = self.rows(sql, *params)
        return rows[0][0] if rows else None

    def notify(self, topic: str) -> None:
        self.topics.add(topic)

    def is_alive(self, holder: str) -> bool:
        return self._presence.shows(holder)

    def call_worker(self, session: str) -> None:
        raise StorageError("Workers need a journal in PostgreSQL. `famulus journal move URL` moves it there.")

    def size(self) -> int:
        return int(self.value("PRAGMA page_count") * self.value("PRAGMA page_size"))

    def damage(self) -> list[str]:
        return [finding for (finding,) in self.rows("PRAGMA quick_check") if finding != "ok"]


class SqliteDatabase(ThreadedDatabase):
    def __init__(self, path: Path, run_folder: Path) -> None:
        super().__init__(run_folder, readers=2)
        self.path, self.name = path, str(path)
        self._idle_readers: list[sqlite3.Connection] = []
        self._glancer: sqlite3.Connection | None = None
        self._glance_until = 0.0

    @classmethod
    async def open(cls, path: Path, run_folder: Path) -> Self:
        database = cls(path, run_folder)
        try:
            await database._loop.run_in_executor(database._readers, database._prepare)
        except (sqlite3.Error, OSError, StorageError) as error:
            database._disconnect()
            if isinstance(error, StorageError):
                raise
            raise database._explain(error) from error
        database._writer.start()
        return database

    async def read_inline(self, work: Callable[[Tx], T]) -> T:
        """The trip to a thread and back costs several times as much as a look-up."""
        self._ensure_open()
        self._glance_until = time.monotonic() + GLANCE_SECONDS
        with suppress(sqlite3.Error):  # it is slow, locked or broken, which `read` waits for or explains
            if not self._glancer:
                self._glancer = self._connect(patience=0)
                self._glancer.set_progress_handler(lambda: time.monotonic() > self._glance_until, 100)
            return work(_Tx(self._glancer, self._presence))
        return await self.read(work)

    def broadcast(self, message: str) -> None:
        """SQLite has no way to."""

    def _disconnect(self) -> None:
        for connection in filter(None, (*self._idle_readers, self._glancer)):
            connection.close()

    def _connect(self, patience: float | None = None) -> sqlite3.Connection:
        patience = BUSY_SECONDS if patience is None else patience
        connection = sqlite3.connect(self.path, timeout=patience, isolation_level=None, check_same_thread=False)
        try:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")  # what is forgotten must not stay in free pages
            connection.execute("PRAGMA journal_size_limit = 16777216")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _prepare(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)
        connection = self._connect()
        self._idle_readers.append(connection)
        tx = _Tx(connection, self._presence)
        tables = {name for (name,) in tx.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if tables and "migrations" not in tables:
            raise StorageError(
                f"{self.path} is not a Famulus journal. If it is Hermes Agent's, use `famulus migrate hermes` "
                "with another home."
            )
        applied = {name for (name,) in tx.rows("SELECT name FROM migrations")} if tables else set()
        if schema.missing(applied, str(self.path)):
            _enable_wal(connection)
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                schema.migrate(tx, str(self.path))
        self._presence.enter()

    def _read(self, work: Callable[[Tx], T]) -> T:
        try:
            try:
                connection = self._idle_readers.pop()
            except IndexError:
                connection = self._connect()
            try:
                connection.execute("BEGIN")
                return work(_Tx(connection, self._presence))
            finally:
                connection.rollback()
                self._idle_readers.append(connection)
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _write_forever(self) -> None:
        with closing(self._connect()) as connection:
            seen, changed_at = None, time.monotonic()
            while True:
                idle = time.monotonic() - changed_at > _IDLE_AFTER_SECONDS
                batch, stopping = self._next_batch(IDLE_POLL_SECONDS if idle else POLL_SECONDS, 256)
                if batch:
                    self._commit(connection, batch)
                    changed_at = time.monotonic()
                if stopping:
                    return
                with suppress(sqlite3.Error):
                    (version,) = connection.execute("PRAGMA data_version").fetchone()
                    if version != seen:
                        seen, changed_at = version, time.monotonic()
                        self._call_soon(self.watchers.wake)

    def _commit(self, connection: sqlite3.Connection, batch: list[Write]) -> None:
        tx = _Tx(connection, self._presence)
        try:
            connection.execute("BEGIN IMMEDIATE")
            for write in batch:
                connection.execute("SAVEPOINT write")
                try:
                    write.result = write.work(tx)
                except Exception as error:  # raised again in the caller that it belongs to
                    write.error = self._explain(error) if isinstance(error, sqlite3.Error) else error
                    if not connection.in_transaction:
                        raise
                    connection.execute("ROLLBACK TO write")
                connection.execute("RELEASE write")
            connection.execute("COMMIT")
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):
                connection.rollback()
            for write in batch:
                write.error = self._explain(error)
        self._call_soon(self._announce, batch, tx.topics)

    def _explain(self, error: Exception) -> StorageError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        fixes = {
            sqlite3.SQLITE_BUSY: "Another program holds a lock on it; close that program.",
            sqlite3.SQLITE_FULL: "Free some disk space.",
            sqlite3.SQLITE_IOERR: "Check that the disk is healthy and not full.",
            sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
            sqlite3.SQLITE_NOTADB: "Restore it from a backup, or move it away to start afresh.",
        }
        fix = fixes.get(code, "Check that its folder is writable and that the disk is not full.")
        return StorageError(f"The journal {self.path} cannot be used: {error}. {fix}")


def _enable_wal(connection: sqlite3.Connection) -> None:
    """The switch ignores the busy timeout, which shows when several processes start on a new file."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
