"""The prompt's list of skills, which keeps to one budget however many there are."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from famulus.core.errors import BadInput
from famulus.features.skills.catalog import Skill
from famulus.features.skills.library import Library
from famulus.features.skills.stored import Usage, now
from famulus.support.text import one_line

BUDGET = 3000
"""Bytes."""

_LOAD = "# Skills\nIf one fits the task, skill_view it first."
_SAVE = " After hard work that will recur, save the method with skill_manage; patch a skill that proved wrong."
_MANY_MORE, _SEARCH = " and many more", ". skills_list(query) finds any."
_SHOWN = 60
_ROOM_FOR_NAMES = 800
_OPENING = (
    r"(?i)(?:(?:always )?(?:use|invoke|load|activate|trigger)(?: this)?(?: skill)?"
    r"|this skill (?:should be|must be|is) used)"
    r" (?:proactively )?(?:when(?:ever)?|any ?time|if|for|to) "
    r"(?:(?:the |a )?\w+ (?:wants?|asks?|needs?|would like|(?:is|are) asked) (?:you )?(?:to|for) )?"
    r"|(?:this|a) skill (?:(?:that )?(?:helps|lets|allows|enables)(?: you| users)?(?: to)? |(?:is )?for )?"
)
"""Words that every skill could begin with."""


def render(library: Library, tools: set[str]) -> str:
    """`tools` names the session's tools and toolsets. The order is that of the names, so use does not change it."""
    skills = sorted((skill for skill in library.enabled() if skill.suits(tools)), key=lambda skill: skill.name)
    own = [skill for skill in skills if skill.origin != "bundled"]
    lines = [_LOAD + _SAVE if "skill_manage" in tools else _LOAD]
    if bundled := [skill.name for skill in skills if skill.origin == "bundled"]:
        lines.append(f"Built in: {', '.join(bundled)}")
    room = BUDGET - _size(lines)
    described = [_line(skill) for skill in own]
    if _size(described) <= room:
        return "\n".join(lines + described)

    with suppress(BadInput):  # whatever next writes to the record reports the damage
        own = _favourites_first(own, library.usage.read())
    described = _fitting([_line(skill) for skill in own], room - _ROOM_FOR_NAMES)
    rest = own[len(described) :]
    named = _fitting([f" {skill.name}" for skill in rest], room - _size(described) - 80)
    more = _MANY_MORE if len(named) < len(rest) else ""
    return "\n".join([*lines, *sorted(described), f"Also:{','.join(sorted(named))}{more}{_SEARCH}"])


def is_partial(index: str) -> bool:
    return index.endswith(_MANY_MORE + _SEARCH)


def _favourites_first(skills: Sequence[Skill], records: Mapping[str, Usage]) -> list[Skill]:
    """Pinned, then lately active. Only the coarsest facts count, so that the choice seldom changes."""
    today = now().date()

    def rank(skill: Skill) -> tuple[bool, bool]:
        usage = records.get(skill.name)
        active = usage and usage.last_active
        return not (usage and usage.pinned), not (active and (today - active.date()).days <= 30)

    return sorted(skills, key=rank)


def _line(skill: Skill) -> str:
    opening = re.match(_OPENING, skill.description)
    return f"- {skill.name}: {one_line(skill.description[opening.end() if opening else 0 :], _SHOWN)}"


def _size(lines: Sequence[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _fitting(lines: Sequence[str], room: int) -> list[str]:
    kept = []
    for line in lines:
        if (room := room - _size([line])) < 0:
            break
        kept.append(line)
    return kept
