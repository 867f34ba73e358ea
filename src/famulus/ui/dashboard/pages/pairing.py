"""Letting people in who wrote to the bot."""

from famulus.chat.access import is_first_person
from famulus.core.platforms import Manifest
from famulus.features.pairing import operations
from famulus.ui.dashboard.web import Call, Data, Done, Routes

routes = Routes()


@routes.page("/pairing", "pairing.html", "pairing")
async def pairing(call: Call) -> Data:
    manifests = call.engine.registry.all(Manifest)
    rows = [row | {"at": row["since"]} for row in await operations.people(call.engine)]
    pending = [row for row in rows if row["state"] == "pending" and row["platform"] in manifests]
    return {
        "pending": pending,
        "first": await is_first(call),
        "approved": [row for row in rows if row["state"] in ("approved", "unconfirmed")],
        "shut_out": [row for row in rows if row["state"] == "shut out" and row["platform"] in manifests],
    }


async def is_first(call: Call) -> bool:
    """Whether the one person who waits is probably the owner."""
    strangers, manifests = call.waiting.strangers, call.engine.registry.all(Manifest)
    return len(strangers) == 1 and await is_first_person(call.engine, manifests[strangers[0]["platform"]])


@routes.action("pairing/approve")
async def approve(call: Call) -> Done:
    platform, code, user, owner = map(call.text, ("platform", "code", "user", "owner"))
    person = (await operations.approve(call.caller, platform, code, owner=bool(owner), user=user)).data
    return Done(call.language("{name} is in.", name=person.user_name or person.user_id))


@routes.action("pairing/let-in")
async def let_in(call: Call) -> Done:
    await operations.let_in(call.caller, call.text("platform"), call.text("user"))
    return Done(call.language("{name} is in.", name=call.text("user")))


@routes.action("pairing/confirm")
async def confirm(call: Call) -> Done:
    await operations.confirm(call.caller, call.text("platform"), call.text("user"))
    return Done()


@routes.action("pairing/demote")
async def demote(call: Call) -> Done:
    await operations.demote(call.caller, call.text("platform"), call.text("user"))
    return Done()


@routes.action("pairing/revoke")
async def revoke(call: Call) -> Done:
    await operations.revoke(call.caller, call.text("platform"), call.text("user"))
    return Done(call.language("Removed."))
