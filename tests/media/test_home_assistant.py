import pytest

from famulus import Input
from famulus.core.messages import ToolResult
from famulus.core.people import Principal
from famulus.tools.home_assistant.api import targets
from tests.fakes.chat import Call
from tests.fakes.media import KEY, FakeHomeAssistant
from tests.helpers import bodies, eventually, use


@pytest.fixture
def home(setup):
    with FakeHomeAssistant() as fake:
        setup.env |= {"HASS_URL": fake.origin, "HASS_TOKEN": KEY}
        yield fake


@pytest.mark.parametrize(
    ("action", "data", "covered"),
    [
        ("switch.toggle", {"entity_id": "switch.kettle, Switch.relay_2"}, ("switch.kettle", "switch.relay_2")),
        ("homeassistant.turn_on", {"entity_id": ["cover.drive"]}, ("cover.drive",)),
        ("light.turn_on", {"area_id": "kitchen"}, ("light in area_id kitchen",)),
        ("lock.lock", {"entity_id": "lock.front"}, ("lock.front lock",)),
        ("homeassistant.turn_off", {"entity_id": "lock.front"}, ()),
        ("homeassistant.turn_on", {"area_id": "kitchen"}, ()),
        ("cover.open_cover", {"entity_id": "all"}, ()),
        ("shell_command.backup", {"entity_id": "light.counter"}, ()),
        ("script.open_door", {"entity_id": "script.bedtime"}, ()),
        ("scene.apply", {"entity_id": "scene.dinner", "entities": {"lock.front": "unlocked"}}, ()),
    ],
)
def test_what_a_lasting_approval_covers(action, data, covered):
    assert targets(*action.split("."), data) == covered


async def test_acting_asks_once_for_each_entity_whatever_it_is_called(home, session, model):
    def switch(service, entity):
        return {"domain": "switch", "service": service, "entity_id": entity}

    model.script(Call("ha_call_service", switch("turn_on", "switch.kettle")), "On.")
    input_id = await session.submit(Input("Tea, please", attended=True))
    question = await eventually(session.open_question)
    assert "switch.kettle (Kettle)" in question.text and not home.calls
    await session.answer(question.id, "always")
    await session.result(input_id)
    assert not (await use(session, model, "ha_call_service", **switch("turn_off", "switch.kettle"))).is_error
    for entities in ("switch.relay_2", "switch.kettle,switch.relay_2"):
        refused = await use(session, model, "ha_call_service", **switch("turn_on", entities))
        assert "needs the user's approval" in refused.text
    assert len(home.calls) == 2


async def test_members_get_it_only_by_name(home, engine, setup):
    theirs = await engine.new_session(person="telegram:2")
    assert "ha_get_state" not in await theirs.tools()
    await setup.apply(engine, roles={"member": {"toolsets": ["homeassistant"]}})
    assert "ha_get_state" in await theirs.tools()


async def test_reading(home, session, model):
    assert (await use(session, model, "ha_list_entities", area="kitchen")).text.endswith(
        "]\nlight.counter (Counter): on"
    )
    assert '"brightness": 100' in (await use(session, model, "ha_get_state", entity_id="light.counter")).text
    assert "abc123" not in (await use(session, model, "ha_get_state", entity_id="camera.porch")).text
    assert "ha_list_entities" in (await use(session, model, "ha_get_state", entity_id="light.attic")).text
    assert "not an entity id" in (await use(session, model, "ha_get_state", entity_id="../config")).text
    assert (await use(session, model, "ha_list_services", domain="light")).text == "turn_on(transition, flash)"


async def test_acting(home, session, model):
    await session.configure(yolo=True)
    light = {"domain": "light", "service": "turn_on", "entity_id": "light.counter"}
    assert "Changed" in (await use(session, model, "ha_call_service", **light, data='{"flash": "long"}')).text
    assert home.calls == [("light", "turn_on", {"flash": "long", "entity_id": "light.counter"})]
    assert "Milk" in (await use(session, model, "ha_call_service", domain="todo", service="get_items")).text
    home.hang_up = True
    assert "outcome is unknown" in (await use(session, model, "ha_call_service", **light)).text


async def test_only_the_owner_can_have_a_door_unlocked(home, session, model, setup):
    await setup.apply(session.engine, roles={"member": {"toolsets": ["homeassistant"]}})
    unlock = {"domain": "lock", "service": "unlock", "entity_id": "lock.front"}
    assert "needs the user's approval" in (await use(session, model, "ha_call_service", **unlock)).text
    model.script(Call("ha_call_service", unlock), "No.")
    await session.run(Input("Let me in", principal=Principal("telegram:2"), attended=True))
    assert "only the owner" in (await bodies(session, ToolResult))[-1].text and not home.calls
