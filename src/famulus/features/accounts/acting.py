"""What the mail, calendar and contacts tools share when they change something: what asks, and the record for undo."""

import os
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import NotFound
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.operation import Result
from famulus.engine.tool import Output
from famulus.journal.records import Records
from famulus.safety.grants import Grants
from famulus.support.text import one_line

_KEPT = 500


class Prepared(NamedTuple):
    risk: Risk
    do: Callable[[], Awaitable[str | Output]]


_HELD = ContextVar[Mapping[str, Prepared]]("prepared calls")


def hold(ctx: ToolContext, prepared: Prepared) -> Risk:
    """For a tool's `assess`. What `carry_out` then does is the very thing that was shown, not worked out again."""
    _HELD.set({**_HELD.get({}), ctx.call_id: prepared})
    return prepared.risk


async def carry_out(ctx: ToolContext) -> Output:
    prepared = (held := dict(_HELD.get())).pop(ctx.call_id)
    _HELD.set(held)
    output = await prepared.do()
    return Output(output) if isinstance(output, str) else output


def fitting(ctx: ToolContext, lines: list[str], *, besides: list[str]) -> list[str]:
    """As many whole lines as the model's page has room for. Without a model there is no page."""
    room = ctx.page_size - 200 - len("".join(besides).encode())
    sizes = accumulate(len(line.encode()) + 1 for line in lines)
    return lines[: max(1, sum(size <= room for size in sizes))] if ctx.page_size else lines


def reading(subject: str) -> Risk:
    return Risk("read", subject, fetches=True)


def changing(subject: str, what: str) -> Risk:
    reason = f"it changes your {what}, which can be undone. A lasting yes covers all changes that reach nobody else"
    return Risk("destructive", subject, reason, local=False, fetches=True, whole_tool=True)


async def telling(ctx: ToolContext, subject: str, recipients: Iterable[str], *, loss: str) -> Risk | None:
    """None if every recipient has a grant."""
    root = await ctx.session.root()
    held = await Grants(ctx.engine.journal).held(ctx.principal.id, session=root.id, job=root.job)
    granted = {grant.subject for grant in held if grant.kind == "recipient"}
    if not (new := tuple(sorted({address.lower() for address in recipients} - granted))):
        return None
    reason = f"it writes to {', '.join(new)}. A lasting yes lets anything be sent to them without a question"
    return Risk("destructive", subject, reason, loss, local=False, fetches=True, recipients=new)


class Change(Struct, frozen=True, kw_only=True):
    account: str
    summary: str
    person: str
    at: float = 0


C = TypeVar("C", bound=Change)


class Changes(Generic[C]):
    """Each is recorded before it is made, so that a crash cannot leave one that nobody can undo."""

    def __init__(self, records: Records[C]) -> None:
        self._records = records

    async def add(self, change: C) -> str:
        await self._records.put(id := os.urandom(3).hex(), replace(change, at=time.time()))
        for old in list(await self.all())[_KEPT:]:
            await self.drop(old)
        return id

    async def all(self) -> dict[str, C]:
        """The latest first."""
        return dict(sorted((await self._records.all()).items(), key=lambda pair: -pair[1].at))

    async def find(self, id: str) -> tuple[str, C]:
        """The latest, without an id."""
        for key, change in (await self.all()).items():
            if id in ("", key):
                return key, change
        raise NotFound(f"There is no change '{one_line(id, 40)}' to undo." if id else "There is no change to undo.")

    async def amend(self, id: str, **fields: object) -> None:
        await self._records.update(id, lambda change: change and replace(change, **fields))

    async def drop(self, id: str) -> None:
        await self._records.delete(id)

    async def listing(self, limit: int = 30) -> Result:
        changes = list((await self.all()).items())[:limit]
        rows = [{"id": id, "at": each.at, "account": each.account, "change": each.summary} for id, each in changes]
        lines = "\n".join(f"{id}  {change.summary}" for id, change in changes)
        return Result("" if lines else "There is no change to undo.", rows, quoted=lines)
