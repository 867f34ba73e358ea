"""All that the agent can reach: what was granted, and what the settings open."""

from msgspec.structs import asdict

from famulus.core.errors import BadInput
from famulus.features.approvals import operations
from famulus.features.jobs.jobs import Jobs
from famulus.safety.grants import Grants
from famulus.safety.network.addresses import Place
from famulus.ui.dashboard.pages import overview
from famulus.ui.dashboard.web import ANYONE, Call, Data, Done, Routes

routes = Routes(ANYONE)
owners = Routes()


@routes.page("/access", "access.html", "")
async def access(call: Call) -> Data:
    engine, is_owner = call.engine, call.principal.has_owner_rights
    jobs = {job.id: job.name for job in await Jobs(engine, call.principal).all(completed=True)}
    grants = await Grants(engine.journal).all(None if is_owner else call.principal.id)
    return {
        "grants": [asdict(grant) | {"job_name": jobs.get(grant.job, grant.job)} for grant in grants],
        "standing": await _standing(call) if call.may("owner") else None,
    }


@routes.action("access/revoke")
async def revoke(call: Call) -> Done:
    await operations.revoke(call.caller, call.text("id"))
    return Done(call.language("Removed."))


@owners.action("access/secret")
async def store_secret(call: Call) -> Done:
    if not (hosts := [Place.parse(host) for host in call.text("hosts").replace(",", " ").split()]):
        raise BadInput("Name the host that it may be sent to.")
    stored = await operations.store_secret(call.caller, call.text("name").strip(), call.text("value").strip(), hosts)
    return Done(" ".join([stored.text, *stored.warnings]))


async def _standing(call: Call) -> Data:
    """What needs no grant."""
    settings, sandbox = call.engine.config.settings, await overview.sandbox(call.engine)
    return {
        "sandbox": sandbox,
        "approvals": settings.approvals.mode,
        "folders": [call.engine.workspace, *settings.terminal.writable],
        "variables": settings.terminal.env_passthrough,
        "commands": settings.command_allowlist,
        "servers": [name for name, server in settings.mcp_servers.items() if server.enabled],
    }
