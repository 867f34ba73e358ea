"""What people can do with memory: `famulus memory`, `/memory` and the Memory page."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict

from famulus.config import unset_setting
from famulus.core.errors import NotFound, Refused
from famulus.core.people import is_the_owner
from famulus.engine.operation import ANYONE, Caller, Group, Option, Result, WrongUsage, Yes, operation
from famulus.features.memory import reports
from famulus.features.memory.files import Document, limits, path_of, size
from famulus.features.memory.history import Change
from famulus.features.memory.store import TARGETS, Memory
from famulus.safety.people import People

_IN_FULL = 10

MEMORY = Group("memory", "See, undo and forget what is remembered.\n\nYou may also edit the files in memories/.")
Person = Annotated[str, "Someone else's memory.", Option(metavar="NAME")]


@operation("memory show", effect="read", needs=ANYONE, private=True, default=True)
async def show(
    caller: Caller, *, archive: Annotated[bool, "Show what was moved out to make room."] = False, person: Person = ""
) -> Result:
    """Show each entry with its source and date."""
    config, person = caller.engine.config, await _whose(caller, person)
    if archive:
        entries = Document.read(path_of(config.home, person, "archive")).entries
        rows, listed = [{"text": text} for text in entries], "\n".join(f"- {text}" for text in entries)
        return Result("" if entries else "The archive is empty.", rows, ("text",), quoted=listed)
    notes, waiting = await _store(caller).notes(person), len(await _pending(caller))
    hint = f"Waiting for approval: {waiting}. See `{caller.command('memory pending')}`." if waiting else ""
    return Result(hint, notes, quoted=reports.show_notes(config, person, notes))


@operation("memory edit", effect="change", needs=ANYONE, private=True)
async def edit(
    caller: Caller,
    target: Literal["memory", "user"],
    new: str = "",
    *,
    old: Annotated[str, "The whole entry to replace. Without NEW it is removed."] = "",
) -> Result:
    """Add, reword or remove an entry, as your own words."""
    if caller.way == "tool":
        raise Refused("That would pass for the user's own edit. Use the memory tool.")
    if not (old.strip() or new.strip()):
        raise WrongUsage("Give the entry's new text, or --old with the entry to remove.")
    return _shown(caller, [await _store(caller).rewrite(caller.principal.id, target, old, new)])


@operation("memory log", effect="read", needs=ANYONE, private=True)
async def log(
    caller: Caller, *, limit: Annotated[int, Meta(ge=1), Option("-n", "--limit")] = 30, person: Person = ""
) -> Result:
    """List changes, latest first."""
    changes = (await _history(caller, person))[::-1][:limit]
    rows = [asdict(c) | {"time": reports.when(caller.engine.config, c.at), "change": c.summary} for c in changes]
    latest = _shown(caller, changes[:_IN_FULL])
    return Result(latest.text, rows, ("id", "time", "target", "source", "state", "change"), quoted=latest.quoted)


@operation("memory diff", effect="read", needs=ANYONE, private=True)
async def diff(caller: Caller, id: str = "", *, person: Person = "") -> Result:
    """Show a change in full, by default the latest."""
    return _shown(caller, [await _find(caller, id)] if id else (await _history(caller, person))[-1:])


@operation("memory revert", effect="change", needs=ANYONE, private=True)
async def revert(caller: Caller, id: str = "", *, person: Person = "") -> Result:
    """Undo one change, by default the latest that you did not make yourself. Later ones stay."""
    if id:
        change = await _find(caller, id)
    elif learned := [change for change in await _history(caller, person) if change.is_learned]:
        change = learned[-1]
    else:
        raise NotFound(f"The agent has made no change to revert. `{caller.command('memory log')}` lists all.")
    return _shown(caller, [await _store(caller).revert(change.id)])


@operation("memory pending", effect="read", needs=ANYONE, private=True)
async def pending(caller: Caller) -> Result:
    """Show the changes that wait for approval."""
    return _shown(caller, await _pending(caller))


@operation("memory approve", effect="widen", private=True)
async def approve(caller: Caller, id: str) -> Result:
    """Save a change that waits, or `all`."""
    kept = [await _store(caller).approve(change.id) for change in await _chosen(caller, id)]
    undo = ", ".join(f"`{caller.command(f'memory revert {change.id}')}`" for change in kept if change.id)
    return _decided(caller, kept, f"Kept. To take it back: {undo}")


@operation("memory reject", effect="change", private=True)
async def reject(caller: Caller, id: str) -> Result:
    """Drop a change that waits, or `all`."""
    dropped = [await _store(caller).reject(change.id) for change in await _chosen(caller, id)]
    return _decided(caller, dropped, "Dropped. It is not remembered.")


@operation("memory forget", effect="change", needs=ANYONE, private=True)
async def forget(
    caller: Caller,
    words: tuple[str, ...],
    *,
    everywhere: Annotated[bool, "Also change or delete files, skills, jobs and checkpoints that hold them."] = False,
    person: Person = "",
    yes: Yes = False,
) -> Result:
    """Remove for good what holds these words: from memory, search and conversations. It lists the rest."""
    from famulus.features.memory import forgetting

    person = await _whose(caller, person)
    plan = await forgetting.plan(caller.engine, person, " ".join(words), everywhere=everywhere)
    if not yes:
        return Result(quoted=str(plan), question="Forget all of that for good?")
    return Result(await forgetting.forget(caller.engine, plan))


@operation("memory reset", effect="change", needs=ANYONE, private=True)
async def reset(
    caller: Caller, *, target: Literal["all", "memory", "user"] = "all", person: Person = "", yes: Yes = False
) -> Result:
    """Empty the memory files. `revert` brings them back."""
    person, chosen = await _whose(caller, person), [name for name in TARGETS if target in ("all", name)]
    if not yes:
        return Result(question=f"Empty {' and '.join(f'{name.upper()}.md' for name in chosen)}?")
    lines = []
    for name in chosen:
        change = await _store(caller).clear(name, person)
        undo = f" To undo: {caller.command(f'memory revert {change.id}')}" if change.id else ""
        lines.append(f"{name.upper()}.md is empty.{undo}")
    return Result("\n".join(lines))


@operation("memory review", effect="change", shell_only=True)
async def review(caller: Caller) -> Result:
    """Bring USER.md up to date from a few conversations that have not been reviewed. It asks the model."""
    from famulus.features.memory.review import sweep

    return _shown(caller, await sweep(caller.engine, idle=0))


@operation("memory status", effect="read", private=True)
async def status(caller: Caller) -> Result:
    """Show how full memory is, and what is switched on."""
    config, person = caller.engine.config, caller.principal.id
    files = []
    for target, limit in limits(config, person).items():
        path = path_of(config.home, person, target)
        files.append({"path": str(path), "characters": size(Document.read(path).entries), "limit": limit})
    facts = {
        "archived": len(Document.read(path_of(config.home, person, "archive")).entries),
        "pending": len(await _pending(caller)),
        "review": config.settings.memory.review,
        "provider": config.settings.memory.provider,
        "recall": config.settings.memory.recall,
        "embeddings": config.settings.memory.embeddings,
        "reranker": config.settings.memory.embeddings and config.settings.memory.reranker,
    }
    lines = ["{path}: {characters:,} of {limit:,} characters".format(**file) for file in files]
    for name, value in facts.items():
        lines.append(f"{name}: {'on' if value is True else 'off' if value is False or value == '' else value}")
    return Result(data={"files": files, **facts}, quoted="\n".join(lines))


@operation("memory off", effect="change", shell_only=True)
async def off(caller: Caller, what: Literal["provider", "embeddings"] = "provider") -> str:
    """Switch off the external provider, or search by meaning. The memory files stay in use."""
    was_on = unset_setting(caller.engine.config.home, f"memory.{what}")
    return f"memory.{what} is off." if was_on else f"memory.{what} was off already."


def _store(caller: Caller) -> Memory:
    return Memory(caller.engine.config, caller.engine.journal)


async def _whose(caller: Caller, typed: str) -> str:
    """Whoever has a shell here can read the files anyway. By any other way, people only reach their own."""
    if typed in ("", caller.principal.id):
        return caller.principal.id
    if caller.way != "shell":
        raise Refused("Someone else's memory can only be reached from a shell.")
    people = People(caller.engine.journal)
    if ":" in typed:  # an account, which stands for itself until it is linked to someone
        return (await people.identities()).get(typed, typed)
    try:
        return (await people.find(typed)).id
    except NotFound:
        if caller.engine.config.home.of(typed).root.exists():  # a program may name people who were never added
            return typed
        raise


def _may_see(caller: Caller, change: Change) -> bool:
    """The owner decides on everyone's waiting changes."""
    decides = is_the_owner(caller.principal.id) and change.state == "pending"
    return caller.way == "shell" or change.person == caller.principal.id or decides


async def _history(caller: Caller, person: str) -> list[Change]:
    store, person = _store(caller), await _whose(caller, person)
    await store.notes(person)  # takes note of edits by hand
    return await store.changes(person=person)


async def _pending(caller: Caller) -> list[Change]:
    return [change for change in await _store(caller).pending() if _may_see(caller, change)]


async def _find(caller: Caller, id: str) -> Change:
    if not (number := id.lstrip("#")).isdecimal():
        raise WrongUsage(f"ID is the number of a change, not '{id[:40]}'.")
    for change in await _store(caller).changes():
        if str(change.id) == number and _may_see(caller, change):
            return change
    raise NotFound(f"There is no memory change {number[:40]}. `{caller.command('memory log')}` lists them.")


async def _chosen(caller: Caller, id: str) -> list[Change]:
    return await _pending(caller) if id == "all" else [await _find(caller, id)]


def _decided(caller: Caller, changes: Sequence[Change], verdict: str) -> Result:
    """Whoever presses a button in a chat wants no log entry for an answer."""
    if caller.chat and (diff := "\n".join(change.diff for change in changes if change.id)):
        return Result(verdict, changes, quoted=diff)
    return _shown(caller, changes)


def _shown(caller: Caller, changes: Sequence[Change]) -> Result:
    text = "\n\n".join(reports.show_change(caller.engine.config, change) for change in changes if change.id)
    return Result("" if text else "No changes.", changes, quoted=text)
