import json
import re
import time

import pytest

from famulus.channels.telegram import MANIFEST
from famulus.chat import pairing
from famulus.chat.access import Access, is_first_person
from famulus.chat.pairing import Paired, Pairing
from famulus.core.channel import Incoming
from famulus.core.errors import NotFound, Refused
from famulus.core.people import Address
from tests.gateway.chatting import GROUP, ask, shown
from tests.gateway.running import gateway_here, settled


@pytest.mark.parametrize(
    ("env", "roles"),
    [
        ({}, {}),
        ({"TELEGRAM_ALLOWED_USERS": "1"}, {"1": "owner"}),
        ({"TELEGRAM_ALLOWED_USERS": '["1", "2"]'}, {"1": "member", "2": "member"}),
        ({"TELEGRAM_ALLOWED_USERS": "1,2", "TELEGRAM_HOME_CHANNEL": "2"}, {"1": "member", "2": "owner"}),
        ({"TELEGRAM_ALLOWED_USERS": "1", "TELEGRAM_OWNER": "3"}, {"1": "member", "3": "owner"}),
        ({"TELEGRAM_HOME_CHANNEL": "2"}, {}),
        ({"GATEWAY_ALLOWED_USERS": "telegram:1,2"}, {"1": "member", "2": "member"}),
        ({"TELEGRAM_ALLOW_ALL_USERS": "true"}, dict.fromkeys("123", "guest")),
        ({"TELEGRAM_ALLOWED_USERS": "*"}, dict.fromkeys("123", "guest")),
        ({"GATEWAY_ALLOW_ALL_USERS": "1", "GATEWAY_ALLOWED_USERS": "3"}, {"1": "guest", "2": "guest", "3": "owner"}),
        ({"GATEWAY_ALLOW_ALL_USERS": "1", "TELEGRAM_HOME_CHANNEL": "2"}, {"1": "guest", "2": "owner", "3": "guest"}),
        ({"GATEWAY_ALLOW_ALL_USERS": "false"}, {}),
    ],
)
async def test_who_gets_in_and_as_what(setup, engine, env, roles):
    setup.env |= env
    await setup.apply(engine)
    people = {user: await Access(engine, MANIFEST).identify(Incoming("m", user, user)) for user in "123"}
    assert {user: person.role for user, person in people.items() if person} == roles
    assert all(p.id == ("owner" if p.role == "owner" else f"telegram:{user}") for user, p in people.items() if p)


async def test_the_home_channels_user_is_learnt_where_chat_and_user_differ(setup, engine):
    setup.env |= {"TELEGRAM_ALLOWED_USERS": "1,2", "TELEGRAM_HOME_CHANNEL": "900"}
    await setup.apply(engine)
    access = Access(engine, MANIFEST)
    assert (await access.identify(Incoming("m", "900", "1", direct=False))).role == "member"
    assert (await access.identify(Incoming("m", "900", "2"))).role == "owner"
    assert (await access.identify(Incoming("m", "-5", "2", direct=False))).role == "owner"


async def test_only_the_very_first_person_becomes_the_owner_by_pairing(engine):
    assert await is_first_person(engine, MANIFEST)
    await Pairing(engine.journal).add(Paired("telegram", "7", owner=True))
    assert not await is_first_person(engine, MANIFEST)


async def code_for(engine, user):
    chat = Address("telegram", user)
    await Pairing(engine.journal).offer_code("telegram", Incoming("m", user, user))
    if delivery := await engine.journal.outbox.next_for(chat):
        await engine.journal.outbox.posted(delivery, 0, "", last=True)
        return re.search("`([A-Z2-9]{8})`", delivery.message.text)[1]
    return None


async def test_codes_are_rationed_and_run_out(engine, monkeypatch):
    codes = [await code_for(engine, user) for user in "11234"]
    assert [bool(code) for code in codes] == [True, False, True, True, False]
    later = time.time() + pairing.CODE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(NotFound):
        await Pairing(engine.journal).approve("telegram", codes[0])
    assert await code_for(engine, "4")


async def test_five_wrong_codes_lock_for_an_hour(engine, monkeypatch):
    code, door = await code_for(engine, "1"), Pairing(engine.journal)
    for _ in range(5):
        with pytest.raises(NotFound):
            await door.approve("telegram", "WRONG234")
    with pytest.raises(Refused, match="locked"):
        await door.approve("telegram", code)
    assert not await code_for(engine, "2")
    later = time.time() + pairing.LOCK_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert await door.approve("telegram", (await code_for(engine, "2")).lower())


@pytest.mark.slow
async def test_a_single_user_pairs_and_is_the_owner_until_revoked(setup, telegram, famulus, model):
    del setup.env["TELEGRAM_ALLOWED_USERS"], setup.env["TELEGRAM_HOME_CHANNEL"]
    async with gateway_here(setup) as gateway:
        code = (await ask(telegram, "a secret wish", user=7)).text.split()[-1]
        assert [(p["user_id"], p["state"]) for p in json.loads(famulus("pairing", "list", "--json").stdout)] == [
            ("7", "pending")
        ]
        assert "as the owner" in famulus("pairing", "approve", "telegram", code).stdout
        await shown(telegram, "You're in", 7)
        assert "You are the owner" in (await ask(telegram, "/whoami", user=7)).text
        assert "telegram:7" in famulus("send", "--list").stdout
        famulus("pairing", "revoke", "telegram", "7")
        await shown(telegram, "no longer the owner's", 7)
        assert "pairing code" in (await ask(telegram, "hello", user=7)).text
        stored = await gateway.engine.journal.db.read(lambda tx: tx.value("SELECT COUNT(*) FROM arrivals"))
    assert (stored, model.requests) == (1, [])


@pytest.mark.parametrize(
    ("behaviour", "answers"), [("ignore", []), ("decline", ["Sorry, this is a private assistant."])]
)
async def test_strangers_can_be_ignored_or_declined(setup, model, gateway, telegram, behaviour, answers):
    model.script("ok")
    await setup.apply(gateway.engine, unauthorized_dm_behavior=behaviour)
    for _ in range(2):
        telegram.say("hi", user=9)
    telegram.say("@famulus_bot hi", user=9, chat=GROUP)
    await ask(telegram, "hi")
    await settled(gateway)
    assert (telegram.texts(9), telegram.texts(GROUP)) == (answers, [])


async def test_bots_must_be_listed_and_cannot_loop(setup, model, gateway, telegram):
    model.always("ok")
    setup.env["GATEWAY_ALLOW_ALL_USERS"] = "true"
    await setup.apply(gateway.engine)
    telegram.say("hi", user=50, bot=True)
    for _ in range(15):
        telegram.say("again", user=3, bot=True)
    await ask(telegram, "hi")
    await settled(gateway)
    sql = "SELECT chat, COUNT(*) FROM arrivals GROUP BY chat"
    assert dict(await gateway.engine.journal.db.read(lambda tx: tx.rows(sql))) == {"1": 1, "3": 10}
