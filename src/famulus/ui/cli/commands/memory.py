"""See, undo and forget what is remembered."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any, TypeVar

import click
import msgspec

from famulus.config import set_secret, set_setting, unset_setting
from famulus.core.errors import NotFound
from famulus.core.people import OWNER
from famulus.engine.engine import Engine
from famulus.features.memory import forgetting, reports
from famulus.features.memory.files import Document, limits, path_of, size
from famulus.features.memory.history import Change
from famulus.features.memory.provider import MemoryProvider, provider_named
from famulus.features.memory.recall import meaning
from famulus.features.memory.review import sweep
from famulus.features.memory.store import TARGETS, Memory
from famulus.journal.search_index import SearchIndex
from famulus.ui.cli.context import current_config, current_home, with_engine
from famulus.ui.cli.output import (
    confirm,
    interactive,
    json_option,
    print_json,
    print_listing,
    say,
    verbatim,
    yes_option,
)

T = TypeVar("T")
person_option = click.option("--person", default=OWNER.id, metavar="NAME", help="Someone else's memory.")
id_argument = click.argument("change_id", metavar="ID", type=int)


@click.group(invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """See, undo and forget what is remembered. You may also edit the files in memories/ at any time."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(show)


@command.command()
@click.option("--archive", is_flag=True, help="Show what was moved out to make room.")
@person_option
@json_option
def show(archive: bool, person: str, as_json: bool) -> None:
    """Show each entry with its source and date."""
    if archive:
        entries = Document.read(path_of(current_home(), person, "archive")).entries
        print_listing([{"text": text} for text in entries], ["text"], as_json=as_json, empty="The archive is empty.")
    elif as_json:
        print_json(_with_memory(lambda memory: memory.notes(person)))
    else:
        say(reports.show_notes(current_config(), person, _with_memory(lambda memory: memory.notes(person))))


@command.command()
@click.option("-n", "--limit", type=click.IntRange(1), default=30, show_default=True)
@person_option
@json_option
def log(limit: int, person: str, as_json: bool) -> None:
    """List changes, latest first."""
    config = current_config()
    rows = [
        msgspec.structs.asdict(change) | {"time": reports.when(config, change.at), "change": change.summary}
        for change in _history(person)[::-1][:limit]
    ]
    print_listing(rows, ("id", "time", "target", "source", "state", "change"), as_json=as_json, empty="No changes yet.")


@command.command()
@click.argument("change_id", metavar="[ID]", type=int, required=False)
@person_option
def diff(change_id: int | None, person: str) -> None:
    """Show a change in full, by default the latest."""
    _print(_history(person)[-1:] if change_id is None else [_with_memory(lambda memory: memory.get(change_id))])


@command.command()
@click.argument("change_id", metavar="[ID]", type=int, required=False)
@person_option
def revert(change_id: int | None, person: str) -> None:
    """Undo one change, by default the latest that you did not make yourself. Later ones stay."""
    if change_id is None:
        if not (made := [change for change in _history(person) if change.is_learned]):
            raise NotFound("The agent has made no change that could be reverted. `famulus memory log` lists all.")
        change_id = made[-1].id
    _print([_with_memory(lambda memory: memory.revert(change_id))])


@command.command()
@json_option
def pending(as_json: bool) -> None:
    """Show the changes that wait for your approval."""
    (print_json if as_json else _print)(_with_memory(Memory.pending))


@command.command()
@id_argument
def approve(change_id: int) -> None:
    """Save a change that waits."""
    _print([_with_memory(lambda memory: memory.approve(change_id))])


@command.command()
@id_argument
def reject(change_id: int) -> None:
    """Drop a change that waits."""
    _print([_with_memory(lambda memory: memory.reject(change_id))])


@command.command()
@click.argument("words", nargs=-1, required=True)
@person_option
@yes_option
def forget(words: tuple[str, ...], person: str, yes: bool) -> None:
    """Remove for good what holds these words: from memory, its archive, its history and search."""
    traces = with_engine(lambda engine: forgetting.find_traces(engine, person, " ".join(words)))
    say(str(traces))
    confirm("Forget all of that for good?", yes=yes)
    say(with_engine(lambda engine: forgetting.forget(engine, traces)))


@command.command()
@click.option("--target", type=click.Choice(["all", *TARGETS]), default="all", show_default=True)
@person_option
@yes_option
def reset(target: str, person: str, yes: bool) -> None:
    """Empty the memory files. `revert` brings them back."""
    chosen = [name for name in TARGETS if target in ("all", name)]
    confirm(f"Empty {' and '.join(f'{name.upper()}.md' for name in chosen)}?", yes=yes)

    async def work(memory: Memory) -> None:
        for name in chosen:
            change = await memory.clear(name, person)
            say(f"{name.upper()}.md is empty." + f" To undo: famulus memory revert {change.id}" * bool(change.id))

    _with_memory(work)


@command.command()
def review() -> None:
    """Bring USER.md up to date from a few conversations that have not been reviewed. It asks the model."""
    _print(with_engine(lambda engine: sweep(engine, idle=0)))


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Show how full memory is, and what is switched on."""
    config = current_config()
    settings = config.settings.memory
    files: list[dict[str, Any]] = [
        {"path": path, "characters": size(Document.read(path).entries), "limit": limit}
        for target, limit in limits(config, OWNER.id).items()
        for path in [path_of(config.home, OWNER.id, target)]
    ]
    facts = {
        "archived": len(Document.read(path_of(config.home, OWNER.id, "archive")).entries),
        "pending": len(_with_memory(Memory.pending)),
        "review": settings.review,
        "provider": settings.provider,
        "embeddings": settings.embeddings,
    }
    if as_json:
        print_json({"files": files, **facts})
        return
    for file in files:
        say("{path}: {characters:,} of {limit:,} characters".format(**file))
    for name, value in facts.items():
        say(f"{name}: {'on' if value is True else 'off' if value is False or value == '' else value}")


@command.command()
@click.argument("name", metavar="[embeddings|PROVIDER]", required=False)
@click.option("--model", default=meaning.DEFAULT_MODEL, show_default=True, help="For embeddings: a name or a folder.")
def setup(name: str | None, model: str) -> None:
    """Switch on search by meaning, which downloads a model of 90 MB, or an external provider."""

    async def choices(engine: Engine) -> list[str]:
        return ["embeddings", *engine.registry.all(MemoryProvider)]

    if not name and not interactive():
        raise click.UsageError(f"Say what to set up: {' or '.join(with_engine(choices))}.")
    chosen: str = name or click.prompt("Set up", type=click.Choice(with_engine(choices)))
    with_engine(lambda engine: _set_up_meaning(engine, model) if chosen == "embeddings" else _set_up(engine, chosen))


@command.command()
@click.argument("what", type=click.Choice(["provider", "embeddings"]), default="provider")
def off(what: str) -> None:
    """Switch off the external provider, or search by meaning. The memory files stay in use."""
    was_on = unset_setting(current_home(), f"memory.{what}")
    say(f"memory.{what} is off." if was_on else f"memory.{what} was off already.")


async def _set_up_meaning(engine: Engine, model: str) -> None:
    model = await asyncio.to_thread(meaning.fetch, engine.config, model)
    set_setting(engine.config.home, "memory.embeddings", model)
    await engine.reconfigure(current_config())
    say("Search by meaning is on. Indexing your conversations; Ctrl+C leaves the rest to the background.")
    await SearchIndex(engine.journal.db).catch_up()
    await engine.shared(meaning.Meaning).catch_up()


async def _set_up(engine: Engine, name: str) -> None:
    """Nothing is saved until a real request has worked."""
    provider, config, key = provider_named(engine, name), engine.config, ""
    if provider.key and not config.env.get(provider.key) and interactive():
        key = click.prompt(provider.key, "", hide_input=True, show_default=False).strip()
        config = replace(config, env={**config.env, provider.key: key})
    async with aclosing(provider.open(config)) as external:
        await external.recall(OWNER.id, "")
    if key:
        set_secret(config.home, provider.key, key)
    set_setting(config.home, "memory.provider", name)
    say(f"{name} is on, and will be sent your private conversations. `famulus memory off` stops that.")


def _with_memory(work: Callable[[Memory], Awaitable[T]]) -> T:
    return with_engine(lambda engine: work(Memory(engine.config, engine.journal)))


def _history(person: str) -> list[Change]:
    async def work(memory: Memory) -> list[Change]:
        await memory.notes(person)  # takes note of edits by hand
        return await memory.changes(person=person)

    return _with_memory(work)


def _print(changes: list[Change]) -> None:
    config = current_config()
    say(verbatim("\n\n".join(reports.show_change(config, change) for change in changes if change.id)) or "No changes.")
