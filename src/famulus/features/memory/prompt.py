"""What the model is shown of memory, and the reminder to add to it."""

from famulus.core.errors import BadInput
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.engine.engine import Session
from famulus.engine.hooks import InputTaken
from famulus.features.memory.files import SEPARATOR, Document, limits, path_of, shared_notes

SECTION = "memory"
SHOWN_CHARACTERS = 20_000
_HEADINGS = {"memory": "# Your notes (memory)", "user": "# About the user (user)"}
_SAVES = ("memory", "remember")
_NUDGE = "If the recent messages showed something that will matter in later conversations, save it with memory."


async def render(session: Session) -> str:
    if session.info.shared:
        return ""
    config, person = session.engine.config, session.info.person
    parts = []
    for target, limit in limits(config, person).items():
        path = path_of(config.home, person, target)
        try:
            text = SEPARATOR.join(Document.read(path).entries)
        except BadInput as error:
            session.warn(str(error))
            continue
        if len(text) > limit and len(text) > (room := max(limit, min(SHOWN_CHARACTERS, await session.window() // 3))):
            session.warn(f"Only the last {room:,} characters of {path} fit in the prompt. Shorten it.")
            text = f"[…]{text[-room:]}"
        if text:
            parts.append(f"{_HEADINGS[target]}\n{text}")
    if parts and path_of(config.home, person, "archive").exists():
        parts.append("Older entries are archived: session_search finds them.")
    return "\n\n".join(parts)


async def render_shared(session: Session) -> str:
    """It was given to everyone on purpose, so a group may have it. A guest is a stranger."""
    config = session.engine.config
    entries = Document.read(shared_notes(config.home)).entries if config.settings.memory.memory_enabled else []
    if not entries or await session.role() == "guest":
        return ""
    return f"# Notes that everyone here shares\n{SEPARATOR.join(entries)[-SHOWN_CHARACTERS:]}"


async def nudge(taken: InputTaken) -> None:
    """Counts the user's messages since the last save."""
    interval = taken.session.engine.config.settings.memory.nudge_interval
    if not interval or taken.input.notice or (await taken.session.fit()).small:  # it would drop the request for this
        return
    count = 1
    for entry in reversed(taken.transcript.entries):
        if isinstance(entry.body, AssistantMessage) and any(call.name in _SAVES for call in entry.body.calls):
            break
        count += isinstance(entry.body, UserMessage) and not entry.body.notice
    if count % interval == 0 and "memory" in await taken.session.tools():
        taken.notes.append(_NUDGE)
