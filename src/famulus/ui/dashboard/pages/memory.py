"""What is remembered, and how it came to be."""

from famulus.core.errors import NotFound
from famulus.features.memory import operations
from famulus.features.memory.files import limits, size
from famulus.features.memory.store import TARGETS, Memory
from famulus.ui.dashboard.web import Call, Data, Done, Routes

_SHOWN = 20
routes = Routes("memory")


@routes.page("/memory", "memory.html", "memory")
async def memory(call: Call) -> Data:
    person, store = call.principal.id, _store(call)
    notes, files = await store.notes(person), []
    for target, limit in limits(call.engine.config, person).items():
        own = [note for note in notes if note.target == target]
        files.append({"target": target, "notes": own, "size": size([note.text for note in own]), "limit": limit})
    changes = [change for change in reversed(await store.changes(person=person)) if change.took_effect]
    shown = changes if call.text("all") else changes[:_SHOWN]
    return {
        "files": files,
        "changes": shown,
        "more": len(changes) - len(shown),
        "waiting": [item for item in call.waiting.changes if item.kind == "memory"],
        "whose": await whose_changes(call),
    }


async def whose_changes(call: Call) -> dict[str, str]:
    """The names of other people whose changes wait, by the change's id."""
    others = [change for change in await _store(call).pending() if change.person != call.principal.id]
    return {f"memory-{change.id}": call.name(change.person) for change in others}


@routes.action("memory/{target}")
async def rewrite(call: Call) -> Done:
    old, new = call.text("old"), call.text("new")
    if not (target := next((name for name in TARGETS if name == call.text("target")), None)):
        raise NotFound("The memory files are 'memory' and 'user'.")
    await operations.edit(call.caller, target, new, old=old)
    return Done(call.language("Saved.") if new.strip() else call.language("Removed. You can revert that below."))


@routes.action("memory/changes/{number}/revert")
async def revert(call: Call) -> Done:
    await operations.revert(call.caller, str(call.number("number")))
    return Done(call.language("Reverted."))


def _store(call: Call) -> Memory:
    return Memory(call.engine.config, call.engine.journal)
