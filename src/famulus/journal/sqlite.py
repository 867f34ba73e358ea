"""The journal in one SQLite file, shared safely between the processes of one machine."""

import asyncio
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from famulus.core.errors import StorageError
from famulus.journal import marks, schema, space
from famulus.journal.database import Damaged, NoRoom, TextIndex, Tx
from famulus.journal.presence import Presence
from famulus.journal.search_words import Fts5Index
from famulus.journal.threaded import ThreadedDatabase, Write

T = TypeVar("T")

BUSY_SECONDS = 10.0
POLL_SECONDS, IDLE_POLL_SECONDS = 0.25, 1.0
"""SQLite cannot push, so this is how late another process's commit can be noticed."""
GLANCE_SECONDS = 0.002
"""How long a query may search on the event loop before it is left to a thread."""
SYNCED, UNSYNCED = "FULL", "NORMAL"
"""With the second, a power cut may take the latest commits, but leaves the journal sound."""
SYNC_SECONDS = 0.05
"""How long a commit that is not synced waits for one that is."""
_IDLE_AFTER_SECONDS = 10.0


def lenient_text(stored: bytes) -> str:
    """One bad byte costs one character, and not every query that meets its row."""
    return stored.decode(errors="replace")


class SqliteTx:
    words: TextIndex = Fts5Index()
    as_stored = "CAST({} AS BLOB)"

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
        return [finding for (finding,) in self.rows("PRAGMA integrity_check(20)") if finding != "ok"]


class _Unsynced(NamedTuple):
    commits: int
    """The journal's count, which the mark may repeat once they are on the disk."""
    due: float


class SqliteDatabase(ThreadedDatabase):
    def __init__(self, path: Path, run_folder: Path, *, lasting: bool = False) -> None:
        """One that is `lasting` is a home's own journal and no copy, so it has a mark and a reserve beside it."""
        super().__init__(run_folder, readers=2)
        self._lasting, self._writing = lasting, threading.Lock()
        self.path, self.name = path, str(path)
        self._idle_readers: list[sqlite3.Connection] = []
        self._glancer: sqlite3.Connection | None = None
        self._glance_until = 0.0
        self._unsynced: _Unsynced | None = None

    @classmethod
    async def open(cls, path: Path, run_folder: Path, *, lasting: bool = False) -> Self:
        database = cls(path, run_folder, lasting=lasting)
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
        # If it is slow, locked or broken, `read` waits or explains.
        with suppress(sqlite3.Error, msgspec.DecodeError):
            if not self._glancer:
                self._glancer = self._connect(patience=0)
                self._glancer.set_progress_handler(lambda: time.monotonic() > self._glance_until, 100)
            return work(SqliteTx(self._glancer, self._presence))
        return await self.read(work)

    def broadcast(self, message: str) -> None:
        """SQLite has no way to."""

    async def shrink(self) -> int:
        def work() -> int:
            try:
                with self._writing, closing(self._connect(patience=2)) as connection:
                    return space.shrink(connection, self.path)
            except sqlite3.Error as error:
                raise self._explain(error) from error
            finally:
                self._keep_reserve()

        return await asyncio.to_thread(work)

    async def aclose(self) -> None:
        await super().aclose()
        self._keep_reserve()

    def _keep_reserve(self) -> None:
        if self._lasting:
            space.keep_reserve(self.path)

    def _disconnect(self) -> None:
        for connection in filter(None, (*self._idle_readers, self._glancer)):
            connection.close()

    def _connect(self, patience: float | None = None) -> sqlite3.Connection:
        patience = BUSY_SECONDS if patience is None else patience
        connection = sqlite3.connect(self.path, timeout=patience, isolation_level=None, check_same_thread=False)
        connection.text_factory = lenient_text
        try:
            connection.execute(f"PRAGMA synchronous = {SYNCED}")
            # What is forgotten must not stay in free pages. A full disk has no room to wipe them: `shrink` does.
            connection.execute(f"PRAGMA secure_delete = {'FAST' if space.is_tight(self.path) else 'ON'}")
            connection.execute("PRAGMA journal_size_limit = 16777216")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _prepare(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            marks.file_of(self.path).unlink(missing_ok=True)
            self.path.touch(0o600)
        connection = self._connect()
        self._idle_readers.append(connection)
        if loss := marks.loss(connection, marks.read(self.path)):
            raise Damaged(self.name, loss)
        tx = SqliteTx(connection, self._presence)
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
        if self._lasting and marks.read(self.path) is None:
            marks.write(self.path, marks.commits(connection))
        self._presence.enter()

    def _read(self, work: Callable[[Tx], T]) -> T:
        try:
            try:
                connection = self._idle_readers.pop()
            except IndexError:
                connection = self._connect()
            try:
                connection.execute("BEGIN")
                return work(SqliteTx(connection, self._presence))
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
                patience = IDLE_POLL_SECONDS if idle else POLL_SECONDS
                if self._unsynced:
                    patience = max(0, self._unsynced.due - time.monotonic())
                batch, stopping = self._next_batch(patience, 256)
                if batch:
                    with self._writing:
                        self._commit(connection, batch)
                    changed_at = time.monotonic()
                if self._unsynced and (stopping or time.monotonic() >= self._unsynced.due):
                    self._sync(self._unsynced.commits)
                if stopping:
                    return
                with suppress(sqlite3.Error):
                    (version,) = connection.execute("PRAGMA data_version").fetchone()
                    if version != seen:
                        seen, changed_at = version, time.monotonic()
                        self._call_soon(self.watchers.wake)

    def _commit(self, connection: sqlite3.Connection, batch: list[Write]) -> None:
        tx = SqliteTx(connection, self._presence)
        synced = not self._lasting or any(write.synced for write in batch)
        try:
            connection.execute(f"PRAGMA synchronous = {SYNCED if synced else UNSYNCED}")
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                changes = connection.total_changes
                for write in batch:
                    self._attempt(connection, tx, write)
                commits = marks.count(connection) if self._lasting and connection.total_changes != changes else 0
        except sqlite3.Error as error:
            for write in batch:
                write.error = self._explain(error)
        else:
            if commits and synced:
                self._unsynced = None
                marks.write(self.path, commits)
            elif commits:
                due = self._unsynced.due if self._unsynced else time.monotonic() + SYNC_SECONDS
                self._unsynced = _Unsynced(commits, due)
        self._call_soon(self._announce, batch, tx.topics)

    def _attempt(self, connection: sqlite3.Connection, tx: SqliteTx, write: Write) -> None:
        """All of it, or nothing and `write.error`. What this raises costs the whole transaction."""
        connection.execute("SAVEPOINT write")
        try:
            write.result = write.work(tx)
        except Exception as error:  # raised again in the caller that it belongs to
            is_sqlites = isinstance(error, sqlite3.Error)
            if is_sqlites and not connection.in_transaction:
                raise
            write.error = self._explain(error) if is_sqlites else error
            connection.execute("ROLLBACK TO write")
        connection.execute("RELEASE write")

    def _sync(self, commits: int) -> None:
        """SQLite holds no lock on its log, so closing this descriptor drops none."""
        self._unsynced = None
        with suppress(OSError), Path(f"{self.path}-wal").open("rb", 0) as log:  # the next commit reports a bad disk
            os.fsync(log.fileno())
            marks.write(self.path, commits)

    def _explain(self, error: Exception) -> StorageError:
        explained = _explained(self.path, error)
        self.suspect |= isinstance(explained, Damaged)
        return explained


def is_damage(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _explained(path: Path, error: Exception) -> StorageError:
    code, trouble = _code(error), f"The journal {path} cannot be used: {error}."
    if is_damage(error):
        return Damaged(str(path), str(error))
    if code == sqlite3.SQLITE_BUSY:
        return StorageError(f"{trouble} Another program holds a lock on it; close that program.")
    if space.is_read_only(path.parent) or space.is_read_only(path):
        return NoRoom(
            f"{trouble} It is read-only. Make it and its folder writable, or mount the disk anew. "
            "`famulus backup -o FOLDER` can save the home to another disk meanwhile."
        )
    if code == sqlite3.SQLITE_FULL or space.is_tight(path):
        return NoRoom(f"{trouble} The disk is full. Free some disk space, as `famulus sessions prune` does.")
    return StorageError(f"{trouble} Check that the disk is healthy and not full, and that no quota has been reached.")


def _enable_wal(connection: sqlite3.Connection) -> None:
    """The switch ignores the busy timeout, which shows when several processes start on a new file."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # which only takes on a new file
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
