"""What was typed in a conversation, and which links came to it from outside."""

import json
from contextlib import suppress

from famulus.core.entries import Taken
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.core.sessions import SessionInfo
from famulus.engine.engine import Session
from famulus.journal.jobs import JobStore
from famulus.safety.network.table import Words, plain_url

_LOOK_BACK = 20_000
"""Entries of the journal before the last summary. A chat that has run for years must not slow each request."""
_BRING_LINKS = ("web_", "browser_", "mcp__", "mail", "calendar")
"""A command or a file could show any URL that the model had put together."""
_SCRIPTED, _AFRESH = "browser_console", "browser_navigate"
"""From the one until the other, so could the browser's page."""


async def words_of(session: Session, person: str) -> Words:
    """A subagent's task was written by a model, so only the top of the chain holds a person's words."""
    words = Words()
    while True:
        transcript = await session.transcript()
        words.tainted |= transcript.tainted
        entries = transcript.entries
        if transcript.summary:
            entries = await session.engine.journal.entries.history_after(session.id, entries[0].seq - _LOOK_BACK)
        _read(words, [entry.body for entry in entries], session.info, person)
        if not session.info.parent:
            break
        session = await session.engine.session(session.info.parent)
    job = await JobStore(session.engine.journal.db).get(session.info.job) if session.info.job else None
    if job and not job.untrusted:  # A run's input counts as outside text for its payload, but the prompt does not.
        words.add_typed(job.prompt)
    if job and job.watches_web:  # Only this address, which is read at every look anyway.
        words.links.add(plain_url(job.watch))
    return words


def _read(words: Words, bodies: list[object], info: SessionInfo, person: str) -> None:
    is_typed, written, tools = False, "", dict[str, str]()
    scripts, is_scripted = set[str](), False
    for body in bodies:
        match body:
            case Taken(input=given):
                is_theirs = given.principal.id == person or given.principal.has_owner_rights
                is_typed = is_theirs and not (info.parent or given.has_foreign_words)
            case UserMessage(notice=False) if is_typed:
                words.add_typed(body.text)
            case AssistantMessage():
                for call in body.calls:
                    with suppress(ValueError, AttributeError):
                        arguments = json.loads(call.arguments)
                        written += json.dumps(arguments, ensure_ascii=False)
                        tools[call.id] = str(arguments.get("name")) if call.name == "tool_call" else call.name
                        if tools[call.id] == _SCRIPTED and "expression" in json.dumps(arguments):
                            scripts.add(call.id)
            case ToolResult() if body.call_id in scripts:
                is_scripted = True
            case ToolResult(untrusted=True, is_error=False):
                tool = tools.get(body.call_id, "")
                is_scripted &= tool != _AFRESH
                is_models = tool == _SCRIPTED or (is_scripted and tool.startswith("browser_"))
                if tool.startswith(_BRING_LINKS) and not is_models:
                    words.add_links(body.text, unless_in=written)
