"""Signs, read in code and at no cost, that a conversation has something to teach."""

import re
import time
from collections.abc import Sequence
from datetime import datetime
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.entries import Entry
from famulus.core.messages import ToolResult, UserMessage
from famulus.engine.engine import Engine
from famulus.journal.records import NOBODYS, Records, Space
from famulus.support.clock import user_zone

COMPLEX_CALLS = 8
RECOVERY_CALLS = 4
CORRECTED = "the user corrected the agent"
NUDGE = "If the recent work taught a method that will be needed again, save it with skill_manage. If not, carry on."

_BOOKKEEPING = ("todo", "memory", "clarify", "skills_list", "skill_view", "session_search", "tool_search")
_OPENINGS = (
    r"(?:no|nope)\W+(?:i (?:said|meant|asked|told)|not (?:that|like|the|this)|you (?:should|must)|use)\b",
    r"(?:wrong|incorrect|i (?:said|meant|told you)|(?:please )?(?:undo|revert) (?:that|it))\b",
    r"不对|不對|错了|錯了|你搞错|違います|違うよ|틀렸|неправильно",
    r"(?:nein, )?(?:das ist )?falsch\b|(?:non, )?c'est faux|(?:no, )?(?:eso )?está (?:mal|errado)\b",
)
_COMPLAINTS = (
    r"(?:that|this|it)(?:'?s| is| was) (?:still |all |just )?(?:wrong|incorrect|not (?:right|correct|what i))",
    r"(?:that|it) (?:still )?(?:did|does)(?:n'?t| not) work",
    r"you (?:forgot|missed|broke|messed up|got \w+ wrong|\w+ the wrong|should(?:n'?t)? have)",
)
_CORRECTION = rf"(?i)^\W*(?:{'|'.join(_OPENINGS)})|\b(?:{'|'.join(_COMPLAINTS)})\b"
_SUPPOSING = r"(?i)\b(?:if|when|whether|unless|in case)\b[^.!?]*$"


def is_correction(text: str) -> bool:
    """By how the message opens. It would rather miss a correction than blame a skill wrongly."""
    opening = text[:160].replace("’", "'")
    return bool((match := re.search(_CORRECTION, opening)) and not re.search(_SUPPOSING, opening[: match.start()]))


def work_in(entries: Sequence[Entry]) -> list[ToolResult]:
    return [e.body for e in entries if isinstance(e.body, ToolResult) and e.body.name not in _BOOKKEEPING]


def was_hard(entries: Sequence[Entry]) -> bool:
    """Many calls, or several that found a way past a failure."""
    failed = [bool(result.is_error or result.exit_code) for result in work_in(entries)]
    return len(failed) >= COMPLEX_CALLS or (len(failed) >= RECOVERY_CALLS and any(failed) and not failed[-1])


def saved_a_skill(entries: Sequence[Entry]) -> bool:
    return any(result.name == "skill_manage" and not result.is_error for result in work_in(entries))


def calls_since_reminded(entries: Sequence[Entry]) -> int:
    count = 0
    for body in (entry.body for entry in reversed(entries)):
        if isinstance(body, UserMessage) and NUDGE in body.context:
            break
        if isinstance(body, ToolResult):
            if body.name == "skill_manage":
                break
            count += 1
    return count


# Requests that keep coming back. Only checksums of their words are kept, so deleting a conversation deletes it.


OCCASIONS = 3
_APART_SECONDS = 3600
_ALIKE = 0.6
_KEPT = 200
_KEY = "recent"


class Habit(Struct, frozen=True):
    words: frozenset[int]
    times: tuple[float, ...]
    proposed: bool = False


_HABITS = Space("habits", list[Habit], NOBODYS)


async def count(engine: Engine, text: str) -> None:
    """Note a request that took real work. Repeats within the hour are one occasion."""
    words, at = _words(text), time.time()

    def add(habits: list[Habit] | None) -> list[Habit]:
        old = _matching(habits or [], words) or Habit(words, ())
        times = old.times if old.times and at - old.times[-1] < _APART_SECONDS else (*old.times[-9:], at)
        return [*(habit for habit in habits or [] if habit != old), replace(old, times=times)][-_KEPT:]

    if len(words) >= 2:
        await _habits(engine).update(_KEY, add)


async def proposal(engine: Engine, text: str) -> str:
    """A note for the model, once, when this request makes the third occasion."""
    habits = await _habits(engine).get(_KEY) or []
    ripe = [habit for habit in habits if not habit.proposed and len(habit.times) + 1 >= OCCASIONS]
    habit = _matching(ripe, _words(text)) if ripe else None
    if not habit or time.time() - habit.times[-1] < _APART_SECONDS:
        return ""
    await _habits(engine).update(_KEY, lambda old: [replace(h, proposed=True) if h == habit else h for h in old or []])
    zone = user_zone(engine.config)
    times = ", ".join(f"{datetime.fromtimestamp(earlier, zone):%a %d %b %H:%M}" for earlier in habit.times)
    return (
        f"The user has asked for this before: {times}. Do it, then offer in one sentence to make it a scheduled job if "
        "those times follow a pattern, or else a skill if there is none. Make neither until they agree."
    )


def _habits(engine: Engine) -> Records[list[Habit]]:
    return engine.journal.space(_HABITS)


def _words(text: str) -> frozenset[int]:
    from famulus.features.skills.matching import terms

    return frozenset(crc32(term.encode()) for term in terms(text[:500]) if not term.isdigit())


def _matching(habits: list[Habit], words: frozenset[int]) -> Habit | None:
    return next((h for h in reversed(habits) if len(h.words & words) >= _ALIKE * len(h.words | words)), None)
