"""What retention asks of the journal: old runs of jobs, old deliveries, and the files that rows speak of."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from famulus.core.entries import Body, Entry, Prompt, Taken, TurnEnd
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.journal import entries, sessions
from famulus.journal.database import Tx, to_json

_PAGE = 200
_RESULT_KEPT = 500


def spent_runs(tx: Tx, before: float, after: str, limit: int) -> list[str]:
    """Sessions of runs that are still stored whole, though their job no longer lists them.

    One that a person spoke in, branched from or archived is theirs, and is not among them.
    """
    sql = """SELECT id FROM sessions s
             WHERE id IN (SELECT session FROM entries WHERE kind = ?) AND id > ?
             AND job <> '' AND parent = '' AND archived = 0 AND updated_at < ?
             AND NOT EXISTS (SELECT 1 FROM job_runs WHERE job_runs.id = s.id)
             AND NOT EXISTS (SELECT 1 FROM inputs WHERE session = s.id AND outcome IS NULL)
             AND id NOT IN (SELECT origin.session FROM entries start JOIN entries origin ON origin.seq = start.parent
                            WHERE start.kind = 'rewound')
             AND (SELECT COUNT(*) FROM entries WHERE session = s.id AND kind || '' = 'user'
                  AND body NOT LIKE ?) <= 1
             ORDER BY id LIMIT ?"""
    return [id for (id,) in tx.rows(sql, entries.kind_of(Prompt), after, before, '%"notice":true%', limit)]


def history(tx: Tx, session: str) -> list[Entry]:
    return entries.chain(tx, tx.value("SELECT head FROM sessions WHERE id = ?", session), whole=True)


def drop_run(tx: Tx, session: str) -> None:
    sessions.delete(tx, session)
    tx.run("DELETE FROM inputs WHERE session = ?", session)


def sending_calls(chain: Sequence[Entry]) -> set[str]:
    """Those that may have sent someone a message: by themselves, through `tool_call`, or from a script."""
    calls = (call for entry in chain if isinstance(entry.body, AssistantMessage) for call in entry.body.calls)
    return {call.id for call in calls if "send_message" in call.name + call.arguments and call.name != "tool_search"}


def thin_run(tx: Tx, session: str, chain: Sequence[Entry]) -> None:
    """Keeps what the job was asked, what it sent and what it answered. Its prompt, its input and its other steps go."""
    tainted = any(isinstance(entry.body, ToolResult) and entry.body.untrusted for entry in chain)
    sending = sending_calls(chain)
    kept = {entry.seq: body for entry in chain if (body := _essence(entry.body, tainted, sending))}
    for (child,) in tx.rows("SELECT id FROM sessions WHERE parent = ? AND parent <> ''", session):
        drop_run(tx, child)
    parent = None
    for seq, body in kept.items():
        tx.run("UPDATE entries SET parent = ?, body = ? WHERE seq = ?", parent, to_json(body), seq)
        parent = seq
    # Last, since SQLite merges half-empty pages when it deletes a row, but not when it shortens one.
    tx.run_many("DELETE FROM entries WHERE seq = ?", [(entry.seq,) for entry in chain if entry.seq not in kept])
    tx.run("UPDATE sessions SET head = ? WHERE id = ?", parent, session)
    tx.run("DELETE FROM records WHERE space = ?", sessions.state_space(session))
    tx.run("DELETE FROM inputs WHERE session = ?", session)


def _essence(body: Body, tainted: bool, sending: set[str]) -> Body | None:
    match body:
        case Taken():
            return replace(body, input=replace(body.input, context="", untrusted=body.input.untrusted or tainted))
        case UserMessage():
            return replace(body, context="")
        case AssistantMessage(calls=()):
            return AssistantMessage(body.text, model=body.model)
        case AssistantMessage() if calls := tuple(call for call in body.calls if call.id in sending):
            return AssistantMessage("", calls, model=body.model)
        case ToolResult() if body.call_id in sending:
            return replace(body, text=body.text[:_RESULT_KEPT], attachments=())
        case TurnEnd():
            return body
    return None


def trim_outbox(tx: Tx, most_bytes: int, before: float) -> None:
    """Forgets the oldest of the settled messages, as far as they are over the size and from before that time."""
    settled = "FROM outbox WHERE state IN ('sent', 'failed')"
    sizes = f"SELECT id, at, SUM(LENGTH(body)) OVER (ORDER BY id DESC) AS total {settled}"
    if last := tx.value(f"SELECT MAX(id) FROM ({sizes}) sizes WHERE total > ? AND at < ?", most_bytes, before):
        tx.run(f"DELETE FROM posts WHERE outbox IN (SELECT id {settled} AND id <= ?)", last)
        tx.run(f"DELETE {settled} AND id <= ?", last)


def family(tx: Tx, session: str) -> list[str]:
    """With its subagents' sessions, and theirs."""
    children = tx.rows("SELECT id FROM sessions WHERE parent = ? AND parent <> ''", session)
    return [session, *(id for (child,) in children for id in family(tx, child))]


def forget_deliveries(tx: Tx, ids: Sequence[str]) -> None:
    """The outbox has a copy of what these sessions sent."""
    wanted = set(ids)
    for id, body in tx.rows("SELECT id, body FROM outbox WHERE state IN ('sent', 'failed')"):
        if body.partition('"session":"')[2].partition('"')[0] in wanted:
            tx.run("DELETE FROM posts WHERE outbox = ?", id)
            tx.run("DELETE FROM outbox WHERE id = ?", id)


def mentioning(tx: Tx, text: str, session: str = "") -> Iterator[str]:
    """The JSON of the entries that may hold the text: a session's, or else everyone's, and all that still waits."""
    pattern, after = f"%{text}%", 0
    own, given = ("AND session = ?", [session]) if session else ("", [])
    sql = f"SELECT seq, body FROM entries WHERE seq > ? AND body LIKE ? {own} ORDER BY seq LIMIT {_PAGE}"
    while rows := tx.rows(sql, after, pattern, *given):
        yield from (body for _, body in rows)
        after = rows[-1][0]
    if not session:
        unsent = "(SELECT body FROM outbox WHERE state IN ('pending', 'held')) unsent"
        for table in ("inputs", "job_runs", unsent):
            yield from (body for (body,) in tx.rows(f"SELECT body FROM {table} WHERE body LIKE ?", pattern))
