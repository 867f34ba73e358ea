"""Teaching Famulus, and seeing or undoing what it has learned."""

import asyncio
import re

from msgspec.structs import replace

from famulus.core.errors import BadInput, Refused
from famulus.core.people import OWNER
from famulus.engine.commands import Invocation, Outcome, command
from famulus.engine.registry import Registry
from famulus.features.skills.library import Library
from famulus.support.text import fenced, one_line

_LISTED = 40
_LEARN = """\
The user wants a skill made. If they name a file, folder or URL, read it first; otherwise draw on this conversation.
Look with skills_list for a skill to patch before you create one. Keep only what a capable newcomer would get wrong: \
the steps in order, commands that are known to work, traps, and how to tell that it worked. Leave out secrets and \
one-off details. The description says what it does and when to use it. Put fiddly code in scripts/, run it from \
${HERMES_SKILL_DIR}, and add scripts/check.sh to test it offline. Save with skill_manage, and say what you saved."""


@command("learn", usage="[file, URL or what to learn]")
async def learn(call: Invocation) -> Outcome:
    """Make a skill from this conversation, a file or a URL."""
    if "skill_manage" not in await call.session.tools():
        raise Refused("The skills toolset is off in this conversation, so nothing could be saved.")
    if not (call.argument or call.input.attachments or (await call.session.transcript()).messages()):
        raise BadInput("There is nothing to learn from yet. Use: /learn FILE, /learn URL, or /learn and a description.")
    source = call.argument or ("the attachment" if call.input.attachments else "this conversation")
    # A page is untrusted whichever tool fetches it.
    untrusted = call.input.untrusted or bool(re.search(r"https?://", call.argument))
    context = f"{call.input.context}\n{_LEARN}".strip()
    return Outcome(
        submit=replace(call.input, text=f"Learn a skill from: {source}", context=context, untrusted=untrusted)
    )


@command("learned", usage="[--days N]", owner_only=True)
async def learned(call: Invocation) -> str:
    """Show what was learned, used and failed in the last 7 days, and what waits for you."""
    from famulus.features.skills import report

    _insist_on_privacy(call)
    if call.principal.id != OWNER.id:
        raise Refused("That would show someone else's memory. /memory log and /skills show yours.")
    if not (match := re.fullmatch(r"(?:(?:--|—)days[ =]*)?([1-9]\d{0,3})|", call.argument)):
        raise BadInput("Use: /learned --days N")
    days = int(match[1] or 7)
    lines = report.describe(await report.report(call.engine, days))
    return "\n".join([f"**Last {days} days**", *lines]) if lines else f"Nothing was learned or used in {days} days."


@command("skills", usage="[search words | log, diff or revert NAME | review, approve or reject ID]", toolset="skills")
async def skills(call: Invocation) -> str:
    """List skills, show or undo their changes, and decide on those that wait."""
    if call.principal.id != OWNER.id and call.session.info.shared:
        raise Refused("Your skills are private, so /skills only works in a direct chat.")
    library = Library(call.engine.config.for_person(call.principal.id))
    match call.argument.split():
        case ["review" | "pending" | "approve" | "reject" as verb, *ids]:
            return await _review(call, verb, ids)
        case ["log", name]:
            from famulus.features.skills.listing import revision_rows

            rows = (await asyncio.to_thread(revision_rows, library, name))[-_LISTED:]
            return "\n".join(
                f"- {r.revision}, by {r.by}: {r.note} ({r.worked} worked, {r.failed} failed)" for r in rows
            )
        case ["diff", name, *numbers] if len(numbers) <= 2 and all(map(str.isdecimal, numbers)):
            diff = await asyncio.to_thread(library.diff, name, *map(int, numbers))
            return fenced(diff, "diff") if diff else "No difference."
        case ["revert", name, *numbers] if len(numbers) <= 1 and all(map(str.isdecimal, numbers)):
            return await asyncio.to_thread(library.revert, name, *map(int, numbers))
        case ["log" | "diff" | "revert", *_]:
            raise BadInput("Use: /skills log NAME, /skills diff NAME [OLD [NEW]], or /skills revert NAME [REVISION].")
        case ["install" | "inspect" | "browse" | "update" | "uninstall" | "audit" | "tap" | "publish" as verb, *_]:
            raise BadInput(f"Run that in a shell: famulus skills {verb}")
    return await asyncio.to_thread(_list, library, re.sub(r"^(list|search)\b", "", call.argument).strip())


@command(
    "curator",
    usage="[run [--dry-run] | pause | resume | rollback | pin, unpin, archive or restore NAME]",
    owner_only=True,
)
async def curator(call: Invocation) -> str:
    """Show or steer the tidying of the agent's own skills."""
    from famulus.features.skills import backups
    from famulus.features.skills.curator import Curator

    library = Library(call.engine.config)
    keeper = Curator(library)
    lines: list[str] = ["Done."]
    match call.argument.split():
        case [] | ["status"]:
            lines = await asyncio.to_thread(keeper.describe)
        case ["run"]:
            lines = await keeper.run(call.engine, await keeper.plan(call.engine))
        case ["run", "--dry-run" | "—dry-run"]:
            lines = [f"would {step}" for step in await keeper.plan(call.engine)]
        case ["rollback"]:
            lines = await asyncio.to_thread(backups.roll_back, library)
        case ["pause" | "resume" as verb]:
            await asyncio.to_thread(keeper.pause, verb == "pause")
        case ["pin" | "unpin" as verb, name]:
            await asyncio.to_thread(lambda: library.mark(library.get(name).name, pinned=verb == "pin"))
        case ["archive" | "restore" as verb, name]:
            await asyncio.to_thread(library.archive if verb == "archive" else library.restore, name)
        case _:
            raise BadInput(f"Use: /curator {curator.usage}")
    return "\n".join(f"- {line}" for line in lines) or "Nothing to do."


async def _review(call: Invocation, verb: str, ids: list[str]) -> str:
    from famulus.features.skills import report

    _insist_on_privacy(call)
    engine, person = call.engine, call.principal.id
    if not ids:
        lines = [f"- `{w.id}` {w.kind} {w.name}: {w.change}" for w in await report.waiting(engine, person)]
        return "\n".join([*lines, "\n`/skills review ID` shows one."]) if lines else "Nothing waits for approval."
    if verb in ("approve", "reject"):
        return "\n".join([await report.decide(engine, id, person, approve=verb == "approve") for id in ids])
    item = await report.find_waiting(engine, ids[0], person)
    choices = f"`/skills approve {item.id}` or `/skills reject {item.id}`"
    return f"{item.name} waits because {item.reason}.\n{fenced(item.diff, 'diff')}\n{choices}"


def _list(library: Library, query: str) -> str:
    from famulus.features.skills.matching import search

    found = search(library.enabled(), query) if query else library.enabled()
    lines = [f"- `/{skill.name}` {one_line(skill.description, 80)}" for skill in found[:_LISTED]]
    if len(found) > _LISTED:
        lines.append(f"\nAnd {len(found) - _LISTED:,} more. `/skills WORDS` finds them.")
    lines += [f"\nNot loaded: {problem.reason}" for problem in library.catalog().problems[:5] if not query]
    return "\n".join(lines) or "No skill matches."


def _insist_on_privacy(call: Invocation) -> None:
    if call.session.info.shared:
        raise Refused("That would show your memory to others. Ask in a private chat.")


def register(registry: Registry) -> None:
    registry.add(learn, learned, skills, curator)
