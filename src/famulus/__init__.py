"""Famulus: a self-hosted personal agent that is safe to leave alone."""

from importlib import import_module
from typing import TYPE_CHECKING

from famulus.core.version import __version__

if TYPE_CHECKING:
    from famulus.app.agent import Agent
    from famulus.core.entries import Input, TurnEnd
    from famulus.core.errors import FamulusError
    from famulus.engine.context import ToolContext
    from famulus.engine.engine import Session
    from famulus.engine.registry import Registry
    from famulus.engine.tool import tool

__all__ = [
    "Agent",
    "FamulusError",
    "Input",
    "Registry",
    "Session",
    "ToolContext",
    "TurnEnd",
    "__version__",
    "tool",
]

# Imported on first use, so that `famulus --version` loads none of them.
_MODULES = {
    "Agent": "app.agent",
    "FamulusError": "core.errors",
    "Input": "core.entries",
    "Registry": "engine.registry",
    "Session": "engine.engine",
    "ToolContext": "engine.context",
    "TurnEnd": "core.entries",
    "tool": "engine.tool",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'famulus' has no attribute '{name}'")
    return getattr(import_module(f"famulus.{_MODULES[name]}"), name)
