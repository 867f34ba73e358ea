"""What people can do with jobs: `famulus cron`, `/cron`, the Jobs page and the `cronjob` tool."""

import posixpath
import re
from contextlib import suppress
from datetime import datetime, time
from typing import Annotated, Any, TypedDict, Unpack

from msgspec import Meta

from famulus.chat.gateway_status import gateway_running, is_paused
from famulus.core.errors import Refused
from famulus.core.host import with_home
from famulus.core.jobs import Job
from famulus.engine import toolsets
from famulus.engine.engine import Session
from famulus.engine.operation import ANYONE, PROSE, WIDENS, Caller, Group, Option, Result, WrongUsage, operation
from famulus.features.jobs import needs, quiet, times, views
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.support.clock import named_zone, user_zone
from famulus.support.text import one_line

_JOB_COLUMNS = ("id", "name", "state", "schedule", "next_run_at", "deliver", "last_status", "last_delivery")
_RUN_COLUMNS = ("id", "name", "status", "started_at", "delivery", "error", "delivery_error")
_SHAPES_THE_TASK = {"prompt", "skills", "script", "no_agent", "toolsets", "context_from", "backend", "watch"}
_UNQUOTED_INTERVAL = re.compile(r"^(add|create)\s+(every \S+)", re.IGNORECASE)
_BARE_SCHEDULE = re.compile(
    r"""^(edit\s+(?:["“„«'‘].+?["“”»'’]|\S+))\s+["“„«'‘]?(?![-—])([^"“”«»'‘’]+)["“”»'’]?$""", re.IGNORECASE
)


def _expand(line: str) -> str:
    """`/cron add every 2h PROMPT` needs no quotes, and `/cron edit JOB SCHEDULE` no option."""
    if line.lower().startswith("edit") and not re.search(r"\s(--|—)\w", line):
        return _BARE_SCHEDULE.sub(r'\1 --schedule "\2"', line)
    return _UNQUOTED_INTERVAL.sub(r'\1 "\2"', line)


CRON = Group("cron", "Schedule jobs, and see how their runs went. JOB is an id or a name.", expand=_expand)
QUIET = Group("quiet", "Set the hours in which your jobs do not write to you.")
JobOrRun = Annotated[str, Option(metavar="JOB|RUN")]


class JobOptions(TypedDict, total=False):
    name: str
    deliver: Annotated[str, "local, origin, all, PLATFORM[:CHAT[:THREAD]], or a comma list.", Option(metavar="TARGETS")]
    repeat: Annotated[int, "End after this many runs; 0 for never.", Meta(ge=0), Option(metavar="N")]
    zone: Annotated[str, "Such as Europe/Paris, if not your own.", Option("--tz", "--timezone")]
    skills: Annotated[tuple[str, ...], "Load this skill first.", Option("--skill", "--skills")]
    script: Annotated[str, "A file in the home's scripts/, whose output feeds the prompt.", WIDENS]
    no_agent: Annotated[bool, "Deliver the script's output, or the prompt, as it is.", Option("--no-agent/--agent")]
    attach_to_session: Annotated[
        bool, "Tell the chat's conversation what was sent.", Option("--attach-to-session/--detached")
    ]
    on_change: Annotated[bool, "Go on only when the script's output has changed.", Option("--on-change/--always")]
    watch: Annotated[str, "Go on only when this page, feed or file has changed.", Option(metavar="URL|FILE")]
    watch_part: Annotated[str, "A heading, 'words|other words' in a line, or css:SELECTOR.", Option("--part")]
    urgent: Annotated[bool, "Deliver it in quiet hours too.", Option("--urgent/--not-urgent")]
    context_from: Annotated[tuple[str, ...], "Include this job's latest output.", Option(metavar="JOB")]
    model: Annotated[str, "MODEL or PROVIDER:MODEL.", Option("-m", "--model")]
    toolsets: Annotated[tuple[str, ...], "Only these toolsets.", Option("-t", "--toolsets")]
    backend: Annotated[str, "Where its commands run, instead of terminal.backend.", WIDENS]
    workdir: Annotated[str, "Work here, instead of in the gateway's workspace.", Option(metavar="FOLDER"), WIDENS]


@operation("cron list", effect="read", needs=ANYONE, default=True)
async def list_(
    caller: Caller, *, completed: Annotated[bool, "Include jobs that have had all their runs.", Option("--all")] = False
) -> Result:
    """Show the jobs, paused ones included."""
    jobs = await _jobs(caller).all(completed=completed)
    rows = await views.job_rows(caller.engine, jobs)
    return _table(caller, await views.listing(caller.engine, jobs), rows, _JOB_COLUMNS)


@operation("cron show", effect="read", needs=ANYONE)
async def show(caller: Caller, job: str) -> Result:
    """Show one job, with what it is to do."""
    found = await _jobs(caller).find(job)
    text = f"{await views.listing(caller.engine, [found])}\n\n{found.prompt}".strip()
    return Result(text, await _row(caller, found))


@operation("cron create", effect="change", needs="cronjob", aliases=("add",))
async def create(
    caller: Caller, schedule: str, prompt: Annotated[str, PROSE] = "", **options: Unpack[JobOptions]
) -> Result:
    """Make a job. SCHEDULE is like '30m', 'every 2h', 'weekdays at 9', '0 9 * * MON' or '2031-09-01T09:00'."""
    fields = await _within_limits(caller, {"prompt": prompt, **options})
    return await _confirmation(caller, await _jobs(caller).create(schedule, **fields))


@operation("cron edit", effect="change", needs="cronjob")
async def edit(
    caller: Caller, job: str, *, schedule: str | None = None, prompt: str | None = None, **options: Unpack[JobOptions]
) -> Result:
    """Change a job. An empty value, as in --script '', clears that setting."""
    given = {"schedule": schedule, "prompt": prompt, **options}
    fields: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if not fields:
        raise WrongUsage("Give at least one option to change.")
    old = await _jobs(caller).find(job)
    if any(fields[name] != getattr(old, name) for name in fields.keys() & _SHAPES_THE_TASK):
        fields = await _within_limits(caller, fields)
    return await _confirmation(caller, await _jobs(caller).edit(old.id, **fields))


@operation("cron pause", effect="change", needs=ANYONE)
async def pause(caller: Caller, job: str) -> Result:
    """Start no more runs of a job."""
    return await _confirmation(caller, await _jobs(caller).pause(job))


@operation("cron resume", effect="change", needs="cronjob")
async def resume(caller: Caller, job: str) -> Result:
    """Go on with a job that is paused, or a watcher that has ended, from its next time."""
    return await _confirmation(caller, await _jobs(caller).resume(job))


@operation("cron remove", effect="change", needs=ANYONE, aliases=("rm", "delete"))
async def remove(caller: Caller, job: str) -> Result:
    """Delete a job and its record of runs."""
    removed = await _jobs(caller).remove(job)
    schedule = f" ({removed.schedule.text})" if removed.schedule else ""
    prompt = f" Its prompt was: {removed.prompt}" if removed.prompt else ""
    return Result(f"Removed {removed.id}, '{removed.name}'{schedule}.{prompt}", await _row(caller, removed))


@operation("cron snooze", effect="change", needs="cronjob")
async def snooze(caller: Caller, job: str, when: str = "1h") -> Result:
    """Have a reminder come again. WHEN is like '20m', '18:00' or 'tomorrow'."""
    later = await _jobs(caller).snooze(job, when)
    return Result(f"'{later.name}' comes again {_next(later)}.", await _row(caller, later))


@operation("cron done", effect="change", needs=ANYONE)
async def done(caller: Caller, job: str) -> str:
    """Tick a reminder off. One that repeats still comes at its next time."""
    left = await _jobs(caller).tick_off(job)
    return f"Done: '{left.name}'." + (f" The next one comes {_next(left)}." if left.next_run_at else "")


@operation("cron run", effect="change", needs="cronjob")
async def run(caller: Caller, job: str) -> Result:
    """Run a job now. In a shell, wait for it and print its output. Its schedule stays as it is."""
    engine, queued = caller.engine, await _jobs(caller).run_now(job)
    scheduler, has_gateway = engine.shared(Scheduler), gateway_running(engine.config.home)
    if caller.way == "shell":
        ended = await scheduler.see_through(queued.id)
        row = await views.run_row(engine, ended)
        if ended.status == "failed":
            return Result(data=row, failure=ended.error or "The run failed.")
        if ended.status == "blocked":
            allowing = [f"famulus allow {each.allow} --job {ended.job.id}" for each in ended.refusals if each.allow]
            return Result(ended.output, row, failure="\n".join([row["error"], *allowing]))
        undelivered = ended.reports and ended.targets and not has_gateway
        warnings = ["The output will be delivered once a gateway runs: `famulus gateway start`."] if undelivered else []
        return Result(ended.output or f"The run had nothing to report ({ended.status}).", row, warnings=warnings)
    if caller.way == "dashboard" and not has_gateway:
        engine.spawn(scheduler.see_through(queued.id), f"run {queued.id}")
        return Result("The run has started.", await views.run_row(engine, queued))
    lines = [f"Queued '{queued.job.name}'. Its result is delivered as usual.", *await views.obstacles(engine)]
    return Result("\n".join(lines), await views.run_row(engine, queued))


@operation("cron stop", effect="change", needs=ANYONE)
async def stop(caller: Caller, which: JobOrRun) -> str:
    """Stop a run that is working, or waiting for a provider or a spending limit. Its job stays scheduled."""
    return f"Stopped this run of '{(await _jobs(caller).stop(which)).job.name}'."


@operation("cron allow", effect="widen")
async def allow(caller: Caller, which: JobOrRun) -> str:
    """Allow as much again beyond the spending limit that a run waits for, for this day or month only."""
    return f"'{(await _jobs(caller).allow_more(which)).job.name}' goes on, as do others that waited for this limit."


@operation("cron tick", effect="change", shell_only=True)
async def tick(caller: Caller) -> Result:
    """Run whatever is due, once, without a gateway."""
    ids, store = await caller.engine.shared(Scheduler).tick(), _jobs(caller).store
    rows = [await views.run_row(caller.engine, run) for id in ids if (run := await store.run(id))]
    return _table(caller, "Nothing was started.", rows, _RUN_COLUMNS)


@operation("cron runs", effect="read", needs=ANYONE)
async def runs(
    caller: Caller, job: str = "", *, limit: Annotated[int, Meta(ge=1, le=10_000), Option("-n", "--limit")] = 20
) -> Result:
    """Show the latest runs, each with what became of its delivery."""
    rows = [await views.run_row(caller.engine, run) for run in await _jobs(caller).runs(job, limit)]
    lines = (
        f"- `{row['id']}` {row['name']}: {row['status']} {one_line(row['error'] or row['delivery_error'], 160)}".strip()
        for row in rows
    )
    return _table(caller, "\n".join(lines) or "There are no runs.", rows, _RUN_COLUMNS)


@operation("cron output", effect="read", needs=ANYONE)
async def output(caller: Caller, which: JobOrRun) -> str:
    """Print a run's saved output, or a job's latest."""
    return (await _jobs(caller).output(which)).output


@operation("cron resend", effect="change", needs="cronjob")
async def resend(caller: Caller, which: JobOrRun) -> str:
    """Deliver a saved output again, without running anything."""
    sent = await _jobs(caller).resend(which)
    return f"Queued for {', '.join(map(str, sent.targets))}."


@operation("cron status", effect="read", needs=ANYONE)
async def status(caller: Caller) -> Result:
    """Say whether jobs will run, and which is next."""
    engine, every = caller.engine, await _jobs(caller).all()
    waiting = sorted((job for job in every if job.next_run_at), key=lambda job: job.next_run_at or 0)
    first = await _row(caller, waiting[0]) if waiting else None
    facts = {
        "gateway": gateway_running(engine.config.home),
        "paused": await is_paused(engine.journal),
        "scheduled_jobs": len(waiting),
        "paused_jobs": len(every) - len(waiting),
        "next": first,
    }
    lines = await views.obstacles(engine) or ["The gateway is running, and starts jobs on time."]
    lines.append(f"Jobs: {len(waiting)} scheduled, {len(every) - len(waiting)} paused.")
    if first:
        lines.append(f"Next: '{first['name']}' {_next(waiting[0])} ({first['timezone']}).")
    return Result("\n".join(lines), facts)


@operation("quiet show", effect="read", needs=ANYONE, default=True)
async def show_quiet(caller: Caller) -> Result:
    """Show your quiet hours."""
    journal, person = caller.engine.journal, caller.principal.id
    if not (hours := await journal.space(quiet.HOURS).get(person)):
        return Result(f"You have no quiet hours. Set them like this: `{caller.command('quiet set 22:00 07:00')}`", {})
    waiting = sum(each.person == person for each in (await journal.space(quiet.HELD).all()).values())
    text = (
        f"Quiet from {hours.start:%H:%M} to {hours.end:%H:%M} ({hours.zone or user_zone(caller.engine.config)}). "
        "What your jobs have to say waits until then, except for urgent jobs and reminders that you set for one time."
    )
    return Result(text + (f" Messages waiting: {waiting}." if waiting else ""), {"hours": hours, "waiting": waiting})


@operation("quiet set", effect="change", needs=ANYONE)
async def set_quiet(
    caller: Caller, start: str, end: str, *, zone: Annotated[str, "If not that of the settings.", Option("--tz")] = ""
) -> Result:
    """Hold your jobs' messages between two times of day, such as 22:00 and 07:00."""
    hours = quiet.Hours(_time_of_day(start), _time_of_day(end.removeprefix("to ")), zone and named_zone(zone).key)
    if hours.start == hours.end:
        raise WrongUsage("The start and the end are the same time.")
    await caller.engine.journal.space(quiet.HOURS).put(caller.principal.id, hours)
    return await show_quiet(caller)


@operation("quiet off", effect="change", needs=ANYONE)
async def end_quiet(caller: Caller) -> str:
    """Have no quiet hours. What was held is sent."""
    await caller.engine.journal.space(quiet.HOURS).delete(caller.principal.id)
    return "You have no quiet hours now."


def _time_of_day(text: str) -> time:
    for form in ("%H:%M", "%H", "%I%p", "%I:%M%p"):
        with suppress(ValueError):
            return datetime.strptime(f"{text.replace(' ', '')}Z", f"{form}%z").time()
    raise WrongUsage(f"'{one_line(text, 40)}' is not a time of day. Write it like 22:00 or 7am.")


def _table(caller: Caller, text: str, rows: list[views.Row], columns: tuple[str, ...]) -> Result:
    """The data has each job's own zone, but a table's times can only be compared in one."""
    zone, shown = user_zone(caller.config), [dict(row) for row in rows]
    for row in shown:
        for name in columns:
            if name.endswith("_at") and row[name]:
                row[name] = datetime.fromisoformat(row[name]).astimezone(zone).isoformat()
    return Result(text, rows, columns, shown)


def _next(job: Job) -> str:
    return f"on {times.spoken(job.next_run_at or 0, job.schedule)}"


def _jobs(caller: Caller) -> Jobs:
    return Jobs(caller.engine, caller.principal, caller.chat, shared=caller.shared)


async def _row(caller: Caller, job: Job) -> views.Row:
    return (await views.job_rows(caller.engine, [job]))[0]


async def _confirmation(caller: Caller, job: Job) -> Result:
    obstacles = await views.obstacles(caller.engine, job) if job.next_run_at else []
    offers = await needs.offers(caller.engine, job) if job.next_run_at and caller.has("owner") else []
    text = await views.confirmation(caller.engine, job)
    return Result(text, await _row(caller, job), warnings=obstacles, offers=offers)


async def _within_limits(caller: Caller, fields: dict[str, Any]) -> dict[str, Any]:
    """A job gets no more than the conversation that sets its task has."""
    if fields.get("toolsets") == ():
        fields = fields | {"toolsets": None}
    if fields.get("watch") and "://" not in fields["watch"]:
        fields = fields | {"watch": await _absolute(caller, fields["watch"])}
    if caller.session:
        return fields | await _inherited(caller, caller.session, fields)
    if caller.way == "dashboard":  # its forms count as a new conversation there
        return fields | await _inherited(caller, caller.engine.draft_session("dashboard", caller.principal.id), fields)
    return fields


async def _absolute(caller: Caller, path: str) -> str:
    session = caller.session
    host = await (session.host() if session else caller.engine.host(person=caller.principal.id))
    return posixpath.normpath(posixpath.join((session and session.cwd) or host.workspace, with_home(path, host)))


async def _inherited(caller: Caller, session: Session, fields: dict[str, Any]) -> dict[str, Any]:
    options, wanted = session.info.options, fields.get("toolsets")
    tools = await toolsets.available(session, caller.principal.role)
    if not caller.has("owner") and "cronjob" not in tools:
        raise Refused("Scheduling is turned off here.")
    if watch := fields.get("watch"):
        needed = "web" if "://" in watch else "file"
        if not any(tool.toolset in (needed, "terminal") for tool in tools.values()):
            raise Refused(f"This conversation has no '{needed}' tools, so it cannot set a job to watch that.")
    inherited: dict[str, Any] = {"without": options.without} if options.without else {}
    if options.backend:
        if fields.get("backend", options.backend) != options.backend:
            raise Refused(f"This conversation runs on {options.backend}, so it cannot give a job another back end.")
        inherited["backend"] = options.backend
    if (await session.transcript()).tainted:
        inherited["untrusted"] = True
    if toolsets.allowed(session) is not None:
        own = [tool for tool in tools.values() if not wanted or toolsets.is_named(tool, wanted)]
        if lacking := [name for name in wanted or () if not any(toolsets.is_named(tool, [name]) for tool in own)]:
            raise Refused(f"This conversation has no '{lacking[0]}' tools, so it cannot give them to a job.")
        inherited["toolsets"] = tuple(tool.name for tool in own)
    return inherited
