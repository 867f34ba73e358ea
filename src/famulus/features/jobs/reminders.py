"""Reminders as part of the conversation: their buttons, where they show, and what the next message knows of them."""

import json
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from famulus.core.entries import Action
from famulus.core.home import Home
from famulus.core.jobs import Job, Run
from famulus.core.people import Address, is_the_owner
from famulus.engine.engine import Engine
from famulus.engine.hooks import InputTaken
from famulus.journal.records import Space, Whose
from famulus.support.posix.locks import is_locked
from famulus.support.text import counted, one_line

AWAY_SECONDS = 600
"""A terminal in which nothing was typed for this long may have nobody before it."""
_KNOWN_SECONDS = 86400
_MOST_TOLD = 3


class Fired(Struct, frozen=True):
    """A reminder that has gone off, until a conversation has been told of it. The key is its job's id."""

    person: str
    text: str
    at: float
    chats: tuple[Address, ...]
    for_terminal: bool
    untrusted: bool
    joins_chat: bool
    shown: bool = False
    """By a terminal."""


FIRED = Space("fired-reminders", Fired, Whose(person="person"))


def buttons(job: Job) -> tuple[Action, ...]:
    return (
        Action("Done", f"/cron done {job.id}"),
        Action("Snooze 1 hour", f"/cron snooze {job.id} 1h"),
        Action("Tomorrow", f"/cron snooze {job.id} tomorrow"),
    )


def suits_terminal(job: Job) -> bool:
    """It is the owner's alone, and names no place of its own."""
    return job.is_reminder and is_the_owner(job.principal.id) and not job.in_group and job.deliver == "origin"


def terminals(home: Home) -> Path:
    """Each open one holds a lock in this folder, and touches it when something is typed."""
    return home.run / "terminals"


def terminal_is_enough(home: Home, job: Job) -> bool:
    """One that was set in a chat always goes there too."""
    if job.origin or not suits_terminal(job):
        return False
    for lock in terminals(home).glob("*.lock"):
        with suppress(FileNotFoundError):
            if is_locked(lock) and time.time() - lock.stat().st_mtime < AWAY_SECONDS:
                return True
    return False


async def record(engine: Engine, run: Run) -> None:
    job = run.job
    fired = Fired(
        job.principal.id,
        run.output,
        time.time(),
        run.targets,
        suits_terminal(job),
        job.untrusted,
        job.attach_to_session,
    )
    if fired.chats or fired.for_terminal:
        await engine.journal.space(FIRED).put(job.id, fired)


async def tell(taken: InputTaken) -> None:
    """With the next message in a place where they were shown."""
    if taken.input.notice or not taken.input.attended or taken.session.info.parent:
        return
    records = taken.session.engine.journal.space(FIRED)
    here = {id: fired for id, fired in (await records.all()).items() if _was_shown_to(taken, fired)}
    for id, fired in sorted(here.items(), key=lambda pair: pair[1].at)[-_MOST_TOLD:]:
        if (age := time.time() - fired.at) < _KNOWN_SECONDS:
            # Words that a stranger may have shaped must not enter unmarked. In a chat they come with the delivery.
            is_left_out = fired.untrusted or (fired.joins_chat and taken.input.reply_to)
            words = "" if is_left_out else f": {json.dumps(one_line(fired.text, 500), ensure_ascii=False)}"
            taken.notes.append(
                f"{counted(round(age / 60), 'minute')} ago the user got the reminder {id}{words}. "
                "If they want it later, use cronjob's action snooze, with that job_id and a schedule."
            )
    for id in here:
        await records.delete(id)


def _was_shown_to(taken: InputTaken, fired: Fired) -> bool:
    if taken.input.reply_to:
        return taken.input.reply_to in fired.chats
    return fired.shown and taken.session.info.private_to_owner
