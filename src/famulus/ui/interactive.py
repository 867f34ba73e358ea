"""Starting a conversation in the REPL or the full-screen terminal."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

from famulus.core.entries import Input
from famulus.engine.engine import Session
from famulus.support.extras import needs_extra
from famulus.support.posix.signals import die_by
from famulus.ui.launch import Launch


class FrontEnd(Protocol):
    async def converse(self) -> int | None:
        """Until the person leaves, or a signal comes, which is returned."""


def run_interactively(options: dict[str, Any], *, full_screen: bool) -> None:
    launch, front_end = Launch(**options), _front_end(full_screen)

    async def converse() -> int | None:
        async with launch.open(config) as session:
            return await front_end(session, await launch.first_input(session)).converse()

    # A loop of its own, without asyncio.run's handler, lets Ctrl+C break off the first run's questions.
    with asyncio.Runner() as runner:
        config = runner.get_loop().run_until_complete(launch.config(needs_model=True, interactive=True))
    if stopped_by := asyncio.run(converse()):
        die_by(stopped_by)


def _front_end(full_screen: bool) -> Callable[[Session, Input], FrontEnd]:
    if full_screen:
        with needs_extra("tui"):
            from famulus.ui.tui.app import FullScreen
        return FullScreen
    from famulus.ui.repl.app import Repl

    return Repl
