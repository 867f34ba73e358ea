"""The guided start, and the Connections page, where each of its steps can be done again."""

import asyncio
from functools import partial
from typing import cast

from anyio.from_thread import start_blocking_portal

from famulus.chat import targets
from famulus.chat.owners import Owners
from famulus.core.errors import BadInput
from famulus.core.platforms import Manifest
from famulus.features.accounts import adding, oauth
from famulus.features.accounts import operations as accounts
from famulus.features.mcp import operations as mcp
from famulus.gateway import connecting, control, system_service
from famulus.gateway.variables import shortfalls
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
        "variables": [(each, bool(config.env.get(each.name))) for each in connecting.asked_for(chosen)],
        "gateway": overview.gateway(call),
        "is_installed": system_service.manager_for(config.home, config.env).file.exists(),
        "is_served_by_gateway": connecting.is_the_gateway(config.home),
        "own_accounts": sorted(await Owners(engine).accounts()),
        "first": await pairing.is_first(call),
        "accounts": (await accounts.list_(call.caller)).data,
        "servers": (await mcp.list_(call.caller)).data,
        "errands": call.site.errands,
    }


@routes.action("connections/platform")
async def connect(call: Call) -> Done:
    manifest = targets.platform(call.engine, call.text("platform"))
    typed = {each.name: value for each in connecting.asked_for(manifest) if (value := call.text(each.name).strip())}

    async def work(errand: Errand) -> str:
        if manifest.extra:
            await asyncio.to_thread(extras.install, manifest.extra)
        variables = typed | (await _issued(call, manifest, errand) if manifest.sign_in else {})
        bot = await connecting.connect(call.engine, manifest, variables, errand.show, call.text("base_url").strip())
        await call.site.follow_config()
        return call.language("{platform} works, as {bot}.", platform=manifest.title, bot=bot)

    return await call.run_errand("platform", work)


@routes.action("connections/gateway/start")
async def start_gateway(call: Call) -> Done:
    async def work(errand: Errand) -> str:
        await asyncio.to_thread(system_service.start, call.engine.config.home, call.engine.config.env)
        return ""

    return await call.run_errand("gateway", work)


@routes.action("connections/gateway/stop")
async def stop_gateway(call: Call) -> Done:
    async def work(errand: Errand) -> str:
        errand.show(call.language("Stopping. Turns that are running may finish first."))
        await asyncio.to_thread(control.stop, call.engine.config.home)
        return ""

    return await call.run_errand("gateway", work)


@routes.action("connections/gateway/install")
async def install_gateway(call: Call) -> Done:
    config, missed = call.engine.config, await shortfalls(call.engine)

    def save_variables() -> None:
        for shortfall in missed:
            shortfall.save()

    if connecting.is_the_gateway(config.home):  # an errand's outcome would end with this process
        manager = await asyncio.to_thread(connecting.hand_over, config.home, config.env, save_variables)
        notice = call.language("The gateway now starts by itself. It restarts once, and this page comes back with it.")
        return Done(f"{notice} {manager.advice}")

    async def work(errand: Errand) -> str:
        _, manager = await asyncio.to_thread(connecting.keep_running, config.home, config.env, save_variables)
        return f"{call.language('The gateway now starts by itself.')} {manager.advice}"

    return await call.run_errand("gateway", work)


@routes.action("connections/accounts/sign-in")
async def sign_in_to_account(call: Call) -> Done:
    wishes = cast(adding.Wishes, {name: call.text(name) for name in ("address", "provider")})
    client = oauth.Client(call.text("client_id").strip(), call.text("client_secret").strip())
    if not client.id:
        raise BadInput(call.language("Give your OAuth client's id."))
    plan = await adding.plan(call.engine.config, call.text("name").strip(), wishes)

    async def work(errand: Errand) -> str:
        saved = await adding.sign_in(call.engine, plan, client, *errand.ways_to_sign_in(call.language))
        return "\n".join([saved.text, *saved.warnings])

    return await call.run_errand("accounts", work)


@routes.action("connections/accounts/remove")
async def remove_account(call: Call) -> Done:
    call.must_be_as_seen(call.engine.config.settings.accounts.get(call.text("name")))
    return Done(await accounts.remove(call.caller, call.text("name")))


@routes.action("connections/mcp/sign-in")
async def sign_in_to_server(call: Call) -> Done:
    async def work(errand: Errand) -> str:
        show, paste = errand.ways_to_sign_in(call.language)

        async def by_hand(url: str) -> str:
            show(url, "")
            return await paste()

        return await mcp.sign_in(call.engine, call.text("name"), by_hand)

    return await call.run_errand("mcp", work)


@routes.action("connections/mcp/remove")
async def remove_server(call: Call) -> Done:
    shown = {row["name"]: row["target"] for row in (await mcp.list_(call.caller)).data}
    call.must_be_as_seen(shown.get(call.text("name")))
    return Done(await mcp.remove(call.caller, call.text("name")))


@routes.action("errands/{name}")
async def steer(call: Call) -> Done:
    """Answers what a step asks, or with no answer cancels it."""
    if errand := call.site.errands.get(call.text("name")):
        call.must_be_as_seen(errand.id)
        if answer := call.text("answer").strip():
            errand.answer(answer)
        else:
            errand.task.cancel()
    return Done()


async def _issued(call: Call, manifest: Manifest, errand: Errand) -> dict[str, str]:
    """A platform's sign-in blocks while it asks, as at a terminal, so it gets a loop of its own."""
    sign_in = await asyncio.to_thread(connecting.sign_in_of, manifest)
    with start_blocking_portal() as portal:
        signing_in = portal.start_task_soon(partial(sign_in, call.engine.config, errand.show, errand.ask_from_thread))
        try:
            return dict(await asyncio.wrap_future(signing_in))
        finally:
            signing_in.cancel()
            errand.stop_asking()
