"""The record of effects: who asked, who approved, and what came of it."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Literal

from msgspec import Struct

from famulus.core.entries import Answer, Body, Denied, Entry, InnerResult, Intent, Question, TurnEnd
from famulus.core.messages import UNKNOWN_OUTCOME, ToolResult
from famulus.journal.database import Database, Tx
from famulus.journal.entries import COLUMNS, decode, kind_of
from famulus.support.text import one_line

_PAGE = 200
_END = 2**62


class Effect(Struct, frozen=True):
    seq: int
    at: float
    session: str
    tool: str
    action: str
    kind: str
    outside_sandbox: bool
    asked_by: str
    decided_by: str
    """A person's id, or a rule."""
    answer: str
    """What the person chose, if one was asked."""
    outcome: Literal["ok", "error", "unknown", "denied", "unanswered"]
    """`unknown` while it runs, and when it was cut off by a crash, a stop or a lost connection."""
    exit_code: int | None = None
    detail: str = ""
    allow: str = ""
    """As in `Denied`."""


class Audit:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def effects(
        self, *, session: str = "", person: str = "", since: float = 0, before: int = _END
    ) -> AsyncIterator[Effect]:
        """Newest first, undone turns included. A session's own include those of its subagents."""
        while before:
            page, before = await self._db.read(
                partial(_page, session=session, person=person, since=since, before=before)
            )
            for effect in page:
                yield effect


def _page(tx: Tx, *, session: str, person: str, since: float, before: int) -> tuple[list[Effect], int]:
    """Some effects, and where to go on from: 0 at the end."""
    family = """AND session IN (
        WITH RECURSIVE family (id) AS (
            SELECT id FROM sessions WHERE id = ?
            UNION SELECT sessions.id FROM sessions JOIN family ON sessions.parent = family.id AND sessions.parent <> ''
        ) SELECT id FROM family)"""
    theirs = "AND (SELECT person FROM sessions WHERE id = entries.session) = ?"
    kind = "kind || ''" if session else "kind"  # so that the index of sessions is taken, and not that of kinds
    rows = tx.rows(
        f"""SELECT {COLUMNS} FROM entries WHERE {kind} IN (?, ?, ?) AND seq < ? AND at >= ? {family if session else ""}
            {theirs if person else ""} ORDER BY seq DESC LIMIT {_PAGE}""",
        *(kind_of(Intent), kind_of(Denied), kind_of(Question)),
        *(before, since, *filter(None, (session, person))),
    )
    effects = [effect for row in rows if (effect := _effect(tx, decode(row)))]
    return effects, rows[-1][0] if len(rows) == _PAGE else 0


def _effect(tx: Tx, entry: Entry) -> Effect | None:
    body = entry.body
    if not isinstance(body, Intent | Denied | Question) or body.risk is None:
        return None
    tool = "" if isinstance(body, Question) else body.tool
    risk = body.risk
    effect = partial(Effect, entry.seq, entry.at, entry.session, tool, risk.subject, risk.kind, risk.unconfined)
    if isinstance(body, Question):
        # One that was answered is listed as the intent or the denial that followed.
        later = _rest_of_turn(tx, entry, Answer)
        answered = any(isinstance(answer, Answer) and answer.question_id == body.id for answer in later)
        return None if answered else effect(body.asked_of, "", "", "unanswered", detail=risk.reason)
    if isinstance(body, Denied):
        answer = _answer(tx, entry, body.call_id, body.denied_by)
        return effect(body.asked_by, body.denied_by, answer, "denied", detail=risk.reason, allow=body.allow)
    allowed = partial(effect, body.asked_by, body.allowed_by, _answer(tx, entry, body.call_id, body.allowed_by))
    for result in _rest_of_turn(tx, entry, ToolResult, InnerResult):
        if isinstance(result, InnerResult) and result.call_id == body.call_id:
            return allowed("error" if result.is_error else "ok")
        if isinstance(result, ToolResult) and result.call_id == body.call_id:
            if result.is_error and result.exit_code is None and UNKNOWN_OUTCOME in result.text:
                return allowed("unknown", detail=one_line(result.text, 200))
            failed = result.is_error or bool(result.exit_code)
            return allowed("error" if failed else "ok", result.exit_code, one_line(result.text, 200) if failed else "")
    return allowed("unknown")


def _rest_of_turn(tx: Tx, entry: Entry, *wanted: type[Body]) -> Iterator[Body]:
    kinds = [kind_of(kind) for kind in (*wanted, TurnEnd)]
    sql = f"""SELECT {COLUMNS} FROM entries WHERE session = ? AND seq > ? AND kind IN ({", ".join("?" * len(kinds))})
              ORDER BY seq LIMIT 1"""
    while rows := tx.rows(sql, entry.session, entry.seq, *kinds):
        entry = decode(rows[0])
        if isinstance(entry.body, TurnEnd):
            return
        yield entry.body


def _answer(tx: Tx, entry: Entry, call_id: str, person: str) -> str:
    """A subagent's question is put in its parent's session, under an id that names the subagent."""
    sql = f"SELECT {COLUMNS} FROM entries WHERE kind = ? AND seq < ? ORDER BY seq DESC LIMIT 16"
    for earlier in map(decode, tx.rows(sql, kind_of(Answer), entry.seq)):
        answer = earlier.body
        if isinstance(answer, Answer) and answer.by == person:
            is_own = earlier.session == entry.session and answer.question_id == call_id
            if is_own or answer.question_id.endswith(f"{entry.session}.{call_id}"):
                return answer.value or ""
    return ""
