"""Having a review write a routine's scripts, and offering the routine to the owner."""

import asyncio
import shlex
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from famulus.core.entries import Action, Entry, Outgoing, Taken
from famulus.core.errors import BadInput, NotFound
from famulus.core.events import Notice
from famulus.core.people import OWNER_HOME
from famulus.engine.engine import Session
from famulus.features.routines import scripts, store
from famulus.features.routines.scripts import ACT, CHECK, RUN
from famulus.features.routines.store import ATTEMPT, ROUTINES, STREAKS, Cost, Routine, Streak
from famulus.features.skills.hooks import Brief, Drafts, Reviewing
from famulus.features.skills.library import Library
from famulus.features.skills.review.signals import CORRECTED
from famulus.journal.jobs import JobStore
from famulus.journal.ledger import Scope, Total
from famulus.support.text import one_line

_REST = 20

_SCRIPTS = f"""\
- {RUN} takes the arguments and starts in the workspace. It reads the input and prints the reply, exactly as the user \
wants it. It prints [SILENT] only if there is nothing to report and the request gives no form for that. It changes and \
sends nothing. It exits with 1 and a reason on any input that it does not fully understand, even one line: a changed \
format must never pass for "nothing found". Accept a value that the record lacks only if its meaning is certain.
- {CHECK} without arguments tries the sample. Given the path of a file with what {RUN} printed in a real run, it \
exits with 1 unless that is well formed and plausible. It sees only that file. Nothing is delivered unless it passes.
- {ACT}, only if the work changes or sends anything, does that. It starts in the workspace after every passed check, \
with the same arguments, and with the checked output on standard input, even [SILENT]. It acts only on what that \
output covers, and skips what is done already. The scripts may import each other."""

_DRAFT = f"""\
# Your task
This request has gone the same way several times, and the record shows the latest. So however simple the work is, a \
script will pay. If scripts can do it from now on, with no judgement and with nothing from the conversation, make it \
a routine. That takes a skill with these Python files:
{_SCRIPTS}
Then add to your answer: "routine": {{"skill": "its-name", "arguments": ["..."], "wording": ""}}. The arguments are \
the same in every run (or none), so the script works out dates itself. If the reply needs fresh prose, have {RUN} \
print the facts, and say in "wording" what to write from them: a model is given only those two. If scripts cannot do \
the work, leave "routine" out."""


class _Plan(Struct, frozen=True):
    skill: str
    arguments: tuple[str, ...] = ()
    wording: str = ""


async def brief_for(review: Reviewing) -> Brief | None:
    """For the review that a ripe streak or a failed run has left owed."""
    session, since = review.session, review.entries[0].seq
    attempt = await ATTEMPT.of(session).get()
    if attempt and attempt.since >= since:
        return _Mending(session, attempt.routine)
    streaks = session.engine.journal.space(STREAKS)
    for id, streak in (await streaks.all()).items():
        last = streak.occasions[-1]
        if last.session == session.id and last.since >= since:
            if review.reason == CORRECTED:
                await streaks.delete(id)
            elif streak.is_ripe:
                return _Drafting(session, id, streak, [entry for entry in review.entries if entry.seq >= last.since])
    return None


class _Mending(Brief):
    task = f"# Routines\nA routine runs the skill's scripts with no model. A mend must keep to their rules:\n{_SCRIPTS}"

    def __init__(self, session: Session, id: str) -> None:
        self._routines, self._id = session.engine.journal.space(ROUTINES), id

    async def conclude(self, spent: Total, *, accepted: bool) -> None:
        await self._routines.update(self._id, lambda old: old and replace(old, spent=old.spent.plus(spent)))


class _Drafting(Brief):
    def __init__(self, session: Session, id: str, streak: Streak, turn: Sequence[Entry]) -> None:
        self._session, self._journal, self._id, self._streak = session, session.engine.journal, id, streak
        self._request = store.request_in(turn).text
        self._plan: _Plan | None = None
        self.task = f"{_DRAFT}\nThe workspace: {session.info.options.workspace}\nThe request: {self._request[:2000]}"

    async def vet(self, answer: dict[str, object], drafts: Drafts) -> None:
        try:
            self._plan = msgspec.convert(answer.get("routine"), _Plan | None)
        except msgspec.ValidationError as error:
            raise BadInput(f'"routine" is not as it was asked for: {error}') from None
        if self._plan:
            await scripts.prove(self._session.config, self._plan.skill, await drafts(self._plan.skill))

    async def conclude(self, spent: Total, *, accepted: bool) -> None:
        streaks, info = self._journal.space(STREAKS), self._session.info
        if not (accepted and (plan := self._plan)):
            await streaks.update(self._id, lambda old: old and replace(old, rest=_REST))
            return
        job = await JobStore(self._journal.db).get(info.job)
        routine = Routine(
            self._id,
            one_line(job.name if job else self._request, 60),
            plan.skill,
            plan.arguments,
            plan.wording,
            await self._average_cost(),
            job=info.job,
            prompt=job.prompt if job else "",
            spent=Cost().plus(spent),
        )
        await self._journal.space(ROUTINES).put(self._id, routine)
        await streaks.delete(self._id)
        await offer(self._session, routine)

    async def _average_cost(self) -> Cost:
        cost, occasions = Cost(), self._streak.occasions
        for total in await self._journal.ledger.totals([Scope(cause=occasion.cause) for occasion in occasions]):
            cost = cost.plus(total)
        return Cost(cost.tokens // len(occasions), cost.dollars / len(occasions))


async def offer(session: Session, routine: Routine) -> None:
    """Only once its skill is live. Until then this is tried again after each run."""
    with suppress(NotFound):
        skill = await asyncio.to_thread(Library(session.config).get, routine.skill)
        if not (skill.folder / RUN).exists() or await scripts.change_waits(session.config, skill.name):
            return
        text = _offer(routine, has_effects=(skill.folder / ACT).exists())
        on, off = await switching_on(session, routine), Action("No thanks", f"/routines off {routine.id}")
        chat = (await session.transcript()).every(Taken)[-1].input.reply_to
        if not chat:
            session.publish(Notice(f"{text}\nTo switch it on: {on.command}"))
        message = Outgoing(chat or OWNER_HOME, text, actions=(on, off), verbatim=True)
        await session.engine.journal.outbox.send(message, f"routine:{routine.id}:offer")
        routines = session.engine.journal.space(ROUTINES)
        await routines.update(routine.id, lambda old: replace(routine, state="offered") if old == routine else old)


async def switching_on(session: Session, routine: Routine) -> Action:
    """A button may be pressed long after, so it names the scripts as they are now."""
    revision = await scripts.revision(session.config, routine.skill)
    return Action("Switch on", f"/routines on {routine.id} --revision {revision}")


def _offer(routine: Routine, *, has_effects: bool) -> str:
    lines = [
        f"'{routine.name}' keeps going the same way, at about {routine.before.tokens:,} tokens a time. "
        "Shall I make it a routine?",
        f"It would run this script of the skill {routine.skill}: {shlex.join([RUN, *routine.arguments])}",
    ]
    if has_effects:
        lines.append(f"Once the result has been checked, {ACT} would make the changes.")
    lines.append(f"One small request would write the message: {routine.wording}" if routine.wording else "")
    lines.append(f"If the check fails, the model takes over. To read the scripts: /skills diff {routine.skill} 0")
    return "\n\n".join(filter(None, lines))
