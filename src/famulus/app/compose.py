"""The composition root."""

import importlib
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from famulus.app.logs import redacting
from famulus.config.workspace import launch_workspace, resident_workspace
from famulus.core.config import Config
from famulus.engine.commands import SlashCommand
from famulus.engine.engine import Engine
from famulus.engine.loop import TurnRunner
from famulus.engine.plugins import load_plugins
from famulus.engine.registry import Backend, Registry
from famulus.hosts.backends import BACKENDS
from famulus.journal import Journal
from famulus.models.catalog import Catalog
from famulus.models.provider import Provider


def build_registry(config: Config) -> Registry:
    registry = Registry()
    registry.add(*(Backend(name, factory) for name, factory in BACKENDS.items()))
    for module in _modules("famulus.tools"):
        _register(module, registry)
    for package in _modules("famulus.features"):
        _register_feature(package, registry)
    if not config.safe_mode:
        load_plugins(config, registry)
    return registry


@asynccontextmanager
async def open_engine(
    config: Config,
    *,
    workspace: Path | None = None,
    registry: Registry | None = None,
    resident: bool = False,
    runs_turns: bool = True,
) -> AsyncIterator[Engine]:
    """`workspace` is for sessions that name none. It defaults to `terminal.cwd`, read from the current folder.

    A `resident` process, such as the gateway, pays no heed to where it was started, and follows `terminal.cwd`.
    """
    parts = registry or build_registry(config)
    folder = str(workspace.absolute()) if workspace else launch_workspace(config)
    engine = Engine(
        config,
        await Journal.open(config),
        parts,
        lambda current: Catalog(current, parts.all(Provider)),
        resident_workspace if resident else lambda _: folder,
        runner=TurnRunner(),
        runs_turns=runs_turns,
    )
    with redacting(lambda text: engine.redactor.redact(text)):  # a reload replaces the redactor
        try:
            yield engine
        finally:
            await engine.aclose()


def _modules(package: str) -> list[str]:
    folder = Path(importlib.import_module(package).__path__[0])
    files = (file for file in folder.iterdir() if file.suffix == ".py" or (file / "__init__.py").exists())
    return sorted(f"{package}.{file.stem}" for file in files if file.stem.isidentifier() and file.stem[0] != "_")


def _register(module: str, registry: Registry) -> None:
    if register := getattr(importlib.import_module(module), "register", None):
        register(registry)


def _register_feature(package: str, registry: Registry) -> None:
    """Its `tools.py` and `commands.py` are found by name. Most launches never need the commands."""
    _register(package, registry)
    files = os.listdir(importlib.import_module(package).__path__[0])  # noqa: PTH208
    if "tools.py" in files:
        _register(f"{package}.tools", registry)
    if "commands.py" in files:
        registry.add_later(SlashCommand, partial(_register, f"{package}.commands"))
