"""Finding OpenClaw's conversations: files of JSON Lines, or in newer versions rows of the agent's database."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from famulus.core.messages import AssistantMessage, Message, UserMessage
from famulus.core.people import Address
from famulus.core.sessions import SessionInfo
from famulus.migrate import reading
from famulus.migrate.model import Conversation, Imported, Spoken, Summary
from famulus.migrate.openclaw.channels import platform_of
from famulus.migrate.openclaw.databases import Database
from famulus.migrate.reading import dig, moment, section
from famulus.migrate.report import Report
from famulus.support.extras import needs_extra
from famulus.support.text import well_formed

Lines = Callable[[], Iterable[bytes]]

_ENVELOPE = re.compile(r"^(Conversation info|Sender) \(untrusted metadata\):\n```json\n[^`]*```\s*", re.MULTILINE)
_REPLY_TAG = re.compile(r"\A\s*\[\[\s*reply_to[^\]]*\]\]\s*")


def messages(lines: Lines, name: str, at: float, report: Report, *, shared: bool) -> Iterator[Spoken | Summary]:
    """The lines are read twice, so that none need be held. `at` is the time for entries that have none."""
    branch = _branch(_entries(lines, name, report))
    last: str | None = None
    before: dict[str, str | None] = {}
    for id, entry in _entries(lines, name, report):
        at, before[id] = moment(entry.get("timestamp")) or at, last
        text, images = reading.content_of(dig(entry, "message.content"))
        body = _body(section(entry, "message"), text, shared=shared)
        if id not in branch:
            if body:
                report.add("left", "history", "abandoned branches", "OpenClaw had gone back from them.")
        elif body:
            yield Spoken(last := id, at, body, images=images)
        elif entry.get("type") in ("compaction", "reset") and (
            through := before.get(str(entry.get("firstKeptEntryId")), last)
        ):
            yield Summary(id, at, well_formed(str(entry.get("summary") or "(A fresh start was made.)")), through)


def _entries(lines: Lines, name: str, report: Report) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, line in enumerate(filter(bytes.strip, lines()), 1):
        with report.attempt("history", f"a line of {name}"):
            entry = section(json.loads(line.decode("utf-8-sig", "replace")))
            yield str(entry.get("id") or number), entry


def _branch(entries: Iterable[tuple[str, dict[str, Any]]]) -> set[str]:
    """An entry whose parent is not known follows the one before it, so that a damaged line costs only itself."""
    parents: dict[str, str | None] = {}
    tip = None
    for id, entry in entries:
        if id in parents:
            continue
        is_move = entry.get("type") == "leaf"
        parent = str(entry.get("targetId" if is_move else "parentId"))
        parents[id] = parent if parent in parents else tip
        if is_move or entry.get("appendMode") != "side":
            tip = id
    branch = set()
    while tip is not None:
        branch.add(tip)
        tip = parents[tip]
    return branch


def _body(message: dict[str, Any], text: str, *, shared: bool) -> Message | None:
    match message.get("role"):
        case "user":  # in a group it matters who spoke
            return UserMessage(_ENVELOPE.sub(lambda match: match[0] if shared and match[1] == "Sender" else "", text))
        case "assistant":
            parts = content if isinstance(content := message.get("content"), list) else []
            calls = (part for part in parts if dig(part, "type") == "toolCall")
            return AssistantMessage(
                _REPLY_TAG.sub("", text),
                tuple(reading.tool_call(*map(call.get, ("id", "name", "arguments"))) for call in calls),
                well_formed("".join(str(dig(part, "thinking") or "") for part in parts)),
            )
        case "toolResult":
            return reading.tool_result(message.get("toolCallId"), message.get("toolName"), text)
    return None


_CHAT_KEY = re.compile(
    r"agent:[^:]+:([^:]+):(?:[^:]+:)?(group|channel|room|dm|direct):(.+?)(?::(?:topic|thread):(.+))?"
)
_COUNTS = "session_id, COUNT(*) AS size, MAX(seq) AS last, MIN(created_at) AS at"


def read(found: Imported, agent: Path, database: Database) -> None:
    report = found.report
    index = section(reading.json_in(agent / "sessions" / "sessions.json", report, "history"))
    current = {key: dig(entry, "sessionId") for key, entry in index.items()}
    for row in (*database.rows("session_entries"), *database.rows("session_nodes")):
        current[str(row.get("session_key"))] = row.get("current_session_id") or row.get("session_id")
    keys = {str(id): key for key, id in current.items()}
    for row in (*database.rows("sessions"), *database.rows("session_windows")):
        keys[str(row.get("session_id"))] = str(row.get("session_key"))

    def add(id: str, name: str, lines: Lines, at: float, size: int, version: object) -> None:
        own = id.partition("-topic-")[0]
        chat = _CHAT_KEY.fullmatch(key := keys.get(own, ""))
        shared = bool(chat and chat[2] not in ("dm", "direct"))
        source = platform_of(chat[1]) if chat else "cron" if ":cron:" in f":{key}" else "import"
        said = partial(messages, lines, name, at, report, shared=shared)
        conversation = Conversation(SessionInfo(id, source, shared=shared, created_at=at), size, str(version), said)
        if chat and not shared:
            conversation.chat, conversation.user = Address(source, chat[3], chat[4] or ""), chat[3]
            conversation.is_current = current.get(key) == own
        found.conversations.append(conversation)

    stored = {str(row["session_id"]): row for row in database.rows("transcript_events", _COUNTS, "GROUP BY 1")}
    for path in reading.children(agent / "sessions", report, "history"):
        id, _, ending = path.name.partition(".")
        if ending.startswith("jsonl.deleted."):
            report.add("left", "history", "deleted conversations", "They were deleted in OpenClaw.")
        elif ending.startswith("jsonl.reset.") or (ending == "jsonl" and id not in stored):
            with report.attempt("history", path.name):
                reading.exists(path)
                size, status = sum(b'"role"' in line for line in _lines_in(path)), path.stat()
                start = re.search(rb'"timestamp": ?"?([^",}]+)', next(_lines_in(path), b""))
                at = moment(start and start[1].decode(errors="replace")) or status.st_mtime
                add(id, path.name, partial(_lines_in, path), at, size, status.st_size)
    for id, row in stored.items():
        add(id, id, partial(_lines_of, database, id), moment(row["at"]), row["size"], (row["size"], row["last"]))
    for row in database.rows("session_transcript_cold_archives", "session_id"):
        why = "It is in OpenClaw's cold storage. Open it there, and migrate again."
        report.add("left", "history", row["session_id"], why)


def _lines_in(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from _unpacked(file) if path.suffix == ".zst" else file


def _lines_of(database: Database, id: str) -> Iterator[bytes]:
    for row in database.stream("transcript_events", "*", "WHERE session_id = ? ORDER BY seq", id):
        if isinstance(packed := row.get("event_zstd"), bytes):
            yield b"".join(_unpacked(io.BytesIO(packed)))
        else:
            yield str(row.get("event_json") or "").encode()


def _unpacked(file: BinaryIO) -> Iterator[bytes]:
    with needs_extra("openclaw"):
        import zstandard
    try:
        with zstandard.open(file, "rt", encoding="utf-8", errors="replace", newline="\n") as lines:
            yield from (line.encode() for line in lines)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
