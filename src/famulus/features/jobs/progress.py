"""How a job moves on when a run begins and ends, and what is sent because of it. Nothing here does I/O."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from famulus.channels.dialects import literal
from famulus.core.entries import Outgoing
from famulus.core.jobs import Job, Run
from famulus.core.people import OWNER_HOME, Address
from famulus.core.settings.gateway import CronSettings
from famulus.features.jobs import times

LATE_SECONDS = 120
MESSAGE_LIMIT = 16_000
_SILENT = re.compile(r"\A[*`_]*\[SILENT\]|^[*`_ ]*\[SILENT\][*`_.]*\Z|\ANO_REPLY\Z", re.IGNORECASE | re.MULTILINE)


def run_id(job: Job, due: float) -> str:
    return f"cron_{job.id}_{datetime.fromtimestamp(due, UTC):%Y%m%d_%H%M%S}"


def is_silent(output: str) -> bool:
    return not output.strip() or _SILENT.search(output.strip()) is not None


def same_chat(one: Address, other: Address) -> bool:
    """Whatever the thread."""
    return (one.platform, one.chat) == (other.platform, other.chat)


def planned(job: Job, now: float) -> Job:
    """With its next time counted from now. One that was to run once stays due, however late."""
    if job.state == "paused" or not job.schedule:
        return replace(job, next_run_at=None)
    at = job.schedule.at or times.next_after(job.schedule, now)
    allowed = 1 if job.schedule.at else job.repeat
    if at is None or 0 < allowed <= job.completed:
        return replace(job, state="completed", next_run_at=None)
    return replace(job, state="scheduled", next_run_at=at)


def advance(job: Job, now: float, settings: CronSettings) -> tuple[Job, Run]:
    """However many times have passed, they make one run."""
    assert job.schedule and job.next_run_at is not None
    run = Run(run_id(job, job.next_run_at), job, job.next_run_at)
    if not settings.catch_up_missed and now - run.due > LATE_SECONDS:
        run = replace(run, status="missed")
    counts = run.status != "missed" or bool(job.schedule.at)
    return planned(replace(job, completed=job.completed + counts), now), run


def settle(
    job: Job | None, run: Run, denied: Sequence[str], settings: CronSettings
) -> tuple[Job | None, dict[str, Outgoing]]:
    """`job` is None for a run that has no stored job, such as a webhook's own."""
    after = _after(job, run, settings) if job else None
    messages = deliveries(run, run.targets, settings) if run.status == "ok" else {}
    paused = bool(job and after and after.state != job.state and after.state == "paused")
    if text := _notice(run, denied, settings.max_failures if paused else 0):
        messages |= {f"{run.id}:notice:{to}": Outgoing(to, text, verbatim=True) for to in _to_be_told(run.job)}
    return after, messages


def deliveries(run: Run, targets: Sequence[Address], settings: CronSettings) -> dict[str, Outgoing]:
    text = run.output
    if len(text) > MESSAGE_LIMIT:
        text = f"{text[:MESSAGE_LIMIT]}\n\n(Cut short. `famulus cron output {run.id}` has all of it.)"
    verbatim = run.job.no_agent  # only a model writes Markdown
    name = run.job.name if verbatim else f"**{literal(run.job.name)}**"
    heading = [name] if settings.wrap_response and run.job.name != run.output else []
    if run.cause == "schedule" and run.started_at - run.due > LATE_SECONDS:
        heading.append(f"(late: it was due {times.spoken(run.due, run.job.schedule)})")
    text = f"{' '.join(heading)}\n\n{text}" if heading else text
    session = "" if run.job.no_agent else run.id
    report = partial(Outgoing, text=text, attachments=run.files, session=session, joins_chat=run.job.attach_to_session)
    return {run.delivery_key(to, run.resent): report(to, verbatim=verbatim) for to in targets}


def _after(job: Job, run: Run, settings: CronSettings) -> Job:
    if run.status == "missed":
        return job
    same_schedule = run.cause == "schedule" and job.schedule == run.job.schedule
    if same_schedule and job.schedule and job.schedule.every and job.state == "scheduled":
        job = replace(job, next_run_at=run.ended_at + job.schedule.every)
    if run.status != "failed":
        return replace(job, failures=0, seen=run.seen or job.seen)
    job = replace(job, failures=job.failures + 1)
    if job.failures < settings.max_failures or job.state != "scheduled":
        return job
    return replace(job, state="paused", next_run_at=None, paused_reason=f"It failed {job.failures} times in a row.")


def _notice(run: Run, denied: Sequence[str], paused_after: int) -> str:
    job, parts = run.job, []
    if run.status == "missed":
        parts.append(f"It missed its time, {times.spoken(run.due, job.schedule)}, and was not run late.")
    if run.status == "failed":
        parts.append(f"The run failed: {run.error}")
    if denied:
        listed = "\n".join(f"• {action}" for action in denied)
        parts.append(f"This was not allowed to run unattended:\n{listed}")
    if run.status == "ok" and run.delivery_error:
        parts.append(f"Its result was saved but not delivered: {run.delivery_error}")
    if paused_after:
        parts.append(f"It is paused after {paused_after} failures in a row. To go on: /cron resume {job.id}")
    return "\n\n".join([f"{job.name} ({job.id})", *parts]) if parts else ""


def _to_be_told(job: Job) -> list[Address]:
    """What went wrong with the owner's job is not for a group to read. The owner hears of everyone's."""
    if job.principal.role == "owner":
        return [job.origin if job.origin and job.origin_is_private else OWNER_HOME]
    return [*filter(None, [job.origin]), OWNER_HOME]
