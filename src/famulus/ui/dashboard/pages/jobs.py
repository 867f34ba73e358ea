"""Jobs, their runs and their deliveries."""

from famulus.chat import targets
from famulus.chat.gateway_status import gateway_running
from famulus.core.entries import Input
from famulus.core.errors import NotFound
from famulus.core.jobs import Job
from famulus.engine.dispatch import dispatch
from famulus.features.access.visit import allow_arguments
from famulus.features.jobs import needs, operations, views
from famulus.features.jobs.jobs import Jobs
from famulus.features.routines import operations as routines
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
        "routines": (await routines.list_(call.caller)).data if call.may("owner") else [],
        "versions": {job.id: _version(job) for job in jobs},
        "gateway": gateway_running(call.engine.config.home),
        "platforms": await _platforms(call),
    }


@routes.page("/jobs/{id}", "job.html", "jobs/{id}")
async def job(call: Call) -> Data:
    jobs = Jobs(call.engine, call.principal)
    found = await jobs.find(call.text("id"))
    runs = await jobs.store.runs(found.id, limit=_RUNS_SHOWN)
    return {
        "job": (await views.job_rows(call.engine, [found]))[0],
        "job_version": _version(found),
        "needs": await _needs(call, found),
        "platforms": await _platforms(call),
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
        zone=call.text("zone").strip() or call.language.zone.key,
        no_agent=bool(call.text("no_agent")),
    )
    return Done(call.language("The job is scheduled."), go=f"/jobs/{made.data['id']}")


@routes.action("jobs/{id}/{verb}")
async def change(call: Call) -> Done:
    caller, id, _ = call.caller, call.text("id"), call.language
    if call.text("seen"):
        call.must_be_as_seen(_version(await Jobs(call.engine, call.principal).find(id)))
    match call.text("verb"):
        case "pause":
            await operations.pause(caller, id)
        case "resume":
            await operations.resume(caller, id)
        case "edit":
            await _edit(call, id)
            return Done(_("Saved."))
        case "run":
            await operations.run(caller, id)
            return Done(_("The run has started."))
        case "stop":
            await operations.stop(caller, id)
            return Done(_("Stopped."))
        case "allow":
            return await _allow(call, await Jobs(call.engine, call.principal).find(id))
        case "allow-more":
            return Done(await operations.allow(caller, id))
        case "resend":
            await operations.resend(caller, id)
            return Done(_("It will be sent again."))
        case "remove":
            await operations.remove(caller, id)
            return Done(_("Removed."), go="/jobs")
        case _:
            raise NotFound("That cannot be done to a job.")
    return Done()


async def _edit(call: Call, id: str) -> None:
    """Only what differs is sent on, since "in 2h" must not start again."""
    (old,) = await views.job_rows(call.engine, [await Jobs(call.engine, call.principal).find(id)])
    shown = {name: old[name] for name in ("name", "schedule", "prompt", "deliver")} | {"zone": old["timezone"]}
    edited: Data = {
        name: text for name in shown if name in call.form and (text := call.text(name).strip()) != shown[name]
    }
    if edited:
        await operations.edit(call.caller, id, **edited)


async def _needs(call: Call, job: Job) -> list[str]:
    lacking = await needs.lacking(call.engine, job) if job.next_run_at and call.may("owner") else []
    return [allow_arguments(grant) for grant in lacking]


async def _allow(call: Call, job: Job) -> Done:
    if (wanted := call.text("grant")) not in await _needs(call, job):
        raise NotFound(call.language("The job does not need that now."))
    return await grant(call, job, wanted)


async def grant(call: Call, job: Job, wanted: str) -> Done:
    """`wanted` is what follows /allow."""
    command = Input(f"/allow {wanted} --job {job.id}", principal=call.principal)
    await dispatch(call.engine.draft_session(SOURCE, call.principal.id), command, "terminal")
    return Done(call.language("Allowed for “{name}”, from its next run on.", name=job.name))


async def _platforms(call: Call) -> list[str]:
    return list(await targets.homes(call.engine)) if call.may("owner") else []


def _version(job: Job) -> tuple[object, ...]:
    return job.name, job.schedule and (job.schedule.text, job.schedule.zone), job.prompt, job.script, job.deliver
