"""Changing a setting or a variable as a person types it. It needs no engine, so it works on a broken config too."""

import re
from typing import Any

from famulus.config import editing
from famulus.config.checks import KeyPath, Rule
from famulus.config.schema import resolve_key
from famulus.config.splicing import ABSENT, value_at
from famulus.config.viewing import HIDDEN, hidden, settings_data, typed_value
from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound
from famulus.core.home import Home
from famulus.safety.redaction import Redactor, contains_mask
from famulus.support.yaml import load_yaml

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")


def is_variable(key: str) -> bool:
    """A key in capitals is one in `.env`."""
    return _VARIABLE.fullmatch(key) is not None


def in_force(config: Config, *, everything: bool = True, reveal: bool = False) -> Any:
    """A secret under a harmless name, as among a server's arguments, may still be known by its shape."""
    data = settings_data(config, everything=everything, reveal=reveal)
    return data if reveal else _redacted(data, Redactor(config))


def value_of(config: Config, key: str, *, reveal: bool = False) -> Any:
    if is_variable(key):
        if key not in config.env:
            raise NotFound(f"{key} is not set. Set it with `famulus config set {key}`.")
        return config.env[key] if reveal else HIDDEN
    if (value := value_at(in_force(config, reveal=reveal), resolve_key(key)[0])) is ABSENT:
        raise NotFound(f"{key} is not set. Set it with `famulus config set {key} VALUE`.")
    return value


def change(home: Home, key: str, text: str, rule: Rule, *, shown_by: Config | None = None) -> str:
    """`text` may be an edit of `editable(shown_by, key)`. The secrets that it leaves hidden then stay as they are."""
    value = text if is_variable(key) else typed_value(key, text)
    if shown_by and isinstance(value, dict | list):
        value = _unmasked(value, editable(shown_by, key), _written(home, resolve_key(key)[0]))
    if HIDDEN in str(value) or contains_mask(str(value)):
        raise BadInput("Not saved: that would replace a secret with its mask. Write ${NAME} for it.")
    if is_variable(key):
        editing.set_secret(home, key, text)
        return f"Set {key} in {home.env}."
    editing.set_setting(home, key, value, rule)
    return f"Set {key} in {home.config}."


def remove(home: Home, key: str, rule: Rule) -> str:
    was_set = editing.unset_secret(home, key) if is_variable(key) else editing.unset_setting(home, key, rule)
    return f"Removed {key}." if was_set else f"{key} was not set."


def editable(config: Config, key: str) -> Any:
    """A section or a list as the file has it: with its `${NAME}`s, and without defaults or secrets. Else None."""
    path, _ = resolve_key(key)
    try:
        written = _written(config.home, path)
    except BadInput:
        return None
    if not isinstance(written, dict | list):
        return None
    return _redacted(hidden(config, path[-1], written), Redactor(config))


def as_written(config: Config) -> Any:
    """The whole file, likewise. It is empty while the file cannot be read."""
    try:
        return _redacted(hidden(config, "", _written(config.home, ())), Redactor(config))
    except BadInput:
        return {}


def _written(home: Home, path: KeyPath) -> Any:
    return value_at(load_yaml(editing.read_or_empty(home.config), home.config), path)


def _redacted(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item, redactor) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, redactor) for item in value]
    return redactor.redact(value) if isinstance(value, str) else value


def _unmasked(typed: Any, shown: Any, written: Any) -> Any:
    """What was typed, with the written value wherever the shown one was left alone."""
    if typed == shown and written is not ABSENT:
        return written
    if isinstance(typed, dict) and isinstance(shown, dict) and isinstance(written, dict):
        return {key: _unmasked(item, shown.get(key), written.get(key, ABSENT)) for key, item in typed.items()}
    if not (isinstance(typed, list) and isinstance(shown, list) and isinstance(written, list)):
        return typed
    if len(typed) == len(shown) and sum(item != was for item, was in zip(typed, shown, strict=True)) == 1:
        return list(map(_unmasked, typed, shown, written))
    # Items may have moved, and one must never get another's secret.
    return [written[shown.index(item)] if shown.count(item) == 1 else item for item in typed]
