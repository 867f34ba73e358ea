"""The slash commands that act on the REPL or the full-screen terminal itself."""

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from famulus.core.entries import Input
from famulus.core.errors import BadInput, NotFound
from famulus.engine.commands import Invocation, Outcome, SlashCommand, command
from famulus.engine.dispatch import dispatch
from famulus.engine.view import View
from famulus.support.files import write_atomically
from famulus.ui import clipboard
from famulus.ui.cli.output import printable
from famulus.ui.launch import image

_terminal = partial(command, only_on="terminal")


class Controls(Protocol):
    @property
    def keys(self) -> Mapping[str, str]: ...
    def leave(self) -> None: ...
    def clear_screen(self) -> None: ...
    def open_editor(self, text: str) -> None: ...
    def copy_to_clipboard(self, text: str) -> None:
        """Through the terminal's OSC 52."""


class State(Protocol):
    extras: Input
    verbose: bool
    view: View

    @property
    def display(self) -> Controls: ...
    @property
    def folder(self) -> Path: ...


def terminal_commands(terminal: State) -> list[SlashCommand]:
    @_terminal("quit", aliases=("exit",))
    async def leave(_: Invocation) -> str:
        """Leave. The conversation is kept."""
        terminal.display.leave()
        return ""

    @_terminal("clear")
    async def clear(call: Invocation) -> Outcome | str:
        """Clear the screen and start a fresh conversation."""
        outcome = await dispatch(call.session, replace(call.input, text="/new"), "terminal")
        terminal.display.clear_screen()
        return outcome or ""

    @_terminal("keys")
    async def keys(_: Invocation) -> str:
        """List the keys."""
        return "\n".join(f"- `{key}` {meaning}" for key, meaning in terminal.display.keys.items())

    @_terminal("verbose", usage="[on|off]")
    async def verbose(call: Invocation) -> str:
        """Show or hide whole tool results and the model's reasoning."""
        if (word := call.argument.lower()) not in ("", "on", "off"):
            raise BadInput("Use /verbose, /verbose on or /verbose off.")
        terminal.verbose = word == "on" if word else not terminal.verbose
        return "Showing whole results and reasoning." if terminal.verbose else "Showing short results."

    @_terminal("prompt", usage="[text]")
    async def prompt(call: Invocation) -> str:
        """Write the next message in $EDITOR."""
        terminal.display.open_editor(call.argument)
        return ""

    @_terminal("copy")
    async def copy(call: Invocation) -> str:
        """Copy the last answer to the clipboard."""
        if not (text := printable(terminal.view.last_answer)):
            raise NotFound("There is no answer to copy yet.")
        if await clipboard.copy(text, call.engine.config.env):
            return "Copied."
        terminal.display.copy_to_clipboard(text)
        return "Handed to the terminal, which copies it if it allows OSC 52."

    @_terminal("image", usage="PATH")
    async def attach(call: Invocation) -> str:
        """Attach an image to the next message."""
        if not (typed := call.argument):
            raise BadInput("Name the file: /image PATH")
        with suppress(ValueError):  # a dragged file comes quoted or escaped, a typed one may not
            (typed,) = shlex.split(typed)
        return add(terminal.folder / Path(typed).expanduser())

    @_terminal("paste")
    async def paste(call: Invocation) -> str:
        """Attach the clipboard's image to the next message."""
        data = await clipboard.image(call.engine.config.env)
        write_atomically(path := call.engine.config.home.files / f"pasted-{os.urandom(4).hex()}.png", data)
        return add(path)

    def add(path: Path) -> str:
        terminal.extras = replace(terminal.extras, attachments=(*terminal.extras.attachments, image(path)))
        return "It goes with your next message."

    return [leave, clear, keys, verbose, prompt, copy, attach, paste]
