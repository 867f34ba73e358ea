"""Jobs, their runs and their deliveries."""

from famulus.chat import targets
from famulus.chat.gateway_status import gateway_running
from famulus.core.errors import NotFound
from famulus.features.jobs import operations, views
from famulus.features.jobs.jobs import Jobs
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
    made = await operations.create(
        call.caller,
        call.text("schedule"),
        call.text("prompt").strip(),
        name=call.text("name"),
        deliver=call.text("deliver") or "local",
        no_agent=bool(call.text("no_agent")),
    )
    return Done(call.language("The job is scheduled."), go=f"/jobs/{made.data['id']}")


@routes.action("jobs/{id}/{verb}")
async def change(call: Call) -> Done:
    caller, id, _ = call.caller, call.text("id"), call.language
    match call.text("verb"):
        case "pause":
            await operations.pause(caller, id)
        case "resume":
            await operations.resume(caller, id)
        case "edit":
            old, schedule = (await Jobs(call.engine, call.principal).find(id)).schedule, call.text("schedule")
            schedule = "" if old and schedule == old.text else schedule  # "in 2h" must not start again
            prompt = call.text("prompt").strip()
            await operations.edit(caller, id, schedule=schedule, name=call.text("name"), prompt=prompt)
            return Done(_("Saved."))
        case "run":
            await operations.run(caller, id)
            return Done(_("The run has started."))
        case "resend":
            await operations.resend(caller, id)
            return Done(_("It will be sent again."))
        case "remove":
            await operations.remove(caller, id)
            return Done(_("Removed."), go="/jobs")
        case _:
            raise NotFound("That cannot be done to a job.")
    return Done()
