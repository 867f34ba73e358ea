"""Letting people in who wrote to the bot."""

from famulus.chat.access import Access, is_first_person
from famulus.chat.pairing import Pairing
from famulus.core.platforms import Manifest
from famulus.features.pairing import operations
from famulus.ui.dashboard.web import Call, Data, Done, Routes

routes = Routes()


@routes.page("/pairing", "pairing.html", "pairing")
async def pairing(call: Call) -> Data:
    engine, store = call.engine, Pairing(call.engine.journal)
    manifests, approved, pending = engine.registry.all(Manifest), await store.approved(), await store.pending()
    owners = {id: await Access(engine, manifests[id]).owners() for id in {p.platform for p in approved} & {*manifests}}
    return {
        "pending": [
            {"platform": r.chat.platform, "user_id": r.user_id, "user_name": r.user_name, "at": r.at}
            | {"first": await is_first_person(engine, manifests[r.chat.platform])}
            for r in pending
            if r.chat.platform in manifests
        ],
        "approved": [
            {"platform": p.platform, "user_id": p.user_id, "user_name": p.user_name, "at": p.approved_at}
            | {"owner": p.user_id in owners.get(p.platform, ())}
            for p in approved
        ],
    }


@routes.action("pairing/approve")
async def approve(call: Call) -> Done:
    platform, code = call.text("platform"), call.text("code")
    person = (await operations.approve(call.caller, platform, code, owner=bool(call.text("owner")))).data
    return Done(call.language("{name} is in.", name=person.user_name or person.user_id))


@routes.action("pairing/revoke")
async def revoke(call: Call) -> Done:
    await operations.revoke(call.caller, call.text("platform"), call.text("user"))
    return Done(call.language("Removed."))
