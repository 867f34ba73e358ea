"""Comparing texts by their words: for search, for overlap between skills, and for requests that recur."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from famulus.features.skills.catalog import Skill, read_document
from famulus.features.skills.document import Document
from famulus.journal.search_words import STOP_WORDS

RELATED = 1 / 3
"""The share of a skill's name and description that a text must have."""
SAME_PURPOSE = 0.7
SIMILAR_PURPOSE = 0.3
SAME_STEPS = 0.75
_CANDIDATES = 5
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ings?|ers?|ies|ied|e[sd]?|y|(?<!s)s)$")
_FILLER = STOP_WORDS | {"give", "need", "needs", "please", "want", "wants", "asks", "asked"}
_FILLER |= {"skill", "use", "used", "user", "using", "whenever"}
# Everyday words for one action or thing. The first stands for the rest.
_SYNONYMS = """
    image photo picture pic img jpg jpeg png; resize shrink downscale scale smaller downsize; video movie clip;
    audio sound recording; email mail inbox; folder directory dir; document doc; spreadsheet sheet excel xlsx;
    delete remove erase purge; clean tidy cleanup organise organize declutter; create make generate build produce;
    fetch download retrieve; find search locate lookup; summary summarise summarize digest recap; fix repair debug;
    watch monitor track; check verify validate; merge combine join concatenate; convert transform; release deploy;
    repository repo; database db; calendar agenda; invoice bill; expense spending; update upgrade; daily day;
    weekly week; monthly month; website site webpage; config configuration settings
"""


def terms(text: str) -> list[str]:
    """Stems, with synonyms made one. Scripts that have no spaces give pairs of characters."""
    found: list[str] = []
    for match in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        if run := match[1]:
            found += [run[index : index + 2] for index in range(max(1, len(run) - 1))]
        elif match[0] not in _FILLER:
            found.append(_CONCEPTS.get(stem := _stem(match[0]), stem))
    return found


def search(skills: Sequence[Skill], query: str) -> list[Skill]:
    """Those that share a word with the query, best first. Rare words and words of the name count most."""
    wanted = set(terms(query))
    profiles = [
        _profile(skill.name, f"{skill.description} {skill.category} {' '.join(skill.tags)}") for skill in skills
    ]
    spread = Counter(term for profile in profiles for term in wanted & profile.keys())
    scored = []
    for skill, profile in zip(skills, profiles, strict=True):
        score = sum(profile[term] * math.log(1 + len(skills) / spread[term]) for term in wanted & profile.keys())
        if score := score + (query.strip().casefold() in skill.name):
            scored.append((-score, len(profile), skill.name, skill))
    return [row[-1] for row in sorted(scored)]


def about(skills: Sequence[Skill], text: str) -> list[Skill]:
    """Those that the text shares a good part of its purpose with, and not just a word. Best first."""
    said = set(terms(text))

    def is_related(skill: Skill) -> bool:
        profile = _profile(skill.name, skill.description)
        return sum(profile[term] for term in said & profile.keys()) >= RELATED * sum(profile.values())

    return [skill for skill in search(skills, text) if is_related(skill)]


def likeness(name: str, description: str, skills: Iterable[Skill]) -> list[tuple[float, Skill]]:
    """How near each other skill's stated purpose is to this one, from 0 to 1, nearest first."""
    own = _profile(name, description)
    scored = ((cosine(own, _profile(skill.name, skill.description)), skill) for skill in skills if skill.name != name)
    return sorted(scored, key=lambda pair: -pair[0])


def cosine(first: Mapping[str, float], second: Mapping[str, float]) -> float:
    shared = sum(weight * second.get(term, 0) for term, weight in first.items())
    return shared and shared / math.hypot(*first.values()) / math.hypot(*second.values())


def _profile(name: str, description: str) -> dict[str, float]:
    return dict.fromkeys(terms(description), 1.0) | dict.fromkeys(terms(name), 2.0)


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    return re.sub(r"([^\d])\1$", r"\1", _ENDING.sub("", word))


_CONCEPTS = {_stem(word): _stem(group.split()[0]) for group in _SYNONYMS.split(";") for word in group.split()}


def overlapping(name: str, document: Document, skills: Iterable[Skill]) -> Skill | None:
    """The nearest skill that states the same purpose, or a similar one with nearly the same steps.

    This is decided in code, since a model likes to start afresh.
    """
    steps = Counter(set(terms(document.body)))
    for score, skill in likeness(name, document.description, skills)[:_CANDIDATES]:
        if score >= SAME_PURPOSE:
            return skill
        if score >= SIMILAR_PURPOSE:
            theirs = Counter(set(terms(read_document(Path(skill.path)).body)))
            if cosine(steps, theirs) >= SAME_STEPS:
                return skill
    return None
