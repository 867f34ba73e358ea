"""The guided start, and the Connections page, where each of its steps can be done again."""

import asyncio
import pkgutil
from contextlib import nullcontext
from functools import partial

from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from famulus.chat import targets
from famulus.chat.owners import Owners
from famulus.config import set_setting
from famulus.core.errors import NotFound
from famulus.core.platforms import Manifest, Variable
from famulus.features.accounts import operations as accounts
from famulus.features.mcp import operations as mcp
from famulus.features.mcp.server import Server
from famulus.gateway import connecting, control, system_service
from famulus.support import extras
from famulus.support.clock import user_zone
from famulus.ui.dashboard.errands import Errand
from famulus.ui.dashboard.pages import model_setup, overview, pairing
from famulus.ui.dashboard.web import Call, Data, Done, Routes

routes = Routes()


@routes.page("/start", "connections.html", "")
@routes.page("/connections", "connections.html", "")
async def connections(call: Call) -> Data:
    engine, config = call.engine, call.engine.config
    manifests = engine.registry.all(Manifest)
    chosen = targets.platform(engine, call.text("platform") or "telegram")
    return {
        "guided": call.request.url.path == "/start",
        "model": model_setup.standing(call),
        "zone": user_zone(config).key,
        "platforms": sorted(manifests.values(), key=lambda each: each.title.lower()),
        "connected": [each for each in manifests.values() if each.enabled(config)],
        "chosen": chosen,
        "variables": [(each, bool(config.env.get(each.name))) for each in _asked_for(chosen)],
        "gateway": overview.gateway(call),
        "is_installed": system_service.manager_for(config.home, config.env).file.exists(),
        "own_accounts": sorted(await Owners(engine).accounts()),
        "first": await pairing.is_first(call),
        "accounts": (await accounts.list_(call.caller)).data,
        "servers": (await mcp.list_(call.caller)).data,
        "errands": call.site.errands,
    }


@routes.action("connections/platform")
async def connect(call: Call) -> Done:
    manifest = targets.platform(call.engine, call.text("platform"))
    typed = {each.name: value for each in _asked_for(manifest) if (value := call.text(each.name).strip())}

    async def work(errand: Errand) -> str:
        if manifest.extra:
            await asyncio.to_thread(extras.install, manifest.extra)
        variables = typed | (await _issued(call, manifest, errand) if manifest.sign_in else {})
        bot = await connecting.connect(call.engine, manifest, variables, errand.show, call.text("base_url").strip())
        await call.site.follow_config()
        return call.language("{platform} works, as {bot}.", platform=manifest.title, bot=bot)

    return await call.run_errand("platform", work)


@routes.action("connections/gateway/{verb}")
async def change_gateway(call: Call) -> Done:
    config, _, verb = call.engine.config, call.language, call.text("verb")

    async def work(errand: Errand) -> str:
        if verb == "install":
            return f"{_('The gateway now starts by itself.')} {await connecting.keep_running(call.engine)}"
        if verb == "stop":
            errand.show(_("Stopping. Turns that are running may finish first."))
            await asyncio.to_thread(control.stop, config.home)
        else:
            await asyncio.to_thread(system_service.start, config.home, config.env)
        return ""

    if verb not in ("start", "stop", "install"):
        raise NotFound("That cannot be done to the gateway.")
    return await call.run_errand("gateway", work)


@routes.action("connections/mcp/sign-in")
async def sign_in_to_server(call: Call) -> Done:
    known, _ = mcp.find(call.engine, call.text("name")), call.language

    async def work(errand: Errand) -> str:
        with extras.needs_extra("mcp"):
            from famulus.features.mcp import oauth

        async def by_hand(url: str) -> str:
            errand.show(_("Sign in there."), url)
            return await errand.ask(_("If it ends at a page that does not load, paste that page's address"))

        await oauth.login(Server(call.engine, known.name, replace(known.settings, auth="oauth")), by_hand)
        await asyncio.to_thread(set_setting, call.engine.config.home, f"mcp_servers.{known.name}.auth", "oauth")
        return _("Signed in to {name}.", name=known.name)

    return await call.run_errand("mcp", work)


@routes.action("errands/{name}")
async def steer(call: Call) -> Done:
    """Answers what a step asks, or with no answer cancels it."""
    if errand := call.site.errands.get(call.text("name")):
        if answer := call.text("answer").strip():
            errand.answer(answer)
        else:
            errand.task.cancel()
    return Done()


def _asked_for(manifest: Manifest) -> list[Variable]:
    """Where strangers get no pairing code, the owner can only be known by their id."""
    own_id = Variable(
        manifest.variable_name("OWNER"), "Your own user id there", required=not manifest.answers_strangers
    )
    return [] if manifest.sign_in else [*manifest.variables, own_id]


async def _issued(call: Call, manifest: Manifest, errand: Errand) -> dict[str, str]:
    """A platform's sign-in blocks while it asks, as at a terminal, so it gets a loop of its own."""
    with extras.needs_extra(manifest.extra) if manifest.extra else nullcontext():
        sign_in = await asyncio.to_thread(pkgutil.resolve_name, manifest.sign_in)
    with start_blocking_portal() as portal:
        signing_in = portal.start_task_soon(partial(sign_in, call.engine.config, errand.show, errand.ask_from_thread))
        try:
            return dict(await asyncio.wrap_future(signing_in))
        finally:
            signing_in.cancel()
            errand.stop_asking()
