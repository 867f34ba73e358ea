"""Plugins: folders or files in the home's `plugins/`, and installed packages with a `famulus.plugins` entry point."""

import importlib.util
import logging
import sys
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.engine.registry import Registry

ENTRY_POINTS = "famulus.plugins"
logger = logging.getLogger(__name__)


class Plugin(Struct, frozen=True):
    name: str
    source: str
    enabled: bool
    load: Callable[[], Any]
    """Gives its module, or its `register` function."""


def find_plugins(config: Config, *, everything: bool = False) -> list[Plugin]:
    """Searching the installed packages would slow every start, so it is only done when one may be wanted."""
    settings, folder = config.settings.plugins, config.home.plugins
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    found = {
        name: Plugin(name, str(path), name not in settings.disabled, partial(import_path, path))
        for path in paths
        if (path.is_dir() or path.suffix == ".py")
        and not (name := path.name.removesuffix(".py")).startswith((".", "_"))
    }
    if everything or set(settings.enabled) - found.keys():
        from importlib.metadata import entry_points

        for point in entry_points(group=ENTRY_POINTS):
            enabled = point.name in settings.enabled and point.name not in settings.disabled
            found.setdefault(point.name, Plugin(point.name, point.value, enabled, point.load))
    return list(found.values())


def load_plugins(config: Config, registry: Registry) -> None:
    plugins = find_plugins(config)
    for name in sorted(set(config.settings.plugins.enabled) - {plugin.name for plugin in plugins}):
        registry.problems.append(f"The plugin '{name}' is enabled but not installed. See `famulus plugins list`.")
    for plugin in plugins:
        try:
            if plugin.enabled:
                registry.merge(parts_of(plugin))
        except BadInput as error:
            logger.error("%s", error, exc_info=error.__cause__)
            registry.problems.append(f"{error} Fix it, or run: famulus plugins disable {plugin.name}")


def parts_of(plugin: Plugin) -> Registry:
    """It registers into a registry of its own, so that one which fails halfway adds nothing."""
    parts = Registry()
    try:
        loaded = plugin.load()
        (loaded.register if isinstance(loaded, ModuleType) else loaded)(parts)
    except (Exception, SystemExit) as error:
        raise BadInput(f"The plugin '{plugin.name}' ({plugin.source}) did not load: {error!r}.") from error
    return parts


def import_path(path: Path) -> ModuleType:
    """A file or a package folder, under a name that cannot shadow another module."""
    name = f"famulus_extension_{sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path / "__init__.py" if path.is_dir() else path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
