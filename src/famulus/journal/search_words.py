"""Text as the index holds it, and a question as the index is asked it."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from famulus.journal.database import Tx, to_json

MAX_TERMS = 32
TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co So'"
"""As in the migration that makes `search_text`."""
# Scripts without spaces are indexed a character at a time, so that a word of any length is a phrase. So are emoji.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\uf900-\ufaff\U00020000-\U000323af"
)
_SYMBOLS = "\xa6\xa9\xae\xb0\u2100-\u2bff\ufffc\ufffd\U0001f000-\U0001faff"
# These two take milliseconds to compile, so `re` does that at their first use.
_SINGLE = f"[{_UNSPACED}{_SYMBOLS}]"
_PIECE = f'"([^"]+)"|([{_UNSPACED}]+)|([{_SYMBOLS}])|([^\\s"{_UNSPACED}{_SYMBOLS}]+)'
_WORD = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\d+")
# The index stems only English. Nearly every Russian or Ukrainian word inflects, so it is also sought by its start.
_CYRILLIC = "([а-яёіїєґ]{3,}?)(?:[аея]ми|[ое]го|[ое]му|[оеая][мвх]|[аеёиоуыэюяьйіїє]{1,2})?"
_FOLDED = {0: " ", ord("’"): "'", ord("“"): '"', ord("”"): '"', 0xFE0F: None}

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but by can could did do
    does doing done during each for from had has have having he her here hers him his how i if in into is it its just
    many me might more most much my no not of on or other our out over she should so some such than that the their them
    then there these they this those to too up us very was we were what when where which while who whom whose why will
    with would you your i'm i've i'd i'll we've we're didn't don't doesn't""".split()  # noqa: SIM905
)


class Terms(NamedTuple):
    phrases: list[str]
    """In the syntax of FTS5. Nothing that the user typed can act as an operator."""
    literals: list[str]
    """Pieces such as `20%` or `lib/app.py`, whose exact spelling the index cannot see."""
    is_question: bool
    """A sentence rather than keywords, so its answer may be in a neighbouring message."""


def prepare(text: str) -> str:
    if text.isascii():
        return text.replace("\0", " ")
    return re.sub(_SINGLE, r" \g<0> ", _normal(text))


def phrase(text: str) -> str:
    return '"{}"'.format(prepare(text).replace('"', " "))


def compounds(text: str, part: str) -> list[str]:
    """As phrases: "user" is part of `getUserProfile`, and "rain" of `rainfall` but not of `training`."""
    found = []
    for word in set(_WORD.findall(text)):
        before, inside, after = word.lower().partition(part)
        at_an_end = (len(before) > 2 and not after) or (len(after) > 3 and not before)
        if inside and (at_an_end or (before and len(part) > 5) or part in map(str.lower, _HUMP.split(word))):
            found.append(phrase(word.lower()))
    return found[:MAX_TERMS]


def terms_of(query: str) -> Terms:
    words: list[str] = []
    stopped: list[str] = []
    parts: list[str] = []
    literals: list[str] = []
    for quoted, unspaced, symbol, spaced in re.findall(_PIECE, _normal(query).lower()):
        if quoted or symbol:
            words.append(quoted or symbol)
        elif unspaced:
            words += [unspaced, *map("".join, pairwise(unspaced))]
            parts += unspaced if len(unspaced) > 5 else ""
        elif _WORD.search(word := spaced.lstrip("([{'¿¡").rstrip(".,;:!?)]}'。、").removesuffix("'s")):
            (stopped if word in STOP_WORDS else words).append(word)
            if len(word) > 3 and (inflected := re.fullmatch(_CYRILLIC, word)):
                parts.append(f"{inflected[1]}*")
            if not _WORD.fullmatch(word) and word not in STOP_WORDS:
                literals.append(word)
                parts += [part for part in _WORD.findall(word) if len(part) > 2 and part not in STOP_WORDS]
    is_question = bool(words) and (len(stopped) > 1 or (len(words) > 1 and query.rstrip().endswith(("?", "？"))))
    chosen = [*words, *(parts if is_question or not literals else ())] or stopped
    phrases = [phrase(word) + ("*" if word.endswith("*") else "") for word in dict.fromkeys(chosen)]
    return Terms(phrases[:MAX_TERMS], literals[:MAX_TERMS], is_question)


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_FOLDED).encode(errors="replace").decode()


# The part of search that each database does in its own way: matching words, and BM25. Both keep a table `search_text`
# with the columns `rowid` and `words`. Phrases are as `search_words` writes them.


AMONG_NUMBERS = "IN (SELECT CAST(value AS BIGINT) FROM json_each(?))"


class Fts5Index:
    def add(self, tx: Tx, texts: Sequence[tuple[int, str]]) -> None:
        tx.run_many("INSERT INTO search_text (rowid, words) VALUES (?, ?)", texts)

    def holding(self, *phrases: str) -> tuple[str, Sequence[object]]:
        return "search_text MATCH ?", [" AND ".join(phrases)]

    def scores(self, tx: Tx, matches: Mapping[str, int], seqs: Sequence[int], limit: int) -> dict[int, float]:
        sql = f"""SELECT rowid, -bm25(search_text) AS score FROM search_text
                  WHERE search_text MATCH ? AND +rowid {AMONG_NUMBERS} ORDER BY score DESC, rowid DESC LIMIT ?"""
        return dict(tx.rows(sql, " OR ".join(matches), to_json(seqs), limit))

    def clear(self, tx: Tx) -> None:
        tx.run("INSERT INTO search_text (search_text) VALUES ('rebuild')")  # a damaged index cannot be emptied
        tx.run("DELETE FROM search_text")

    def purge(self, tx: Tx) -> None:
        tx.run("INSERT INTO search_text (search_text) VALUES ('optimize')")
