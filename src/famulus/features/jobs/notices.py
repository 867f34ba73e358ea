"""What people are told when a run does not go as planned."""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

from famulus.core.entries import Action, Outgoing, Waiting
from famulus.core.jobs import Job, Run
from famulus.core.people import OWNER_HOME, Address, is_the_owner
from famulus.engine.hooks import WaitBegun
from famulus.features.jobs import times
from famulus.journal.jobs import JobStore
from famulus.support.clock import user_zone
from famulus.support.text import one_line


def after(run: Run, paused_after: int, *, is_stored: bool) -> Mapping[str, Outgoing]:
    """`paused_after` is the number of failures, if this one has paused the job."""
    job, parts, actions = run.job, [], []
    if run.status == "missed":
        parts.append(f"It missed its time, {times.spoken(run.due, job.schedule)}, and was not run late.")
    if run.error and job.watch and run.passing and run.cause == "schedule":
        parts.append(f"It keeps failing, so changes may go unseen. It goes on trying. {run.error}")
    elif run.error:
        parts.append(f"The run failed: {run.error}")
    if run.refusals:
        listed = "\n".join(f"• {refusal.what}" for refusal in run.refusals)
        parts.append(f"This was not allowed to run unattended:\n{listed}")
    if run.reports and run.delivery_error:
        parts.append(f"Its result was saved but not delivered: {run.delivery_error}")
    if is_stored:
        allowable = dict.fromkeys(refusal.allow for refusal in run.refusals if refusal.allow)
        actions += [Action(one_line(f"Allow {each}", 60), f"/allow {each} --job {job.id}") for each in allowable]
    if paused_after:
        parts.append(f"It is paused after {paused_after} failures in a row. To go on: /cron resume {job.id}")
    elif is_stored and run.error:
        parts.append(f"To run it again now: /cron run {job.id}")
    text = "\n\n".join([f"{job.name} ({job.id})", *parts])
    notices = (Outgoing(to, text, actions=tuple(actions), verbatim=True) for to in _to_be_told(job) if parts)
    return {f"{run.id}:notice:{notice.to}": notice for notice in notices}


async def tell_of_wait(begun: WaitBegun) -> None:
    """Once for all of a person's runs that wait for the same thing."""
    engine, wait, root = begun.session.engine, begun.wait, await begun.session.root()
    if not (run := await JobStore(engine.journal.db).run(root.id)):
        return
    others = (other for other in engine.running_sessions() if other.info.job and other.info.person == root.person)
    waits = [other.turn.waits_for for other in others if other.turn and other.turn.waits_for]
    first = min(other.until for other in (*waits, wait) if other.limit == wait.limit)
    if first < wait.until:
        return
    actions = (Action("Allow more", f"/cron allow {run.id}"),) if wait.limit else ()
    for to in _to_be_told(run.job):
        notice = Outgoing(to, _waiting(run.job, wait, user_zone(engine.config)), actions=actions, verbatim=True)
        await engine.journal.outbox.send(notice, f"waiting:{wait.limit or run.id}:{wait.extra:.0f}:{to}")


def _waiting(job: Job, wait: Waiting, zone: ZoneInfo) -> str:
    """In the person's zone, since it speaks for all their jobs, and one that mail sets off has none."""
    until = times.spoken_in(zone, wait.until)
    if wait.limit:
        then = f"This job, and any other that meets the limit, waits until {until} and then goes on."
    else:
        then = f"This job, and any other that meets the same trouble, keeps trying until {until}."
    return f"{job.name} ({job.id})\n\n{wait.reason}\n\n{then} To stop that: /cron stop {job.id}"


def _to_be_told(job: Job) -> list[Address]:
    """What went wrong with the owner's job is not for a group to read. The owner hears of everyone's."""
    if is_the_owner(job.principal.id) or job.principal.has_owner_rights:
        return [job.origin if job.origin and job.origin_is_private else OWNER_HOME]
    return [*filter(None, [job.origin]), OWNER_HOME]
