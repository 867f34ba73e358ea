"""Reading and editing a home's `config.yaml` and `.env`."""

import dataclasses
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from famulus.config.checks import describe_faults, malformed_urls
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
from famulus.core.settings.mcp import LentServer
from famulus.support.yaml import parse_yaml


def load_config(home: Path | None = None, *, environ: Mapping[str, str] | None = None, profile: str = "") -> Config:
    """Creates the home if need be. A bad value raises `BadInput`; what can be ignored is in `Config.warnings`."""
    environ = os.environ if environ is None else environ
    found = find_home(home, environ, profile)
    make_private(found)
    ensure_whole(found)
    stamp = config_stamp(found)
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
    private = frozenset(secrets.keys() - environ.keys())
    config = Config(found, settings, env, private, stamp=stamp, lines=reader.lines)
    warnings += [*reader.warnings, *describe_faults(config, malformed_urls(config))]
    return dataclasses.replace(config, warnings=tuple(warnings))


def reload_config(old: Config) -> Config:
    """What the files say now, with all that the launch of `old` added: its environment, overrides and lent servers."""
    environ = {name: value for name, value in old.env.items() if name not in old.private}
    config = load_config(old.home.root, environ=environ)
    lent = {name: server for name, server in old.settings.mcp_servers.items() if isinstance(server, LentServer)}
    settings = replace(config.settings, mcp_servers=config.settings.mcp_servers | lent)
    config = dataclasses.replace(config, settings=settings, safe_mode=old.safe_mode)
    for change in old.overrides:
        config = config.overridden(change)
    return config


def config_stamp(home: Home) -> tuple[object, ...]:
    """Changes when `config.yaml` or `.env` does."""
    stamps = []
    for file in (home.config, home.env):
        with suppress(OSError):
            found = file.stat()
            stamps.append((found.st_ino, found.st_ctime_ns, found.st_size))
    return tuple(stamps)


def _migrate(home: Home, moves: dict[str, str]) -> str:
    renamed = ", ".join(f"{old} is now {new}" for old, new in moves.items())
    try:
        backup = migrate_config(home)
    except BadInput as error:  # a read-only home still starts
        return f"{home.config}: {renamed}. {error}"
    return f"{home.config}: {renamed}." + (f" The file was updated; the old one is {backup.name}." if backup else "")


__all__ = [
    "base_home",
    "config_stamp",
    "find_home",
    "load_config",
    "reload_config",
    "set_secret",
    "set_setting",
    "unset_secret",
    "unset_setting",
]
