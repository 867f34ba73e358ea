"""The settings as groups of fields, one for each value. They follow from the settings' types."""

import re
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from famulus.config.checks import KeyPath
from famulus.config.schema import (
    alternatives,
    bare,
    describe,
    dotted,
    field_notes,
    is_list,
    is_mapping,
    is_section,
    keys_of,
)
from famulus.config.splicing import ABSENT, value_at
from famulus.config.viewing import HIDDEN, is_secret_name, settings_data
from famulus.core.config import Config
from famulus.core.settings import Settings
from famulus.core.settings.gateway import PlatformSettings
from famulus.features.settings import edits
from famulus.journal.database import to_json
from famulus.safety.redaction import Redactor, contains_mask

Widget = Literal["text", "long", "lines", "secret", "choice"]
_ASKED_WHEN_ADDING, _SHORTEST_HIDDEN = 5, 6
_HOLD_SECRETS = ("headers", "env")
_SPELLED_OUT = {"tts": "Speech", "stt": "Transcription", "cwd": "Folder", "env": "Variables", "cron": "Jobs"}
_SPELLED_OUT |= {"args": "Arguments", "image_gen": "Images", "auxiliary": "Models for small tasks"}
_CAPITALS = {"api", "url", "urls", "mcp", "ssh", "oidc", "id", "cdp", "dm", "uri", "cpu", "mb", "imap", "smtp"}


class Field(Struct, frozen=True):
    key: str
    label: str
    note: str
    widget: Widget
    value: str = ""
    takes: str = ""
    choices: Sequence[str] = ()
    changed: bool = False
    is_entry: bool = False
    """It has no default to go back to."""


class Group(Struct, frozen=True):
    key: str
    label: str
    note: str
    fields: Sequence[Field]
    groups: Sequence["Group"]
    removable: bool
    adds: Literal["", "named", "item", "itself"] = ""
    blanks: Sequence[Field] = ()
    """What is asked for when adding."""
    written: str = ""
    """All that the file has under it, if it can be removed."""


def label_of(name: str) -> str:
    words = " ".join(word.upper() if word in _CAPITALS else word for word in name.split("_"))
    return _SPELLED_OUT.get(name) or words[:1].upper() + words[1:]


def masked(text: str, config: Config, redactor: Redactor) -> str:
    """Whatever came from `.env` is shown as its name, under whichever key `${NAME}` brought it in."""
    for name in sorted(config.private, key=lambda name: -len(config.env[name])):
        if len(value := config.env[name]) >= _SHORTEST_HIDDEN:
            text = text.replace(value, f"${{{name}}}").replace(to_json(value)[1:-1], f"${{{name}}}")
    return redactor.redact(text)


class Forms:
    def __init__(self, config: Config, redactor: Redactor, platforms: Sequence[str] = ()) -> None:
        """`platforms` get fields even if the file does not mention them."""
        self._config, self._redactor, self._written = config, redactor, edits.as_written(config)
        self._values, blank = settings_data(config), msgspec.json.decode(to_json(PlatformSettings()))
        self._values["platforms"] = dict.fromkeys(platforms, blank) | self._values["platforms"]

    def everything(self) -> Group:
        return self._group((), "", "", Settings, self._values)

    def _node(self, path: KeyPath, label: str, note: str, kind: Any, value: Any, *, is_entry: bool) -> Field | Group:
        for option in map(bare, alternatives(kind)):
            if _is_compound(option) and (isinstance(value, dict | list) or value is None):
                return self._group(path, label, note, option, value, removable=is_entry or kind is not option)
        if isinstance(value, dict):  # of a setting that takes anything
            return self._group(path, label, note, dict[str, Any], value, removable=is_entry)
        return self._field(path, label, note, kind, value, is_entry=is_entry)

    def _group(self, path: KeyPath, label: str, note: str, kind: Any, value: Any, *, removable: bool = False) -> Group:
        nodes: list[Field | Group] = []
        adds: Literal["", "named", "item", "itself"] = ""
        item = kind if is_section(kind) else get_args(kind)[is_mapping(kind)]
        if is_section(kind) and value is None:
            adds = "itself"
        elif is_section(kind):
            for name, field in keys_of(kind).items():
                about = label_of(name), _note(kind, field.name)
                nodes.append(self._node((*path, name), *about, field.type, value[name], is_entry=False))
        else:
            adds = "named" if is_mapping(kind) else "item"
            for place, each in (value or {}).items() if is_mapping(kind) else enumerate(value or ()):
                title = place if isinstance(place, str) else f"No. {place + 1}"
                nodes.append(self._node((*path, str(place)), title, "", item, each, is_entry=True))
        fields = [node for node in nodes if isinstance(node, Field)]
        groups = [node for node in nodes if isinstance(node, Group)]
        written = value_at(self._written, path)
        removable = removable and written is not ABSENT
        blanks = _blanks(item, path) if adds else []
        return Group(
            dotted(path), label, note, fields, groups, removable, adds, blanks, str(written) if removable else ""
        )

    def _field(self, path: KeyPath, label: str, note: str, kind: Any, value: Any, *, is_entry: bool) -> Field:
        written = value_at(self._written, path)
        is_shorthand = bool(value) and value == value_at(self._written, path[:-1])
        changed = written is not ABSENT or is_shorthand
        value = written if "${" in str(written) else value
        widget, choices = _widget(kind, str(path[-1]), value), _choices(kind)
        text = _text(value) if choices else masked(_text(value), self._config, self._redactor)
        if widget != "lines" and (HIDDEN in text or contains_mask(text)):
            widget, text = "secret", HIDDEN
        elif "${" in text and widget != "lines":
            widget = "text"
        return Field(dotted(path), label, note, widget, text, describe(kind), choices, changed, is_entry)


def narrowed(group: Group, words: Sequence[str]) -> Group | None:
    """To what holds all the words, or without any to what the file sets."""

    def matches(node: Field | Group) -> bool:
        return all(word in f"{node.key} {node.label} {node.note}".casefold() for word in words)

    if words and group.key and matches(group):
        return group
    fields = [field for field in group.fields if (matches(field) if words else field.changed)]
    groups = [inner for each in group.groups if (inner := narrowed(each, words))]
    if not (fields or groups or (group.removable and not words)):
        return None
    return replace(group, fields=fields, groups=groups, adds="")


def find(group: Group, key: str) -> Field | Group | None:
    nodes: list[Field | Group] = [*group.fields, *group.groups]
    for node in nodes:
        if node.key == key:
            return node
        if isinstance(node, Group) and key.startswith(f"{node.key}."):
            return find(node, key)
    return None


def _is_compound(kind: Any) -> bool:
    return is_section(kind) or is_mapping(kind) or (is_list(kind) and bool(_section_in(get_args(kind)[0])))


def _section_in(kind: Any) -> type[Struct] | None:
    for option in map(bare, alternatives(kind)):
        if is_section(option):
            return option
        if is_list(option) and (section := _section_in(get_args(option)[0])):
            return section
    return None


def _blanks(kind: Any, path: KeyPath) -> list[Field]:
    """A new entry's first few values. The others have their fields once it is there."""
    if not (section := _section_in(kind)):
        widget = "secret" if path[-1] in _HOLD_SECRETS else _widget(kind, "", None)
        return [Field("", "Value", "", widget, takes=describe(kind), choices=_choices(kind))]
    simple = [
        (name, field)
        for name, field in keys_of(section).items()
        if not any(map(_is_compound, map(bare, alternatives(field.type))))
    ]
    return [
        Field(
            name,
            label_of(name),
            _note(section, field.name),
            _widget(field.type, name, None),
            "",
            describe(field.type),
            _choices(field.type),
        )
        for name, field in simple[:_ASKED_WHEN_ADDING]
    ]


def _note(section: type[Struct], name: str) -> str:
    """Without what only concerns writing the file by hand."""
    return re.sub(r"A plain string is short for `[\w.]+`\.", "", " ".join(field_notes(section).get(name, "").split()))


def _widget(kind: Any, name: str, value: Any) -> Widget:
    if isinstance(value, list) or (value is None and any(map(is_list, alternatives(kind)))):
        return "lines"
    if _choices(kind):
        return "choice"
    if kind is str and is_secret_name(name) and not value:
        return "secret"
    return "long" if isinstance(value, str) and ("\n" in value or len(value) > 60) else "text"


def _choices(kind: Any) -> list[str]:
    found = []
    for option in map(bare, alternatives(kind)):
        if option is bool:
            found += ["true", "false"]
        elif get_origin(option) is Literal:
            found += map(str, get_args(option))
        elif option is not type(None):
            return []
    return found


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else "" if value is None else to_json(value)
