"""Reaching the server, and running the stores' SQL on it."""

import math
import re
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import accumulate
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from famulus.core.errors import BadInput, StorageError
from famulus.journal.database import TextIndex, Tx
from famulus.journal.postgres import members, queue
from famulus.journal.search_words import TOKENIZER

# Words in PostgreSQL. They are split and stemmed by SQLite's tokenizer, so both databases find the same messages.


K1, B = 1.2, 0.75
"""BM25's constants, as FTS5 has them."""
SAMPLE = 20_000
"""The mean length is that of so many of the latest messages."""
_LONGEST_STEM, _VOCABULARY_BYTES = 100, 900_000  # a tsvector takes 2 kB for a word and 1 MB in all


class StemIndex:
    def add(self, tx: Tx, texts: Sequence[tuple[int, str]]) -> None:
        stemmed = _stems([text for _, text in texts])
        tx.run_many(
            "INSERT INTO search_text VALUES (?, ?, ?, ?, array_to_tsvector(string_to_array(?, ' ')))",
            (
                (seq, text, _in_order(stems), len(stems), _vocabulary(stems))
                for (seq, text), stems in zip(texts, stemmed, strict=True)
            ),
        )

    def holding(self, *phrases: str) -> tuple[str, Sequence[object]]:
        queries, needles = zip(*map(_parse, phrases), strict=True)
        if not all(queries):
            return "FALSE", []
        in_order = " AND strpos(stems, ?) > 0" * len(needles)
        return f"vocabulary @@ CAST(? AS tsquery){in_order}", [" & ".join(queries), *needles]

    def scores(self, tx: Tx, matches: Mapping[str, int], seqs: Sequence[int], limit: int) -> dict[int, float]:
        ((total, mean_size),) = tx.rows(
            f"""SELECT GREATEST(COUNT(*), (SELECT reltuples FROM pg_class WHERE oid = 'search_text'::regclass)),
                AVG(size) FROM (SELECT size FROM search_text ORDER BY rowid DESC LIMIT {SAMPLE}) latest"""
        )
        rarities = [max(1e-6, math.log((max(total - count, 0) + 0.5) / (count + 0.5))) for count in matches.values()]
        sql = f"""SELECT rowid, SUM(rarity * hits * {K1 + 1} / (hits + {K1} * ({1 - B} + {B} * size / ?))) AS score
                  FROM search_text, unnest(CAST(? AS text[]), CAST(? AS float8[])) AS phrase (needle, rarity),
                  LATERAL (SELECT (octet_length(stems) - octet_length(replace(stems, needle, '')))
                           / octet_length(needle) AS hits OFFSET 0) counted
                  WHERE rowid = ANY(CAST(? AS bigint[])) GROUP BY rowid ORDER BY score DESC, rowid DESC LIMIT ?"""
        needles = [_parse(phrase)[1] for phrase in matches]
        return dict(tx.rows(sql, float(mean_size or 1), needles, rarities, list(seqs), limit))

    def clear(self, tx: Tx) -> None:
        tx.run("DELETE FROM search_text")

    def purge(self, tx: Tx) -> None:
        """That is left to the server's vacuum."""


def _stems(texts: Sequence[str]) -> list[list[str]]:
    stems: list[list[str]] = [[] for _ in texts]
    with closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute(f"""CREATE VIRTUAL TABLE texts USING fts5 (words, content = '', tokenize = "{TOKENIZER}")""")
        scratch.execute("CREATE VIRTUAL TABLE tokens USING fts5vocab (texts, instance)")
        scratch.executemany("INSERT INTO texts (rowid, words) VALUES (?, ?)", enumerate(texts))
        for number, stem in scratch.execute("SELECT doc, CAST(term AS BLOB) FROM tokens ORDER BY doc, offset"):
            if stem:  # the stemmer works on bytes, and can cut a character in two
                stems[number].append(stem.decode(errors="replace")[:_LONGEST_STEM])
    return stems


def _in_order(stems: Sequence[str]) -> str:
    return "".join(f"<{stem}>" for stem in stems)


def _vocabulary(stems: Sequence[str]) -> str:
    distinct = dict.fromkeys(stems)
    sizes = accumulate(len(stem.encode()) + 5 for stem in distinct)
    return " ".join(stem for stem, size in zip(distinct, sizes, strict=True) if size < _VOCABULARY_BYTES)


@lru_cache(256)
def _parse(phrase: str) -> tuple[str, str]:
    """A query that the index answers, and the substring that tells whether the words are in order."""
    (stems,) = _stems([phrase])
    query, needle = " & ".join(f"'{stem}'" for stem in stems), _in_order(stems)
    return (f"{query}:*", needle[:-1]) if stems and phrase.endswith("*") else (query, needle)


Connection = psycopg.Connection[Any]

WRITE_LOCK = "SELECT pg_advisory_xact_lock(hashtext('famulus'))"
"""Writers take turns, as they do in SQLite. So a store may read and then write, and numbers rise in commit order."""


class Server:
    def __init__(self, url: str, lease_seconds: float) -> None:
        try:
            if not url.startswith(("postgresql://", "postgres://")):
                raise psycopg.ProgrammingError
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # its text may quote the password
            raise BadInput("A journal's URL looks like postgresql://USER:PASSWORD@HOST/DATABASE.") from None
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"PostgreSQL at {given.get('host', 'localhost')}{port}/{given.get('dbname', '')}"
        # A process that freezes or is cut off in a transaction must give up the write lock before its lease ends.
        patience = int(lease_seconds * 1000 * 2 / 3)
        settings = {
            "search_path": f"famulus,{queue.SCHEMA}",
            "idle_in_transaction_session_timeout": patience,
            "tcp_user_timeout": patience,
            "default_transaction_isolation": r"read\ committed",
            "jit": "off",
            "enable_seqscan": "off",  # or a plan that was prepared while a table was small goes on reading all of it
        }
        options = " ".join([str(given.get("options", "")), *(f"-c {key}={value}" for key, value in settings.items())])
        defaults = {"connect_timeout": 10, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": patience}
        fixed = {"options": options, "client_encoding": "UTF8"}
        self.conninfo = make_conninfo("", **{"application_name": "famulus", **defaults, **given, **fixed})

    def connect(self) -> Connection:
        connection = psycopg.connect(self.conninfo, autocommit=True, cursor_factory=psycopg.RawCursor)
        connection.adapters.register_loader("numeric", _Number)
        return connection

    def explain(self, error: Exception) -> StorageError:
        cause = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
        return StorageError(f"The journal in {self.name} cannot be used: {cause}. Check the server and journal.url.")


class ThreadConnection:
    """One thread's connection, made again when it has been lost."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._connection: Connection | None = None

    @property
    def is_down(self) -> bool:
        return self._connection is None or self._connection.closed

    def open(self) -> "PostgresTx":
        if self._connection is None or self._connection.closed:
            self._connection = self._server.connect()
        return PostgresTx(self._connection)

    def abandon_transaction(self) -> None:
        if self._connection:
            with suppress(psycopg.Error):
                self._connection.rollback()

    def close(self) -> None:
        if self._connection:
            self._connection.close()


class PostgresTx:
    words: TextIndex = StemIndex()
    as_stored = "{}"

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.topics: set[str] = set()
        self._cursor = connection.cursor()

    def run(self, sql: str, *params: object) -> None:
        self._cursor.execute(_numbered(sql), storable(params))

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self.run(sql, *row)

    def rows(self, sql: str, *params: object) -> list[Any]:
        return self._cursor.execute(_numbered(sql), storable(params)).fetchall()

    def value(self, sql: str, *params: object) -> Any:
        rows = self.rows(sql, *params)
        return rows[0][0] if rows else None

    def script(self, statements: str) -> None:
        self._cursor.execute(statements.encode(), prepare=False)

    def notify(self, topic: str) -> None:
        self.topics.add(topic)

    def is_alive(self, holder: str) -> bool:
        return bool(self.value(f"SELECT 1 FROM members WHERE holder = ? AND {members.ALIVE}", holder))

    def call_worker(self, session: str) -> None:
        queue.defer(self, session)

    def size(self) -> int:
        tables = "pg_class WHERE relnamespace = 'famulus'::regnamespace AND relkind = 'r'"
        return int(self.value(f"SELECT SUM(pg_total_relation_size(oid)) FROM {tables}"))

    def damage(self) -> list[str]:
        failures = self.value("SELECT checksum_failures FROM pg_stat_database WHERE datname = current_database()")
        return [f"{failures} pages failed their checksum"] if failures else []


class _Number(Loader):
    """Sums of integers come as `numeric`, which would otherwise be a `Decimal`."""

    def load(self, data: Buffer) -> float:
        text = bytes(data)
        return float(text) if b"." in text else int(text)


@lru_cache(512)
def around_parameters(sql: str) -> list[bytes]:
    """A `?` between quotes is text."""
    return re.sub(r"('[^']*')|\?", lambda found: found[1] or "\0", sql).encode().split(b"\0")


@lru_cache(512)
def _numbered(sql: str) -> bytes:
    first, *rest = around_parameters(sql)
    return first + b"".join(b"$%d%b" % piece for piece in enumerate(rest, 1))


def storable(params: Sequence[object]) -> list[object]:
    """PostgreSQL's text cannot hold NUL. Messages keep theirs, since JSON escapes it."""
    return [p.replace("\0", "\ufffd") if isinstance(p, str) else int(p) if isinstance(p, bool) else p for p in params]
