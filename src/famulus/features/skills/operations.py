"""What people can do with skills: `famulus skills` and `curator`, their slash commands, and the Skills page."""

import asyncio
import re
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict

from famulus.core.errors import BadInput, Refused
from famulus.core.people import is_the_owner
from famulus.engine.operation import PROSE, Caller, Group, Option, Result, WrongUsage, operation
from famulus.features.skills.files import digest
from famulus.features.skills.library import Library
from famulus.features.skills.listing import revision_rows, skill_rows
from famulus.support.clock import user_zone
from famulus.support.text import one_line

if TYPE_CHECKING:
    from famulus.features.skills.curator import Curator, Step

_LISTED = 40
_VERBS = ("list", "log", "diff", "revert", "save", "review", "pending", "approve", "reject", "learn", "help")
_SHELL_VERBS = ("install", "inspect", "browse", "update", "uninstall", "audit", "tap", "publish")


def _expand(line: str) -> str:
    """`/skills WORDS` and `/skills search WORDS` look among the skills that are there."""
    verb, _, rest = line.partition(" ")
    if verb in _SHELL_VERBS:
        raise BadInput(f"Run that in a shell: famulus skills {verb}")
    return line if verb in _VERBS else f"list {rest if verb == 'search' else line}".strip()


def days_as_option(line: str) -> str:
    """`7` is short for `--days 7`."""
    return re.sub(r"^(?:--days|—days)?(?=\d+$)", "--days ", line)


SKILLS = Group("skills", "List, install and share skills, and see or undo what was learned.", expand=_expand)
LEARNED = Group("learned", "Show what was learned, used and failed lately, and what waits.", expand=days_as_option)
CURATOR = Group(
    "curator",
    "Tidy the skills that the agent made, and undo that.\n\nSkills that you edited or pinned are left alone. "
    "Nothing is deleted.",
)
DryRun = Annotated[bool, "Only show what would be done."]
Unasked = Annotated[bool, Option("-y", "--yes", hidden=True)]
"""Scripts that were written for Hermes pass it. Nothing is asked, since nothing is lost."""


@operation("skills list", effect="read", needs="skills", default=True)
async def list_(
    caller: Caller,
    words: tuple[str, ...] = (),
    *,
    source: Literal["all", "user", "agent", "hub", "external", "bundled"] = "all",
) -> Result:
    """Show the skills, or those that fit some words. Any that cannot be loaded are named."""
    from famulus.features.skills.matching import search

    def work() -> Result:
        library = _library(caller)
        rows = {row.name: row for row in skill_rows(library) if source in ("all", row.source)}
        usable = search(library.enabled(), " ".join(words)) if words else library.enabled()
        usable = [skill for skill in usable if skill.name in rows]
        lines = [f"- `/{skill.name}` {one_line(skill.description, 80)}" for skill in usable[:_LISTED]]
        if len(usable) > _LISTED:
            lines.append(f"\nAnd {len(usable) - _LISTED:,} more. `/skills WORDS` finds them.")
        return Result(
            "\n".join(lines) or "No skill matches.",
            [rows[skill.name] for skill in usable] if words else list(rows.values()),
            ("name", "source", "state", "uses", "description"),
            warnings=[] if words else [f"Not loaded: {problem.reason}" for problem in library.catalog().problems],
        )

    return await asyncio.to_thread(work)


@operation("skills log", effect="read", needs="skills")
async def log(caller: Caller, name: str = "") -> Result:
    """Show the revisions of one skill or of all, and how each has done."""
    rows, zone = await asyncio.to_thread(revision_rows, _library(caller), name), user_zone(caller.config)
    lines = (
        f"- {r.name} {r.revision}, by {r.by}: {r.note} ({r.worked} worked, {r.failed} failed)" for r in rows[-_LISTED:]
    )
    return Result(
        "\n".join(lines) or "No skill has been used or changed yet.",
        rows,
        ("name", "revision", "at", "by", "worked", "failed", "note"),
        [asdict(row) | {"at": f"{row.at.astimezone(zone):%Y-%m-%d %H:%M}"} for row in rows],
    )


@operation("skills diff", effect="read", needs="skills")
async def diff(caller: Caller, name: str, old: int | None = None, new: int | None = None) -> Result:
    """Compare two revisions. By default the latest with the one before."""
    text = await asyncio.to_thread(_library(caller).diff, name, old, new)
    return Result(quoted=text, syntax="diff") if text else Result("No difference.")


@operation("skills revert", effect="change", needs="skills")
async def revert(caller: Caller, name: str, revision: int | None = None) -> str:
    """Go back to a revision, by default the previous one. Nothing is lost."""
    return await asyncio.to_thread(_library(caller).revert, name, revision)


@operation("skills save", effect="widen", needs="skills")
async def save(
    caller: Caller,
    name: str,
    text: Annotated[str, PROSE],
    *,
    replacing: Annotated[str | None, "Only if the skill still has this digest.", Option(metavar="DIGEST")] = None,
) -> str:
    """Replace a skill's SKILL.md with your own text. The old one stays as a revision."""
    from famulus.features.skills import edits

    def work() -> None:
        with (library := _library(caller)).lock():
            files = library.observe(skill := library.get(name))[0]
            if replacing not in (None, digest(files)):
                raise Refused("Not saved: the skill has changed since you opened it. Copy your text and reload.")
            edited = edits.apply(edits.Edit("edit", skill.name, text), skill.name, files)
            if edited != files:
                library.save(skill.name, edited, by="user", note="edited by hand")

    await asyncio.to_thread(work)
    return "Saved."


@operation("skills review", effect="widen", needs="skills", private=True, aliases=("pending",))
async def review(
    caller: Caller,
    id: str = "",
    *,
    approving: Annotated[bool, "Put the change into effect.", Option("--approve")] = False,
    rejecting: Annotated[bool, "Drop the change.", Option("--reject")] = False,
) -> Result:
    """List the changes to skills and memory that wait for you, show one, or decide on it."""
    from famulus.features.skills import report

    if approving or rejecting:
        if not id or (approving and rejecting):
            raise WrongUsage("Give an ID, and either --approve or --reject.")
        return Result(await (approve if approving else reject)(caller, (id,)))
    if not id:
        waiting = await report.waiting(caller.engine, caller.principal.id)
        lines = [f"- `{item.id}` {item.kind} {item.name}: {item.change}" for item in waiting]
        text = "\n".join([*lines, "\n`/skills review ID` shows one."]) if lines else "Nothing waits for approval."
        return Result(text, waiting, ("id", "kind", "name", "change", "reason"))
    item = await report.find_waiting(caller.engine, id, caller.principal.id)
    choices = f"`{caller.command(f'skills approve {id}')}` or `{caller.command(f'skills reject {id}')}`"
    return Result(f"{item.name} waits because {item.reason}.\n{choices}", item, quoted=item.diff, syntax="diff")


@operation("skills approve", effect="widen", needs="skills", private=True)
async def approve(caller: Caller, id: tuple[str, ...]) -> str:
    """Put changes that wait into effect."""
    return await _decide(caller, id, approve=True)


@operation("skills reject", effect="change", needs="skills", private=True)
async def reject(caller: Caller, id: tuple[str, ...]) -> str:
    """Drop changes that wait."""
    return await _decide(caller, id, approve=False)


@operation("skills learn", effect="change", shell_only=True)
async def learn(caller: Caller) -> Result:
    """Do the background reviews that are owed, now."""
    from famulus.features.skills.review.queue import Reviews

    reviews = caller.engine.shared(Reviews)
    text, left = "\n".join(await reviews.run()) or "Nothing was learned.", len(await reviews.owed.all())
    owed = f"Reviews still owed: {left}. They failed, are under way, or exceed skills.reviews_per_day."
    return Result(text, failure=owed if left else "")


@operation("learned", effect="read", private=True)
async def learned(caller: Caller, *, days: Annotated[int, Meta(ge=1, le=9999), Option(metavar="N")] = 7) -> Result:
    """Show what was learned, used and failed lately, and what waits for you."""
    from famulus.features.skills import report

    if not is_the_owner(caller.principal.id):
        raise Refused("That would show someone else's memory. /memory log and /skills show yours.")
    found = await report.report(caller.engine, days)
    if not (lines := report.describe(found)):
        return Result(f"Nothing was learned or used in {days} days.", found)
    return Result("\n".join([f"**Last {days} days**", *lines]), found)


@operation("curator status", effect="read", default=True)
async def status(caller: Caller) -> Result:
    """Show the last run, and which skills it looks after."""
    curator = _curator(caller)
    return await asyncio.to_thread(lambda: Result(_lines(caller, curator.describe()), curator.status()))


@operation("curator run", effect="change")
async def run(
    caller: Caller,
    *,
    dry_run: DryRun = False,
    consolidate: Annotated[
        bool | None, "Merge overlapping skills, with a model.", Option("--consolidate/--no-consolidate")
    ] = None,
) -> str:
    """Tidy now."""
    return await _carry_out(caller, await _curator(caller).plan(caller.engine, merge=consolidate), dry_run)


@operation("curator prune", effect="change")
async def prune(
    caller: Caller,
    *,
    days: Annotated[float | None, "Instead of curator.archive_after_days.", Meta(ge=0)] = None,
    dry_run: DryRun = False,
    yes: Unasked = False,
) -> str:
    """Only archive what has gone unused."""
    steps = await _curator(caller).plan(caller.engine, merge=False, archive_after_days=days)
    return await _carry_out(caller, [step for step in steps if step.action == "archive"], dry_run)


@operation("curator pause", effect="change")
async def pause(caller: Caller) -> str:
    """Stop it from running by itself."""
    await asyncio.to_thread(_curator(caller).pause, True)
    return "Paused."


@operation("curator resume", effect="change")
async def resume(caller: Caller) -> str:
    """Let it run by itself again."""
    await asyncio.to_thread(_curator(caller).pause, False)
    return "Resumed."


@operation("curator pin", effect="change", needs="skills")
async def pin(caller: Caller, name: str) -> str:
    """Keep a skill from the curator and from background changes."""
    await asyncio.to_thread(_set_pinned, _library(caller), name, True)
    return f"Pinned {name}."


@operation("curator unpin", effect="change", needs="skills")
async def unpin(caller: Caller, name: str) -> str:
    """Undo `pin`."""
    await asyncio.to_thread(_set_pinned, _library(caller), name, False)
    return f"Unpinned {name}."


@operation("curator archive", effect="change", needs="skills")
async def archive(caller: Caller, name: str) -> str:
    """Move a skill to the archive."""
    await asyncio.to_thread(_library(caller).archive, name)
    return f"Archived {name}. `{caller.command(f'curator restore {name}')}` brings it back."


@operation("curator restore", effect="change", needs="skills")
async def restore(caller: Caller, name: str) -> str:
    """Bring a skill back from the archive."""
    await asyncio.to_thread(_library(caller).restore, name)
    return f"Restored {name}."


@operation("curator backup", effect="change")
async def backup(caller: Caller, *, reason: str = "by hand") -> str:
    """Record the state of the agent's skills, as each run does first."""
    from famulus.features.skills import backups

    return f"Made backup {(await asyncio.to_thread(backups.back_up, _library(caller), reason)).id}."


@operation("curator rollback", effect="change")
async def rollback(
    caller: Caller,
    *,
    id: Annotated[str, "The backup. By default the latest."] = "",
    listing: Annotated[bool, "Only show the backups.", Option("--list")] = False,
    yes: Unasked = False,
) -> Result:
    """Undo what the curator did since a backup."""
    from famulus.features.skills import backups

    if not listing:
        return Result(
            _lines(caller, await asyncio.to_thread(backups.roll_back, _library(caller), id)) or "Nothing to undo."
        )
    found = await asyncio.to_thread(backups.backups, _library(caller))
    zone = user_zone(caller.config)
    rows = [asdict(each) | {"at": f"{each.at.astimezone(zone):%Y-%m-%d %H:%M}"} for each in found]
    text = _lines(caller, ["`{id}` {at} {reason}".format(**row) for row in rows])
    return Result(text or "No backups.", found, ("id", "at", "reason"), rows)


def _library(caller: Caller) -> Library:
    """The caller's own. The owner's skills are also those of the groups, so only they can be shown in one."""
    if caller.shared and not is_the_owner(caller.principal.id):
        raise Refused("Your skills are private, so that only works in a direct chat.")
    return Library(caller.config)


def _curator(caller: Caller) -> "Curator":
    from famulus.features.skills.curator import Curator

    return Curator(_library(caller))


def _set_pinned(library: Library, name: str, pinned: bool) -> None:
    library.mark(library.get(name).name, pinned=pinned)


async def _decide(caller: Caller, ids: tuple[str, ...], *, approve: bool) -> str:
    from famulus.features.skills import report

    return "\n".join([await report.decide(caller.engine, id, caller.principal.id, approve=approve) for id in ids])


async def _carry_out(caller: Caller, steps: list["Step"], dry_run: bool) -> str:
    lines = [f"would {step}" for step in steps] if dry_run else await _curator(caller).run(caller.engine, steps)
    return _lines(caller, lines) or "Nothing to tidy."


def _lines(caller: Caller, lines: list[str]) -> str:
    return "\n".join(line if caller.way == "shell" else f"- {line}" for line in lines)
