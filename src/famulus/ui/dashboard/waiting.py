"""All that waits for a person. The Inbox shows it, and every page counts it."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from famulus.core.entries import Question
from famulus.core.errors import NotFound
from famulus.core.jobs import Job, Refusal
from famulus.core.platforms import Manifest
from famulus.engine import waiting as waits
from famulus.engine.operation import Caller
from famulus.features.access.visit import allow_arguments
from famulus.features.instructions import operations as instructions
from famulus.features.jobs.jobs import Jobs
from famulus.features.mail.draft_watcher import Watcher
from famulus.features.mail.drafts import Draft
from famulus.features.pairing import operations as pairing
from famulus.features.routines import operations as routines
from famulus.features.skills import report
from famulus.safety.grants import Grants


class Asked(Struct, frozen=True):
    session: str
    title: str
    """Empty unless the conversation is the reader's own."""
    own: bool
    person: str
    question: Question


class HeldJob(Struct, frozen=True):
    job: Job
    run: str = ""
    refusals: Sequence[Refusal] = ()
    over_limit: str = ""
    """Why its run waits for a spending limit."""


class HeldTurn(Struct, frozen=True):
    session: str
    over_limit: str


class HeldInstructions(Struct, frozen=True):
    id: str
    path: str
    diff: str


class Waiting(Struct, frozen=True):
    questions: Sequence[Asked] = ()
    strangers: Sequence[dict[str, Any]] = ()
    unconfirmed: Sequence[dict[str, Any]] = ()
    """Accounts that count as the owner's, who has yet to say that they are."""
    drafts: Sequence[Draft] = ()
    changes: Sequence[report.Waiting] = ()
    jobs: Sequence[HeldJob] = ()
    offers: Sequence[routines.Row] = ()
    turns: Sequence[HeldTurn] = ()
    instructions: Sequence[HeldInstructions] = ()

    def __len__(self) -> int:
        return sum(map(len, astuple(self)))


async def gather(caller: Caller) -> Waiting:
    changes = await report.waiting(caller.engine, caller.principal.id)
    people = await pairing.people(caller.engine) if caller.has("owner") else ()
    platforms = caller.engine.registry.all(Manifest)
    return Waiting(
        await _questions(caller),
        [row for row in people if row["state"] == "pending" and row["platform"] in platforms],
        [row for row in people if row["state"] == "unconfirmed"],
        await caller.engine.shared(Watcher).waiting() if caller.has("owner") else (),
        [change for change in changes if caller.has("skills" if change.kind == "skill" else "memory")],
        await _jobs(caller) if caller.has("cronjob") else (),
        await routines.rows(caller.engine, "offered") if caller.has("owner") else (),
        await _turns(caller) if caller.has("owner") else (),
        await _instructions(caller),
    )


async def _questions(caller: Caller) -> list[Asked]:
    """The owner may answer anyone's, but sees no more of their conversation. New ones come last, and move none."""
    found, me = [], caller.principal.id
    for id in await caller.engine.journal.inbox.sessions_with_work():
        with suppress(NotFound):
            session = await caller.engine.session(id)
            info, question = session.info, await session.open_question()
            if question and (caller.has("owner") or info.person == question.asked_of == me):
                found.append(
                    Asked(id, info.title if info.person == me else "", info.person == me, info.person, question)
                )
    return sorted(found, key=lambda asked: asked.question.expires_at)


async def _instructions(caller: Caller) -> list[HeldInstructions]:
    """Deleting the file refuses the change. That can only be seen on this machine, whose place in a key is empty."""
    return [
        HeldInstructions(each.id, each.path, instructions.diff_of(each))
        for key, each in (await instructions.held_for(caller)).items()
        if key != f"{each.person}::{each.path}" or await asyncio.to_thread(os.path.exists, each.path)
    ]


async def _turns(caller: Caller) -> list[HeldTurn]:
    """Those that wait for a spending limit. A job's is listed with its job."""
    journal, held = caller.engine.journal, []
    for id in await journal.inbox.sessions_with_work():
        with suppress(NotFound):
            if not (await journal.sessions.get(id)).job and (reason := await _over_limit(caller, id)):
                held.append(HeldTurn(id, reason))
    return held


async def _jobs(caller: Caller) -> list[HeldJob]:
    jobs = Jobs(caller.engine, caller.principal)
    # A job that was to run once counts as completed while that run still waits.
    visible, latest, held = await jobs.all(completed=True), await jobs.store.latest_runs(), []
    under_way = {run.job.id: run for run in await jobs.store.asking_model()}
    for job in visible:
        if job.id in under_way and (reason := await _over_limit(caller, under_way[job.id].id)):
            held.append(HeldJob(job, under_way[job.id].id, over_limit=reason))
        elif job.state == "paused" and job.paused_reason:
            held.append(HeldJob(job))
        elif job.state == "scheduled" and (run := latest.get(job.id)) and run.status == "blocked":
            granted = {*map(allow_arguments, await Grants(caller.engine.journal).held(job.principal.id, job=job.id))}
            if refusals := [refusal for refusal in run.refusals if refusal.allow not in granted]:
                held.append(HeldJob(job, run.id, refusals))
    return held


async def _over_limit(caller: Caller, session: str) -> str:
    with suppress(NotFound):
        wait = waits.current(await (await caller.engine.session(session)).transcript())
        return wait.reason if wait and wait.limit else ""
    return ""
