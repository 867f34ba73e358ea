"""The SQLite files in which newer versions of OpenClaw keep what older ones kept in JSON files."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from famulus.migrate import reading
from famulus.migrate.reading import Snapshots, columns
from famulus.migrate.report import Report


class Database:
    """One that is absent, or is reported as unreadable, has no tables."""

    def __init__(self, path: Path, snapshots: Snapshots, report: Report) -> None:
        self._name, self._report = path.name, report
        self._db: sqlite3.Connection | None = None
        with report.attempt("files", path.name):
            self._db = snapshots.open(path) if reading.exists(path) else None

    def stream(self, table: str, wanted: str = "*", clauses: str = "", *values: object) -> Iterator[dict[str, Any]]:
        if self._db and columns(self._db, table):
            yield from map(dict, self._db.execute(f"SELECT {wanted} FROM {table} {clauses}", values))

    def rows(self, table: str, wanted: str = "*", clauses: str = "") -> list[dict[str, Any]]:
        with self._report.attempt("files", self._name):
            return list(self.stream(table, wanted, clauses))
        return []

    def documents(self, table: str, column: str) -> list[Any]:
        documents = []
        for row in self.rows(table):
            with self._report.attempt("files", f"a row of {table} in {self._name}"):
                documents.append(json.loads(str(row.get(column) or "null")))
        return list(filter(None, documents))
