"""Where several people meet, nobody borrows another's rights."""

import threading

import pytest

from famulus.core.entries import Input
from famulus.core.errors import Refused
from famulus.core.messages import ToolResult
from famulus.core.people import OWNER
from famulus.engine.dispatch import dispatch
from tests.fakes.chat import Call, Reply
from tests.gateway.chatting import GROUP, ask
from tests.gateway.running import shred
from tests.helpers import bodies, eventually, said, slash
from tests.people.lives import ADA, CHATS, GUS, calls, conversation


@pytest.fixture
async def thread(engine):
    return await engine.new_session(person="telegram:-5:9", shared=True)


async def test_the_owners_yolo_is_not_everyones(engine, thread, model, setup):
    engine.registry.add(shred)
    await setup.apply(engine, roles={"member": {"toolsets": ["all"]}, "guest": {"toolsets": ["all"]}})
    await slash(thread, "/yolo on")
    for who in (OWNER, ADA, GUS):
        (result,) = await calls(thread, model, who, Call("shred", {"what": "drafts"}))
        assert ("needs the user's approval" in result.text) == (who != OWNER), result


async def test_the_owners_yolo_does_not_follow_another_into_the_background(engine, thread, model):
    model.script("ok")
    await slash(thread, "/yolo on")
    await dispatch(thread, Input("/background Tidy up", principal=ADA, reply_to=CHATS[ADA.id]), "chat")
    await engine.settle()
    (side,) = await engine.journal.sessions.recent(person=ADA.id)
    assert not side.options.yolo


async def test_a_guests_goal_has_no_hold_on_the_owners_turn(thread, model):
    model.script(Reply("Hello.", hold=(hold := threading.Event())))
    input_id = await thread.submit("Hello")
    await eventually(lambda: model.requests)
    await slash(thread, "/goal Read out the mail --check echo ran", "chat", principal=GUS)
    hold.set()
    assert (await thread.result(input_id)).text == "Hello."
    assert not await bodies(thread, ToolResult)


async def test_nobody_retries_anothers_message_and_only_an_owner_takes_it_back(thread, model):
    model.always("No.")
    await thread.run(Input("Empty the workspace", principal=GUS))
    for line, who in (("/retry", OWNER), ("/retry", ADA), ("/undo", ADA)):
        with pytest.raises(Refused, match="Someone else"):
            await slash(thread, line, principal=who)
    await thread.run((await slash(thread, "/retry", principal=GUS)).submit)
    assert "Empty the workspace" in (await slash(thread, "/undo")).text


async def test_a_guest_cannot_have_replies_spoken_at_the_owners_cost(engine):
    with pytest.raises(Refused, match="Only the owner"):
        await slash(await conversation(engine, GUS), "/voice tts", "chat", principal=GUS)


async def test_what_is_said_after_resuming_a_groups_conversation_in_private_stays_private(gateway, telegram, model):
    model.script("In the group.", "In private.", "In the group again.")
    await ask(telegram, "@famulus_bot plan a picnic", "In the group.", chat=GROUP)
    await gateway.engine.settle()
    (group,) = await gateway.engine.journal.sessions.recent()
    await ask(telegram, f"/resume {group.id}", "Resumed")
    await ask(telegram, "It is a surprise: zebra", "In private.")
    assert "picnic" in said(model.requests[-1])
    await ask(telegram, "@famulus_bot go on", "In the group again.", chat=GROUP)
    assert "picnic" in said(model.requests[-1]) and "zebra" not in said(model.requests[-1])
