"""A server's form, put to the person one field at a time, since that works in every chat."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import mcp_types as types

from famulus.engine.context import ToolContext
from famulus.support.text import one_line

_DECLINE, _SKIP = "decline", "skip"
_TRIES = 3
_MOST_FIELDS = 30
_BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_TYPES = {"boolean": ("yes or no", bool), "integer": ("a whole number", int), "number": ("a number", int, float)}
_LIMITS: dict[type, tuple[str, str, str]] = {
    str: ("minLength", "maxLength", " characters"),
    list: ("minItems", "maxItems", " items"),
}

Schema = Mapping[str, Any]


class _Ended(Exception):
    def __init__(self, *, declined: bool) -> None:
        self.result = types.ElicitResult(action="decline" if declined else "cancel")


async def fill(ctx: ToolContext, server: str, params: types.ElicitRequestParams) -> types.ElicitResult:
    opening = f"The MCP server '{server}' asks: {one_line(params.message, 1500)}"
    try:
        if isinstance(params, types.ElicitRequestURLParams):
            await _confirm(ctx, f"{opening}\nOpen this address only if you trust it: {params.url}", "done")
            return types.ElicitResult(action="accept")
        fields, required = params.requested_schema.get("properties") or {}, params.requested_schema.get("required", ())
        if len(fields) > _MOST_FIELDS:
            raise _Ended(declined=True)
        if not fields:
            await _confirm(ctx, opening, "yes")
        values = {name: await _field(ctx, opening, name, field, name in required) for name, field in fields.items()}
    except _Ended as ended:
        return ended.result
    return types.ElicitResult(action="accept", content={k: value for k, value in values.items() if value is not None})


async def _confirm(ctx: ToolContext, question: str, consent: str) -> None:
    answer = await _ask(ctx, question, [consent, _DECLINE])
    if answer.lower() != consent and not _BOOLEANS.get(answer.lower()):
        raise _Ended(declined=True)


async def _ask(ctx: ToolContext, question: str, choices: list[str]) -> str:
    answer = await ctx.ask(question, choices)
    if answer is None or answer.strip().lower() == _DECLINE:
        raise _Ended(declined=answer is not None)
    return answer.strip()


async def _field(ctx: ToolContext, opening: str, name: str, field: Schema, required: bool) -> Any:
    default, options = field.get("default"), _options(field.get("items") or field)
    lines = [opening, one_line(": ".join(filter(None, (field.get("title") or name, field.get("description")))), 400)]
    if field.get("type") == "array":
        lines.append(f"Any of these, with commas between: {', '.join(options)}")
    choices = ["yes", "no"] if field.get("type") == "boolean" else [] if field.get("type") == "array" else list(options)
    skipping = "" if default is None and required else f"'{_SKIP}' for {'nothing' if default is None else default}, or "
    lines.append(f"(Say {skipping}'{_DECLINE}' to refuse.)")
    objection: list[str] = []
    for _ in range(_TRIES):
        answer = await _ask(ctx, "\n".join([*objection, *lines]), choices)
        if skipping and answer.lower() in ("", _SKIP) and answer not in options:
            return default
        value = _typed(answer, field)
        if not (wanted := _misfit(value, field)):
            return value
        objection = [f"It has to be {one_line(wanted, 200)}."]
    raise _Ended(declined=False)


def _options(field: Schema) -> dict[str, Any]:
    """Values by the titles that a person sees."""
    if titled := field.get("oneOf") or field.get("anyOf"):
        return {str(option.get("title", option["const"])): option["const"] for option in titled if "const" in option}
    values = field.get("enum", ())
    return dict(zip(map(str, field.get("enumNames") or values), values, strict=False))


def _typed(answer: str, field: Schema) -> Any:
    if field.get("type") == "array":
        return [_typed(part.strip(), field.get("items") or {}) for part in answer.split(",") if part.strip()]
    if field.get("type") == "boolean":
        return _BOOLEANS.get(answer.lower(), answer)
    if field.get("type") in ("integer", "number"):
        with suppress(ValueError):
            return int(answer)
        with suppress(ValueError):
            return number if math.isfinite(number := float(answer)) else answer
    return {title.lower(): value for title, value in _options(field).items()}.get(answer.lower(), answer)


def _misfit(value: Any, field: Schema) -> str:
    """What the value should have been, if it is not that."""
    kind, options = field.get("type"), _options(field)
    if options and value not in options.values():
        return f"one of {', '.join(options)}"
    if kind in _TYPES and type(value) not in _TYPES[kind][1:]:
        return str(_TYPES[kind][0])
    low, high, unit = _LIMITS.get(type(value), ("minimum", "maximum", ""))
    size = len(value) if unit else value
    if low in field and size < field[low]:
        return f"at least {field[low]}{unit}"
    if high in field and size > field[high]:
        return f"at most {field[high]}{unit}"
    misfits = (_misfit(item, field.get("items") or {}) for item in value) if isinstance(value, list) else ()
    return next(filter(None, misfits), "")
