"""Reading and controlling a home through Home Assistant."""

import json
from functools import partial
from typing import TYPE_CHECKING, Any

from famulus.core.config import Config
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.tool import Arguments, Output, tool
from famulus.support.text import one_line

if TYPE_CHECKING:
    from famulus.tools.home_assistant.api import HomeAssistant


def register(registry: Registry) -> None:
    registry.add(ha_list_entities, ha_get_state, ha_list_services, ha_call_service)


def _missing(config: Config) -> str:
    return "" if config.env.get("HASS_TOKEN") else "Put HASS_URL and HASS_TOKEN (a long-lived access token) in .env."


def _home(ctx: ToolContext) -> "HomeAssistant":
    from famulus.tools.home_assistant.api import HomeAssistant

    return HomeAssistant(ctx.config)


_tool = partial(tool, "homeassistant", deferred=True, missing=_missing)


@_tool(effect="read")
async def ha_list_entities(ctx: ToolContext, domain: str = "", area: str = "") -> Output:
    """List the smart home's devices and sensors with their states. Narrow it by domain (light, climate, lock) or by
    area (kitchen)."""
    home = _home(ctx)
    there = await home.in_area(area) if area else []
    found = [
        str(state)
        for state in await home.states()
        if domain.lower() in ("", state.domain) and (state.entity_id in there or area.lower() in state.name.lower())
    ]
    return Output("\n".join(sorted(found)) or "Nothing matches. Try without domain or area.", untrusted=True)


@_tool(effect="read")
async def ha_get_state(ctx: ToolContext, entity_id: str) -> Output:
    """One smart home device's or sensor's state, with all its attributes."""
    state = await _home(ctx).state(entity_id)
    attributes = {name: value for name, value in state.attributes.items() if "token" not in f"{name} {value}"}
    return Output(f"{state}, since {state.last_changed}\n{json.dumps(attributes, ensure_ascii=False)}", untrusted=True)


@_tool(effect="read")
async def ha_list_services(ctx: ToolContext, domain: str = "") -> str:
    """List what the smart home can be told to do. With a domain, each service's fields too."""
    domains = await _home(ctx).domains()
    if not (chosen := next((each for each in domains if each.domain == domain.lower()), None)):
        return "\n".join(f"{each.domain}: {', '.join(each.services)}" for each in domains)
    return "\n".join(
        f"{name}({', '.join(_field_names(about))}) {one_line(about.get('description') or '', 200)}".rstrip()
        for name, about in chosen.services.items()
    )


def _field_names(about: dict[str, Any]) -> list[str]:
    """Fields may be grouped in sections, which are not part of a call."""
    return [inner for name, field in about.get("fields", {}).items() for inner in _field_names(field) or [name]]


def _request(arguments: Arguments) -> tuple[str, str, dict[str, Any]]:
    from famulus.tools.home_assistant.api import identifier

    target = {"entity_id": arguments["entity_id"]} if arguments["entity_id"] else {}
    return identifier(arguments["domain"]), identifier(arguments["service"]), (arguments["data"] or {}) | target


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    """No name tells a lamp from a door opener, so a person decides once for each entity."""
    from famulus.tools.home_assistant import api

    domain, service, data = _request(arguments)
    subject = f"Home Assistant: {domain}.{service} {json.dumps(data, ensure_ascii=False, sort_keys=True)}"
    if api.only_reads(domain, service):
        return Risk("read", subject, local=False)
    targets = api.targets(domain, service, data)
    if not ctx.principal.has_owner_rights and (api.guards_the_home(domain) or not targets):
        # Or they could approve it themselves.
        return Risk("forbidden", subject, "only the owner may ask for locks, alarms or unnamed devices", local=False)
    names = {state.entity_id: state.name for state in await _home(ctx).states()}
    shown = ", ".join(
        f"{target} ({one_line(names[target], 60)})" if names.get(target) else target for target in targets
    )
    reason = f"it acts on {shown}" if targets else "it does not name each device that it acts on"
    return Risk("destructive", subject, reason, "what then happens in the home", local=False, targets=targets)


@_tool(assess=_assess)
async def ha_call_service(
    ctx: ToolContext, domain: str, service: str, entity_id: str = "", data: dict[str, Any] | None = None
) -> Output:
    """Control the smart home: turn lights on or off, set heating, lock a door. For example domain light, service
    turn_on, data {"brightness_pct": 40}."""
    changes = await _home(ctx).call(
        *_request({"domain": domain, "service": service, "entity_id": entity_id, "data": data})
    )
    lines = [f"Changed: {state}" for state in changes.changed_states]
    if changes.service_response:
        lines.append(json.dumps(changes.service_response, ensure_ascii=False))
    return Output(
        "\n".join(lines) or "Accepted, but no state has changed yet. Check with ha_get_state.", untrusted=bool(lines)
    )
