"""Commands that start, steer and move between conversations."""

import asyncio
import json
import re
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from famulus.channels.dialects import as_typed
from famulus.core.entries import Entry
from famulus.core.errors import BadInput, NotFound
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.engine.commands import Invocation, Outcome, SlashCommand, command
from famulus.engine.conversation import private_copy
from famulus.engine.dispatch import available
from famulus.engine.registry import Registry
from famulus.engine.tool import summarise
from famulus.features.conversations import editing
from famulus.support.clock import user_zone
from famulus.support.text import fenced, one_line


@command("new", aliases=("reset",), usage="[title]")
async def new(call: Invocation) -> Outcome:
    """Start a fresh conversation."""
    old = call.session.info
    await call.session.cancel()
    await call.session.close()
    options = replace(old.options, cwd="", yolo=False)
    fresh = await call.engine.new_session(
        options, source=old.source, person=old.person, shared=old.shared, title=one_line(call.argument)
    )
    return Outcome("New conversation. /resume goes back to an earlier one.", switch_to=fresh)


@command("undo")
async def undo(call: Invocation) -> str:
    """Take back your last message and its answer."""
    said = await editing.undo(call.session, only_of="" if call.principal.has_owner_rights else call.principal.id)
    quoted = as_typed(one_line(said.text, 60), call.surface)
    return f'Took back "{quoted}". Files are as they were left; /rollback restores them.'


@command("retry")
async def retry(call: Invocation) -> Outcome:
    """Have your last message answered again."""
    # Not even an owner may retry someone else's, since it would run with the owner's rights.
    said = await editing.undo(call.session, only_of=call.principal.id)
    again = replace(call.input, text=said.text, attachments=said.attachments, context=said.context)
    return Outcome(submit=replace(again, untrusted=said.untrusted, only_context_untrusted=said.only_context_untrusted))


@command("branch", aliases=("fork",), usage="[title]")
async def branch(call: Invocation) -> Outcome:
    """Go on in a copy of this conversation, leaving the original as it is."""
    copy = await editing.branch(call.session, one_line(call.argument))
    return Outcome(f"Branched. `/resume {call.session.id}` goes back to the original.", switch_to=copy)


@command("title", usage="[title]")
async def title(call: Invocation) -> str:
    """Show or set this conversation's title."""
    if call.argument:
        await call.session.update(title=one_line(call.argument, 120))
    shown = as_typed(call.session.info.title, call.surface)
    return f"Title: {shown}" if shown else "No title yet. /title TEXT sets one."


@command("resume", aliases=("sessions",), usage="[number, id or title]")
async def resume(call: Invocation) -> Outcome | str:
    """List your recent conversations, or go back to one."""
    if call.session.info.shared:
        raise BadInput("Others can read this chat, so /resume is only for direct messages.")
    sessions, person = call.engine.journal.sessions, call.principal.id
    recent = await sessions.recent(person=person, limit=100)
    recent = [info for info in recent if info.id != call.session.id and info.is_private_conversation][:15]
    if not call.argument:
        zone = user_zone(call.engine.config)
        lines = (
            f"{number}. {as_typed(info.title, call.surface) or 'Untitled'} "
            f"({datetime.fromtimestamp(info.updated_at, zone):%d %b %H:%M}, "
            f"{info.source}, `{info.id}`)"
            for number, info in enumerate(recent, 1)
        )
        return "\n".join([*lines, "", "/resume NUMBER goes back to one."]) if recent else "No other conversations yet."
    if call.argument.isdecimal() and len(call.argument) < 3:
        if not 1 <= int(call.argument) <= len(recent):
            raise NotFound(f"There is no number {call.argument} in the list that /resume shows.")
        chosen = recent[int(call.argument) - 1]
    else:
        chosen = await sessions.find(call.argument, person=person)
    resumed, remark = await call.engine.session(chosen.id), ""
    if chosen.shared:  # or what is said here would be there when the group goes on
        resumed, remark = await private_copy(resumed, person), " (in a copy that the group does not see)"
    if chosen.id != call.session.id:
        await call.session.close()
    return Outcome(f"Resumed: {as_typed(chosen.title, call.surface) or chosen.id}{remark}", switch_to=resumed)


@command("stop")
async def stop(call: Invocation) -> str:
    """Stop the running turn, and whatever waits behind it."""
    return "Stopped." if await call.session.cancel() else "Nothing is running."


@command("queue", aliases=("q",), usage="MESSAGE")
async def queue(call: Invocation) -> Outcome:
    """Send a message that waits for the running turn to end."""
    if not call.argument:
        raise BadInput("Say what to queue: /queue MESSAGE")
    busy = await call.session.is_busy()
    return Outcome("Queued." if busy else "", submit=replace(call.input, text=call.argument, queued=True))


@command("steer", usage="MESSAGE")
async def steer(call: Invocation) -> Outcome:
    """Send a message into the running turn, as any message does."""
    if not call.argument:
        raise BadInput("Say what to tell it: /steer MESSAGE")
    return Outcome(submit=replace(call.input, text=call.argument))


@command("compress", aliases=("compact",), usage="[what to keep]")
async def compress(call: Invocation) -> str:
    """Summarise the older part of the conversation, to make room."""
    before, after = await editing.compress(call.session, call.argument)
    return f"Compressed from about {before:,} to {after:,} tokens. The full history is still stored and searchable."


@command("help", aliases=("commands",), usage="[word]")
async def help(call: Invocation) -> str:
    """List the commands."""
    commands = await available(call.session, call.principal, call.surface)
    word, built_in = call.argument.lstrip("/").lower(), call.engine.registry.all(SlashCommand)
    shown = [c for c in commands if (word in f"{c.name} {c.help}".lower() if word else c.name in built_in)]
    shown.sort(key=lambda command: command.name)
    lines = [f"- `{f'/{c.name} {c.usage}'.strip()}` {one_line(c.help, 100)}" for c in shown[:80]]
    if not word and (more := len(commands) - len(lines)):
        lines.append(f"\nAnd {more} more, such as one for each skill. /help WORD finds them.")
    return "\n".join(lines) or f"No command mentions '{word}'."


@command("history", usage="[count]", only_on="terminal")
async def history(call: Invocation) -> str:
    """Show this conversation, or its last few messages."""
    if not re.fullmatch(r"([1-9][0-9]{0,8})?", call.argument):
        raise BadInput("Give a number of messages, such as /history 10.")
    parts = _as_markdown(await call.session.history(), results=False)
    return "\n\n".join(parts[-int(call.argument or 0) :]) or "Nothing has been said yet."


@command("save", usage="[file]", only_on="terminal", owner_only=True)
async def save(call: Invocation) -> str:
    """Write this conversation to a new Markdown file."""
    if not (parts := _as_markdown(await call.session.history(), results=True)):
        raise NotFound("There is nothing to save yet.")
    path = Path(call.argument.strip("'\"") or ".").expanduser().absolute()
    path = path / f"famulus-{call.session.id}.md" if path.is_dir() else path
    text = "\n\n".join([f"# {call.session.info.title or call.session.id}", *parts]) + "\n"
    await asyncio.to_thread(_create, path, text)
    return f"Saved `{path}`."


def _as_markdown(entries: list[Entry], *, results: bool) -> list[str]:
    parts = []
    for entry in entries:
        match entry.body:
            case UserMessage(text=text, notice=notice):
                parts.append(f"## {'Notice' if notice else 'You'}\n\n{text}")
            case AssistantMessage(text=text, calls=calls):
                made = "\n".join(f"{call.name} {_gist(call.arguments)}" for call in calls)
                parts.append("\n\n".join(filter(None, ("## Famulus", text, made and fenced(made)))))
            case ToolResult(text=text) if results:
                parts.append(fenced(text))
    return parts


def _gist(arguments: str) -> str:
    return summarise(json.loads(arguments)) or one_line(arguments)


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"{path} was not written: {error.strerror}. Name another file: /save FILE") from error


def register(registry: Registry) -> None:
    registry.add(new, undo, retry, branch, title, resume, stop, queue, steer, compress, help)
    registry.add(history, save)
