"""Reading and editing a home's `config.yaml` and `.env`."""

import os
from collections.abc import Mapping
from pathlib import Path

from famulus.config.editing import (
    migrate_config,
    read_or_empty,
    retired_keys,
    set_secret,
    set_setting,
    unset_secret,
    unset_setting,
    upgraded,
)
from famulus.config.homes import base_home, ensure_whole, find_home, make_private
from famulus.config.secrets import read_secrets
from famulus.config.validation import Reader
from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.home import Home
from famulus.support.yaml import parse_yaml


def load_config(home: Path | None = None, *, environ: Mapping[str, str] | None = None, profile: str = "") -> Config:
    """Creates the home if need be. A bad value raises `BadInput`; what can be ignored is in `Config.warnings`."""
    environ = os.environ if environ is None else environ
    found = find_home(home, environ, profile)
    make_private(found)
    ensure_whole(found)
    secrets, warnings = read_secrets(found.env, environ)
    env = {**secrets, **environ}
    text = read_or_empty(found.config)
    root = parse_yaml(text, found.config)
    if moves := retired_keys(root.plain()):
        root = parse_yaml(upgraded(text, found.config), found.config)
        warnings.append(_migrate(found, moves))
    reader = Reader(found.config, env)
    settings = reader.settings(root)
    reader.raise_errors()
    return Config(found, settings, env, frozenset(secrets.keys() - environ.keys()), (*warnings, *reader.warnings))


def _migrate(home: Home, moves: dict[str, str]) -> str:
    renamed = ", ".join(f"{old} is now {new}" for old, new in moves.items())
    try:
        backup = migrate_config(home)
    except BadInput as error:  # a read-only home still starts
        return f"{home.config}: {renamed}. {error}"
    return f"{home.config}: {renamed}." + (f" The file was updated; the old one is {backup.name}." if backup else "")


__all__ = ["base_home", "find_home", "load_config", "set_secret", "set_setting", "unset_secret", "unset_setting"]
