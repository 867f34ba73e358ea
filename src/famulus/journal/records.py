"""Small typed values by key, for state that needs no table of its own."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from famulus.journal.database import Database, Tx, to_json

T = TypeVar("T")


class Records(Generic[T]):
    """Changes wake the topic `records:<space>`. The `*_in` methods join a larger transaction."""

    def __init__(self, db: Database, space: str, kind: type[T]) -> None:
        self._db, self._space, self._kind = db, space, kind
        self.topic = f"records:{space}"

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

    def all_in(self, tx: Tx) -> dict[str, T]:
        rows = tx.rows("SELECT key, value FROM records WHERE space = ?", self._space)
        return {key: msgspec.json.decode(value, type=self._kind) for key, value in sorted(rows)}

    def put_in(self, tx: Tx, key: str, value: T | None) -> None:
        if value is None:
            tx.run("DELETE FROM records WHERE space = ? AND key = ?", self._space, key)
        else:
            tx.run(
                "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (space, key) DO UPDATE SET value = excluded.value",
                *(self._space, key, to_json(value)),
            )
        tx.notify(self.topic)
