import pytest

from famulus import Input
from famulus.core.messages import ToolResult
from famulus.core.people import Principal
from famulus.tools.home_assistant.api import State, concern
from tests.fakes.chat import Call
from tests.fakes.media import KEY, FakeHomeAssistant
from tests.helpers import bodies, use


@pytest.fixture
def home(setup):
    with FakeHomeAssistant() as fake:
        setup.env |= {"HASS_URL": fake.origin, "HASS_TOKEN": KEY}
        yield fake


@pytest.mark.parametrize(
    ("action", "data", "asks"),
    [
        ("light.turn_on", {"area_id": "kitchen"}, False),
        ("lock.lock", {"entity_id": "lock.front"}, False),
        ("switch.turn_on", {"entity_id": "switch.kettle"}, False),
        ("cover.open_cover", {"entity_id": "cover.study"}, False),
        ("scene.turn_on", {"entity_id": "scene.dinner"}, False),
        ("lock.unlock", {"entity_id": "lock.front"}, True),
        ("alarm_control_panel.alarm_disarm", {}, True),
        ("shell_command.backup", {}, True),
        ("script.turn_on", {"entity_id": "script.a"}, True),
        ("switch.toggle", {"entity_id": "switch.kettle, switch.relay_2"}, True),
        ("cover.open_cover", {"entity_id": "all"}, True),
        ("cover.open_cover", {"entity_id": "cover.study", "area_id": "drive"}, True),
        ("homeassistant.turn_on", {"entity_id": ["cover.drive"]}, True),
        ("scene.turn_on", {"entity_id": "scene.arrival"}, True),
        ("scene.apply", {"entities": {"lock.front": "unlocked"}}, True),
    ],
)
def test_what_asks_first(action, data, asks):
    states = {id: State(id, "on", attributes) for id, attributes in FakeHomeAssistant.ENTITIES.items()}
    assert bool(concern(action, data, states)) == asks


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
    light = {"domain": "light", "service": "turn_on", "entity_id": "light.counter"}
    assert "Changed" in (await use(session, model, "ha_call_service", **light, data='{"flash": "long"}')).text
    assert home.calls == [("light", "turn_on", {"flash": "long", "entity_id": "light.counter"})]
    assert "Milk" in (await use(session, model, "ha_call_service", domain="todo", service="get_items")).text
    home.hang_up = True
    assert "outcome is unknown" in (await use(session, model, "ha_call_service", **light)).text


async def test_only_the_owner_can_have_a_door_unlocked(home, session, model):
    unlock = {"domain": "lock", "service": "unlock", "entity_id": "lock.front"}
    assert "needs the user's approval" in (await use(session, model, "ha_call_service", **unlock)).text
    model.script(Call("ha_call_service", unlock), "No.")
    await session.run(Input("Let me in", principal=Principal("telegram:2"), attended=True))
    assert "only the owner" in (await bodies(session, ToolResult))[-1].text and not home.calls
