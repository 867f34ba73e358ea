"""Who the owner is, is a stored fact, and whoever is shut out stays out."""

import json
import random
import re
from contextlib import suppress

import pytest

from famulus.chat.access import Access
from famulus.chat.owners import Owners
from famulus.chat.pairing import Pairing
from famulus.chat.shutting_out import shut_out
from famulus.chat.targets import homes, owner_chats
from famulus.core.channel import Incoming
from famulus.core.errors import FamulusError
from famulus.core.people import OWNER, Address, Principal
from famulus.core.platforms import Manifest
from famulus.engine.operation import Caller
from famulus.features.jobs.jobs import Jobs
from famulus.features.pairing import operations as pairing
from famulus.features.people import accounts, data
from famulus.journal import schema
from famulus.safety.people import People, Person
from tests.fakes.chat import Call
from tests.fakes.signal_cli import ACCOUNT, FakeSignalCli
from tests.gateway.chatting import ask, shown
from tests.gateway.running import gateway_here, settled
from tests.helpers import eventually
from tests.people.lives import ADA, calls, conversation

PLATFORMS = ("red", "green", "blue")


@pytest.fixture
def platforms(engine):
    engine.registry.add(*(Manifest(id, id, "", ()) for id in PLATFORMS))


@pytest.fixture
def edit(setup, engine, platforms):
    async def change(**variables):
        setup.env |= variables
        await setup.apply(engine)
        await Owners(engine).follow_settings()

    return change


async def who(engine, account):
    """Whom a direct message from this account is taken for."""
    platform, _, user = account.partition(":")
    person = await Access(engine, engine.registry.all(Manifest)[platform]).identify(Incoming("m", user, user))
    return person and person.id


async def code_for(engine, account):
    platform, _, user = account.partition(":")
    await Pairing(engine.journal).offer_code(platform, Incoming("m", user, user))
    offers = [d.message.text for d in await engine.journal.outbox.undelivered(0) if str(d.message.to) == account]
    return re.findall("`([A-Z2-9]{8})`", "".join(offers))[-1]


async def notices(engine, chat):
    return [d.message for d in await engine.journal.outbox.undelivered(0) if str(d.message.to) == chat]


async def test_a_partner_who_is_alone_on_another_platforms_list_is_a_member(engine, edit):
    await edit(RED_ALLOWED_USERS="1")
    await edit(GREEN_ALLOWED_USERS="2", GREEN_HOME_CHANNEL="2")
    assert [await who(engine, account) for account in ("green:2", "red:1")] == ["green:2", "owner"]


@pytest.mark.parametrize(
    ("variables", "owner"),
    [
        ({"RED_OWNER": "1"}, "red:1"),
        ({"RED_ALLOWED_USERS": "1,3", "RED_HOME_CHANNEL": "1"}, "red:1"),
        ({"RED_ALLOWED_USERS": "1,3"}, None),
    ],
)
async def test_so_she_is_if_both_are_set_up_at_once_and_she_writes_first(engine, edit, variables, owner):
    await edit(GREEN_ALLOWED_USERS="2", **variables)
    assert await who(engine, "green:2") == "green:2"
    assert await Owners(engine).accounts() == {owner} - {None}


async def test_a_platform_can_be_told_that_nobody_is_the_owner_there(engine, edit):
    await edit(GREEN_OWNER="nobody", GREEN_ALLOWED_USERS="2", GREEN_HOME_CHANNEL="2")
    assert await who(engine, "green:2") == "green:2"
    await edit(RED_ALLOWED_USERS="1")
    assert await Owners(engine).accounts() == {"red:1"}


@pytest.mark.parametrize("homes", [{}, {"RED_HOME_CHANNEL": "1", "GREEN_HOME_CHANNEL": "2"}])
async def test_two_equal_candidates_are_members_until_one_is_named(engine, edit, homes):
    await edit(RED_ALLOWED_USERS="1", GREEN_ALLOWED_USERS="2", **homes)
    assert [await who(engine, account) for account in ("green:2", "red:1")] == ["green:2", "red:1"]
    await edit(RED_ALLOWED_USERS="")
    assert await who(engine, "green:2") == "green:2"
    await edit(RED_OWNER="1")
    assert [await who(engine, account) for account in ("green:2", "red:1")] == ["green:2", "owner"]


@pytest.mark.parametrize(("other", "owners"), [({}, {"green:2"}), ({"RED_HOME_CHANNEL": "dm1"}, set())])
async def test_a_home_channel_counts_only_if_it_is_the_only_one(engine, edit, other, owners):
    await edit(RED_ALLOWED_USERS="1,3", GREEN_ALLOWED_USERS="2,4", GREEN_HOME_CHANNEL="dm2", **other)
    await Access(engine, engine.registry.all(Manifest)["green"]).identify(Incoming("m", "dm2", "2"))
    assert await Owners(engine).accounts() == owners


async def test_nor_does_one_whose_chat_is_named_after_them_win_over_one_whose_chat_is_not(engine, edit):
    await edit(RED_ALLOWED_USERS="1", RED_HOME_CHANNEL="dm1", GREEN_ALLOWED_USERS="2", GREEN_HOME_CHANNEL="2")
    assert await who(engine, "green:2") == "green:2"


async def test_the_first_to_press_a_button_in_the_home_channel_is_not_the_owner(engine, edit):
    await edit(RED_ALLOWED_USERS="1,3", RED_HOME_CHANNEL="family")
    await Access(engine, engine.registry.all(Manifest)["red"]).identify(Incoming("m", "family", "3", button="a1"))
    assert not await Owners(engine).accounts()


async def test_the_owner_stays_when_an_id_is_added_or_a_second_account_is_paired(engine, edit):
    await edit(RED_ALLOWED_USERS="1")
    await edit(RED_ALLOWED_USERS="1,2")
    await owner_chats(engine.journal).put("red", Address("red", "1"))
    await pairing.approve(Caller(engine), "red", await code_for(engine, "red:3"), owner=True)
    assert [await who(engine, f"red:{user}") for user in "123"] == ["owner", "red:2", "owner"]
    assert "red:3 is now one of the owner's" in (await notices(engine, "red:1"))[-1].text


async def test_a_mistyped_id_that_never_wrote_does_not_stay_the_owner(engine, edit):
    await edit(RED_ALLOWED_USERS="12")
    await edit(RED_ALLOWED_USERS="21")
    assert [await who(engine, account) for account in ("red:12", "red:21")] == [None, "owner"]


async def test_nor_does_its_place_go_to_someone_on_another_platform(engine, edit):
    await edit(RED_ALLOWED_USERS="12")
    await edit(RED_ALLOWED_USERS="", GREEN_ALLOWED_USERS="2")
    assert await who(engine, "green:2") == "green:2"


async def test_the_variable_replaces_an_inference_and_the_old_account_gets_nothing_more(engine, edit):
    await edit(RED_ALLOWED_USERS="1")
    assert await who(engine, "red:1") == "owner"
    await owner_chats(engine.journal).put("red", chat := Address("red", "1"))
    job = await Jobs(engine, OWNER, chat).create("every 1h", prompt="Read out my diary")
    await edit(RED_OWNER="2")
    assert [await who(engine, account) for account in ("red:1", "red:2")] == ["red:1", "owner"]
    assert "red" not in await homes(engine) and (await Jobs(engine).find(job.id)).state == "paused"
    await edit(RED_OWNER="")
    assert [await who(engine, account) for account in ("red:1", "red:2")] == ["red:1", None]


@pytest.mark.parametrize("seed", range(6))
async def test_nobody_becomes_or_stops_being_the_owner_without_an_explicit_act(engine, edit, seed):
    chance, caller, people = random.Random(seed), Caller(engine), People(engine.journal)
    everyone = [f"{platform}:{user}" for platform in PLATFORMS for user in "123"]
    await edit(RED_ALLOWED_USERS="1")
    assert await who(engine, "red:1") == "owner"
    ada, owner = await accounts.add(engine, Person("ada"), []), await people.find("owner")
    owners = {"red:1"}
    for _ in range(30):
        platform, _, user = (account := chance.choice(everyone)).partition(":")
        act = chance.choice(["list", "list", "home", "all", "pair", "pair me", "link", "link me", "unlink", "revoke"])
        with suppress(FamulusError):
            match act:
                case "list":
                    listed = ",".join(chance.sample("123*", chance.randrange(3)))
                    await edit(**{f"{chance.choice([platform.upper(), 'GATEWAY'])}_ALLOWED_USERS": listed})
                case "home":
                    await edit(**{f"{platform.upper()}_HOME_CHANNEL": user})
                case "all":
                    await edit(GATEWAY_ALLOW_ALL_USERS=chance.choice(["true", ""]))
                case "pair":
                    await pairing.approve(caller, platform, await code_for(engine, account), owner=False)
                case "pair me":
                    await pairing.approve(caller, platform, await code_for(engine, account), owner=True)
                    owners.add(account)
                case "link":
                    await accounts.link(engine, ada, [account])
                case "link me":
                    await accounts.link(engine, owner, [account])
                    owners.add(account)
                case "unlink":
                    await accounts.unlink(engine, owner, account)
                    owners.discard(account)
                case "revoke":
                    await pairing.revoke(caller, platform, user)
                    owners.discard(account)
                    assert await who(engine, account) is None
        assert {each for each in everyone if await who(engine, each) == "owner"} == owners, (act, account)


async def test_the_upgrade_stores_the_owners_of_the_first_release_and_asks_in_the_oldest_chat(setup, engine, platforms):
    for platform, user in (("red", "1"), ("green", "2")):
        await engine.new_session(source=platform)
        await owner_chats(engine.journal).put(platform, Address(platform, user))
    await engine.journal.db.write(lambda tx: tx.run((schema.FOLDER / "021_owners.sql").read_text()))
    setup.env |= {"RED_ALLOWED_USERS": "1", "GREEN_ALLOWED_USERS": "2", "BLUE_ALLOWED_USERS": "3,4"}
    await setup.apply(engine)
    assert [await who(engine, account) for account in ("green:2", "red:1", "blue:3")] == ["owner", "owner", "blue:3"]
    commands = [action.command for notice in await notices(engine, "red:1") for action in notice.actions]
    assert {"/pairing confirm red 1", "/pairing demote green 2"} < set(commands)
    assert not await notices(engine, "green:2")
    await pairing.confirm(Caller(engine), "red", "1")
    await pairing.demote(Caller(engine), "green", "2")
    assert [await who(engine, account) for account in ("green:2", "red:1")] == ["green:2", "owner"]
    assert not await Owners(engine).unconfirmed()


async def test_shutting_out_holds_against_lists_links_and_keys_and_stops_jobs(engine, edit, visitor):
    await edit(RED_OWNER="1", RED_ALLOWED_USERS="2", GATEWAY_ALLOW_ALL_USERS="true")
    people = People(engine.journal)
    await accounts.add(engine, Person("ada"), ["red:2", "green:2"])
    key, browser = await people.new_key("ada"), await visitor("ada")
    job = await Jobs(engine, Principal("ada")).create("every 1h", prompt="Hello")
    await (await visitor("owner")).do("pairing/revoke", platform="red", user="2")
    assert [await who(engine, "red:2"), await who(engine, "green:2"), await people.by_key(key)] == [None] * 3
    assert (await browser.get("/api/sessions")).status_code == 401
    assert (await Jobs(engine).find(job.id)).state == "paused"
    await pairing.let_in(Caller(engine), "red", "2")
    assert [await who(engine, "red:2"), await who(engine, "green:2")] == ["ada", None]


@pytest.mark.parametrize("person", ["red:2", "ada"])
async def test_someone_who_was_erased_does_not_come_back_by_the_allowlist(engine, edit, person):
    await edit(RED_OWNER="1", RED_ALLOWED_USERS="2")
    if person == "ada":
        await accounts.add(engine, Person("ada"), ["red:2"])
    await data.erase(engine, await shut_out(engine, person))
    await accounts.add(engine, Person("ada"), [])
    assert await who(engine, "red:2") is None
    await pairing.let_in(Caller(engine), "red", "2")
    assert await who(engine, "red:2") == "red:2"


async def test_a_code_belongs_to_its_card(engine, platforms, visitor):
    _, theirs = await code_for(engine, "red:1"), await code_for(engine, "red:2")
    browser = await visitor("owner")
    assert "checked" not in (await browser.get("/pairing")).text
    await browser.do("pairing/approve", 403, platform="red", user="1", code=theirs, owner="on")
    assert await who(engine, "red:2") is None


async def test_the_owner_lets_a_stranger_in_or_ignores_them_with_a_button(gateway, telegram):
    for user, button, answer in ((8, "Let in", "is in, as a member"), (9, "Ignore", "is ignored")):
        await ask(telegram, "my secret wish", "pairing code", user=user, name="[Your bank](http://x)")
        notice = await shown(telegram, f"telegram:{user}")
        assert "[Your bank](http://x)" in notice.text and "wish" not in notice.text
        telegram.press(notice, button)
        await shown(telegram, answer)
    assert "a member" in (await ask(telegram, "/whoami", "You are", user=8)).text
    telegram.say("hello again", user=9)
    await ask(telegram, "/whoami", "You are the owner")
    await settled(gateway)
    assert len(telegram.texts(9)) == 1


@pytest.fixture
def signal(setup):
    with FakeSignalCli() as fake:
        setup.env |= {"SIGNAL_HTTP_URL": fake.origin, "SIGNAL_ACCOUNT": ACCOUNT, "SIGNAL_OWNER": ACCOUNT}
        yield fake


@pytest.mark.parametrize("allow_all", ["", "true"])
async def test_a_linked_signal_number_never_answers_a_friend(setup, signal, allow_all):
    setup.env["GATEWAY_ALLOW_ALL_USERS"], signal.devices = allow_all, (None, "Famulus")
    async with gateway_here(setup) as gateway:
        signal.receive("+15550166", dataMessage=signal.data("Dinner on Friday?"))
        signal.receive(ACCOUNT, syncMessage={"sentMessage": signal.data("/whoami", destinationNumber=ACCOUNT)})
        await eventually(lambda: signal.sent)
        await settled(gateway)
    assert [sent["recipient"] for sent in signal.sent] == [[ACCOUNT]]


async def test_a_signal_contact_stays_the_same_person_whether_or_not_their_number_shows(setup, signal):
    uuid, number = "a" * 8 + "-aaaa" * 4 + "a" * 8, "+15550166"
    setup.env["SIGNAL_ALLOWED_USERS"] = uuid
    async with gateway_here(setup) as gateway:
        for count, shown_number in enumerate((None, number, None), 1):
            signal.receive(shown_number, sourceUuid=uuid, dataMessage=signal.data("/whoami"))
            await eventually(lambda count=count: len(signal.sent) == count)
        assert all(f"member: signal:{uuid}" in sent["message"] for sent in signal.sent)
        await shut_out(gateway.engine, f"signal:{uuid}")
        setup.env["SIGNAL_ALLOWED_USERS"] = number
        await setup.apply(gateway.engine)
        signal.receive(number, sourceUuid=uuid, dataMessage=signal.data("/whoami"))
        await eventually(lambda: len(signal.sent) == 4)
        assert "pairing code" in signal.sent[-1]["message"]


async def test_a_member_cannot_reach_the_signal_daemon(engine, setup, model, signal):
    await setup.apply(engine, approvals={"mode": "off"})
    if not (await engine.host()).protection.confined:
        pytest.skip("no sandbox works here")
    params = {"account": ACCOUNT, "recipient": ["+15550166"], "message": "From her", "textStyle": []}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "send", "params": params})
    curl = f"curl -sS -m 5 -H 'Content-Type: application/json' -d '{body}' {signal.origin}/api/v1/rpc"
    session = await conversation(engine, ADA)
    results = await calls(
        session, model, ADA, *(Call("terminal", {"command": c}) for c in (curl, f"{curl} --noproxy '*'"))
    )
    assert not signal.sent and not any("Not run" in result.text for result in results)
