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


_READING = ("weather.get_*", "calendar.get_*", "todo.get_items", "homeassistant.update_entity")
_SWITCHING = ("turn_on", "turn_off", "toggle")
_GUARDING = ("lock", "alarm_control_panel")
_WIDER_TARGETS = ("area_id", "device_id", "floor_id", "label_id")


def only_reads(domain: str, service: str) -> bool:
    return any(fnmatchcase(f"{domain}.{service}", glob) for glob in _READING)


def guards_the_home(domain: str) -> bool:
    return domain in _GUARDING


def targets(domain: str, service: str, data: dict[str, Any]) -> tuple[str, ...]:
    """What a lasting approval of this call covers. Nothing, if the call may act on more than it names."""
    entities = _listed(data.get("entity_id"))
    places = [f"{domain} in {key} {place}" for key in _WIDER_TARGETS for place in _listed(data.get(key))]
    is_general = domain == "homeassistant"
    if (is_general or domain in ("script", "scene", "automation")) and service not in _SWITCHING:
        return ()
    if "target" in data or (is_general and places):
        return ()
    for entity in entities:
        kind, dot, _ = entity.partition(".")
        if not dot or (kind != domain and not is_general) or (is_general and guards_the_home(kind)):
            return ()
    named = (*entities, *places)
    # Whoever may lock a door has not thereby been allowed to unlock it.
    return tuple(f"{target} {service}" for target in named) if guards_the_home(domain) else named


def _listed(value: object) -> list[str]:
    items = value if isinstance(value, list) else str(value or "").split(",")
    return [name for item in items if (name := str(item).strip().lower())]
