import json

import pytest

from famulus.core.entries import Input, Question
from famulus.core.errors import Refused
from famulus.core.people import OWNER
from famulus.engine import toolsets
from famulus.engine.tool import tool
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.journal.ledger import Scope
from famulus.safety.people import People, Person
from tests.fakes.chat import Call, Reply
from tests.gateway.chatting import GROUP, ask
from tests.gateway.running import shred
from tests.helpers import next_event, said, slash
from tests.people.lives import ADA, BO, GUS, calls, conversation


@tool("mcp-mail", effect="read")
async def inbox(ctx) -> str:
    """Reads the owner's mail."""
    return "private"


def listed(request):
    return {each["function"]["name"] for each in request["tools"]}


async def test_a_role_sets_the_tools_and_the_owners_services_must_be_named(engine, model, setup):
    engine.registry.add(inbox)
    await setup.apply(engine, roles={"owner_in_groups": ["inbox"]})
    thread = await engine.new_session(person="telegram:-5:9", shared=True)
    for who, has in ((GUS, set()), (ADA, {"terminal"}), (OWNER, {"terminal", "inbox"})):
        (result,) = await calls(thread, model, who, Call("inbox", {}))
        assert listed(model.requests[-1]) & {"terminal", "inbox"} == has
        assert (result.text == "private") == ("inbox" in has)
    await setup.apply(engine, roles={"guest": {"toolsets": ["mcp"]}})
    assert set(await toolsets.available(thread, "guest")) == {"inbox"}
    assert not engine.config.settings.roles.guest.approve


async def test_a_guest_cannot_schedule_or_load_skills_by_command(engine):
    session = await conversation(engine, GUS)
    for line in ('/cron add "1h" Hello', "/debugging", "/skills"):
        with pytest.raises(Refused):
            await slash(session, line, "chat", principal=GUS)


@pytest.mark.parametrize(("approve", "asked_of"), [(True, "ada"), (False, "owner")])
async def test_a_role_sets_who_approves(engine, model, setup, approve, asked_of):
    engine.registry.add(shred)
    await setup.apply(engine, roles={"member": {"approve": approve}})
    session = await conversation(engine, ADA)
    model.script(Call("shred", {"what": "drafts"}))
    feed = session.events()
    await session.submit(Input("Go.", principal=ADA, attended=True))
    assert (await next_event(feed, Question)).asked_of == asked_of
    await session.cancel()


async def test_a_role_sets_what_may_be_changed(engine, setup):
    own, thread = await conversation(engine, ADA), await engine.new_session(person="telegram:-5:9", shared=True)
    with pytest.raises(Refused):
        await slash(own, "/yolo on", principal=ADA)
    await setup.apply(engine, roles={"member": {"may_change": ["yolo"]}})
    await slash(own, "/yolo on", principal=ADA)
    assert own.info.options.yolo
    for session, line in ((thread, "/yolo on"), (own, "/model x"), (own, "/config")):
        with pytest.raises(Refused):
            await slash(session, line, principal=ADA)


async def test_each_person_has_their_own_limit_and_pays_in_a_thread_too(engine, model):
    await People(engine.journal).add(Person("bo", day=20))
    model.respond = lambda _: Reply("ok", usage=(6_000_000, 0, 0))
    for who, second in ((ADA, "limit"), (BO, "done"), (OWNER, "done")):
        thread = await engine.new_session(person="telegram:-5:9", shared=True)
        await thread.run(Input("One", principal=who))
        end = await (own := await conversation(engine, who)).run(Input("Two", principal=who))
        assert end.status == second
        if who == ADA:
            assert "limit for ada today is $5.00" in end.text
            assert "$6.00 of $5.00" in (await slash(own, "/usage", principal=ADA)).text
    assert (await engine.journal.ledger.total(Scope(person="bo"))).cost == pytest.approx(12)


async def test_a_job_runs_in_its_persons_workspace_with_todays_role_and_not_once_they_are_removed(engine, model):
    model.script("ok", "ok")
    people, jobs = People(engine.journal), Jobs(engine, ADA)
    await people.add(Person("ada"))
    job = await jobs.create("every 1h", prompt="Report")

    async def run():
        return await engine.shared(Scheduler).see_through((await jobs.run_now(job.id)).id)

    await run()
    assert "people/ada/workspace" in said(model.requests[-1], "system")
    await people.change("ada", role="guest")
    await run()
    assert "terminal" not in listed(model.requests[-1])
    await people.remove("ada")
    assert "no longer has access" in (await run()).error


async def test_a_linked_account_gets_in_as_its_person_and_a_second_owner_has_their_own_data(
    gateway, telegram, model, setup
):
    model.always("ok")
    people = People(gateway.engine.journal)
    await people.add(Person("ada"), "telegram:7", "telegram:8")
    await people.add(Person("root", role="owner"), "telegram:9")
    (setup.home / "memories").mkdir()
    (setup.home / "memories/USER.md").write_text("PRIVATE")
    model.script(Call("memory", {"action": "add", "content": "Likes zebras."}), "Saved")
    await ask(telegram, "Remember", "Saved", user=7)
    await ask(telegram, "Hello", "ok", user=8)
    assert "zebras" in said(model.requests[-1], "system")
    await ask(telegram, "/whoami", "an owner: root", user=9)
    await ask(telegram, "Hello", "ok", user=9)
    await ask(telegram, "/learned", "someone else's", user=9)
    assert "PRIVATE" not in json.dumps(model.requests)
    assert not await gateway.engine.journal.records("owner_chats", dict).all()


@pytest.mark.parametrize("allowed", ["1", "1,2"])
async def test_a_thread_is_never_the_owners(gateway, model, telegram, setup, allowed):
    model.script("ok")
    setup.env["TELEGRAM_ALLOWED_USERS"] = allowed
    await setup.apply(gateway.engine)
    await ask(telegram, "@famulus_bot hello", "ok", chat=GROUP, topic=5)
    (info,) = await gateway.engine.journal.sessions.recent()
    assert (info.person, info.shared) == (f"telegram:{GROUP}:5", True)
