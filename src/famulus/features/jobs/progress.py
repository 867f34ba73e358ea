"""How a job moves on when a run begins and ends, and what is sent because of it. Nothing here does I/O."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from famulus.channels.dialects import literal
from famulus.core.entries import Outgoing
from famulus.core.jobs import MESSAGE_LIMIT, Job, Run
from famulus.core.people import Address
from famulus.core.settings.gateway import CronSettings
from famulus.features.jobs import notices, reminders, times
from famulus.support.text import one_line

LATE_SECONDS = 120
CLOCK_ERROR_SECONDS = 600
"""A clock that goes back by more than this was wrong, or is now."""
MISSES_TOLD = 3
"""A watcher says nothing until so many checks in a row have failed."""
_SILENT = re.compile(r"\A[*`_]*\[SILENT\]|^[*`_ ]*\[SILENT\][*`_.]*\Z|\ANO_REPLY\Z", re.IGNORECASE | re.MULTILINE)
STOP = "[STOP WATCHING]"
_STOP = re.compile(rf"[*`_]{{0,3}}{re.escape(STOP)}[*`_.]{{0,4}}\Z", re.IGNORECASE)


def run_id(job: Job, due: float) -> str:
    again = f"_{int(job.rewound_from):x}" if due <= job.rewound_from else ""  # a wrong clock may have used this time
    return f"cron_{job.id}_{datetime.fromtimestamp(due, UTC):%Y%m%d_%H%M%S}{again}"


def is_silent(output: str) -> bool:
    return not output.strip() or _SILENT.search(output.strip()) is not None


def may_stop_itself(run: Run) -> bool:
    """Without a prompt, a watcher is to report every change."""
    job = run.job
    return bool(job.prompt and (job.watch or job.on_change or job.on_mail)) and run.cause != "webhook"


def without_stop(reply: str) -> tuple[str, bool]:
    """And whether it ended in `STOP`."""
    rest, count = _STOP.subn("", reply.rstrip())
    return rest.rstrip(), bool(count)


def completed(job: Job) -> Job:
    return replace(job, state="completed", next_run_at=None)


def same_chat(one: Address, other: Address) -> bool:
    """Whatever the thread."""
    return (one.platform, one.chat) == (other.platform, other.chat)


def planned(job: Job, now: float) -> Job:
    """With its next time counted from now. One that was to run once stays due, however late."""
    job = replace(job, planned_at=now)
    if job.state == "paused" or not job.schedule:
        return replace(job, next_run_at=None)
    at = job.schedule.at or times.next_after(job.schedule, now)
    allowed = 1 if job.schedule.at else job.repeat
    if at is None or 0 < allowed <= job.completed:
        return completed(job)
    return replace(job, state="scheduled", next_run_at=at)


def rewound(job: Job, now: float) -> Job:
    """Brought back to its times if the clock has gone back. A run that a wrong clock made too early does not count."""
    if job.planned_at - now <= CLOCK_ERROR_SECONDS or job.state == "paused":
        return job
    was_early = job.created_at <= now < job.last_due < job.planned_at - CLOCK_ERROR_SECONDS
    if job.state == "completed" and not was_early:
        return job
    return planned(replace(job, completed=job.completed - was_early, last_due=0, rewound_from=job.planned_at), now)


def advance(job: Job, now: float, settings: CronSettings) -> tuple[Job, Run | None]:
    """However many times have passed, they make one run."""
    assert job.schedule and job.next_run_at is not None
    if job.next_run_at + CLOCK_ERROR_SECONDS < job.rewound_from <= now:  # it was the earlier time that was wrong
        return planned(replace(job, rewound_from=0), job.rewound_from), None
    run = Run(run_id(job, job.next_run_at), job, job.next_run_at)
    if not settings.catch_up_missed and now - run.due > LATE_SECONDS:
        run = replace(run, status="missed")
    counts = run.status != "missed" or bool(job.schedule.at)
    return planned(replace(job, completed=job.completed + counts, last_due=run.due if counts else 0), now), run


def settle(job: Job | None, run: Run, settings: CronSettings) -> tuple[Job | None, dict[str, Outgoing]]:
    """`job` is None for a run that has no stored job, such as a webhook's own."""
    after = _after(job, run, settings) if job else None
    messages = deliveries(run, run.targets, settings) if run.reports else {}
    paused = bool(job and after and after.state != job.state and after.state == "paused")
    is_old_news = job and job.trouble and job.trouble == _trouble(run) and run.cause == "schedule"
    if after and after.watch and run.passing and run.cause == "schedule":
        is_old_news = after.misses != MISSES_TOLD
    if not is_old_news:
        messages |= notices.after(run, settings.max_failures if paused else 0, is_stored=job is not None)
    return after, messages


def deliveries(run: Run, targets: Sequence[Address], settings: CronSettings) -> dict[str, Outgoing]:
    text = run.output
    if len(text) > MESSAGE_LIMIT:
        text = f"{text[:MESSAGE_LIMIT]}\n\n(Cut short. The attached file has all of it.)"
    verbatim = run.job.no_agent  # only a model writes Markdown
    name = run.job.name if verbatim else f"**{literal(run.job.name)}**"
    is_its_own_name = run.job.name == run.output or (run.job.is_reminder and run.job.name == one_line(run.output, 50))
    heading = [name] if settings.wrap_response and not is_its_own_name else []
    if run.cause == "schedule" and run.started_at - run.due > LATE_SECONDS:
        heading.append(f"(late: it was due {times.spoken(run.due, run.job.schedule)})")
    text = f"{' '.join(heading)}\n\n{text}" if heading else text
    session = "" if run.job.no_agent else run.id
    is_reminder = run.job.is_reminder and run.cause != "webhook"
    report = partial(
        Outgoing,
        text=text,
        attachments=run.files,
        session=session,
        joins_chat=run.job.attach_to_session or (is_reminder and run.job.untrusted),
        actions=reminders.buttons(run.job) if is_reminder else (),
        verbatim=verbatim,
    )
    return {run.delivery_key(to, run.resent): report(to) for to in targets}


def _after(job: Job, run: Run, settings: CronSettings) -> Job:
    if run.status == "missed":
        return job
    same_schedule = run.cause == "schedule" and job.schedule == run.job.schedule
    if same_schedule and job.schedule and job.schedule.every and job.state == "scheduled":
        job = planned(job, run.ended_at)
    job = replace(job, trouble=_trouble(run), misses=job.misses + 1 if run.passing else 0)
    if not run.error:
        is_same = (job.watch, job.watch_part) == (run.job.watch, run.job.watch_part)  # or else it was edited meanwhile
        return replace(job, failures=0, seen=run.seen if run.seen and is_same else job.seen)
    if run.passing or run.status == "blocked":
        return job
    job = replace(job, failures=job.failures + 1)
    if job.failures < settings.max_failures or job.state != "scheduled":
        return job
    return replace(job, state="paused", next_run_at=None, paused_reason=f"It failed {job.failures} times in a row.")


def _trouble(run: Run) -> str:
    """Such runs never pause their job, so a frequent one would otherwise say the same for ever."""
    if run.status == "blocked":
        return "\n".join(sorted({refusal.allow or refusal.what for refusal in run.refusals}))
    return "passing" if run.passing else ""
