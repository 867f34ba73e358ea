"""Small typed values by key, for state that needs no table of its own."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from famulus.journal.database import Database, Tx, to_json

T = TypeVar("T")

KEY = "(key)"
RESERVED = "famulus:"
"""The start of Famulus's own keys in a space that it shares with plugins."""
_PUT = "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (space, key) DO UPDATE SET value = excluded.value"


class Whose(Struct, frozen=True, omit_defaults=True):
    """Where a record names its person, its session or its chat: in a field of that name, or in its `KEY`.

    It is exported and erased with that person, with that session's person, or with the person of that direct chat.
    """

    person: str = ""
    session: str = ""
    chat: str = ""


NOBODYS = Whose()
UNDECLARED = Whose(person="person", session="session")
"""The rule for a plugin's spaces."""


class Space(Struct, Generic[T], frozen=True):
    """Declare it once, at the top of the module that uses it, and open it with `Journal.space`."""

    name: str
    kind: type[T]
    whose: Whose


SPACES = Space("spaces", Whose, NOBODYS)
"""Each space's rule is stored beside its records, so that it also holds where their feature is not loaded."""


class Records(Generic[T]):
    """Changes wake the topic `records:<space>`. The `*_in` methods join a larger transaction."""

    def __init__(self, db: Database, space: Space[T]) -> None:
        self._db, self._space, self._kind, self._whose = db, space.name, space.kind, space.whose
        self.topic = f"records:{space.name}"

    async def get(self, key: str) -> T | None:
        return await self._db.read_inline(lambda tx: self.get_in(tx, key))

    async def all(self) -> dict[str, T]:
        return await self._db.read_inline(self.all_in)

    async def put(self, key: str, value: T) -> None:
        await self._db.write(lambda tx: self.put_in(tx, key, value))

    async def delete(self, key: str) -> None:
        await self._db.write(lambda tx: self.put_in(tx, key, None))

    async def update(self, key: str, change: Callable[[T | None], T | None]) -> T | None:
        """Read, change and write as one step. None means absent."""

        def work(tx: Tx) -> T | None:
            self.put_in(tx, key, value := change(self.get_in(tx, key)))
            return value

        return await self._db.write(work)

    def get_in(self, tx: Tx, key: str) -> T | None:
        stored = tx.value("SELECT value FROM records WHERE space = ? AND key = ?", self._space, key)
        return None if stored is None else msgspec.json.decode(stored, type=self._kind)

    def some_in(self, tx: Tx, keys: list[str]) -> dict[str, T]:
        sql = f"SELECT key, value FROM records WHERE space = ? AND key IN ({', '.join('?' * len(keys))})"
        return {key: msgspec.json.decode(value, type=self._kind) for key, value in tx.rows(sql, self._space, *keys)}

    def all_in(self, tx: Tx) -> dict[str, T]:
        rows = tx.rows("SELECT key, value FROM records WHERE space = ?", self._space)
        own = [(key, value) for key, value in sorted(rows) if not key.startswith(RESERVED)]
        return {key: msgspec.json.decode(value, type=self._kind) for key, value in own}

    def put_in(self, tx: Tx, key: str, value: T | None) -> None:
        if value is None:
            tx.run("DELETE FROM records WHERE space = ? AND key = ?", self._space, key)
        else:
            tx.run(_PUT, self._space, key, to_json(value))
            if self._whose is not UNDECLARED:
                tx.run(f"{_PUT} WHERE records.value <> excluded.value", SPACES.name, self._space, to_json(self._whose))
        tx.notify(self.topic)


class Record(Generic[T]):
    """One key of a space."""

    def __init__(self, records: Records[T], key: str) -> None:
        self._records, self._key = records, key

    async def get(self) -> T | None:
        return await self._records.get(self._key)

    async def put(self, value: T) -> None:
        await self._records.put(self._key, value)

    async def delete(self) -> None:
        await self._records.delete(self._key)

    async def update(self, change: Callable[[T | None], T | None]) -> T | None:
        return await self._records.update(self._key, change)
