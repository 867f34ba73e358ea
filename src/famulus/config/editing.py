"""Edits to `config.yaml` and `.env`: locked, checked before they are written, and atomic."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from famulus.config import secrets
from famulus.config.checks import KeyPath, Rule, describe_faults, malformed_urls, new_faults
from famulus.config.hermes_keys import RETIRED_KEYS
from famulus.config.homes import make_private
from famulus.config.schema import dotted, resolve_key
from famulus.config.splicing import ABSENT, node_at, splice, splice_changes, value_at
from famulus.config.validation import Reader, spelt_out
from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.home import Home
from famulus.support import yaml
from famulus.support.files import write_atomically
from famulus.support.posix.locks import locked
from famulus.support.text import Decoded, decode, read_text


def set_setting(home: Home, dotted_key: str, value: object, rule: Rule = malformed_urls) -> None:
    """`value` is plain data or settings structs. A `${VAR}` in it is stored as written.

    A caller that has not checked a provider's or a back end's name passes the `rule` that does.
    """
    path, _ = resolve_key(dotted_key)
    if path == ("model",) and isinstance(value, str):
        path = ("model", "default")
    data = msgspec.json.decode(msgspec.json.encode(value))

    def change(text: str) -> str:
        changed = splice_changes(_with_long_forms(text, home.config, path), home.config, path, data)
        return _checked(home, text, changed, rule)

    _edit(home, home.config, change)


def unset_setting(home: Home, dotted_key: str, rule: Rule = malformed_urls) -> bool:
    """Whether it was set. A key that is not a setting can be removed too."""

    def remove(text: str) -> str:
        path, in_full = tuple(dotted_key.split(".")), text
        if value_at(yaml.load_yaml(text, home.config), path) is ABSENT:
            path, _ = resolve_key(dotted_key)
            in_full = _with_long_forms(text, home.config, path)
        changed = splice(in_full, home.config, path, ABSENT)
        return text if changed == in_full else _checked(home, text, changed, rule)

    return _edit(home, home.config, remove)


def set_secret(home: Home, name: str, value: str) -> None:
    _edit(home, home.env, lambda text: secrets.with_secret(text, name, value))


def unset_secret(home: Home, name: str) -> bool:
    """Whether it was set."""
    return _edit(home, home.env, lambda text: secrets.with_secret(text, name, None))


def replace_config(home: Home, before: str, after: str, rule: Rule = malformed_urls) -> None:
    """Saves a whole new text if it is valid, and if the file still holds `before`."""

    def replace(text: str) -> str:
        if text != before:
            raise BadInput(f"{home.config} was changed by something else in the meantime.")
        reader, config = _read(home, after)
        reader.raise_errors()
        try:
            old = _read(home, before)[1]
        except BadInput:  # broken YAML, which this edit mends
            old = Config(home)
        if faults := new_faults(old, config, rule):
            raise BadInput("\n".join(describe_faults(config, faults)))
        return after

    _edit(home, home.config, replace)


def retired_keys(data: Any) -> dict[str, str]:
    """The retired keys in a config that can move to their successors, which are not set."""

    def holds(key: str) -> bool:
        return value_at(data, tuple(key.split("."))) not in (ABSENT, None, "", [], {})

    return {old: new for old, new in RETIRED_KEYS.items() if holds(old) and not holds(new)}


def upgraded(text: str, source: Path) -> str:
    while moves := retired_keys(data := yaml.load_yaml(text, source)):
        old, new = (tuple(key.split(".")) for key in next(iter(moves.items())))
        value = value_at(data, old)
        value = [value] if new == ("fallback_providers",) and not isinstance(value, list) else value
        text = splice(_with_long_forms(text, source, new), source, new, value)
        text = splice(text, source, old, ABSENT)
    return text


def migrate_config(home: Home) -> Path | None:
    """Renames retired keys. Returns the backup that it made first, or None if there was nothing to do."""
    backup = home.config.with_name(time.strftime("config.yaml.%Y%m%d-%H%M%S.bak"))

    def migrate(text: str) -> str:
        if (result := upgraded(text, home.config)) != text:
            write_atomically(backup, home.config.read_bytes(), mode=0o600)
        return result

    return backup if _edit(home, home.config, migrate) else None


def read_or_empty(path: Path, limit: int = yaml.MAX_SIZE) -> str:
    try:
        return read_text(path, limit=limit)
    except FileNotFoundError:
        return ""


def _with_long_forms(text: str, source: Path, path: KeyPath) -> str:
    """A short form on the way to `path`, such as `checkpoints: off`, is written out, or the edit would replace it."""
    root = yaml.parse_yaml(text, source)
    for length in range(1, len(path)):
        if (node := node_at(root, path[:length])) is None:
            break
        if (in_full := spelt_out(node, resolve_key(dotted(path[:length]))[1])) is not node:
            text = splice(text, source, path[:length], in_full.plain())
            root = yaml.parse_yaml(text, source)
    return text


def _edit(home: Home, path: Path, change: Callable[[str], str]) -> bool:
    """The file keeps its line ends and, where the new text allows, its encoding."""
    make_private(home)
    try:
        with locked(home.run / "config.lock"):
            before = read_or_empty(path, secrets.MAX_SIZE if path == home.env else yaml.MAX_SIZE)
            if (after := change(before)) == before:
                return False
            saved = (before and decode(path.read_bytes())) or Decoded("")
            private = path == home.env or not path.exists()
            write_atomically(path, saved.rewritten(after), mode=0o600 if private else None)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}. It is unchanged.") from error
    return True


def _checked(home: Home, before: str, after: str, rule: Rule) -> str:
    """Refuses new faults only, so that a file with two can be mended one at a time."""
    (old_reader, old), (reader, config) = _read(home, before), _read(home, after)
    known = {(path, _without_place(message)) for path, message in old_reader.errors}
    problems = [_without_place(said) for path, said in reader.errors if (path, _without_place(said)) not in known]
    problems = problems or [f"{'.'.join(path)} {problem}" for path, problem in new_faults(old, config, rule)]
    if problems:
        raise BadInput(f"{problems[0]} Nothing was changed.")
    return after


def _without_place(message: str) -> str:
    return message.partition(", line ")[2].partition(": ")[2]


def _read(home: Home, text: str) -> tuple[Reader, Config]:
    """What `text` would give as the home's `config.yaml`."""
    env = secrets.read_secrets(home.env, os.environ)[0] | os.environ
    reader = Reader(home.config, env)
    return reader, Config(home, reader.settings(yaml.parse_yaml(text, home.config)), env, lines=reader.lines)
