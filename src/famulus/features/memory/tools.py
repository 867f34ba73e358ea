"""Saving what should outlast a conversation."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from famulus.core.errors import BadInput, Refused
from famulus.engine.context import ToolContext
from famulus.engine.engine import Session
from famulus.engine.hooks import InputTaken
from famulus.engine.registry import Registry, Section
from famulus.engine.tool import HIDDEN, Brief, tool
from famulus.features.memory import prompt
from famulus.features.memory.files import Document, Target, limits, path_of
from famulus.features.memory.recall.tools import session_search
from famulus.support.text import one_line

if TYPE_CHECKING:
    from famulus.features.memory.history import Change


def _offered(session: Session) -> bool:
    return not session.info.shared and bool(limits(session.engine.config, session.info.person))


_BRIEF = Brief("remember", "Save what the user says about themselves.", ("fact",), lambda fact: {"content": fact})


@tool("memory", effect="idempotent", offered=_offered, briefs=(_BRIEF,))
async def memory(
    ctx: ToolContext,
    action: Literal["add", "replace", "remove"] | None = None,
    target: Target | None = None,
    content: str = "",
    old_text: Annotated[str, "Words from the entry to change"] = "",
    operations: Annotated[list[dict[str, Any]] | None, HIDDEN] = None,
) -> str:
    """Save a short fact for future chats, unasked: preferences, corrections, who they are (target user); their
    setup, lessons (memory). Not task progress, secrets or what is easy to look up. Replace outdated entries."""
    from famulus.features.memory import vouching
    from famulus.features.memory.edits import Edit
    from famulus.features.memory.history import Change
    from famulus.features.memory.store import Memory
    from famulus.features.trust.words import OwnWords, has_read_outside_text

    person = ctx.session.info.person
    if not ctx.principal.has_owner_rights and ctx.principal.id != person:
        raise Refused("Not saved: this conversation's memory belongs to someone else.")
    try:
        edits = msgspec.convert(operations or [], list[Edit])
    except msgspec.ValidationError as error:
        raise BadInput(f"{error}. Each operation has an action, and content or old_text.") from None
    if content or old_text or not edits:
        if not action and (old_text or not content):
            raise BadInput("Give an action: add, replace or remove.")
        edits.insert(0, Edit(action or "add", content, old_text))
    if not target or not ctx.session.info.private_to_owner:
        target = next(iter(limits(ctx.config, person)))

    author = "agent" if ctx.transcript.turn else ctx.session.info.source  # outside a turn, no model has called
    store, seen = Memory(ctx.config, ctx.engine.journal), ctx.transcript.told.get(prompt.SECTION, "")
    doubted: list[Edit] = []
    if tainted := ctx.principal.forgeable or await has_read_outside_text(ctx.session):
        entries = Document.read(path_of(ctx.config.home, person, target)).entries
        edits, doubted = vouching.divide(edits, OwnWords.latest(ctx.transcript.entries, ctx.session.info), entries)

    lines = []
    for chosen in filter(None, (edits, doubted)):
        request = Change(person, target, author, ctx.session.id, edits=tuple(chosen))
        change = await store.write(request, tainted=chosen is doubted, seen=seen)
        if change.state == "pending":
            await vouching.ask(ctx.session, change)
        lines += _outcome(change, quoted=tainted)
    return "\n".join(lines)


def _outcome(change: "Change", *, quoted: bool) -> list[str]:
    if change.state == "pending":
        return [
            f"Not saved yet, because {change.reason}: {change.summary}",
            "The owner is being asked to keep or drop it.",
        ]
    if change.added != change.kept:
        lines = ["Saved."]
    elif change.id:
        lines = ["Removed."]
    else:
        lines = ["Already saved."]
    if quoted:
        saved = (edit.content for edit in change.edits if edit.content)
        lines += [f"Only the user's own words were saved, and nothing that you added. {text}" for text in saved]
    lines += [f"Kept, because the user typed it: {one_line(text, 200)}" for text in change.kept]
    lines += [f"Moved to the searchable archive to make room: {one_line(text)}" for text in change.archived]
    return lines


def register(registry: Registry) -> None:
    registry.add(session_search)
    registry.add(memory, Section(prompt.SECTION, 40, prompt.render), Section("shared notes", 41, prompt.render_shared))
    registry.on(InputTaken, prompt.nudge)
