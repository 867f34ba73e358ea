"""List, search, export, import and tidy up conversations."""

import asyncio
import shutil
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Any

import click
import msgspec

from famulus.core.errors import BadInput, StorageError
from famulus.core.sessions import SessionInfo
from famulus.engine.engine import Engine
from famulus.features.memory.recall.lines import read_messages
from famulus.features.memory.recall.questions import recall
from famulus.features.memory.recall.results import speaker
from famulus.features.retention import deleting, disk, sweeping
from famulus.features.snapshots import damage
from famulus.journal import space, survey, transfer
from famulus.journal.database import Damaged, NoRoom
from famulus.journal.search import Query, Scope, Sort
from famulus.journal.search_index import SearchIndex
from famulus.support.clock import user_zone
from famulus.support.text import one_line
from famulus.ui.cli.context import current_config, current_home, current_profile, with_engine
from famulus.ui.cli.output import age, confirm, interactive, json_option, print_json, print_listing, say, yes_option

source_option = click.option("--source", "sources", multiple=True, help="Only from here: cli, cron, telegram...")
_LIMIT = click.IntRange(1, 1_000_000)
_COLUMNS = ("id", "last_active", "source", "title")


@click.group(invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """List, search, export, import and tidy up conversations. SESSION is an id, its start or end, or a title."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_)


@command.command("list")
@click.option("-n", "--limit", type=_LIMIT, help="At most this many.  [default: 20; all with --json]")
@click.option("--archived", is_flag=True, help="List the archived ones.")
@source_option
@json_option
def list_(limit: int | None, archived: bool, sources: tuple[str, ...], as_json: bool) -> None:
    """List conversations, latest first."""
    rows = with_engine(lambda engine: _listed(engine, sources, archived))[: limit or (None if as_json else 20)]
    print_listing(rows, _COLUMNS, as_json=as_json, empty="There are no conversations here.")


@command.command()
@click.option("-n", "--limit", type=_LIMIT, default=20, show_default=True)
@source_option
@json_option
@click.pass_context
def browse(ctx: click.Context, limit: int, sources: tuple[str, ...], as_json: bool) -> None:
    """Pick a conversation and resume it. Without a terminal, list them."""
    if as_json or not interactive():
        ctx.invoke(list_, limit=limit, sources=sources, as_json=as_json)
        return
    words = ""
    while True:
        rows = with_engine(partial(_listed, sources=sources, words=words))[:limit]
        numbered = [{"#": number, **row} for number, row in enumerate(rows, 1)]
        print_listing(numbered, ("#", *_COLUMNS[1:]), as_json=False, empty="Nothing found.")
        words = click.prompt("A number to resume, words to search, or Enter to leave", "", show_default=False)
        if not words:
            return
        if words.isdecimal() and 1 <= int(words) <= len(rows):
            profile = ["-p", current_profile()] if current_profile() else []
            ctx.find_root().command.main([*profile, "-r", rows[int(words) - 1]["id"]], "famulus")


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option("--limit", type=_LIMIT, default=10, show_default=True)
@click.option("--sort", type=click.Choice(["newest", "oldest"]), help="By time, rather than best first.")
@click.option("--role", "roles", multiple=True, help="Only what the user or the assistant said.")
@source_option
@json_option
def search(
    words: tuple[str, ...],
    limit: int,
    sort: Sort | None,
    roles: tuple[str, ...],
    sources: tuple[str, ...],
    as_json: bool,
) -> None:
    """Find messages by a question or by keywords. With - as QUERY, each line of stdin is one.

    The query may hold after:DATE, before:DATE, on:DATE and source:NAME.
    """

    async def work(engine: Engine) -> None:
        scope, zone = Scope(roles=roles, sources=sources), user_zone(engine.config)
        typed = (line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer)
        for text in typed if words == ("-",) else [" ".join(words)]:
            hits = await recall(engine, Query(text, scope, limit, sort)) if text.strip() else []
            if as_json:
                print_json([hit.message for hit in hits])
                continue
            for hit in hits:
                who = await engine.journal.db.read(partial(speaker, found=hit))
                say(f"{hit.message.session}  {datetime.fromtimestamp(hit.at, zone):%Y-%m-%d %H:%M}  {who}")
                say(f"  {one_line(hit.message.content, 400)}")
            if not hits:
                say("Nothing found.")

    with_engine(work)


@command.command()
@click.argument("output", type=click.Path(allow_dash=True, dir_okay=False, path_type=Path), default="-")
@click.option("--session-id", "--session", "references", metavar="SESSION", multiple=True, help="Only this one.")
@source_option
def export(output: Path, references: tuple[str, ...], sources: tuple[str, ...]) -> None:
    """Write what was said as JSON Lines, to OUTPUT or stdout."""

    async def work(engine: Engine) -> None:
        named = [await engine.journal.sessions.find(reference) for reference in references]
        with _writing(output) as file:
            for info in named or await survey.select_sessions(engine.journal.db, sources=sources):
                file.write(
                    msgspec.json.Encoder().encode_lines(await transfer.export_messages(engine.journal.db, info.id))
                )

    with_engine(work)


@command.command("import")
@click.argument("file", type=click.Path(allow_dash=True, path_type=Path))
def import_(file: Path) -> None:
    """Add messages from JSON Lines of session, id, role, content and timestamp. None is added twice."""

    async def work(engine: Engine) -> None:
        total = sum(1 for _ in read_messages(source, name))  # all or nothing: the whole file is checked first
        added = await transfer.import_messages(engine.journal.db, read_messages(source, name))
        known = total - added.total()
        say(f"Imported {added.total():,} messages into {len(added):,} sessions; {known:,} were here already.")
        await _index(engine)

    with ExitStack() as stack:
        name = "stdin" if str(file) == "-" else str(file)
        source: IO[bytes] = sys.stdin.buffer if str(file) == "-" else stack.enter_context(file.open("rb"))
        if not source.seekable():
            shutil.copyfileobj(source, source := stack.enter_context(tempfile.TemporaryFile()))
        with_engine(work)


@command.command()
@click.argument("reference", metavar="SESSION")
@click.argument("words", metavar="TITLE", nargs=-1, required=True)
def rename(reference: str, words: tuple[str, ...]) -> None:
    """Give a conversation a title."""
    if not (title := one_line(" ".join(words), 200)):
        raise BadInput("The title is empty. Give a few words.")

    async def work(engine: Engine) -> None:
        info = await engine.journal.sessions.find(reference)
        await (await engine.session(info.id)).update(title=title)
        say(f"{info.id} is now called: {title}")

    with_engine(work)


@command.command()
@click.argument("references", metavar="SESSION...", nargs=-1, required=True)
@yes_option
def delete(references: tuple[str, ...], yes: bool) -> None:
    """Delete conversations for good, with their subagents' sessions."""

    async def work(engine: Engine) -> None:
        await _delete(engine, [await engine.journal.sessions.find(reference) for reference in references], yes)

    _making_room(work)


@command.command()
@click.option("--older-than", "since", default="90", callback=age, show_default=True, metavar="DAYS")
@click.option("--include-archived", is_flag=True)
@click.option("--dry-run", is_flag=True, help="Only list them.")
@source_option
@yes_option
def prune(since: float, include_archived: bool, dry_run: bool, sources: tuple[str, ...], yes: bool) -> None:
    """Delete for good the conversations that have long been idle, and what is past its retention."""

    async def work(engine: Engine) -> None:
        idle = await survey.select_sessions(engine.journal.db, sources=sources, idle_since=since)
        idle = [info for info in idle if not info.parent and (include_archived or not info.archived)]
        idle = [info for info in idle if not await engine.journal.inbox.has_work(info.id)]
        if dry_run or not idle:
            print_listing([_row(engine, info) for info in idle], _COLUMNS, as_json=False, empty="Nothing is that old.")
        else:
            await _delete(engine, idle, yes)
        if not dry_run:
            await sweeping.free_room(engine, time.time())

    _making_room(work)


@command.command()
@click.argument("references", metavar="[SESSION]...", nargs=-1)
@click.option("--older-than", "since", callback=age, metavar="DAYS", help="All that have been idle this long.")
@click.option("--undo", is_flag=True, help="Bring them back into the list.")
@source_option
@click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
def archive(references: tuple[str, ...], since: float | None, undo: bool, sources: tuple[str, ...]) -> None:
    """Hide conversations from the list. They can still be searched and resumed."""
    if not references and since is None and not sources:
        raise click.UsageError("Name a session, or choose some with --older-than or --source.")

    async def work(engine: Engine) -> None:
        named = [await engine.journal.sessions.find(reference) for reference in references]
        infos = named or await survey.select_sessions(engine.journal.db, sources=sources, idle_since=since)
        for info in infos:
            await (await engine.session(info.id)).update(archived=not undo)
        say(f"{'Restored' if undo else 'Archived'} {_counted(infos)}.")

    with_engine(work)


@command.command()
@json_option
def stats(as_json: bool) -> None:
    """Count conversations and messages."""

    async def work(engine: Engine) -> dict[str, Any]:
        await SearchIndex(engine.journal.db).catch_up()
        return await survey.totals(engine.journal.db)

    totals = with_engine(work)
    if as_json:
        print_json(totals)
        return
    say("{sessions:,} sessions ({archived:,} archived), {messages:,} messages, {bytes:,} bytes".format(**totals))
    for source, count in totals["sources"].items():
        say(f"  {source}: {count:,}")


@command.command()
@click.option("--check-only", is_flag=True, help="Change nothing.")
def repair(check_only: bool) -> None:
    """Check the journal, save what can be saved if it is damaged, and build the search index anew."""
    from famulus.features.snapshots.repair import repair

    async def check(engine: Engine) -> str:
        return found.how if (found := await damage.examine(engine, time.time())) else ""

    async def index(engine: Engine) -> None:
        await SearchIndex(engine.journal.db).rebuild()
        await _index(engine)
        say("The search index was rebuilt.")

    try:
        how = with_engine(check)
    except Damaged as error:
        how = error.how
    if not check_only:
        if how:
            say(f"The journal is damaged: {how}.")
            say(asyncio.run(repair(current_config())))
        with_engine(index)
        damage.report(current_home(), None)
    if findings := [how] if how and check_only else with_engine(lambda engine: survey.damage(engine.journal.db)):
        advice = damage.ADVICE if check_only else "Restore it from a backup."
        raise StorageError(f"The journal is damaged: {one_line(findings[0], 200)}. {advice}")
    say("The journal is sound.")


def _making_room(work: Callable[[Engine], Awaitable[None]]) -> None:
    """On a full disk, it works in the room that was held back for this."""
    home = current_home()
    space.release_reserve(home.database)
    try:
        with_engine(work)
    except NoRoom as error:
        if not space.is_tight(home.root) or space.is_read_only(home.root):
            raise
        advice = disk.what_to_free(home)
        raise NoRoom(f"The disk is full, and deleting from the journal needs a few MB. {advice}") from error


@contextmanager
def _writing(path: Path) -> Iterator[IO[bytes]]:
    """An earlier export is only replaced by a complete one, which only its owner can read."""
    if str(path) == "-" or (path.exists() and not path.is_file()) or str(path.parent) in ("/dev", "/dev/fd"):
        with click.open_file(path, "ab") as stream:
            yield stream
            stream.flush()
        return
    if not (path := path.resolve()).parent.is_dir():
        raise BadInput(f"There is no folder {path.parent}. Make it, or choose another place.")
    with tempfile.TemporaryDirectory(prefix=".famulus-", dir=path.parent) as folder:
        (draft := Path(folder, path.name)).touch(0o600)
        with draft.open("wb") as file:
            yield file
        draft.replace(path)


async def _index(engine: Engine) -> None:
    await SearchIndex(engine.journal.db).catch_up()
    if engine.config.settings.memory.embeddings:
        from famulus.features.memory.recall.meaning import Meaning

        click.echo("Indexing by meaning. Ctrl+C leaves the rest to the background.", err=True)
        await engine.shared(Meaning).catch_up()


async def _listed(
    engine: Engine, sources: tuple[str, ...], archived: bool = False, words: str = ""
) -> list[dict[str, Any]]:
    infos = await survey.select_sessions(engine.journal.db, sources=sources)
    infos = sorted((i for i in infos if i.archived == archived and not i.parent), key=lambda info: -info.updated_at)
    if words:
        found = {hit.message.session for hit in await recall(engine, Query(words, limit=100))}
        infos = [info for info in infos if info.id in found or words.lower() in info.title.lower()]
    return [_row(engine, info) for info in infos]


def _row(engine: Engine, info: SessionInfo) -> dict[str, Any]:
    row = {name: value for name, value in msgspec.structs.asdict(info).items() if name != "options"}
    return row | {"last_active": f"{datetime.fromtimestamp(info.updated_at, user_zone(engine.config)):%Y-%m-%d %H:%M}"}


async def _delete(engine: Engine, infos: list[SessionInfo], yes: bool) -> None:
    infos = list({info.id: info for info in infos}.values())
    confirm(f"Delete {_counted(infos)} for good?", yes=yes)
    kept_back = await deleting.delete_sessions(engine, infos)
    say(f"Deleted {_counted(infos)}.")
    if kept_back:
        needed = 2 * (await engine.journal.db.read(lambda tx: tx.size()) - kept_back)
        say(
            f"The journal can use {kept_back / 1e6:,.1f} MB again. To give it back, it has to be rewritten "
            f"once: free {needed / 1e6:,.1f} MB, then run `famulus sessions prune`."
        )


def _counted(infos: list[SessionInfo]) -> str:
    return f"{infos[0].id} ({one_line(infos[0].title, 40)})" if len(infos) == 1 else f"{len(infos):,} conversations"
