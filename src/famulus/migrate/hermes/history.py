"""Hermes's `state.db`, of any version: columns are taken by name, and those that are missing have defaults."""

import json
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from famulus.core.people import Address
from famulus.core.sessions import SessionInfo
from famulus.features.skills.document import listed
from famulus.migrate import reading
from famulus.migrate.model import Conversation, Imported, Spoken, Summary
from famulus.migrate.reading import columns, dig, moment, section

# Undoing the copies that Hermes makes when it compresses a conversation. It marks every row as replaced, then appends
# the first few again, a summary, and the last few again.


_SUMMARY = re.compile(
    r"(?:\[PRIOR CONTEXT[^\]\n]*\](?P<before>.*?)\[END OF PRIOR CONTEXT[^\]\n]*\])?\s*"
    r"(?P<summary>\[CONTEXT (?:COMPACTION|SUMMARY\]:).*?)(?:--- END OF CONTEXT SUMMARY[^\n]*(?P<after>.*))?",
    re.DOTALL,
)
_LONGEST_HEAD, _LONGEST_TAIL = 20, 2000


class Row(NamedTuple):
    spoken: Spoken
    replaced: bool


class _Seen(NamedTuple):
    id: str | int
    at: float
    likeness: int | None
    """None for a summary."""


def split(spoken: Spoken) -> tuple[str, Spoken | None]:
    """The summary in a row, and the message that shares the row with it."""
    body = spoken.body
    if isinstance(body, ToolResult) or not (match := _SUMMARY.fullmatch(body.text)):
        return "", spoken
    rest = f"{match['before'] or ''}{match['after'] or ''}".strip()
    is_message = rest or (isinstance(body, AssistantMessage) and body.calls)
    return match["summary"].strip(), spoken._replace(body=replace(body, text=rest)) if is_message else None


def likeness(spoken: Spoken) -> int:
    """Equal for a message and its copy, in which a tool's arguments and output may be cut short."""
    body = spoken.body
    if isinstance(body, ToolResult):
        return hash(("result", body.call_id))
    calls = tuple(call.id for call in body.calls) if isinstance(body, AssistantMessage) else ()
    return hash((type(body), body.text.strip(), calls))


def untangled(rows: Callable[[], Iterator[Row]]) -> Iterator[Spoken | Summary]:
    """Each message once, and the latest summary. The rows are read twice, so that none need be held."""
    seen: list[_Seen] = []
    latest, last_replaced = "", None
    for row in rows():
        summary, rest = split(row.spoken)
        if summary:
            latest = summary
            seen.append(_Seen(row.spoken.id, row.spoken.at, None))
        if rest:
            seen.append(_Seen(rest.id, rest.at, likeness(rest)))
        if row.replaced:
            last_replaced = row.spoken.id
    originals, covered = _originals(seen)
    ids = {original.id for original in originals}
    for row in rows():
        if row.spoken.id in ids and (rest := split(row.spoken)[1]):
            yield rest
    through = originals[covered - 1].id if covered else last_replaced
    if through is not None:
        yield Summary(f"summary-{last_replaced}", seen[-1].at, latest or "(No summary was kept.)", through)


def _originals(seen: list[_Seen]) -> tuple[list[_Seen], int]:
    """The messages that are no copies, and how many of them the latest summary stands for."""
    kept: list[_Seen] = []
    times: set[tuple[float, int | None]] = set()
    position = covered = 0
    while position < len(seen):
        item = seen[position]
        position += 1
        if item.likeness is None:
            del kept[len(kept) - _overlap(kept, kept[: min(len(kept) // 2, _LONGEST_HEAD)]) :]
            tail = _overlap(kept, seen[position : position + _LONGEST_TAIL])
            position, covered = position + tail, len(kept) - tail
        elif (item.at, item.likeness) not in times:
            kept.append(item)
            times.add((item.at, item.likeness))
    return kept, covered


def _overlap(earlier: list[_Seen], later: list[_Seen]) -> int:
    """The length of the longest end of one that the other starts with."""
    end, start = [item.likeness for item in earlier[-_LONGEST_TAIL:]], [item.likeness for item in later]
    return next((size for size in range(min(len(end), len(start)), 0, -1) if end[-size:] == start[:size]), 0)


_MULTIPART = "\0json:"
_NO_CHAT = ("cli", "cron", "subagent", "webhook", "api_server", "acp")
_TERMINALS = ("", "tui", "desktop", "local", "unknown")
_DEFAULTS = {
    **dict.fromkeys(("content", "tool_calls", "tool_call_id", "tool_name", "timestamp", "reasoning"), "NULL"),
    "active": "1",
    "compacted": "0",
}


def read(found: Imported, db: sqlite3.Connection) -> None:
    if not (held := columns(db, "messages")) >= {"session_id", "role"}:
        if db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise BadInput("It has no table of messages that this version of Famulus can read.")
        return
    chosen = ", ".join(
        f"COALESCE({name if name in held else 'NULL'}, {value}) AS {name}" for name, value in _DEFAULTS.items()
    )
    db.execute(f"CREATE TEMP VIEW said AS SELECT rowid AS id, session_id, role, {chosen} FROM messages")
    with suppress(sqlite3.DatabaseError):  # in a damaged file, its own index may still lead to most conversations
        db.execute("CREATE INDEX famulus_by_session ON messages (session_id)")
    rows = db.execute("SELECT * FROM sessions") if columns(db, "sessions") else ()
    sessions = {row["id"]: {key: row[key] for key in set(row.keys()) - {"system_prompt"}} for row in rows}
    routes = _routes(found, db)
    for id, size, last in db.execute("SELECT session_id, COUNT(*), MAX(rowid) FROM messages GROUP BY 1 ORDER BY 3"):
        row = sessions.get(id, {})
        parent = sessions.get(row.get("parent_session_id"), {})
        info = _info(str(id), row | routes.get(id, {}), parent)
        earlier = parent["id"] if parent and not info.parent else None
        conversation = Conversation(info, size, f"{size} {last}", partial(_messages, found, db, id, info, earlier))
        _place(conversation, row | routes.get(id, {}))
        conversation.is_current = id in routes
        found.conversations.append(conversation)
    if any(row.get("input_tokens") for row in sessions.values()):
        found.report.add("left", "history", "token counts and costs", "They would count against spending limits here.")


def _info(id: str, row: dict[str, Any], parent: dict[str, Any]) -> SessionInfo:
    source = str(row.get("source") or "")
    delegated = parent and (source in ("subagent", "tool") or "_delegate_from" in str(row.get("model_config")))
    job = re.fullmatch(r"cron_(.+)_\d{8}_\d{6}", id)
    return SessionInfo(
        id,
        "subagent" if delegated else "cli" if source in _TERMINALS else source,
        shared=row.get("chat_type") not in (None, "", "dm", "private", "direct"),
        title=str(row.get("title") or ""),
        parent=str(parent["id"]) if delegated else "",
        job=job[1] if job else "",
        created_at=moment(row.get("started_at")),
        archived=bool(row.get("archived")),
    )


def _place(conversation: Conversation, row: dict[str, Any]) -> None:
    source, user = conversation.info.source, str(row.get("user_id") or "")
    if source not in _NO_CHAT and (chat := str(row.get("chat_id") or user)):
        conversation.chat, conversation.user = Address(source, chat, str(row.get("thread_id") or "")), user


def _routes(found: Imported, db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    """The chat of each session that is a chat's current one."""
    entries = list(section(reading.json_in(found.root / "sessions/sessions.json", found.report, "history")).values())
    if "entry_json" in columns(db, "gateway_routing"):
        entries = [_decoded(text) for (text,) in db.execute("SELECT entry_json FROM gateway_routing")] or entries
    keys = ("chat_id", "chat_type", "thread_id", "user_id")
    return {
        str(dig(entry, "session_id")): {key: origin[key] for key in keys if origin.get(key)}
        for entry in entries
        if (origin := section(entry, "origin"))
    }


def _messages(
    found: Imported, db: sqlite3.Connection, id: object, info: SessionInfo, earlier: object
) -> Iterator[Spoken | Summary]:
    """`earlier` is the session that this one goes on from, after a compression or as a branch."""
    rows = partial(_rows, db, id, info.created_at)
    if db.execute("SELECT 1 FROM said WHERE session_id IS ? AND NOT active AND NOT compacted", (id,)).fetchone():
        found.report.add("left", "history", "undone messages", "They were taken back with /undo or /retry.")
    if db.execute("SELECT 1 FROM said WHERE session_id IS ? AND NOT active AND compacted", (id,)).fetchone():
        yield from untangled(rows)
        return
    inherited = {likeness(row.spoken) for row in _rows(db, earlier, 0)} if earlier else set()
    for row in rows():
        summary, rest = split(row.spoken)
        if summary:
            yield Spoken(f"summary-{row.spoken.id}", row.spoken.at, UserMessage(summary, notice=True))
        if rest:
            inherited = inherited if inherited and likeness(rest) in inherited else set()
            yield rest._replace(repeated=bool(inherited))


def _rows(db: sqlite3.Connection, session: object, at: float) -> Iterator[Row]:
    for row in db.execute("SELECT * FROM said WHERE session_id IS ? AND (active OR compacted) ORDER BY id", (session,)):
        content = row["content"].decode(errors="replace") if isinstance(row["content"], bytes) else row["content"]
        if isinstance(content, str) and content.startswith(_MULTIPART):
            content = _decoded(content[len(_MULTIPART) :]) or content[len(_MULTIPART) :]
        text, images = reading.content_of(content)
        at = moment(row["timestamp"]) or at
        if body := _body(row, text):
            yield Row(Spoken(row["id"], at, body, images=images), replaced=not row["active"])


def _body(row: sqlite3.Row, text: str) -> Message | None:
    match row["role"]:
        case "user":
            return UserMessage(text)
        case "assistant":
            calls = tuple(
                reading.tool_call(
                    call.get("id") or call.get("call_id"),
                    dig(call, "function.name") or call.get("name"),
                    dig(call, "function.arguments") or call.get("arguments"),
                )
                for call in listed(_decoded(row["tool_calls"]))
                if isinstance(call, dict)
            )
            return AssistantMessage(text, calls, str(row["reasoning"] or ""))
        case "tool" | "function":
            return reading.tool_result(row["tool_call_id"], row["tool_name"], text)
    return UserMessage(text, notice=True) if text and row["role"] != "session_meta" else None


def _decoded(text: Any) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(text) if text else None
    return None
