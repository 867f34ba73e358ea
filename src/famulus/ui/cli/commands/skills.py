"""List, install and share skills, and see or undo what was learned."""

import click
from msgspec.structs import asdict

from famulus.core.errors import FamulusError
from famulus.features.skills.library import Library
from famulus.features.skills.listing import revision_rows, skill_rows
from famulus.support.clock import user_zone
from famulus.ui.cli import skill_hub
from famulus.ui.cli.context import current_config, with_engine
from famulus.ui.cli.output import json_option, print_json, print_listing, say, verbatim, warn


@click.group(invoke_without_command=True, commands=skill_hub.COMMANDS)
@click.pass_context
def command(ctx: click.Context) -> None:
    """List, install and share skills, and see or undo what was learned."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_)


@command.command("list")
@click.option("--source", type=click.Choice(["all", "user", "agent", "hub", "external", "bundled"]), default="all")
@json_option
def list_(source: str, as_json: bool) -> None:
    """Show the skills. Those that cannot be loaded are named on stderr."""
    library = Library(current_config())
    rows = [row for row in skill_rows(library) if source in ("all", row.source)]
    print_listing(rows, ("name", "source", "state", "uses", "description"), as_json=as_json, empty="No skills.")
    for problem in library.catalog().problems:
        warn(f"Not loaded: {problem.reason}")


@command.command()
@click.argument("name", default="")
@json_option
def log(name: str, as_json: bool) -> None:
    """Show the revisions of one skill or of all, and how each has done."""
    library = Library(current_config())
    rows, zone = revision_rows(library, name), user_zone(library.config)
    if as_json:
        return print_json(rows)
    table = [asdict(row) | {"at": f"{row.at.astimezone(zone):%Y-%m-%d %H:%M}"} for row in rows]
    columns = ("name", "revision", "at", "by", "worked", "failed", "note")
    return print_listing(table, columns, as_json=False, empty="No skill has been used or changed yet.")


@command.command()
@click.argument("name")
@click.argument("old", type=int, required=False)
@click.argument("new", type=int, required=False)
def diff(name: str, old: int | None, new: int | None) -> None:
    """Compare two revisions. By default the latest with the one before."""
    say(verbatim(Library(current_config()).diff(name, old, new)) or "No difference.")


@command.command()
@click.argument("name")
@click.argument("revision", type=int, required=False)
def revert(name: str, revision: int | None) -> None:
    """Go back to a revision, by default the previous one. Nothing is lost."""
    say(Library(current_config()).revert(name, revision))


@command.command()
@click.argument("id", default="")
@click.option("--approve", is_flag=True, help="Put the change into effect.")
@click.option("--reject", is_flag=True, help="Drop the change.")
@json_option
def review(id: str, approve: bool, reject: bool, as_json: bool) -> None:
    """List the changes to skills and memory that wait for you, show one, or decide on it."""
    from famulus.features.skills import report

    if (approve and reject) or ((approve or reject) and not id):
        raise click.UsageError("Give an ID, and either --approve or --reject.")
    if approve or reject:
        say(with_engine(lambda engine: report.decide(engine, id, approve=approve)))
    elif not id:
        columns = ("id", "kind", "name", "change", "reason")
        print_listing(with_engine(report.waiting), columns, as_json=as_json, empty="Nothing waits for approval.")
    elif (item := with_engine(lambda engine: report.find_waiting(engine, id))) and as_json:
        print_json(item)
    else:
        say(verbatim(f"{item.name} waits because {item.reason}.\n\n{item.diff}"))
        say(f"\nTo decide: famulus skills review {id} --approve, or --reject")


@command.command()
def learn() -> None:
    """Do the background reviews that are owed, now."""
    from famulus.engine.engine import Engine
    from famulus.features.skills.review.queue import Reviews

    async def work(engine: Engine) -> int:
        reviews = engine.shared(Reviews)
        say("\n".join(await reviews.run()) or "Nothing was learned.")
        return len(await reviews.owed.all())

    if left := with_engine(work):
        raise FamulusError(f"Reviews still owed: {left}. They failed, are under way, or exceed skills.reviews_per_day.")
