"""Jobs and webhooks."""

import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from famulus.chat import targets
from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.jobs import Job
from famulus.engine.engine import Engine
from famulus.features.jobs import times
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.subscriptions import Subscription, Subscriptions
from famulus.migrate.model import ForeignJob
from famulus.migrate.writers.files import renamed
from famulus.migrate.writers.move import Move, digest
from famulus.migrate.writers.people import Owners
from famulus.support.clock import named_zone, user_zone
from famulus.support.text import one_line

# Jobs. One that cannot run here is stored paused, with the reason.


async def carry(
    move: Move,
    config: Config,
    jobs: Sequence[ForeignJob],
    owners: Owners,
    scripts: Mapping[str, str],
    skills: Mapping[str, str],
) -> None:
    """`scripts` and `skills` say what those are called here."""
    for foreign in jobs:
        job, name = foreign.job, foreign.job.name or one_line(foreign.job.prompt, 40) or foreign.job.id
        with move.attempt("jobs", name):
            mark = digest((job.prompt, job.script, job.skills, job.deliver, foreign.schedule))
            if earlier := move.receipts.get("job", job.id, job.created_at):
                move.report.add("present", "jobs", name)
                if earlier != mark:
                    move.report.add("left", "jobs", name, "It has changed there since it moved. Edit the job here.")
                continue
            top, slash, rest = job.script.partition("/")
            job = replace(
                _scheduled(foreign, config),
                script=scripts.get(top, top) + slash + rest,
                skills=renamed(job.skills, skills),
            )
            if job.origin and owners.get(job.origin.platform):
                job = replace(job, principal=owners.principal(job.origin.platform, foreign.maker))
            job = await _store(move, move.engine, job, name) if move.engine else job
            move.receipts.put("job", foreign.job.id, foreign.job.created_at, value=mark)
            move.report.add("moved", "jobs", name)
            move.check_ties("jobs", name, f"{job.prompt} {job.workdir}")
            if job.state == "paused" and job.paused_reason:
                move.report.add("check", "jobs", name, f"It is paused: {job.paused_reason}")


def _scheduled(foreign: ForeignJob, config: Config) -> Job:
    try:
        zone = named_zone(foreign.zone) if foreign.zone else user_zone(config)
        return replace(foreign.job, schedule=times.parse(foreign.schedule, zone, time.time()))
    except BadInput as error:
        return replace(foreign.job, state="paused", paused_reason=str(error), next_run_at=None)


async def _store(move: Move, engine: Engine, job: Job, name: str) -> Job:
    jobs = Jobs(engine)
    for id in move.other_names(job.id):
        if not (held := await jobs.store.get(id)):
            held = await jobs.adopt(replace(job, id=id))
        if (held.prompt, held.schedule) == (job.prompt, job.schedule):
            break
    assert held
    if held.state == "scheduled":
        try:
            await targets.resolve(engine, job.deliver, job.origin)
        except BadInput as error:
            move.report.add("check", "jobs", name, f"It runs, but cannot deliver yet: {error}")
    return held


# Webhooks. Each needs its secret, so that its senders can stay as they are.


async def carry_webhooks(move: Move, webhooks: Sequence[Subscription], skills: Mapping[str, str]) -> None:
    for webhook in webhooks:
        with move.report.attempt("webhooks", name := webhook.name):
            if move.receipts.get("webhook", name):
                move.report.add("present", "webhooks", name)
            elif not move.options.secrets:
                move.leave_secret(f"the webhook {name}")
            else:
                if move.engine:
                    task = replace(webhook.task, skills=renamed(webhook.task.skills, skills))
                    await _store_webhook(move, move.engine, replace(webhook, task=task))
                move.receipts.put("webhook", name)
                move.report.add("moved", "webhooks", name)


async def _store_webhook(move: Move, engine: Engine, webhook: Subscription) -> None:
    subscriptions = Subscriptions(engine)
    for name in move.other_names(webhook.name):
        held = await subscriptions.get(name) or await subscriptions.add(replace(webhook, name=name))
        if webhook.secret in ("", held.secret) and webhook.task.prompt in ("", held.task.prompt):
            break
    if name != webhook.name:
        move.report.add("check", "webhooks", webhook.name, f"Yours stays, and this one is called {name}.")
