"""`config.yaml` and `.env`. A secret can be set, replaced or removed, but is never sent to the browser."""

from collections.abc import Iterator
from types import NoneType

from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response

from famulus.config.schema import alternatives, dotted, field_notes, is_list, is_section, keys_of, resolve_key
from famulus.config.viewing import HIDDEN, is_secret_name, settings_data, typed_value
from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound
from famulus.core.platforms import Manifest
from famulus.core.settings import Settings
from famulus.engine.operation import Result
from famulus.features.settings import operations
from famulus.features.settings.edits import editable, is_variable
from famulus.gateway.http.server import json_response
from famulus.journal.database import to_json
from famulus.safety.redaction import Redactor
from famulus.ui.dashboard.settings_forms import Field, Forms, Group, find, masked, narrowed
from famulus.ui.dashboard.web import SHAPES, Call, Data, Done, Routes

routes = Routes()


class Topic(Struct, frozen=True):
    title: str
    about: str
    keys: str = ""


TOPICS = {
    "models": Topic(
        "Models",
        "Which model answers, and which stand in for it.",
        "model fallback_providers auxiliary providers custom_providers",
    ),
    "spending": Topic("Spending", "Limits in dollars, which are checked before each request.", "spend_limit"),
    "behaviour": Topic(
        "Behaviour",
        "How it works through a request, and how it speaks.",
        "timezone agent compression delegation personalities quick_commands",
    ),
    "safety": Topic(
        "Safety",
        "Where commands run, what they may reach, and when you are asked.",
        "terminal approvals command_allowlist checkpoints security",
    ),
    "chats": Topic(
        "Chats and jobs",
        "Who may write, what each role may do, and how jobs run.",
        "platforms platform_toolsets gateway roles session_reset cron group_sessions_per_user "
        "thread_sessions_per_user unauthorized_dm_behavior",
    ),
    "tools": Topic(
        "Tools",
        "The web, speech, pictures, and whatever you have added.",
        "mcp_servers accounts web browser tts stt image_gen plugins hooks",
    ),
    "learning": Topic("Learning", "What it remembers, and what waits for your review.", "memory skills curator"),
    "upkeep": Topic("Upkeep", "Storage, updates, health checks and this dashboard."),
}
"""The last one has all that the others leave."""


@routes.page("/settings", "settings.html", "")
async def settings(call: Call) -> Data:
    config, words = call.engine.config, call.text("q").casefold().split()
    manifests = call.engine.registry.all(Manifest).values()
    named = [each for each in manifests if any(word in f"{each.id} {each.title}".casefold() for word in words)]
    platforms = [each.id for each in manifests if each in named or each.enabled(config)]
    everything = Forms(config, call.engine.redactor, platforms).everything()
    topic = section if (section := call.text("section")) in (*TOPICS, "secrets", "") else _topic_of(section)
    if words or not topic:
        shown = narrowed(everything, words) or replace(everything, fields=(), groups=())
    else:
        fields = [field for field in everything.fields if _topic_of(field.key) == topic]
        groups = [group for group in everything.groups if _topic_of(group.key) == topic]
        shown = replace(everything, fields=fields, groups=groups)
    return {
        "query": call.text("q"),
        "topic": "" if words else topic,
        "topics": TOPICS,
        "shown": shown,
        "platforms": named,
        "secrets": [name for name in sorted(config.private) if all(word in name.casefold() for word in words)],
        "warnings": config.warnings,
    }


@routes.action("settings")
async def change(call: Call) -> Done:
    key, text = call.text("key"), call.text("value").strip()
    if call.text("seen"):
        shown = find(Forms(call.engine.config, call.engine.redactor).everything(), key)
        if shown:  # a platform's fields are not there until one is set
            call.must_be_as_seen(shown.value if isinstance(shown, Field) else shown.written)
    if call.text("reset"):
        return _saved(call, await operations.unset(call.caller, key))
    if not text and is_secret_name(resolve_key(key)[0][-1]):
        raise BadInput(call.language("Write something first."))
    return await _set(call, key, to_json(_lines(text)) if call.text("lines") else text)


@routes.action("settings/add")
async def add(call: Call) -> Done:
    """An entry of a list or of a section of named ones, from the blanks of its form."""
    config, key = call.engine.config, call.text("key")
    group = find(Forms(config, call.engine.redactor).everything(), key)
    if not (isinstance(group, Group) and group.adds):
        raise NotFound(call.language("Nothing can be added there."))
    if group.adds == "named":
        key = f"{key}.{dotted((call.text('name').strip(),))}"
        if find(group, key):
            raise BadInput(call.language("There is one of that name already."))
    in_list = any(map(is_list, alternatives(resolve_key(key)[1])))
    entry = {}
    for blank in group.blanks:
        text = call.text(f"value.{blank.key}").strip()
        if not blank.key:
            return await _set(call, key, to_json(_lines(text)) if blank.widget == "lines" else text)
        if text:
            place = f"{key}.0.{blank.key}" if in_list else f"{key}.{blank.key}"
            entry[blank.key] = _lines(text) if blank.widget == "lines" else typed_value(place, text)
    return await _set(call, key, to_json([*(editable(config, key) or ()), entry] if in_list else entry))


async def _set(call: Call, key: str, text: str) -> Done:
    try:
        return _saved(call, await operations.set_(call.caller, key, text))
    except BadInput as error:
        raise BadInput(call.language(str(error))) from error


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _topic_of(key: str) -> str:
    return next((id for id, topic in TOPICS.items() if key in topic.keys.split()), "upkeep")


@routes.action("secrets")
async def change_secret(call: Call) -> Done:
    name, value = call.text("name").strip().upper(), call.text("value").strip()
    if not is_variable(name):
        raise BadInput(call.language("A name has only letters, digits and underscores."))
    if call.text("remove"):
        return _saved(call, await operations.unset(call.caller, name))
    if not value:
        raise BadInput(call.language("Write something first."))
    return await _set(call, name, value)


def _saved(call: Call, result: Result) -> Done:
    return Done(call.engine.redactor.redact("\n".join((call.language("Saved."), *result.warnings))))


@routes.get("/api/settings")
async def for_scripts(call: Call) -> Response:
    """A row for each key of the settings reference, so a list or a section of named entries is one row."""
    config, words, section = call.engine.config, call.text("q").casefold().split(), call.text("section")
    rows = _rows(Settings, "", settings_data(config), settings_data(config, everything=False))
    if words:
        found = [row for row in rows if all(word in f"{row['key']} {row['note']}".casefold() for word in words)]
    else:
        found = [row for row in rows if (row["section"] == section if section else row["changed"])]
    shown = [row | {"value": _for_editing(row, config, call.engine.redactor)} for row in found]
    return json_response(SHAPES["settings"]({"rows": shown, "secrets": sorted(config.private)}))


def _rows(section: type[Struct], prefix: str, values: Data, changed: Data) -> Iterator[Data]:
    for name, field in keys_of(section).items():
        kinds, value = [kind for kind in alternatives(field.type) if kind is not NoneType], values.get(name)
        if (inner := next(filter(is_section, kinds), None)) and isinstance(value, dict):
            yield from _rows(inner, f"{prefix}{name}.", value, changed.get(name) or {})
        else:
            text = value if isinstance(value, str) else "" if value is None else to_json(value)
            yield {
                "key": prefix + name,
                "section": prefix.partition(".")[0] or "general",
                "value": text,
                "note": field_notes(section).get(field.name, ""),
                "changed": changed.get(name) is not None,
                "secret": kinds == [str] and is_secret_name(name) and text in ("", HIDDEN),
            }


def _for_editing(row: Data, config: Config, redactor: Redactor) -> str:
    text: str = row["value"]
    if row["changed"] and text.startswith(("{", "[")) and (written := editable(config, row["key"])) is not None:
        return to_json(written)
    return masked(text, config, redactor)
