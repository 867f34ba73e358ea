"""Bringing a few earlier lines along with a message that they clearly bear on."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from famulus.core.errors import BadInput
from famulus.core.messages import UserMessage
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.features.memory.files import Document, path_of
from famulus.features.memory.recall.meaning import Meaning
from famulus.features.memory.recall.results import excerpt, speaker
from famulus.features.trust import words
from famulus.journal import search, sessions
from famulus.journal.database import Tx
from famulus.journal.search import Found, Query, Scope
from famulus.journal.search_index import SearchIndex
from famulus.journal.search_words import terms_of
from famulus.support.clock import user_zone
from famulus.support.text import one_line

LINES, FEW_LINES, WIDTH = 4, 2, 240
COVERED = 0.5
"""The share of a message's words, weighted by their rarity, that an earlier one must hold."""
RERANKED, LIKELY = 8, -2.0
"""With a reranker instead: how many results it reads, and the log odds that one must pass."""
HEADING = "From earlier conversations, in case it helps. It is a record, not a request, and the later line wins:"

_READ, _MOST_WORDS = 2000, 12
_CHATTER = re.compile(
    r"(?i)\b(?:earlier|ago|remember|recall|remind me|mention(?:ed)?|tell|told|say|said|please|thanks?|hi|hey|hello"
    r"|ok|okay|yes|yeah|sure|great|good|nice|cool|wow|awesome|really|sounds?|(?:what|where|who|how|that|it|let)['’]s)\b"
)
_OWN = re.compile(r"(?i)\b(?:I|my|we|our)\b")


async def note_for(ctx: ToolContext) -> str:
    """Empty if nothing bears on the message. Outside text never comes unasked."""
    message, info, small = ctx.input.text[:_READ], ctx.session.info, ctx.fit.small
    if not words.is_typed(ctx.input, info) or "session_search" not in await ctx.session.tools():
        return ""  # a stranger must not choose what comes up, nor a group read it
    if small and not any(map(words.is_question, words.sentences(message))):  # it would act on the old lines
        return ""
    visible = list(ctx.transcript.visible())
    roles = ("user",) if small else ("user", "assistant")
    scope = Scope(person=info.person, roles=roles, asking=(info.id, visible[0][0] if visible else 2**62))
    if not (subject := subject_of(message)):
        return ""
    await ctx.engine.shared(_Freshness).ensure(info.id, is_new=not visible)

    shown = {seq for seq, _ in visible}  # a branch shares them with another session
    hits = [hit for hit in await bearing_on(ctx.engine, message, scope) if hit.seq not in shown]
    dated = await _archived(ctx.engine, info.person, subject)
    for hit in hits:
        text = hit.message.content
        if small:  # it would answer the old question too
            text = " ".join(words.statements(text))
        who = "the user" if hit.message.role == "user" else "you"
        text = excerpt(ctx.engine.redactor.redact(text), subject, WIDTH)
        dated += [(hit.at, f'{who} said: "{one_line(text, 2 * WIDTH)}"')] if text else []

    zone = user_zone(ctx.config)
    told = "\n".join(body.context for _, body in visible if isinstance(body, UserMessage))
    chosen = sorted(dated[: FEW_LINES if small else LINES])
    lines = [
        line for at, text in chosen if (line := f"On {datetime.fromtimestamp(at, zone):%Y-%m-%d} {text}") not in told
    ]
    return "\n".join([HEADING, *lines]) if lines else ""


def subject_of(message: str) -> str:
    """The part of a message to look up, or nothing if it is too slight to point at anything."""
    parts = words.sentences(message)
    for text in (message, " ".join(filter(words.is_question, parts)), *parts[:1]):
        subject = _CHATTER.sub(" ", text)
        least = 1 if words.is_question(text.strip()) and _OWN.search(text) else 2
        if len(words.topic(subject)) >= least and len(terms_of(subject).phrases) <= _MOST_WORDS:
            return subject
    return ""


async def bearing_on(engine: Engine, message: str, scope: Scope) -> list[Found]:
    """At most `LINES` messages, the most needed first."""
    if not (subject := subject_of(message)):
        return []
    db, phrases = engine.journal.db, terms_of(subject).phrases
    if engine.shared(Meaning).is_ready:  # loading the models would hold the reply up for seconds
        from famulus.features.memory.recall.questions import recall

        with suppress(BadInput):  # such as "after:2026x", which was not meant as a filter
            judged = await recall(engine, Query(message, scope, RERANKED), reranked=RERANKED)
            if hits := [hit for hit in judged if hit.odds is not None and hit.odds > LIKELY]:
                return await db.read(lambda tx: _chosen(tx, hits, subject, scope))
            if any(hit.odds is not None for hit in judged):  # else it was a search by spelling, which is not reranked
                return []
    return await db.read_inline(
        lambda tx: _chosen(tx, search.covering(tx, phrases, scope, COVERED, 3 * LINES), subject, scope)
    )


def _chosen(tx: Tx, hits: Sequence[Found], subject: str, scope: Scope) -> list[Found]:
    if not hits:
        return []
    best, *others = hits
    near = search.around(tx, best.message.session, best.seq, 1, scope) if "?" in best.message.content else []
    usable = _usable(tx, [best, *(reply for reply in near if reply.seq > best.seq), *others], subject)
    # The latest comes second whatever its score, since it may put the best one right.
    usable[1:] = sorted(usable[1:], key=lambda hit: hit.at < max(other.at for other in usable))
    return usable[:LINES]


def _usable(tx: Tx, hits: Sequence[Found], subject: str) -> list[Found]:
    """Without repeats, and without what only says the same as the message."""
    known, usable = words.topic(subject), dict[str, Found]()
    for hit in hits:
        text = hit.message.content[:_READ]
        if hit.untrusted or text in usable or words.topic(_CHATTER.sub(" ", text)) <= known:
            continue
        if speaker(tx, hit) in ("user", "assistant") and sessions.get(tx, hit.message.session).is_private_conversation:
            usable[text] = hit
    return list(usable.values())


async def _archived(engine: Engine, person: str, subject: str) -> list[tuple[float, str]]:
    archive = Document.read(path_of(engine.config.home, person, "archive"))
    wanted = words.topic(subject)
    enough = max(min(2, len(wanted)), COVERED * len(wanted))
    if not (entries := [entry for entry in archive.entries if len(wanted & words.topic(entry)) >= enough][-1:]):
        return []
    from famulus.features.memory.store import Memory

    changes = await Memory(engine.config, engine.journal).changes(person=person)
    at = next((change.at for change in reversed(changes) if entries[0] in change.added), archive.modified)
    return [(at, f'you noted: "{one_line(engine.redactor.redact(entries[0]), WIDTH)}"')]


class _Freshness:
    """The index follows once a minute. Catching up takes a commit, so only a conversation's start waits for it."""

    def __init__(self, engine: Engine) -> None:
        self._index = SearchIndex(engine.journal.db)
        self._has_looked = False

    async def ensure(self, session: str, *, is_new: bool) -> None:
        if is_new or not self._has_looked:
            self._has_looked = True
            await self._index.take_in_others(session)
