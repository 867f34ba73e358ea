"""Finding messages.

A message scores by its own words (BM25) and meaning, by those of its neighbours, since an answer rarely repeats the
question, and by the best message of its conversation.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import NotFound
from famulus.core.sessions import SessionInfo
from famulus.journal import entries, sessions, transfer
from famulus.journal.database import Tx, to_json
from famulus.journal.search_words import AMONG_NUMBERS, Terms, compounds, prepare, terms_of

SCORED_MATCHES = 2500
"""BM25 is computed for about this many messages: those that hold the query's rarest words."""
CANDIDATES, SEEDS = 300, 40
REACH, NEIGHBOUR, REPLY = 2, 0.25, 0.75
"""The share of its score that a message lends to those near it, and to the next if it asks something."""
CONVERSATION, MEANING, LITERAL, PERIOD, SOURCE = 0.5, 1.0, 1.0, 0.5, 0.25
"""Weights, where the best match by words counts 1."""

LATEST_HOLDERS = 1500
"""How many of the messages that hold a word `covering` looks at."""
_COMPOUND_WORDS, _COMPOUND_MESSAGES = 3, 40

Period = tuple[float, float]
Sort = Literal["newest", "oldest"]
_MESSAGES = "search_messages m CROSS JOIN sessions s"  # joined by `Scope.sql`. CROSS keeps SQLite to this order
_AMONG = "IN (SELECT value FROM json_each(?))"


class Scope(Struct, frozen=True):
    """What may be found. An empty field does not narrow it."""

    person: str = ""
    session: str = ""
    roles: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    after: float | None = None
    before: float | None = None
    asking: tuple[str, int] | None = None
    """The session and first entry of the turn that searches, which must not find itself."""

    def sql(self) -> tuple[str, list[object]]:
        conditions: dict[str, Sequence[object]] = {
            "s.person = ?": [self.person] if self.person else [],
            "m.session = ?": [self.session] if self.session else [],
            f"m.role {_AMONG}": [to_json(self.roles)] if self.roles else [],
            f"s.source {_AMONG}": [to_json(self.sources)] if self.sources else [],
            "m.at >= ?": [] if self.after is None else [self.after],
            "m.at < ?": [] if self.before is None else [self.before],
            "NOT (m.session = ? AND m.seq >= ?)": self.asking or [],
        }
        used = {condition: params for condition, params in conditions.items() if params}
        return " AND ".join(["s.id = m.session", *used]), [param for params in used.values() for param in params]


class Query(Struct, frozen=True):
    text: str
    scope: Scope = Scope()
    limit: int = 10
    sort: Sort | None = None
    period: Period | None = None
    """A time that the text names. Unlike the scope, it only favours."""
    similar: Mapping[int, float] = {}
    """Messages near in meaning, scored from 0 to 1."""


class Found(Struct, frozen=True):
    seq: int
    at: float
    message: transfer.Said
    untrusted: bool
    """It may be a stranger's text, or a model wrote it after reading some."""
    score: float = 0
    odds: float | None = None
    """The log odds that it answers the query, if a reranker has read it."""


class _Row(NamedTuple):
    seq: int
    session: str
    at: float
    source: str


def search(tx: Tx, query: Query) -> list[Found]:
    terms = terms_of(query.text)
    own = defaultdict(float, _by_words(tx, terms, query) if terms.phrases else _by_spelling(tx, query))
    for seq, similarity in query.similar.items():
        own[seq] += MEANING * similarity
    if query.period:  # "what did we do yesterday?" has no word to go by
        own = defaultdict(float, dict.fromkeys(_during(tx, query.period, query.scope), 0.0) | own)
    rows = _rows(tx, list(own), query.scope)
    best: dict[str, float] = defaultdict(float)
    for row in rows.values():
        best[row.session] = max(best[row.session], own[row.seq])

    scores = defaultdict(float, {seq: own[seq] for seq in rows})
    seeds = sorted(rows, key=lambda seq: (-own[seq], -seq))[:SEEDS]
    asking = _spelling(tx, seeds, "?") if terms.is_question else []
    for seed in seeds:
        earlier, later = _beside(tx, rows[seed].session, seed, REACH)
        for seq in (*earlier, *later):
            if terms.is_question or seq in rows:
                scores[seq] += own[seed] * (REPLY if seed in asking and [seq] == later[:1] else NEIGHBOUR)
    rows |= _rows(tx, [seq for seq in scores if seq not in rows], query.scope)

    words = query.text.lower().replace("?", " ").split()
    for seq, session, at, source in rows.values():
        in_period = query.period is not None and query.period[0] <= at < query.period[1]
        scores[seq] += CONVERSATION * best[session] + PERIOD * in_period + SOURCE * (source in words)
    ranked = sorted(rows, key=lambda seq: (-scores[seq], -rows[seq].at, -seq))
    if query.sort:
        good = [seq for seq in ranked if scores[seq] >= scores[ranked[0]] / 3]
        ranked = sorted(good, key=lambda seq: (rows[seq].at, seq), reverse=query.sort == "newest")
    return [replace(found, score=scores[found.seq]) for found in _load(tx, ranked[: query.limit])]


def covering(tx: Tx, phrases: Sequence[str], scope: Scope, share: float, limit: int) -> list[Found]:
    """Messages that hold at least this share of the phrases, rare ones counting most. The share is their score.

    It is quick enough for every message, and its score means the same for any query, which BM25's does not.
    """
    if not (total := tx.value("SELECT MAX(seq) FROM search_messages")):
        return []
    total = max(total, LATEST_HOLDERS)  # in a short history, every word seems common
    held, whole = defaultdict[int, list[float]](list), 0.0
    for phrase in phrases:
        holds, params = tx.words.holding(phrase)
        rows = tx.rows(
            f"SELECT rowid FROM search_text WHERE {holds} ORDER BY rowid DESC LIMIT ?", *params, LATEST_HOLDERS
        )
        span = total - rows[-1][0] + 1 if len(rows) == LATEST_HOLDERS else total
        whole += (rarity := math.log(1 + span / (len(rows) + 1)))
        for (seq,) in rows:
            held[seq].append(rarity)
    least = min(2, len(phrases))
    shares = {seq: sum(found) / whole for seq, found in held.items() if len(found) >= least}
    enough = _rows(tx, [seq for seq in shares if shares[seq] >= share], scope)
    ranked = sorted(enough, key=lambda seq: (-shares[seq], -enough[seq].at, -seq))[:limit]
    return [replace(found, score=shares[found.seq]) for found in _load(tx, ranked)]


def around(tx: Tx, session: str, seq: int | None, reach: int, scope: Scope) -> list[Found]:
    """A message with `reach` others on each side, or without `seq` the conversation's end."""
    earlier, later = _beside(tx, session, 2**62 if seq is None else seq, 2 * reach if seq is None else reach)
    wanted = [*earlier, *later, *([seq] if seq else [])]
    return _load(tx, sorted(row.seq for row in _rows(tx, wanted, scope).values() if row.session == session))


def conversation_of(tx: Tx, session: str) -> SessionInfo:
    """The session at the top of the chain of delegation."""
    info = sessions.get(tx, session)
    try:
        return conversation_of(tx, info.parent) if info.parent else info
    except NotFound:
        return info


def _by_words(tx: Tx, terms: Terms, query: Query) -> dict[int, float]:
    counts = sorted((_count(tx, phrase), phrase) for phrase in terms.phrases)
    scarce = [phrase for matches, phrase in counts if matches < (1 if terms.is_question else query.limit)]
    counts += [(_count(tx, phrase), phrase) for phrase in _compounds(tx, scarce, query.scope) - {*terms.phrases}]
    if not (counts := sorted((matches, phrase) for matches, phrase in counts if matches)):
        return {}
    phrases = [phrase for _, phrase in counts]
    chosen: set[int] = set()
    for matches, phrase in counts:
        if len(chosen) >= query.limit and len(chosen) + matches > SCORED_MATCHES:
            break
        chosen.update(_latest_holding(tx, [phrase], query.scope, max(SCORED_MATCHES, query.limit)))
    if len(phrases) > 1 and counts[0][0] + counts[1][0] > SCORED_MATCHES:  # common words can still be rare together
        for together in {tuple(phrases[:2]), tuple(phrases)}:
            chosen.update(_latest_holding(tx, together, query.scope, CANDIDATES))

    best = SCORED_MATCHES if query.sort or terms.literals else max(CANDIDATES, query.limit)
    scores = tx.words.scores(tx, {phrase: matches for matches, phrase in counts}, list(chosen), best)
    top = max(scores.values(), default=1)
    scores = {seq: score / top for seq, score in scores.items()}
    for literal in () if terms.is_question else terms.literals:
        for seq in _spelling(tx, list(scores), literal):
            scores[seq] += LITERAL
    return scores


def _compounds(tx: Tx, phrases: Sequence[str], scope: Scope) -> set[str]:
    """Longer words that these are part of. The index knows only whole words, so this reads the text."""
    where, params = scope.sql()
    sql = f"""SELECT words FROM search_text CROSS JOIN {_MESSAGES} WHERE m.seq = search_text.rowid
              AND INSTR(LOWER(words), ?) > 0 AND {where} ORDER BY search_text.rowid DESC LIMIT ?"""
    words = [word for phrase in phrases if (word := phrase.strip('"')).isalpha() and len(word) > 3]
    return {
        compound
        for word in words[:_COMPOUND_WORDS]
        for (text,) in tx.rows(sql, word, *params, _COMPOUND_MESSAGES)
        for compound in compounds(text, word)
    }


def _count(tx: Tx, phrase: str) -> int:
    holds, params = tx.words.holding(phrase)
    sql = f"SELECT COUNT(*) FROM (SELECT 1 FROM search_text WHERE {holds} LIMIT ?) found"
    return int(tx.value(sql, *params, 8 * SCORED_MATCHES))


def _latest_holding(tx: Tx, phrases: Sequence[str], scope: Scope, limit: int) -> list[int]:
    (holds, words), (where, params) = tx.words.holding(*phrases), scope.sql()
    sql = f"""SELECT m.seq FROM search_text CROSS JOIN {_MESSAGES} WHERE m.seq = search_text.rowid
              AND {holds} AND {where} ORDER BY search_text.rowid DESC LIMIT ?"""
    return [seq for (seq,) in tx.rows(sql, *words, *params, limit)]


def _spelling(tx: Tx, seqs: Sequence[int], literal: str) -> list[int]:
    """Those of the messages that hold these very characters."""
    sql = f"SELECT rowid FROM search_text WHERE rowid {AMONG_NUMBERS} AND INSTR(LOWER(words), ?) > 0"
    return [seq for (seq,) in tx.rows(sql, to_json(seqs), literal)]


def _by_spelling(tx: Tx, query: Query) -> dict[int, float]:
    """For a query such as `:)` or `->`, which holds no word. With no text at all, the latest messages."""
    where, params = query.scope.sql()
    sql = f"""SELECT m.seq, 1.0 FROM search_text CROSS JOIN {_MESSAGES} WHERE m.seq = search_text.rowid
              AND INSTR(words, ?) > 0 AND {where} ORDER BY search_text.rowid DESC LIMIT ?"""
    return dict(tx.rows(sql, prepare(query.text.strip()), *params, query.limit))


def _during(tx: Tx, period: Period, scope: Scope) -> list[int]:
    where, params = scope.sql()
    sql = f"SELECT m.seq FROM {_MESSAGES} WHERE m.at >= ? AND m.at < ? AND {where} ORDER BY m.at LIMIT ?"
    return [seq for (seq,) in tx.rows(sql, *period, *params, CANDIDATES)]


def _rows(tx: Tx, seqs: Sequence[int], scope: Scope) -> dict[int, _Row]:
    """Every result passes through here, so nothing outside the scope can be returned."""
    where, params = scope.sql()
    sql = f"""SELECT m.seq, m.session, m.at, s.source FROM json_each(?) wanted CROSS JOIN {_MESSAGES}
              WHERE m.seq = CAST(wanted.value AS BIGINT) AND {where}"""
    return {row[0]: _Row(*row) for row in tx.rows(sql, to_json(seqs), *params)}


def _beside(tx: Tx, session: str, seq: int, reach: int) -> list[list[int]]:
    """The messages before and those after, nearest first."""
    sql = "SELECT seq FROM search_messages WHERE session = ? AND seq {} ? ORDER BY seq {} LIMIT ?"
    sides = (sql.format("<", "DESC"), sql.format(">", "ASC"))
    return [[other for (other,) in tx.rows(side, session, seq, reach)] for side in sides]


def _load(tx: Tx, seqs: Sequence[int]) -> list[Found]:
    sql = f"""SELECT {entries.COLUMNS}, (SELECT shared FROM sessions WHERE id = e.session) = 1
              OR EXISTS (SELECT 1 FROM entries t WHERE t.seq = e.parent AND t.kind = 'taken'
                         AND CAST(json_extract(t.body, '$.input.untrusted') AS INTEGER) = 1)
              FROM entries e WHERE seq = ?"""
    found = []
    for seq in seqs:
        for *row, from_outside in tx.rows(sql, seq):
            entry = entries.decode(row)
            if message := transfer.said(tx, entry, entry.session):
                by_model = message.role != "user" or sessions.get(tx, entry.session).parent
                untrusted = from_outside or (by_model and _follows_outside_text(tx, entry.session, seq))
                found.append(Found(seq, entry.at, message, bool(untrusted)))
    return found


def _follows_outside_text(tx: Tx, session: str, seq: int) -> bool:
    """In this conversation, the one that it branched from, or the one that delegated it."""
    sql = """SELECT 1 FROM entries WHERE session = ? AND seq <= ? AND INSTR(body, '"untrusted":true') > 0 LIMIT 1"""
    if tx.value(sql, session, seq):
        return True
    sql = """SELECT session, seq FROM entries
             WHERE seq = (SELECT parent FROM entries WHERE session = ? ORDER BY seq LIMIT 1)
             UNION ALL SELECT parent, ? FROM sessions WHERE id = ? AND parent <> ''"""
    return any(_follows_outside_text(tx, *origin) for origin in tx.rows(sql, session, seq, session))
