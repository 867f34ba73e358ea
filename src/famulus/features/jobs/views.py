"""Jobs and runs as people and scripts read them."""

from collections.abc import Sequence
from typing import Any

from famulus.chat import targets
from famulus.chat.gateway_status import NO_GATEWAY, gateway_running, is_paused
from famulus.core.jobs import Job, Run, Schedule
from famulus.core.people import is_the_owner
from famulus.engine.engine import Engine
from famulus.features.jobs import needs, quiet, times, watching
from famulus.features.jobs.reminders import suits_terminal
from famulus.journal.jobs import JobStore
from famulus.support.text import one_line

Row = dict[str, Any]
_AS_STORED = (
    *("prompt", "deliver", "skills", "script", "no_agent", "on_change", "context_from", "attach_to_session"),
    *("model", "backend", "toolsets", "workdir", "repeat", "completed", "failures", "paused_reason"),
    *("watch", "watch_part", "urgent"),
)


async def job_rows(engine: Engine, jobs: Sequence[Job]) -> list[Row]:
    """Plain values, with ISO times in each job's own zone."""
    latest = await JobStore(engine.journal.db).latest_runs()
    return [_job_row(job, await run_row(engine, latest[job.id]) if job.id in latest else {}) for job in jobs]


async def run_row(engine: Engine, run: Run) -> Row:
    """How the run went and how its delivery went are separate: see `status` and `delivery`."""
    keys = [run.delivery_key(to, run.resent) for to in run.targets] if run.reports or run.resent else []
    sent = [delivery for key in keys if (delivery := await engine.journal.outbox.delivery(key))]
    unreachable = run.delivery_error if run.reports else ""
    states = {delivery.state for delivery in sent} | ({"failed"} if unreachable else set())
    errors = [f"{delivery.message.to}: {delivery.error}" for delivery in sent if delivery.error]
    return {
        "id": run.id,
        "job": run.job.id,
        "name": run.job.name,
        "cause": run.cause,
        "status": "running" if run.status in ("script", "model") else run.status,
        **{field: _iso(getattr(run, field), run.job.schedule) for field in ("due", "started_at", "ended_at")},
        "output": run.output,
        "error": run.error or "; ".join(f"Not allowed: {refusal.what}" for refusal in run.refusals),
        "delivery": next((state for state in ("failed", "pending", "sent") if state in states), None),
        "delivery_error": unreachable or "; ".join(errors),
    }


async def confirmation(engine: Engine, job: Job) -> str:
    """When it runs next, where that goes, and anything that would keep it from running."""
    lines = [f"Job {job.id}, '{job.name}', is {job.state}."]
    if job.schedule and job.next_run_at:
        left = min(3, job.repeat - job.completed) if job.repeat else 3
        coming = [times.spoken(at, job.schedule) for at in times.upcoming(job.schedule, job.next_run_at, left)]
        lines.append(f"{'Runs once' if job.schedule.at else 'Next runs'} ({job.schedule.zone}): {'; '.join(coming)}")
    if job.next_run_at or (job.on_mail and job.state == "scheduled"):
        lines += [f"Runs on new mail: {job.on_mail}"] if job.on_mail else []
        lines += [f"Unless mail comes: {job.unless_mail}"] if job.unless_mail else []
        saved = (
            f"Its output is sent to nobody; `famulus cron output {job.id}` shows it. To be told, set deliver to a chat "
            "platform (`famulus gateway setup` adds one)."
        )
        to = f"the chat that it was made in ({job.origin})" if job.deliver == "origin" and job.origin else job.deliver
        if job.deliver == "origin" and not job.origin:
            home = ", ".join(map(str, await targets.resolve(engine, "origin"))) or "none yet, so it is only saved"
            to = f"{'a terminal that is in use, or else ' if suits_terminal(job) else ''}the home channel ({home})"
        lines += [await _watched(engine, job)] if job.watch else []
        if job.next_run_at and await quiet.would_hold(engine, job, job.next_run_at):
            lines.append("Its next run is in quiet hours, so its message waits unless you make it urgent.")
        lines.append(saved if job.deliver == "local" else f"Delivers to: {to}")
        lines += [f"Works in: {job.workdir}"] if job.workdir else []
        lines += [needs.advice(job, grant) for grant in await needs.lacking(engine, job)]
        lines += await obstacles(engine, job)
    return "\n".join(lines)


async def _watched(engine: Engine, job: Job) -> str:
    """Without any of its words, which are a stranger's."""
    count = len(await watching.last_seen(engine, job))
    part = f", in the part '{job.watch_part}'" if job.watch_part else ""
    return f"Watches {job.watch}. Lines at the last look{part}: {count}."


async def obstacles(engine: Engine, job: Job | None = None) -> list[str]:
    needs_one = "Jobs only run while the gateway does."
    if job and suits_terminal(job) and not job.origin:
        needs_one = "It comes on time only while a terminal chat is open or the gateway runs."
    found = [] if gateway_running(engine.config.home) else [f"{needs_one} {NO_GATEWAY}"]
    if await is_paused(engine.journal):
        found.append("Famulus is paused, so no job starts until `famulus resume`.")
    return found


async def listing(engine: Engine, jobs: Sequence[Job]) -> str:
    """A line for each job, for a chat or the model."""
    lines = []
    for job, row in zip(jobs, await job_rows(engine, jobs), strict=True):
        when = f"next {times.spoken(job.next_run_at, job.schedule)} {row['timezone']}" if job.next_run_at else job.state
        facts = [f"- `{job.id}` {job.name}: {row['schedule']}", when, f"to {job.deliver}"]
        facts += [f"by {job.principal.name or job.principal.id}"] if not is_the_owner(job.principal.id) else []
        facts += [f"last run {row['last_status']}"] if row["last_status"] else []
        trouble = (job.paused_reason, row["last_error"], row["last_delivery_error"])
        lines.append("; ".join([*facts, *(one_line(text, 160) for text in trouble if text)]))
    return "\n".join(lines) or "There are no jobs."


def _job_row(job: Job, last: Row) -> Row:
    return {
        "id": job.id,
        "name": job.name,
        "state": job.state,
        "schedule": _when(job),
        "cron": (job.schedule.cron or None) if job.schedule else None,
        "timezone": job.schedule.zone if job.schedule else "",
        "next_run_at": _iso(job.next_run_at, job.schedule),
        "created_at": _iso(job.created_at, job.schedule),
        "person": job.principal.id,
        "origin": str(job.origin or ""),
        **{field: getattr(job, field) for field in _AS_STORED},
        "last_run_at": last.get("started_at"),
        **{f"last_{field}": last.get(field) or None for field in ("status", "error", "delivery", "delivery_error")},
    }


def _when(job: Job) -> str:
    parts = (
        job.schedule.text if job.schedule else "",
        job.watch and f"if this has changed: {job.watch}",
        job.on_mail and f"on new mail: {job.on_mail}",
        job.unless_mail and f"unless mail comes: {job.unless_mail}",
    )
    return ", ".join(filter(None, parts))


def _iso(at: float | None, schedule: Schedule | None) -> str | None:
    return times.local(at, schedule).isoformat(timespec="seconds") if at else None
