"""`/memory`."""

import re

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.people import OWNER
from famulus.engine.commands import Invocation, command
from famulus.engine.registry import Registry

USAGE = "[log | pending | diff ID | approve ID | reject ID | revert ID | forget WORDS]"
_CONFIRM = "--yes"


@command("memory", usage=USAGE)
async def memory(call: Invocation) -> str:
    """See, approve, undo or forget what is remembered."""
    from famulus.features.memory import reports
    from famulus.features.memory.store import Memory

    if call.session.info.shared:
        raise Refused("Memory is private, so /memory only works in a direct chat.")
    config, person, is_owner = call.engine.config, call.principal.id, call.principal.role == "owner"
    store = Memory(config, call.engine.journal)
    verb, _, rest = call.argument.partition(" ")
    verb, rest = verb.lower(), rest.strip()
    notes = await store.notes(person)
    changes = [c for c in await store.changes() if c.person == person or (person == OWNER.id and c.state == "pending")]
    pending = [change for change in changes if change.state == "pending"]

    if verb in ("", "show"):
        waiting = f"\n\nWaiting for approval: {len(pending)}. See /memory pending." if pending else ""
        return _quoted(reports.show_notes(config, person, notes)) + waiting
    if verb == "forget":
        return await _forget(call, rest)
    if verb in ("log", "pending"):
        chosen = pending if verb == "pending" else [change for change in changes if change.person == person][-10:]
    elif verb not in ("diff", "approve", "reject", "revert") or not rest:
        raise BadInput(f"Usage: /memory {USAGE}")
    elif verb in ("approve", "reject") and not is_owner:
        raise Refused(f"Only the owner can {verb} a change.")
    elif rest == "all" and verb in ("approve", "reject"):
        chosen = pending
    elif not (chosen := [change for change in changes if str(change.id) == rest.lstrip("#")]):
        raise NotFound(f"There is no memory change {rest}. /memory log lists them.")
    if act := {"approve": store.approve, "reject": store.reject, "revert": store.revert}.get(verb):
        chosen = [await act(change.id) for change in chosen]
    shown = "\n\n".join(reports.show_change(config, change) for change in chosen if change.id)
    return _quoted(shown) if shown else "No changes."


async def _forget(call: Invocation, argument: str) -> str:
    from famulus.features.memory.forgetting import find_traces, forget

    traces = await find_traces(call.engine, call.principal.id, argument.removesuffix(_CONFIRM).strip())
    if argument.endswith(_CONFIRM):
        return await forget(call.engine, traces)
    return f"{_quoted(str(traces))}\nThis cannot be undone. To go ahead, send the same with {_CONFIRM} at the end."


def _quoted(text: str) -> str:
    """As a code block, so that Markdown in an entry can hide nothing from whoever approves it."""
    fence = "`" * max((3, *(len(run) + 1 for run in re.findall("`+", text))))
    return f"{fence}\n{text}\n{fence}"


def register(registry: Registry) -> None:
    registry.add(memory)
