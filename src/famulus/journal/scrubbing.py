"""Taking words out of rows that have to stay. Nothing else changes an entry's text.

Only a row that changes is written, so a `Rewrite` that just looks can run in a reading transaction.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from famulus.core.entries import Briefed, Entry, Outgoing, Prompt, Summarised, Taken, TurnEnd
from famulus.core.jobs import Run
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.core.people import Principal
from famulus.journal import personal, sessions
from famulus.journal.database import Tx, to_json
from famulus.journal.records import RESERVED

Rewrite = Callable[[str], str]

ERASED = "[erased]"
_PROSE = frozenset(
    """text context reasoning summary diff sections notes subject reason loss quoted command prompt
    output payload error content choices value""".split()  # noqa: SIM905
)
"""The fields that hold words. The others hold ids, names of tools and the like, which must stay as they are."""
_FIXED_ANSWERS = ("once", "session", "always", "yes", "no")
TELLING = 20
"""From this length on, a message that turns up in someone else's turn was quoted, and is no chance."""


def rewritten(stored: str, rewrite: Rewrite) -> str:
    """The same JSON if none of its words change."""
    value = msgspec.json.decode(stored)
    return stored if (new := _walk(value, rewrite, is_prose=False)) == value else to_json(new)


def _walk(value: Any, rewrite: Rewrite, *, is_prose: bool) -> Any:
    if isinstance(value, str):
        return rewrite(value) if is_prose and value and value not in _FIXED_ANSWERS else value
    if isinstance(value, list):
        return [_walk(item, rewrite, is_prose=is_prose) for item in value]
    if not isinstance(value, dict):
        return value
    if is_prose:
        return {key: _walk(item, rewrite, is_prose=True) for key, item in value.items()}
    new = {key: _field(key, item, rewrite) for key, item in value.items()}
    if new != value:
        new.pop("opaque", None)  # a provider refuses signed reasoning that no longer fits
    return new


def _field(key: str, value: Any, rewrite: Rewrite) -> Any:
    if key == "tools":  # schemas
        return value
    if key == "arguments":  # JSON within JSON, in which a model may have written NaN or half a surrogate pair
        given = json.loads(value)
        return value if (new := _walk(given, rewrite, is_prose=True)) == given else to_json(new)
    return _walk(value, rewrite, is_prose=key in _PROSE or key == "opaque")


def _rewrite_rows(tx: Tx, table: str, key: str, rows: Iterable[tuple[Any, str]], rewrite: Rewrite) -> list[Any]:
    """Returns the keys of those that changed."""
    changed = [(new, id) for id, body in rows if (new := rewritten(body, rewrite)) != body]
    tx.run_many(f"UPDATE {table} SET body = ? WHERE {key} = ?", changed)
    return [id for _, id in changed]


def rewrite_entries(tx: Tx, some: Iterable[Entry], rewrite: Rewrite) -> list[Entry]:
    """Returns those that changed, as they were."""
    by_seq = {entry.seq: entry for entry in some}
    rows = ((seq, to_json(entry.body)) for seq, entry in by_seq.items())
    return [by_seq[seq] for seq in _rewrite_rows(tx, "entries", "seq", rows, rewrite)]


def rewrite_session(tx: Tx, session: str, rewrite: Rewrite) -> list[Entry]:
    """With its title, its state and what waits for it."""
    if (title := rewrite(old := sessions.get(tx, session).title)) != old:
        sessions.update(tx, session, lambda info: replace(info, title=title))
    waiting = tx.rows("SELECT id, body FROM inputs WHERE session = ? AND body IS NOT NULL", session)
    _rewrite_rows(tx, "inputs", "id", waiting, rewrite)
    space = sessions.state_space(session)
    for key, value in tx.rows("SELECT key, value FROM records WHERE space = ?", space):
        if (new := rewritten(value, rewrite)) != value:
            tx.run("UPDATE records SET value = ? WHERE space = ? AND key = ?", new, space, key)
    return rewrite_entries(tx, personal.entries_of(tx, session), rewrite)


def rewrite_messages(tx: Tx, ids: Collection[str], chats: Collection[str], rewrite: Rewrite) -> None:
    """What was sent by these sessions or to these chats, and what waits in those chats."""
    rows = tx.rows("SELECT id, body FROM outbox")
    outgoing = [(id, body, msgspec.json.decode(body, type=Outgoing)) for id, body in rows]
    theirs = [(id, body) for id, body, message in outgoing if message.session in ids or str(message.to) in chats]
    _rewrite_rows(tx, "outbox", "id", theirs, rewrite)
    waiting = tx.rows("SELECT id, body, platform, chat FROM arrivals WHERE body IS NOT NULL")
    theirs = [
        (id, body)
        for id, body, platform, chat in waiting
        if f"{platform}:{chat}" in chats or msgspec.json.decode(body).get("session") in ids
    ]
    _rewrite_rows(tx, "arrivals", "id", theirs, rewrite)


def rewrite_runs(tx: Tx, person: str, rewrite: Rewrite) -> None:
    def scrubbed(run: Run) -> Run:
        run = msgspec.json.decode(rewritten(to_json(run), rewrite), type=Run)
        return replace(run, job=replace(run.job, name=rewrite(run.job.name)))  # elsewhere a `name` is a tool's

    personal.change_runs(tx, person, scrubbed)


def rewrite_records(tx: Tx, person: str, chats: Collection[str], spared: Collection[str], rewrite: Rewrite) -> None:
    """Whichever feature or plugin keeps them, but for the `spared` spaces.

    Their fields are not known, so a text with no space may be an id.
    """

    def walk(value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [walk(item, key) for item in value]
        if isinstance(value, dict):
            return {name: walk(item, name) for name, item in value.items()}
        is_prose = isinstance(value, str) and (key == "text" or " " in value)
        return rewrite(value) if is_prose else value

    for record in personal.records_of(tx, person, chats):
        if record.space not in spared and (new := walk(record.value, "")) != record.value:
            tx.run("UPDATE records SET value = ? WHERE space = ? AND key = ?", to_json(new), record.space, record.key)


def erase_shared_notes(tx: Tx, notes: Collection[str]) -> None:
    """From everyone's stored prompts, and from where a message told the model of a change to one."""

    def rewrite(text: str) -> str:
        for note in notes:
            text = text.replace(note, ERASED)
        return text

    for (session,) in tx.rows("SELECT id FROM sessions") if notes else ():
        stored = personal.entries_of(tx, session)
        rewrite_entries(tx, (entry for entry in stored if isinstance(entry.body, Prompt | Briefed)), rewrite)
        for entry in stored:
            if isinstance(body := entry.body, UserMessage) and (context := rewrite(body.context)) != body.context:
                tx.run("UPDATE entries SET body = ? WHERE seq = ?", to_json(replace(body, context=context)), entry.seq)


def erase_turns(tx: Tx, person: str, said: Collection[str], chats: Collection[str]) -> None:
    """A person's part in other people's conversations. `said` is what they wrote in groups, and `chats` is where."""
    turns = personal.turns_elsewhere(tx, person)
    _drop_from_index(tx, [entry.seq for entry in turns])
    tx.run_many("UPDATE entries SET body = ? WHERE seq = ?", [(_erased(entry), entry.seq) for entry in turns])
    first_turns = {entry.session: entry.seq for entry in reversed(turns)}
    for session, since in first_turns.items():
        _erase_digests(tx, session, since)
    if said:
        rewrite = _without_quotations(said)
        for (session,) in tx.rows("SELECT id FROM sessions WHERE shared = 1"):
            changed = rewrite_session(tx, session, rewrite)
            _drop_from_index(tx, [e.seq for e in changed if (text := getattr(e.body, "text", "")) != rewrite(text)])
    asked = {entry.body.input.message_id for entry in turns if isinstance(entry.body, Taken)}
    for id, state, body in tx.rows("SELECT id, state, body FROM outbox"):
        message = msgspec.json.decode(body, type=Outgoing)
        if message.session in first_turns or (not message.session and str(message.to) in chats):
            if state in ("sent", "failed"):  # the row stays, so that a reply to its post still reaches the bot
                blank = Outgoing(message.to, ERASED, session=message.session)
                tx.run("UPDATE outbox SET body = ?, asks_until = NULL WHERE id = ?", to_json(blank), id)
            elif message.reply_to and message.reply_to in asked:
                tx.run("DELETE FROM outbox WHERE id = ?", id)


def _erased(entry: Entry) -> str:
    body = entry.body
    match body:
        case Taken():
            nobody = Principal(personal.ERASED, role="guest")
            body = replace(body, input=replace(body.input, principal=nobody, attachments=()))
        case UserMessage() | ToolResult():
            body = replace(body, attachments=())
        case AssistantMessage():
            body = replace(body, calls=tuple(replace(call, arguments="{}") for call in body.calls), opaque=None)
        case Prompt() | Briefed():  # they are the thread's
            return to_json(body)
    return rewritten(to_json(body), lambda _: ERASED)


def _erase_digests(tx: Tx, session: str, since: int) -> None:
    """What was made from many turns together: summaries, the checklist, and a title."""
    stored = personal.entries_of(tx, session)
    rewrite_entries(tx, (e for e in stored if e.seq > since and isinstance(e.body, Summarised)), lambda _: ERASED)
    tx.run("DELETE FROM records WHERE space = ? AND key = ?", sessions.state_space(session), f"{RESERVED}todo")
    if not any(entry.seq < since and isinstance(entry.body, TurnEnd) for entry in stored):
        sessions.update(tx, session, lambda info: replace(info, title=""))


def _without_quotations(said: Collection[str]) -> Rewrite:
    """A reply quotes its message on one line, and perhaps only the beginning."""
    lines = {" ".join(text.split()) for text in said}
    telling = sorted({text for text in (*said, *lines) if len(text) >= TELLING}, key=len, reverse=True)

    def quotation(found: re.Match[str]) -> str:
        is_cut = found[0].endswith("…") and any(line.startswith(found[0][:-1]) for line in lines)
        return ERASED if is_cut or found[0] in lines else found[0]

    def rewrite(text: str) -> str:
        for message in telling:
            text = text.replace(message, ERASED)
        return re.sub(r"(?<=^This replies to: ).+", quotation, text, flags=re.MULTILINE)

    return rewrite


def _drop_from_index(tx: Tx, seqs: Iterable[int]) -> None:
    tx.run_many("DELETE FROM search_messages WHERE seq = ?", [(seq,) for seq in seqs])
