"""A checklist for long tasks."""

from typing import Literal

from msgspec import Struct

from famulus.core.errors import BadInput
from famulus.engine.context import ToolContext
from famulus.engine.engine import Session
from famulus.engine.hooks import Compacted
from famulus.engine.registry import Registry
from famulus.engine.state import StateKey
from famulus.engine.tool import tool

Status = Literal["pending", "in_progress", "completed", "cancelled"]
_MARKS = {"pending": " ", "in_progress": ">", "completed": "x", "cancelled": "-"}


class Item(Struct, frozen=True):
    id: str = ""
    content: str = ""
    status: Status | None = None


_TODO = StateKey("todo", list[Item])


@tool("todo", effect="idempotent", harmless=True, advanced=True)
async def todo(ctx: ToolContext, todos: list[Item] | None = None, merge: bool = False) -> str:
    """Your checklist for a long task. Replaces the list; merge updates items by id; no arguments reads it."""
    store = _TODO.of(ctx.session)
    items = {item.id: item for item in await store.get() or []} if merge or todos is None else {}
    for item in todos or []:
        id = item.id or next(str(number) for number in range(1, len(items) + 2) if str(number) not in items)
        old = items.get(id, Item())
        if not (content := item.content or old.content):
            raise BadInput(f"Item {id} is new, so it needs content. To update existing items, pass merge=true.")
        items[id] = Item(id, content, item.status or old.status or "pending")
    if todos is not None:
        await store.put(list(items.values()))
    return _render(list(items.values())) or "The list is empty."


async def items_of(session: Session) -> list[Item]:
    return await _TODO.of(session).get() or []


async def carry_over(compacted: Compacted) -> None:
    items = await items_of(compacted.session)
    if any(item.status in ("pending", "in_progress") for item in items):
        compacted.notes.append(f"Your todo list:\n{_render(items)}")


def _render(items: list[Item]) -> str:
    return "\n".join(f"[{_MARKS[item.status or 'pending']}] {item.id}. {item.content}" for item in items)


def register(registry: Registry) -> None:
    registry.add(todo)
    registry.on(Compacted, carry_over)
