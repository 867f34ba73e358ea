"""Settings as a person sees and types them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from famulus.config.hermes_keys import SHORTHANDS
from famulus.config.schema import alternatives, bare, is_list, is_mapping, is_section, keys_of, resolve_key, spelling
from famulus.config.splicing import ABSENT
from famulus.config.validation import Reader
from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.settings import Settings
from famulus.safety.secrets import is_secret_header
from famulus.support.yaml import Node, load_yaml

HIDDEN = "(hidden)"
_SECRET_NAME = re.compile(r"(?i)(key|token|secret|password|passphrase|authorization|cookie|credentials?)s?$")
_REFERENCE = re.compile(r"([A-Za-z]{1,12} )?(\$\{(env:)?\w+\}:?)+")
"""It only names variables, as `Bearer ${KEY}` does, and so holds no secret itself."""
_URL_PASSWORD = re.compile(r"(?<=://)([^/\s:@]*:)(?!\$\{\w+\}@)[^/\s]+(?=@)")


def settings_data(config: Config, *, everything: bool = True, reveal: bool = False) -> dict[str, Any]:
    """The settings in force, or only those that differ from their defaults."""
    data = _plain(config.settings)
    data = data if everything else _differences(data, _plain(Settings()))
    return dict(data if reveal else hidden(config, "", data))


def hidden(config: Config, name: str, value: Any) -> Any:
    """The value of a key called `name`, without its secrets."""
    secrets = [secret for variable, secret in config.env.items() if _is_secret(variable, secret) and len(secret) >= 8]
    return _hide(name, value, secrets)


def typed_value(dotted_key: str, text: str) -> Any:
    """What to store for text typed on a command line: a list as a list, a number as a number, text as it is."""
    path, kind = resolve_key(dotted_key)
    options = [bare(option) for option in alternatives(kind)]
    if str in options:
        return text
    structured = any(is_list(o) or is_mapping(o) or is_section(o) or o in (object, Any) for o in options)
    if structured and text.lstrip().startswith(("[", "{")):
        return load_yaml(text, "The value")
    if (section := _typed_section(text, options)) is not None:
        return section
    if options[0] in (object, Any):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text)
    if "${" in text or is_section(options[0]):
        return text
    reader = Reader(Path(), {})
    value = reader.read(Node(text, text), kind, path)
    reader.raise_errors()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _typed_section(text: str, options: list[Any]) -> dict[str, Any] | None:
    """From `key: value` pairs, on lines of their own or with commas between them."""
    if not re.match(r"\s*[\w.-]+:\s", text):
        return None
    for option in filter(lambda option: is_section(option) or is_mapping(option), options):
        if option in SHORTHANDS and spelling(text.partition(":")[0]) not in keys_of(option):
            continue  # plain text that happens to have a colon
        with suppress(BadInput):
            return dict(load_yaml(text, "The value"))
        return dict(load_yaml(f"{{{text}}}", "The value"))
    return None


def _plain(value: object) -> Any:
    if isinstance(value, msgspec.Struct):
        fields = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return {name: _plain(item) for name, item in fields}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list | frozenset) else value


def _differences(data: Any, defaults: Any) -> Any:
    if not isinstance(data, dict) or not isinstance(defaults, dict):
        return data
    return {
        key: _differences(item, defaults.get(key)) for key, item in data.items() if item != defaults.get(key, ABSENT)
    }


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _is_secret(name: str, value: str) -> bool:
    is_path = value.startswith(("/", "~/"))
    return bool(value) and is_secret_name(name) and not is_path and not _REFERENCE.fullmatch(value)


def _hide(name: str, value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        literal = [key for key, item in value.items() if not _REFERENCE.fullmatch(str(item))]
        headers = {key: HIDDEN for key in literal if is_secret_header(name, key)}
        return {key: _hide(key, item, secrets) for key, item in value.items()} | headers
    if isinstance(value, list):
        # An item that follows an option goes by its name, as in args: [--api-key, VALUE].
        names = [before if str(before).startswith("--") else name for before in ("", *value)]
        return [_hide(called, item, secrets) for called, item in zip(names, value, strict=False)]
    if not isinstance(value, str):
        return value
    for secret in secrets:
        value = value.replace(secret, HIDDEN)
    return HIDDEN if _is_secret(name, value) else _URL_PASSWORD.sub(rf"\1{HIDDEN}", value)
