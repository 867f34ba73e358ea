"""One place for all that waits for the person."""

from famulus.core.errors import NotFound
from famulus.features.jobs.jobs import Jobs
from famulus.ui.dashboard.pages import jobs, memory, pairing
from famulus.ui.dashboard.web import ANYONE, Call, Data, Done, Routes

routes, owners = Routes(ANYONE), Routes()


@routes.page("/inbox", "inbox.html", "")
async def inbox(call: Call) -> Data:
    return {"first": await pairing.is_first(call), "whose": await memory.whose_changes(call)}


@owners.action("runs/{id}/allow")
async def allow(call: Call) -> Done:
    """Gives the job the grant whose lack blocked this run."""
    run, wanted = await Jobs(call.engine, call.principal).store.run(call.text("id")), call.text("grant")
    if not (run and wanted and any(refusal.allow == wanted for refusal in run.refusals)):
        raise NotFound(call.language("That run did not ask for this."))
    return await jobs.grant(call, run.job, wanted)
