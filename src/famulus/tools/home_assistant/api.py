"""Home Assistant's REST API."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, NotFound
from famulus.support.services import ServiceClient


class State(Struct, frozen=True):
    entity_id: str
    state: str
    attributes: dict[str, Any] = {}
    last_changed: str = ""

    @property
    def domain(self) -> str:
        return self.entity_id.partition(".")[0]

    @property
    def name(self) -> str:
        return str(self.attributes.get("friendly_name", ""))

    def __str__(self) -> str:
        unit = self.attributes.get("unit_of_measurement") or ""
        return f"{self.entity_id} ({self.name}): {self.state} {unit}".rstrip()


class Domain(Struct, frozen=True):
    domain: str
    services: dict[str, dict[str, Any]]


class Changes(Struct, frozen=True):
    changed_states: list[State]
    service_response: Any = None


def identifier(text: str, parts: int = 1) -> str:
    """It becomes part of a URL's path, so nothing else may get through."""
    if not re.fullmatch(r"\.".join(["[a-z0-9_]+"] * parts), name := text.strip().lower()):
        example = "an entity id, such as light.kitchen" if parts == 2 else "a name such as light or turn_on"
        raise BadInput(f"'{text[:80]}' is not {example}.")
    return name


class HomeAssistant:
    def __init__(self, config: Config) -> None:
        url, token = config.env.get("HASS_URL") or "http://homeassistant.local:8123", config.env["HASS_TOKEN"]
        headers = {"Authorization": f"Bearer {token}"}
        self._service = ServiceClient("Home Assistant", url, config.env, headers, "Check HASS_TOKEN.", seconds=60)

    async def states(self) -> list[State]:
        return await self._service.json(list[State], "GET", "/api/states")

    async def state(self, entity_id: str) -> State:
        try:
            return await self._service.json(State, "GET", f"/api/states/{identifier(entity_id, 2)}")
        except NotFound:
            raise NotFound(f"There is no entity {entity_id}. Find its id with ha_list_entities.") from None

    async def in_area(self, area: str) -> list[str]:
        body = {"template": "{{ area_entities(area) | tojson }}", "variables": {"area": area}}
        with suppress(FamulusError):  # only an administrator's token may render templates
            return await self._service.json(list[str], "POST", "/api/template", json=body)
        return []

    async def domains(self) -> list[Domain]:
        return await self._service.json(list[Domain], "GET", "/api/services")

    async def call(self, domain: str, service: str, data: dict[str, Any]) -> Changes:
        offered = next((each.services for each in await self.domains() if each.domain == domain), {})
        if service not in offered:
            raise NotFound(f"There is no service {domain}.{service}. See ha_list_services.")
        path = f"/api/services/{domain}/{service}"
        if "response" in offered[service]:
            return await self._service.json(Changes, "POST", f"{path}?return_response", json=data, acts=True)
        return Changes(await self._service.json(list[State], "POST", path, json=data, acts=True))


# Which service calls are everyday ones. All others ask first, so that a kind of device we never heard of does.


_EVERYDAY = """
    light.* fan.* climate.* humidifier.* media_player.* vacuum.* timer.* counter.* tts.* weather.get_*
    calendar.get_* calendar.create_event todo.get_items todo.add_item todo.update_item persistent_notification.*
    lock.lock alarm_control_panel.alarm_arm_away cover.close_* cover.stop_* valve.close_valve
    homeassistant.update_entity
""".split()  # noqa: SIM905
_BY_TARGET = ("switch.*", "cover.*", "input_*.*", "scene.turn_on", "homeassistant.turn_*", "homeassistant.toggle")
"""Everyday or not, depending on what they are aimed at."""
_PLAIN_DOMAINS = ("light", "fan", "climate", "humidifier", "media_player", "switch", "input_*")
_WINDOW_DRESSINGS = ("awning", "blind", "curtain", "shade", "shutter")
_SENSITIVE = re.compile(r"(?<![a-z])(door|gate|garage|(un)?lock|alarm|siren|camera|security|oven|stove)s?(?![a-z])")
_WIDER_TARGETS = {"area_id", "device_id", "floor_id", "label_id"}


def targets(data: dict[str, Any]) -> list[str]:
    named = data.get("entity_id") or []
    return [each.strip().lower() for each in (map(str, named) if isinstance(named, list) else str(named).split(","))]


def concern(action: str, data: dict[str, Any], states: dict[str, State]) -> str:
    """Why `domain.service` needs a person's word, or nothing."""
    if _matches(action, _EVERYDAY):
        return ""
    if not _matches(action, _BY_TARGET):
        return f"{action} may open the home, lower its security or set off other actions"
    if data.keys() & _WIDER_TARGETS or not targets(data):
        return "it does not name each device, and may reach a door or an alarm"
    for entity_id in targets(data):
        state = states.get(entity_id)
        members = targets(state.attributes) if state else []  # of a scene or a group
        if not members or not entity_id.startswith(("scene.", "group.")):
            members.append(entity_id)
        if doubtful := next((member for member in members if not _is_plain(states.get(member))), None):
            return f"{doubtful} may be a door, an alarm or the like"
    return ""


def _is_plain(state: State | None) -> bool:
    if not state:
        return False
    if state.domain == "cover":
        return state.attributes.get("device_class") in _WINDOW_DRESSINGS
    harmless_name = state.domain == "light" or not _SENSITIVE.search(f"{state.entity_id} {state.name}".lower())
    return harmless_name and _matches(state.domain, _PLAIN_DOMAINS)


def _matches(name: str, globs: list[str] | tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
