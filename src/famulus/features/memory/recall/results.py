"""Search results as the model reads them."""

import re
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from famulus.core.config import Config
from famulus.core.sessions import SessionInfo
from famulus.features.memory.files import Document, path_of
from famulus.journal import search, sessions
from famulus.journal.database import Tx
from famulus.journal.search import Found, Scope
from famulus.journal.search_words import terms_of
from famulus.support.text import one_line

HIT_WIDTH, CONTEXT_WIDTH, READING_WIDTH, ARCHIVED = 600, 160, 4000, 5


def speaker(tx: Tx, found: Found) -> str:
    """Whatever starts a turn has the role `user`, but only a person's own words may pass for theirs."""
    info, role = sessions.get(tx, found.message.session), found.message.role
    if info.parent:
        return {"user": "assistant to subagent", "assistant": "subagent"}.get(role, role)
    if role == "user" and info.source in ("cron", "webhook"):
        return f"{info.source} prompt"
    return "user or someone else" if role == "user" and found.untrusted else role


def excerpt(text: str, query: str, width: int) -> str:
    """The stretch that holds most of the query's words."""
    if len(text) <= width:
        return text
    folded, stems = text.lower(), _stems(query)
    places = sorted(at for stem in stems if (at := folded.find(stem)) >= 0)
    starts = [max(0, min(at - width // 4, len(text) - width)) for at in places]
    start = max(starts, key=lambda start: sum(stem in folded[start : start + width] for stem in stems), default=0)
    before, after = "…" if start > 0 else "", "…" if start + width < len(text) else ""
    return before + text[start : start + width] + after


class Page:
    def __init__(self, zone: ZoneInfo, query: str = "") -> None:
        self.lines: list[str] = []
        self.untrusted = False
        self._zone, self._query = zone, query

    def _heading(self, info: SessionInfo) -> None:
        self.lines.append(f"# {one_line(info.title) or 'Untitled'} ({info.source}, session_id {info.id})")

    def listing(self, infos: Sequence[SessionInfo]) -> None:
        for info in infos:
            self.lines.append(f"{info.id} {self._time(info.updated_at)} {info.source}: {one_line(info.title)}")

    def reading(self, tx: Tx, messages: Sequence[Found], chosen: int | None) -> None:
        self._heading(search.conversation_of(tx, messages[0].message.session))
        for message in messages:
            self._message(tx, message, READING_WIDTH if message.seq == chosen else READING_WIDTH // 4)

    def _message(self, tx: Tx, found: Found, width: int, mark: str = "") -> None:
        self.untrusted |= found.untrusted
        text = self.excerpt(found.message.content, width)
        self.lines.append(f"{mark}[{found.seq}] {self._time(found.at)} {speaker(tx, found)}: {text}")

    def excerpt(self, text: str, width: int) -> str:
        return excerpt(text, self._query, width)

    def hits(self, tx: Tx, hits: Sequence[Found], reach: int, scope: Scope) -> None:
        """By conversation, the best first, each hit with its neighbours."""
        groups: dict[SessionInfo, dict[int, Found]] = {}
        for hit in hits:
            near = search.around(tx, hit.message.session, hit.seq, reach, scope)
            groups.setdefault(search.conversation_of(tx, hit.message.session), {}).update({m.seq: m for m in near})
        matched = {hit.seq for hit in hits}
        for info, messages in groups.items():
            self._heading(info)
            for seq in sorted(messages):
                self._message(tx, messages[seq], *((HIT_WIDTH, "* ") if seq in matched else (CONTEXT_WIDTH, "  ")))

    def archive(self, config: Config, person: str) -> None:
        entries = Document.read(path_of(config.home, person, "archive")).entries
        stems = _stems(self._query)
        scored = [(sum(stem in entry.lower() for stem in stems), n, entry) for n, entry in enumerate(entries)]
        if best := [entry for score, _, entry in sorted(scored, reverse=True)[:ARCHIVED] if score]:
            self.lines += ["# Archived memory", *(f"- {one_line(entry, HIT_WIDTH)}" for entry in best)]

    def _time(self, at: float) -> str:
        return f"{datetime.fromtimestamp(at, self._zone):%Y-%m-%d %H:%M}"


def _stems(query: str) -> list[str]:
    """Short of their endings, so that "running" shows the place where "runs" stands."""
    return [_stem(phrase) for phrase in terms_of(query).phrases]


def _stem(phrase: str) -> str:
    text = phrase.rstrip("*").strip('"')
    return (
        re.sub(r"(?<=\w{3})(?:(?<=(\w))\1)?(?:ing|ed|ies|es|s|y|e)$", "", text)
        if text.isascii()
        else text.replace("  ", "").strip()
    )
