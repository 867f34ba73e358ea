"""List, install and share skills, and see or undo what was learned.

The verbs here deal with other people's skills, and only work in a shell. The rest are operations.
"""

from collections.abc import Iterable

import click

from famulus.core.errors import FamulusError
from famulus.features.skills import publishing
from famulus.features.skills.catalog import MAIN
from famulus.features.skills.files import digest, text_of
from famulus.features.skills.hub import Hub
from famulus.features.skills.library import Library
from famulus.features.skills.sources import parse_source
from famulus.features.skills.taps import Offer
from famulus.ui.cli.context import current_config
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import confirm, json_option, print_json, print_listing, say, verbatim, warn, yes_option

command = Verbs("skills")
_ref = click.option("--ref", default="", help="A git branch, tag or commit.")
_force = click.option("--force", is_flag=True, help="Accept the scanner's findings, or a built-in skill's name.")
_unasked = click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)


def _hub() -> Hub:
    return Hub(Library(current_config()))


def _print_offers(hub: Hub, offers: Iterable[Offer], as_json: bool) -> None:
    installed = hub.installed()
    rows = [
        {"name": o.name, "tap": o.tap, "trust": o.trust, "installed": o.name in installed, "description": o.description}
        for o in offers
    ]
    empty = "Nothing matches. `famulus skills tap add SOURCE` adds a collection."
    print_listing(rows, ("name", "tap", "trust", "installed", "description"), as_json=as_json, empty=empty)


@command.command()
@json_option
def browse(as_json: bool) -> None:
    """Show the optional skills, and those in your taps."""
    _print_offers(hub := _hub(), hub.taps.offers(), as_json)


@command.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1), default=20)
@json_option
def search(query: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Search the optional skills, and those in your taps."""
    _print_offers(hub := _hub(), hub.search(" ".join(query))[:limit], as_json)


@command.command()
@click.argument("source")
@_ref
@json_option
def inspect(source: str, ref: str, as_json: bool) -> None:
    """Show and scan a skill without installing it."""
    found = _hub().inspect(source, ref)
    facts = {"name": found.name, "source": str(found.source), "trust": found.trust, "verdict": found.verdict}
    facts |= {"commit": found.commit, "sha256": digest(found.files)}
    content = text_of(found.files.get(MAIN, b"")) or ""
    if as_json:
        more = {"blocked": found.blocked, "files": list(found.files), "findings": found.findings, "content": content}
        print_json(facts | more)
    else:
        lines = [f"{key}: {value}" for key, value in (facts | {"files": ", ".join(found.files)}).items() if value]
        say(verbatim("\n".join([*lines, *(f"  {finding}" for finding in found.findings), "", content])))


@command.command()
@click.argument("source")
@_ref
@click.option("--category", default="", help="The folder to file it under.")
@click.option("--sha256", default="", help="Install only this version, as `inspect` showed it, and keep to it.")
@_force
@_unasked
def install(source: str, ref: str, category: str, sha256: str, force: bool) -> None:
    """Install from a name that `browse` shows, a folder, an archive, a URL or a git repository."""
    found = (hub := _hub()).inspect(source, ref)
    hub.install(found, category=category, sha256=sha256, force=force)
    for finding in found.findings:
        warn(str(finding))
    say(f"Installed {found.name} ({found.trust}, {found.verdict}, sha256 {digest(found.files)[:12]}).")


@command.command()
@click.argument("name", default="")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@_force
def update(name: str, dry_run: bool, force: bool) -> None:
    """Fetch newer versions of one installed skill, or of all."""
    hub, failures = _hub(), []
    names = [name] if name else [name for name, entry in hub.installed().items() if not entry.frozen]
    for each in names:
        try:
            diff = hub.update(each, force=force, dry_run=dry_run)
        except FamulusError as error:
            failures.append(str(error))
        else:
            done = "Would update" if dry_run else "Updated"
            say(verbatim(f"{diff}\n{done} {each}.") if diff else f"{each} is up to date.")
    if failures:
        raise FamulusError("\n".join(failures))
    if not names:
        say("Nothing to update.")


@command.command()
@click.argument("name")
@_unasked
def uninstall(name: str) -> None:
    """Move an installed skill to the archive."""
    _hub().uninstall(name)
    say(f"Uninstalled {name}. A copy is in skills/.archive.")


@command.command()
@click.argument("name", default="")
@json_option
def audit(name: str, as_json: bool) -> None:
    """Scan skills as they are now, and compare them with their hashes. Fails if any would be blocked."""
    audits = _hub().audit(name)
    print_listing(audits, ("name", "trust", "verdict", "modified"), as_json=as_json, empty="No skills to audit.")
    for result in () if as_json else audits:
        for finding in result.findings:
            say(verbatim(f"{result.name}: {finding}"))
    if blocked := [result.name for result in audits if result.blocked]:
        raise FamulusError(f"These would be blocked at install: {', '.join(blocked)}. Read them, or uninstall them.")


@command.command()
@click.argument("name")
@click.option("--to", "--repo", "destination", required=True, help="A folder, a new .zip file or a git repository.")
@yes_option
def publish(name: str, destination: str, yes: bool) -> None:
    """Share a skill, after checking it against the specification and for secrets."""
    library = Library(current_config())
    name, files = publishing.prepare(library, name)
    confirm(f"Publish {name} ({', '.join(files)}) to {destination}?", yes=yes)
    say(f"Published {name} to {publishing.publish(library, name, files, destination)}. Its sha256 is {digest(files)}.")


@command.group()
def tap() -> None:
    """Manage the collections that `browse` and `search` look in."""


@tap.command()
@click.argument("source")
@click.option("--name", default="", help="What to call it. By default as it was typed.")
@click.option("--trust", is_flag=True, help="Block its skills only when they are rated dangerous.")
@_ref
def add(source: str, name: str, trust: bool, ref: str) -> None:
    """Add a git repository, an archive or a folder of skills."""
    added = _hub().taps.add(name or source, parse_source(source, ref), "trusted" if trust else "community")
    say(f"Added {name or source}. Skills on offer: {len(added.offers)}.")


@tap.command()
@click.argument("name")
def remove(name: str) -> None:
    """Forget a tap. Skills from it stay installed."""
    _hub().taps.remove(name)
    say(f"Removed {name}.")


@tap.command("update")
def refresh() -> None:
    """Fetch each tap's list of skills again."""
    taps = _hub().taps
    for name, old in taps.all().items():
        say(f"{name}: {len(taps.add(name, old.source, old.trust).offers)} on offer")


@tap.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show the taps."""
    taps = _hub().taps.all().items()
    rows = [{"name": name, "source": str(t.source), "trust": t.trust, "skills": len(t.offers)} for name, t in taps]
    print_listing(rows, ("name", "source", "trust", "skills"), as_json=as_json, empty="There are no taps.")
