"""`config.yaml` and `.env`. A secret can be set, replaced or removed, but is never sent to the browser."""

import asyncio
from collections.abc import Iterator
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec import Struct

from famulus.config import set_secret, unset_secret
from famulus.config.schema import alternatives, bare, describe, field_notes, is_section, keys_of, resolve_key
from famulus.config.viewing import HIDDEN, is_secret_name, settings_data
from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.settings import Settings
from famulus.engine.operation import Result
from famulus.features.settings import operations
from famulus.features.settings.edits import editable
from famulus.journal.database import to_json
from famulus.safety.redaction import Redactor
from famulus.ui.dashboard.web import Call, Data, Done, Routes

_SHORTEST_HIDDEN = 6
routes = Routes()


class Row(Struct, frozen=True):
    key: str
    value: str
    note: str
    takes: str
    choices: list[str]
    changed: bool
    secret: bool
    compound: bool = False
    """It is a whole section or list of the file."""


@routes.page("/settings", "settings.html", "settings")
async def settings(call: Call) -> Data:
    config, words = call.engine.config, call.text("q").casefold().split()
    shown, changed = settings_data(config), settings_data(config, everything=False)
    rows = list(_rows(Settings, "", shown, changed))
    sections = list(dict.fromkeys(map(_section, rows)))
    if words:
        rows = [row for row in rows if all(word in f"{row.key} {row.note}".casefold() for word in words)]
    else:
        rows = [row for row in rows if (_section(row) == call.text("section") if call.text("section") else row.changed)]
    return {
        "query": call.text("q"),
        "section": call.text("section"),
        "sections": sections,
        "rows": [_for_editing(row, config, call.engine.redactor) for row in rows],
        "secrets": sorted(config.private),
        "warnings": config.warnings,
    }


@routes.action("settings")
async def change(call: Call) -> Done:
    key, text = call.text("key"), call.text("value").strip()
    if call.text("reset"):
        return _saved(call, await operations.unset(call.caller, key))
    if not text and is_secret_name(resolve_key(key)[0][-1]):
        raise BadInput(call.language("Write something first."))
    try:
        return _saved(call, await operations.set_(call.caller, key, text))
    except BadInput as error:
        raise BadInput(call.language(str(error))) from error


@routes.action("secrets")
async def change_secret(call: Call) -> Done:
    home, name, value = call.engine.config.home, call.text("name").strip(), call.text("value").strip()
    if call.text("remove"):
        await asyncio.to_thread(unset_secret, home, name)
    elif value:
        await asyncio.to_thread(set_secret, home, name, value)
    else:
        raise BadInput(call.language("Write something first."))
    await call.site.follow_config()
    return Done(call.language("Saved."))


def _saved(call: Call, result: Result) -> Done:
    return Done(call.engine.redactor.redact("\n".join((call.language("Saved."), *result.warnings))))


def _rows(section: type[Struct], prefix: str, values: Data, changed: Data) -> Iterator[Row]:
    for name, field in keys_of(section).items():
        kinds, value = [kind for kind in alternatives(field.type) if kind is not NoneType], values.get(name)
        if (inner := next(filter(is_section, kinds), None)) and isinstance(value, dict):
            yield from _rows(inner, f"{prefix}{name}.", value, changed.get(name) or {})
        else:
            text = value if isinstance(value, str) else "" if value is None else to_json(value)
            secret = kinds == [str] and is_secret_name(name) and text in ("", HIDDEN)
            note = " ".join(field_notes(section).get(field.name, "").split())
            yield Row(
                prefix + name, text, note, describe(field.type), _choices(kinds), changed.get(name) is not None, secret
            )


def _choices(kinds: list[Any]) -> list[str]:
    if kinds == [bool]:
        return ["true", "false"]
    return [*map(str, get_args(kinds[0]))] if len(kinds) == 1 and get_origin(bare(kinds[0])) is Literal else []


def _for_editing(row: Row, config: Config, redactor: Redactor) -> Row:
    """Whatever came from `.env` is shown as its name, under whichever key `${NAME}` brought it in."""
    if row.changed and row.value.startswith(("{", "[")) and (written := editable(config, row.key)) is not None:
        return msgspec.structs.replace(row, value=to_json(written), compound=True)
    text = row.value
    for name in sorted(config.private, key=lambda name: -len(config.env[name])):
        if len(value := config.env[name]) >= _SHORTEST_HIDDEN and not row.choices:
            text = text.replace(value, f"${{{name}}}").replace(to_json(value)[1:-1], f"${{{name}}}")
    return msgspec.structs.replace(row, value=redactor.redact(text))


def _section(row: Row) -> str:
    return row.key.partition(".")[0] if "." in row.key else "general"
