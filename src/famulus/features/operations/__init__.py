"""Finds every feature's `operations.py`, and makes slash commands of operations. Most launches need neither."""

import importlib
from pathlib import Path

from famulus.engine.commands import SlashCommand
from famulus.engine.operation import Group, Operation
from famulus.engine.registry import Registry


def declared_in(feature: str) -> list[object]:
    """The operations and groups of one feature."""
    module = importlib.import_module(f"famulus.features.{feature}.operations")
    return [part for part in vars(module).values() if isinstance(part, Operation | Group)]


def _add_operations(registry: Registry) -> None:
    for file in sorted(Path(__file__).parents[1].glob("*/operations.py")):
        registry.add(*declared_in(file.parent.name))


def _add_slash_commands(registry: Registry) -> None:
    from famulus.features.operations.slash import slash_commands

    written_by_hand = registry.all(SlashCommand)
    registry.add(*(command for command in slash_commands(registry) if command.name not in written_by_hand))


def register(registry: Registry) -> None:
    registry.add_later(Operation, _add_operations)
    registry.add_later(SlashCommand, _add_slash_commands)
