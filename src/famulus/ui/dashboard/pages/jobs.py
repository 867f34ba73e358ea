"""Jobs, their runs and their deliveries."""

from famulus.chat import targets
from famulus.chat.gateway_status import gateway_running
from famulus.core.errors import NotFound, Refused
from famulus.engine import toolsets
from famulus.features.jobs import views
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.ui.dashboard.site import SOURCE
from famulus.ui.dashboard.web import Call, Data, Done, Routes

_RUNS_SHOWN = 30
routes = Routes("cronjob")


@routes.page("/jobs", "jobs.html", "jobs")
async def listing(call: Call) -> Data:
    jobs = await Jobs(call.engine, call.principal).all(completed=True)
    jobs.sort(key=lambda job: (job.state == "completed", job.next_run_at or float("inf")))
    return {
        "jobs": await views.job_rows(call.engine, jobs),
        "gateway": gateway_running(call.engine.config.home),
        "platforms": list(await targets.homes(call.engine)) if call.may("owner") else [],
    }


@routes.page("/jobs/{id}", "job.html", "jobs/{id}")
async def job(call: Call) -> Data:
    jobs = Jobs(call.engine, call.principal)
    found = await jobs.find(call.text("id"))
    runs = await jobs.store.runs(found.id, limit=_RUNS_SHOWN)
    return {
        "job": (await views.job_rows(call.engine, [found]))[0],
        "runs": [await views.run_row(call.engine, run) | {"session": run.input is not None} for run in runs],
    }


@routes.action("jobs")
async def create(call: Call) -> Done:
    session = call.engine.draft_session(SOURCE, call.principal.id)
    if not call.may("owner") and "cronjob" not in await toolsets.available(session, call.principal.role):
        raise Refused("Scheduling is turned off here.")
    made = await Jobs(call.engine, call.principal).create(
        call.text("schedule"),
        name=call.text("name"),
        prompt=call.text("prompt").strip(),
        deliver=call.text("deliver") or "local",
        no_agent=bool(call.text("no_agent")),
        toolsets=toolsets.allowed(session),
    )
    return Done(call.language("The job is scheduled."), go=f"/jobs/{made.id}")


@routes.action("jobs/{id}/{verb}")
async def change(call: Call) -> Done:
    engine, jobs, id, _ = call.engine, Jobs(call.engine, call.principal), call.text("id"), call.language
    match call.text("verb"):
        case "pause":
            await jobs.pause(id)
        case "resume":
            await jobs.resume(id)
        case "edit":
            old, schedule = (await jobs.find(id)).schedule, call.text("schedule")
            schedule = "" if old and schedule == old.text else schedule  # "in 2h" must not start again
            await jobs.edit(id, schedule=schedule, name=call.text("name"), prompt=call.text("prompt").strip())
            return Done(_("Saved."))
        case "run":
            run = await jobs.run_now(id)
            if not gateway_running(engine.config.home):
                engine.spawn(engine.shared(Scheduler).see_through(run.id), f"run {run.id}")
            return Done(_("The run has started."))
        case "resend":
            await jobs.resend(id)
            return Done(_("It will be sent again."))
        case "remove":
            await jobs.remove(id)
            return Done(_("Removed."), go="/jobs")
        case _:
            raise NotFound("That cannot be done to a job.")
    return Done()
