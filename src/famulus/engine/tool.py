"""A tool is a typed async function whose docstring tells the model when to use it."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from famulus.core.risk import Risk
from famulus.engine.arguments import HIDDEN
from famulus.engine.context import ToolContext
from famulus.engine.definitions import Arguments, Brief, Effect, Function, Output, ToolDefinition
from famulus.engine.engine import Session
from famulus.support.text import one_line

__all__ = ["HIDDEN", "Arguments", "Brief", "Effect", "Function", "Output", "Tool", "tool"]


class Tool(ToolDefinition, frozen=True):
    assess: Callable[[ToolContext, Arguments], Awaitable[Risk]] | None = None
    """What this call risks, for the policy. Without it, a call is a `read` or a `write` as `effect` says."""
    touches: Callable[[ToolContext, Arguments], Awaitable[list[str] | None]] | None = None
    """The host's files that this call may change, for checkpoints; None for any.

    Every tool that can change the host has this, and only such a tool counts as confined by the host's sandbox.
    """
    offered: Callable[[Session], bool] | None = None

    @property
    def acts_on_host(self) -> bool:
        return self.touches is not None


def tool(toolset: str, **options: Any) -> Callable[[Function], Tool]:
    """`options` are the fields of `Tool`. Lines of the docstring are joined; blank lines start a new one."""

    def describe(function: Function) -> Tool:
        paragraphs = inspect.cleandoc(function.__doc__ or "").split("\n\n")
        description = "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
        return Tool(
            **{"name": function.__name__, "description": description, **options}, function=function, toolset=toolset
        )

    return describe


def summarise(arguments: Arguments) -> str:
    """A call's gist for people: its first two texts, such as an action and its target."""
    texts = [value for value in arguments.values() if isinstance(value, str) and value]
    return one_line(" ".join(texts[:1] + [text for text in texts[1:2] if len(text) < 60 and "\n" not in text]), 160)
