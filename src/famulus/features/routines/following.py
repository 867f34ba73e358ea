"""After a turn: noticing work that keeps going the same way, offering its routine, and booking a routine's run."""

import json
import re
from collections.abc import Sequence
from zlib import crc32

from msgspec.structs import replace

from famulus.core.entries import Action, Denied, Entry, Outgoing, Taken
from famulus.core.messages import AssistantMessage
from famulus.core.people import OWNER_HOME
from famulus.engine.engine import Engine
from famulus.engine.hooks import TurnEnded
from famulus.features.routines import store
from famulus.features.routines.drafting import offer, switching_on
from famulus.features.routines.store import ATTEMPT, OCCASIONS, ROUTINES, STREAKS, Attempt, Occasion, Routine, Streak
from famulus.features.skills.review import signals
from famulus.features.skills.review.queue import Reviews
from famulus.journal.ledger import Scope
from famulus.support.text import one_line

FAILURES_TO_STOP = 3
APART_SECONDS = 3600
"""Between requests. Someone who asks again at once is more likely unhappy than in a habit."""
_ALIKE = 0.5
_WORDS_KEPT = 300
_STREAKS_KEPT = 200
_SCRIPTABLE = {"terminal", "execute_code", "read_file", "write_file", "patch", "search_files", "web_extract"}


async def follow(turn: TurnEnded) -> None:
    session, engine = turn.session, turn.session.engine
    attempt = await ATTEMPT.of(session).get()
    if attempt and attempt.since == turn.entries[0].seq:
        await _book(turn, attempt)
    elif id := store.id_of(session, turn.entries):
        if not (routine := await engine.journal.space(ROUTINES).get(id)):
            await _count(turn, id)
        elif routine.state == "drafted":
            await offer(session, routine)


async def _count(turn: TurnEnded, id: str) -> None:
    session, first, streaks = turn.session, turn.entries[0], turn.session.engine.journal.space(STREAKS)
    old, reviews = await streaks.get(id), session.engine.shared(Reviews)
    if old and old.is_ripe and await reviews.owed.get(old.occasions[-1].session):
        return  # one review is enough, however often the job runs meanwhile
    if not (way := _way(turn)):
        if old:
            await streaks.delete(id)
        return
    now = Occasion(session.id, first.seq, first.at, _cause(turn))
    if old and not session.info.job and now.at - old.occasions[-1].at < APART_SECONDS:
        return
    is_alike = old and len(way & old.way) >= _ALIKE * min(len(way), len(old.way))
    occasions = (*old.occasions, now)[-OCCASIONS:] if old and is_alike else (now,)
    streak = Streak(way, occasions, max(old.rest - 1, 0) if old else 0)
    await streaks.put(id, streak)
    if not old:
        await _forget_oldest(session.engine)
    if streak.is_ripe and {"terminal", "skill_manage"} <= (await session.tools()).keys():
        await reviews.owe(session, first.seq, "the same work keeps coming back")


def _way(turn: TurnEnded) -> frozenset[int]:
    """The words of its calls. Empty if it did not go well, or took a tool that no script could stand in for."""
    tools = {result.name for result in signals.work_in(turn.entries)} - {"skill_manage"}
    bodies = [entry.body for entry in turn.entries]
    if turn.end.status != "done" or not tools or tools - _SCRIPTABLE or any(isinstance(b, Denied) for b in bodies):
        return frozenset()
    calls = [call for body in bodies if isinstance(body, AssistantMessage) for call in body.calls if call.name in tools]
    text = " ".join(str(value) for call in calls for value in json.loads(call.arguments).values())
    return frozenset(sorted({crc32(word.encode()) for word in re.findall(r"[^\W\d_]{2,}", text)})[:_WORDS_KEPT])


async def _forget_oldest(engine: Engine) -> None:
    """Requests that came only once go first."""
    streaks = engine.journal.space(STREAKS)
    ranked = sorted((len(each.occasions) > 1, each.occasions[-1].at, id) for id, each in (await streaks.all()).items())
    for *_, id in ranked[:-_STREAKS_KEPT]:
        await streaks.delete(id)


async def _book(turn: TurnEnded, attempt: Attempt) -> None:
    session, engine = turn.session, turn.session.engine
    total = await engine.journal.ledger.total(Scope(cause=_cause(turn)))

    def add(routine: Routine) -> Routine:
        failures = routine.failures + 1 if attempt.failure else 0
        return replace(
            routine,
            state="off" if failures >= FAILURES_TO_STOP else routine.state,
            runs=routine.runs + (turn.end.status == "done"),
            takeovers=routine.takeovers + attempt.handed_over,
            failures=failures,
            spent=routine.spent.plus(total),
            opening=_opening(turn.end.text) if routine.wording else "",
        )

    routine = await engine.journal.space(ROUTINES).update(attempt.routine, lambda old: old and add(old))
    if routine and attempt.failure:
        if not signals.saved_a_skill(turn.entries):
            await engine.shared(Reviews).owe(session, attempt.since, f"the skill {routine.skill} failed")
        await _tell_of_failure(turn, routine, attempt.failure)


async def _tell_of_failure(turn: TurnEnded, routine: Routine, failure: str) -> None:
    lines = [f"The routine '{routine.name}' stopped, so the model took over that run. Cause: {one_line(failure, 300)}"]
    actions = [Action("Switch off", f"/routines off {routine.id}")]
    if turn.end.status != "done":
        lines.append("The model did not finish either.")
    if mend := _mend(turn.entries):
        lines.append(mend)
        actions.insert(0, Action("Show the change", f"/skills diff {routine.skill}"))
    if routine.state == "off":
        lines.append(f"After {routine.failures} failures in a row it is switched off, and the model does the work.")
        actions = [await switching_on(turn.session, routine)]
    message = Outgoing(turn.input.reply_to or OWNER_HOME, "\n\n".join(lines), actions=tuple(actions), verbatim=True)
    await turn.session.engine.journal.outbox.send(message, f"routine:{routine.id}:{turn.entries[0].seq}")


def _mend(entries: Sequence[Entry]) -> str:
    """What `skill_manage` last said: that the change is live, or that it waits."""
    saved = [result for result in signals.work_in(entries) if result.name == "skill_manage" and not result.is_error]
    return saved[-1].text if saved else ""


def _opening(message: str) -> str:
    """It stops before any figure, which a model might take for today's."""
    return one_line(" ".join(re.split(r"\d", message, maxsplit=1)[0].split()[:6]))


def _cause(turn: TurnEnded) -> str:
    taken = next(entry.body for entry in turn.entries if isinstance(entry.body, Taken))
    return taken.input.cause or f"{turn.session.id}:{taken.input_id}"
