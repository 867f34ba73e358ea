"""From `config.yaml` as people write it to `Settings`, guided by the types alone."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec.structs import replace

from famulus.config.checks import KeyPath
from famulus.config.hermes_keys import INERT_KEYS, SHORTHANDS
from famulus.config.mcp_blocks import server_blocks
from famulus.config.schema import (
    alternatives,
    bare,
    describe,
    is_list,
    is_mapping,
    is_section,
    keys_of,
    spelling,
    suggest,
)
from famulus.config.secrets import expand
from famulus.core.errors import BadInput
from famulus.core.settings import Settings
from famulus.support.clock import named_zone
from famulus.support.text import did_you_mean, one_line
from famulus.support.yaml import Node, parse_yaml

MAX_REPORTED = 20
_TRUE = ("true", "yes", "on", "y", "1", "enabled")
_FALSE = ("false", "no", "off", "n", "0", "disabled")
_NOTHING = ("", "none", "null")
_KEYWORDS = ("api_mode", "backend")  # text, since plugins add values, yet case never matters
_DEFAULT: Any = object()


class Reader:
    """Reads one file. It goes on past a bad value, so that every problem is reported at once."""

    def __init__(self, source: Path, env: Mapping[str, str]) -> None:
        self._source, self._env = source, env
        self.warnings: list[str] = []
        self.errors: list[tuple[KeyPath, str]] = []
        self.lines: dict[KeyPath, int] = {}

    def settings(self, root: Node) -> Settings:
        """Whatever is listed in `errors` afterwards has its default."""
        settings = self.read(root, Settings, ())
        return Settings() if settings is _DEFAULT else settings

    def raise_errors(self) -> None:
        if self.errors:
            raise BadInput("\n".join(message for _, message in self.errors[:MAX_REPORTED]))

    def read(self, node: Node, kind: Any, path: KeyPath) -> Any:
        self.lines[path] = node.line
        options = [option for option in alternatives(kind) if option is not NoneType]
        if node.value is None and kind not in (object, Any):
            return None if NoneType in alternatives(kind) else _DEFAULT
        shape = dict if isinstance(node.value, dict) else list if isinstance(node.value, list) else str
        options.sort(key=lambda option: _shape(option) is not shape)
        reason = ""
        if shape is str:
            text, unset = expand(node.text, self._env)
            for name in unset:
                self._warn(node, f"{'.'.join(path)} uses ${{{name}}}, which is not set. Add it to .env.")
                reason = f" {name} is not set: add it to .env."
            word = text.strip().lower()
            is_a_value = str in options or any(word in get_args(each) for each in options)
            if NoneType in alternatives(kind) and word in _NOTHING and not is_a_value:
                return None
        for option in options:
            try:
                return self._read_as(node, option, path)
            except ValueError:
                if get_origin(option) is Literal:
                    reason = reason or did_you_mean(node.text.lower(), map(str, get_args(option)))
        found = {dict: "a section", list: "a list"}.get(shape) or repr(one_line(node.text, 40))
        if re.search(r"\w:\S|\w=", node.text) and _shape(options[0]) is dict:
            found, reason = "text", " Put ': ', with the space, after each key."
        return self._reject(node, path, f"must be {describe(kind)}, not {found}.{reason}")

    def _read_as(self, node: Node, kind: Any, path: KeyPath) -> Any:
        """Raises `ValueError` when the value is not of this kind."""
        if kind in (object, Any):
            return self._anything(node, path)
        if is_section(kind):
            return self._section(node, kind, path)
        if is_mapping(kind):
            node = server_blocks(node) if path == ("mcp_servers",) else node
            key_kind, value_kind = get_args(bare(kind))
            pairs = ((key, self.read(item, value_kind, (*path, key))) for key, item in _mapping(node).items())
            return {_scalar(key, key_kind): value for key, value in pairs if value is not _DEFAULT}
        if is_list(kind):
            item_kind = get_args(bare(kind))[0]
            items = (self.read(item, item_kind, (*path, str(n))) for n, item in enumerate(_items(node, item_kind)))
            return get_origin(bare(kind))(item for item in items if item is not _DEFAULT)
        if isinstance(node.value, dict | list):
            raise ValueError
        text = expand(node.text, self._env)[0]
        if path == ("timezone",) and text:
            try:
                return named_zone(text).key
            except BadInput as error:
                return self._reject(node, path, f"is wrong: {error}")
        return _scalar(text.strip().lower() if path and path[-1] in _KEYWORDS else text, kind)

    def _section(self, node: Node, section: type[msgspec.Struct], path: KeyPath) -> Any:
        fields, node = keys_of(section), _long_form(node, section)
        values: dict[str, Any] = {}
        for key, child in _mapping(node).items():
            place = node.keys.get(key, child)
            if (field := fields.get(spelling(key))) is None:
                self._unknown(place, path, key, section)
            elif field.name in values:
                self._reject(place, (*path, field.encode_name), "is set twice, in two spellings. Remove one.")
            else:
                values[field.name] = self.read(child, field.type, (*path, field.encode_name))
        values = {name: value for name, value in values.items() if value is not _DEFAULT}
        if missing := [key for key, field in fields.items() if field.required and field.name not in values]:
            if path == ("model", "price"):  # `config set` gives it one key at a time, so it may be half done
                self._warn(node, f"model.price is ignored until it has {' and '.join(missing)} too.")
                return _DEFAULT
            return self._reject(node, path, f"needs {' and '.join(missing)}.")
        try:
            return section(**values)
        except (ValueError, BadInput) as error:  # from the section's own __post_init__
            return self._reject(node, path, f"is wrong: {error}")

    def _anything(self, node: Node, path: KeyPath) -> Any:
        if isinstance(node.value, dict):
            return {key: self.read(child, object, (*path, key)) for key, child in node.value.items()}
        if isinstance(node.value, list):
            return [self.read(child, object, path) for child in node.value]
        return expand(node.value, self._env)[0] if isinstance(node.value, str) else node.value

    def _unknown(self, node: Node, path: KeyPath, key: str, section: type[msgspec.Struct]) -> None:
        inert = INERT_KEYS.get(path[0] if path else "", "").split()
        if not key.startswith(("_", "x-")) and spelling(key) not in inert and len(self.warnings) < MAX_REPORTED:
            name = one_line(".".join((*path, key)), 60)
            self._warn(node, f"'{name}' is not a setting, and is ignored.{suggest(path, key, section)}")

    def _warn(self, node: Node, problem: str) -> None:
        if (warning := self._at(node, problem)) not in self.warnings[:MAX_REPORTED]:
            self.warnings.append(warning)

    def _reject(self, node: Node, path: KeyPath, problem: str) -> Any:
        self.errors.append((path, self._at(node, f"{'.'.join(path) or 'the file'} {problem}")))
        return _DEFAULT

    def _at(self, node: Node, problem: str) -> str:
        return f"{self._source}, line {node.line}: {problem}" if node.line else problem


def spelt_out(node: Node, kind: Any) -> Node:
    """The section or the list that a short form stands for, such as `model: NAME` or `writable: a, b`."""
    options = [bare(option) for option in alternatives(kind)]
    is_in_full = isinstance(node.value, dict | list) and type(node.value) in map(_shape, options)
    if is_in_full or node.value is None:
        return node
    for option in options:
        with suppress(ValueError):
            if is_list(option):
                return replace(node, value=_items(node, get_args(option)[0]))
            if _shape(option) is dict:
                return replace(node, value=_mapping(_long_form(node, option) if is_section(option) else node))
    return node


def _long_form(node: Node, section: type[msgspec.Struct]) -> Node:
    if isinstance(node.value, dict | list) or not node.text.strip():
        return node
    fields = keys_of(section)
    if "enabled" in fields and node.text.lower() in _TRUE + _FALSE:
        return replace(node, value={"enabled": node})
    if section in SHORTHANDS and not re.match(rf"({'|'.join(fields)}) ?[:=]|{{", node.text):
        return replace(node, value={SHORTHANDS[section]: replace(node, value=node.text)})
    return node


def _shape(kind: Any) -> type:
    return dict if is_section(kind) or is_mapping(kind) else list if is_list(kind) else str


def _mapping(node: Node) -> dict[str, Node]:
    if isinstance(node.value, dict):
        return node.value
    if node.value in ("", []):
        return {}
    if node.text.lstrip().startswith("{"):
        return _mapping(_embedded(node))
    raise ValueError


def _items(node: Node, item_kind: Any) -> list[Node]:
    """A list, a list stored as a string, or a single item."""
    if isinstance(node.value, list):
        return node.value
    if isinstance(node.value, dict):
        if node.value and not any(_shape(option) is dict for option in alternatives(item_kind)):
            raise ValueError
        return [node] if node.value else []
    if node.text.lstrip().startswith("["):
        with suppress(ValueError):  # a glob may start with a bracket too
            return _items(_embedded(node), item_kind)
    parts = (part.strip() for part in re.split(r"\n|,(?![^{]*\})", node.text))
    return [Node(part, part, node.line) for part in parts if part]


def _embedded(node: Node) -> Node:
    try:
        return parse_yaml(node.text, "", first_line=node.line)
    except BadInput as error:
        raise ValueError from error


def _scalar(text: str, kind: Any) -> Any:
    word = text.strip().lower()
    if get_origin(kind) is Literal:
        synonyms = (*_FALSE, "none") if word in _FALSE else _TRUE if word in _TRUE else ()
        choices = {spelling(str(choice)): choice for choice in get_args(kind)}
        for candidate in (spelling(word), *synonyms):
            if candidate in choices:
                return choices[candidate]
        raise ValueError
    value: object = text
    if bare(kind) is bool and word in _TRUE + _FALSE:
        value = word in _TRUE
    elif bare(kind) in (int, float):
        value = _number(word, whole=bare(kind) is int)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError from error


def _number(word: str, *, whole: bool) -> float:
    # 128,000 can only be a whole number. For a fraction, 1,500 is ambiguous and is refused.
    if whole and re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+", word):
        word = re.sub("[, ]", "", word)
    if whole and re.fullmatch(r"[-+]?[\d_]+", word):
        return int(word)
    number = float(word)
    if not math.isfinite(number) or (whole and (not number.is_integer() or re.search(r"\.\d{3}$", word))):
        raise ValueError
    return int(number) if whole else number
