"""Schedule jobs, and see how their runs went."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import click

from famulus.chat.gateway_status import gateway_running, is_paused
from famulus.core.errors import FamulusError
from famulus.core.jobs import Job
from famulus.engine.engine import Engine
from famulus.features.jobs import views
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.output import json_option, print_json, print_listing, say, warn

T = TypeVar("T")
_LISTS = ("skills", "context_from", "toolsets")
_RUN_COLUMNS = ("id", "name", "status", "started_at", "delivery", "error", "delivery_error")
_JOB_OPTIONS = (
    click.option("--name"),
    click.option("--deliver", metavar="TARGETS", help="local, origin, all, PLATFORM[:CHAT[:THREAD]], or a comma list."),
    click.option("--repeat", type=click.IntRange(min=0), help="End after this many runs; 0 for never."),
    click.option("--timezone", "--tz", "zone", metavar="ZONE", help="Such as Europe/Paris, if not your own."),
    click.option("--skill", "--skills", "skills", multiple=True, help="Load this skill first."),
    click.option("--script", metavar="FILE", help="A file in the home's scripts/, whose output feeds the prompt."),
    click.option("--no-agent/--agent", default=None, help="Deliver the script's output, or the prompt, as it is."),
    click.option("--attach-to-session/--detached", default=None, help="Tell the chat's conversation what was sent."),
    click.option("--on-change/--always", default=None, help="Go on only when the script's output has changed."),
    click.option("--context-from", multiple=True, metavar="JOB", help="Include this job's latest output."),
    click.option("-m", "--model", help="MODEL or PROVIDER:MODEL."),
    click.option("-t", "--toolsets", multiple=True, help="Only these toolsets."),
    click.option("--backend", help="Where its commands run, instead of terminal.backend."),
    click.option("--workdir", metavar="FOLDER", help="Work here, instead of in the gateway's workspace."),
    json_option,
)


def job_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_JOB_OPTIONS):
        function = option(function)
    return function


@click.group(invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Schedule jobs, and see how their runs went. JOB is an id or a name."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_)


@command.command("list")
@click.option("--all", "completed", is_flag=True, help="Include jobs that have had all their runs.")
@json_option
def list_(completed: bool, as_json: bool) -> None:
    """Show the jobs, paused ones included."""

    async def rows(jobs: Jobs) -> list[views.Row]:
        return await views.job_rows(jobs.engine, await jobs.all(completed=completed))

    columns = ("id", "name", "state", "schedule", "next_run_at", "deliver", "last_status", "last_delivery")
    print_listing(_with_jobs(rows), columns, as_json=as_json, empty="There are no jobs. See `famulus cron create -h`.")


@command.command()
@click.argument("schedule")
@click.argument("prompt", required=False)
@job_options
def create(schedule: str, as_json: bool, **options: Any) -> None:
    """Make a job. SCHEDULE is like '30m', 'every 2h', 'weekdays at 9', '0 9 * * MON' or '2031-09-01T09:00'."""
    _confirm(lambda jobs: jobs.create(schedule, **_given(options)), as_json)


@command.command()
@click.argument("job")
@click.option("--schedule")
@click.option("--prompt")
@job_options
def edit(job: str, as_json: bool, **options: Any) -> None:
    """Change a job. An empty value, as in --script '', clears that setting."""
    if not (fields := _given(options)):
        raise click.UsageError("Give at least one option to change.")
    _confirm(lambda jobs: jobs.edit(job, **fields), as_json)


@command.command()
@click.argument("job")
def pause(job: str) -> None:
    """Start no more runs of a job."""
    _confirm(lambda jobs: jobs.pause(job))


@command.command()
@click.argument("job")
def resume(job: str) -> None:
    """Go on with a paused job, from its next time."""
    _confirm(lambda jobs: jobs.resume(job))


@command.command()
@click.argument("job")
def remove(job: str) -> None:
    """Delete a job and its record of runs."""
    removed = _with_jobs(lambda jobs: jobs.remove(job))
    say(f"Removed {removed.id}, '{removed.name}'.")


@command.command()
@click.argument("job")
@json_option
def run(job: str, as_json: bool) -> None:
    """Run a job now, wait for it and print its output. Its schedule stays as it is."""

    async def work(jobs: Jobs) -> views.Row:
        ended = await jobs.engine.shared(Scheduler).see_through((await jobs.run_now(job)).id)
        if ended.status == "ok" and ended.targets and not gateway_running(jobs.engine.config.home):
            warn("The output will be delivered once a gateway runs: `famulus gateway start`.")
        return await views.run_row(jobs.engine, ended)

    row = _with_jobs(work)
    if as_json:
        print_json(row)
    if row["status"] == "failed":
        raise FamulusError(row["error"])
    if not as_json:
        say(row["output"] or f"The run had nothing to report ({row['status']}).")


@command.command()
@json_option
def tick(as_json: bool) -> None:
    """Run whatever is due, once, without a gateway."""

    async def work(jobs: Jobs) -> list[views.Row]:
        ids = await jobs.engine.shared(Scheduler).tick()
        return [await views.run_row(jobs.engine, run) for id in ids if (run := await jobs.store.run(id))]

    print_listing(_with_jobs(work), _RUN_COLUMNS, as_json=as_json, empty="Nothing was started.")


@command.command()
@click.argument("job", required=False)
@click.option("-n", "--limit", type=click.IntRange(1, 10_000), default=20, show_default=True)
@json_option
def runs(job: str | None, limit: int, as_json: bool) -> None:
    """Show the latest runs, each with what became of its delivery."""

    async def rows(jobs: Jobs) -> list[views.Row]:
        found = await jobs.store.runs((await jobs.find(job)).id if job else "", limit=limit)
        return [await views.run_row(jobs.engine, run) for run in found]

    print_listing(_with_jobs(rows), _RUN_COLUMNS, as_json=as_json, empty="There are no runs.")


@command.command()
@click.argument("which", metavar="JOB|RUN")
def output(which: str) -> None:
    """Print a run's saved output, or a job's latest."""
    say(_with_jobs(lambda jobs: jobs.output(which)).output)


@command.command()
@click.argument("which", metavar="JOB|RUN")
def resend(which: str) -> None:
    """Deliver a saved output again, without running anything."""
    say(f"Queued for {', '.join(map(str, _with_jobs(lambda jobs: jobs.resend(which)).targets))}.")


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether jobs will run, and which is next."""

    async def show(jobs: Jobs) -> None:
        engine, every = jobs.engine, await jobs.all()
        waiting = sorted((job for job in every if job.next_run_at), key=lambda job: job.next_run_at or 0)
        first = await views.job_rows(engine, waiting[:1])
        if as_json:
            running, paused = gateway_running(engine.config.home), await is_paused(engine.journal)
            counts = {"scheduled_jobs": len(waiting), "paused_jobs": len(every) - len(waiting)}
            print_json({"gateway": running, "paused": paused, **counts, "next": next(iter(first), None)})
            return
        say("\n".join(await views.obstacles(engine)) or "The gateway is running, and starts jobs on time.")
        say(f"Jobs: {len(waiting)} scheduled, {len(every) - len(waiting)} paused.")
        for row in first:
            say(f"Next: '{row['name']}' at {row['next_run_at']}")

    _with_jobs(show)


command.add_command(create, "add")
command.add_command(remove, "rm")


def _with_jobs(work: Callable[[Jobs], Awaitable[T]]) -> T:
    async def run(engine: Engine) -> T:
        return await work(Jobs(engine))

    return with_engine(run)


def _confirm(change: Callable[[Jobs], Awaitable[Job]], as_json: bool = False) -> None:
    async def work(jobs: Jobs) -> None:
        job = await change(jobs)
        if not as_json:
            say(await views.confirmation(jobs.engine, job))
            return
        print_json((await views.job_rows(jobs.engine, [job]))[0])
        for obstacle in await views.obstacles(jobs.engine):
            warn(obstacle)

    _with_jobs(work)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in options.items() if value not in (None, ())}
    for name in fields.keys() & _LISTS:
        fields[name] = tuple(item.strip() for value in fields[name] for item in value.split(",") if item.strip())
    if fields.get("toolsets") == ():
        fields["toolsets"] = None
    return fields
