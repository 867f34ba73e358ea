"""Reviewing project instructions that were written after outside text."""

from difflib import unified_diff

from msgspec.structs import replace

from famulus.core.errors import NotFound
from famulus.engine.operation import ANYONE, Caller, Group, Result, operation
from famulus.features.instructions.held import VERSIONS, Versions

INSTRUCTIONS = Group("instructions", "Review changes to AGENTS.md and the like that followed outside text.")


@operation("instructions pending", effect="read", needs=ANYONE, private=True, default=True)
async def pending(caller: Caller) -> Result:
    """Show the changes that are kept out of the prompt."""
    waiting = list((await held_for(caller)).values())
    rows = [{"id": each.id, "path": each.path} for each in waiting]
    if not waiting:
        return Result("Nothing is waiting.", rows)
    advice = f"`{caller.command('instructions approve ID')}` lets one in. To refuse it, edit or delete the file."
    return Result(advice, rows, quoted="\n".join(map(diff_of, waiting)), syntax="diff")


@operation("instructions approve", effect="widen", needs=ANYONE)
async def approve(caller: Caller, id: str) -> str:
    """Let a change into the prompt."""
    for key, each in (await held_for(caller)).items():
        if each.id == id:
            await caller.engine.journal.space(VERSIONS).put(key, replace(each, trusted=each.held, held=""))
            return f"Approved {each.path}."
    raise NotFound(f"No such change is waiting. `{caller.command('instructions pending')}` lists them.")


async def held_for(caller: Caller) -> dict[str, Versions]:
    known = await caller.engine.journal.space(VERSIONS).all()
    return {key: each for key, each in known.items() if each.held and each.person == caller.principal.id}


def diff_of(change: Versions) -> str:
    before, after = change.trusted.splitlines(), change.held.splitlines()
    return "\n".join(unified_diff(before, after, change.path, f"{change.path} (ID {change.id})", lineterm=""))
