"""From the command line's options to an open session, for every front end in a terminal."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from famulus.app.compose import open_engine
from famulus.app.logs import start_logging
from famulus.config.safe_mode import safe_mode
from famulus.core.config import Config
from famulus.core.entries import Input
from famulus.core.errors import BadInput, NotFound
from famulus.core.messages import Attachment
from famulus.core.people import OWNER
from famulus.core.sessions import SessionInfo, SessionOptions
from famulus.engine.conversation import private_copy
from famulus.engine.engine import Engine, Session
from famulus.engine.parts import Parts
from famulus.engine.tool import Tool
from famulus.support import images
from famulus.support.text import did_you_mean
from famulus.ui.cli.context import current_config, debugging
from famulus.ui.cli.output import warn
from famulus.ui.models.first_run import ensure_model


class Launch(Struct, frozen=True):
    latest: str | None = None
    resume: str = ""
    model: str = ""
    provider: str = ""
    toolsets: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    max_turns: int = 0
    worktree: bool = False
    yolo: bool = False
    safe_mode: bool = False

    @property
    def model_choice(self) -> str:
        return f"{self.provider}:{self.model.removeprefix(f'{self.provider}:')}" if self.provider else self.model

    async def config(self, *, needs_model: bool, interactive: bool) -> Config:
        """Also starts the logs, and on a first run finds a model."""
        config = current_config()
        start_logging(config, debug=debugging())
        if needs_model and not self.model_choice:
            config = await ensure_model(config, interactive=interactive)
        return config.overridden(safe_mode) if self.safe_mode else config

    @asynccontextmanager
    async def open(self, config: Config) -> AsyncIterator[Session]:
        async with AsyncExitStack() as stack:
            folder = None
            if self.worktree:
                from famulus.ui.worktree import worktree

                folder = stack.enter_context(worktree(Path.cwd()))
            engine = await stack.enter_async_context(open_engine(config, workspace=folder))
            yield await self._session(engine)

    async def first_input(self, session: Session) -> Input:
        """What the first message carries besides its words: images, and the skills' instructions."""
        instructions = ""
        if self.skills:
            from famulus.features.skills.loading import preload

            instructions = await preload(session, self.skills)
        return Input("", tuple(image(Path(path)) for path in self.images), context=instructions)

    async def _session(self, engine: Engine) -> Session:
        # Limits and licences last for one launch. The model and the toolsets stay with the conversation.
        options: dict[str, Any] = {"yolo": self.yolo, "max_steps": self.max_turns}
        options["owner_process"] = engine.journal.db.holder if self.yolo or self.max_turns else ""
        if self.model_choice:
            options["model"] = engine.models.get(self.model_choice).id
        if self.toolsets:
            _check_toolsets(self.toolsets, engine.registry)
            options["toolsets"] = self.toolsets
        if (earlier := await self._earlier(engine)) is None:
            return await engine.new_session(SessionOptions(**options))
        session = await engine.session(earlier.id)
        if earlier.shared:
            session = await private_copy(session, OWNER.id)
            earlier = session.info
            warn(f"Others can read that conversation, so this goes on in a private copy, {session.id}.")
        was = Path(earlier.options.workspace)
        in_its_worktree = was.is_relative_to(Path(engine.workspace, ".worktrees")) and was.is_dir()
        if str(was) != engine.workspace and not in_its_worktree and not await session.is_busy():
            options |= {"workspace": engine.workspace, "cwd": ""}
            if earlier.options.workspace:
                warn(f"This conversation was in {was}. It goes on in {engine.workspace}.")
        if self.safe_mode:
            options["prompt_revision"] = earlier.options.prompt_revision + 1
        await session.configure(**options)
        return session

    async def _earlier(self, engine: Engine) -> SessionInfo | None:
        if reference := self.resume or self.latest:
            return await engine.journal.sessions.find(reference)
        if self.latest is None:
            return None
        if latest := await engine.journal.sessions.recent(sources=("cli",), limit=1):
            return latest[0]
        raise NotFound("There is no conversation to continue yet. Leave out -c to start one.")


def image(path: Path) -> Attachment:
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(12)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from error
    if not (kind := images.media_type(head)):
        raise BadInput(f"{path} is not an image. Convert it, or name it in your message.")
    if size > images.MAX_FILE:
        raise BadInput(f"{path} is larger than the limit of {images.MAX_FILE >> 20} MB for an image. Scale it down.")
    return Attachment(str(path.absolute()), kind, path.name)


def _check_toolsets(names: tuple[str, ...], registry: Parts) -> None:
    tools = registry.all(Tool)
    toolsets = sorted({tool.toolset for tool in tools.values()})
    for name in names:
        if name not in (*tools, *toolsets, "all", "none") and not name.startswith(("mcp", "hermes-")):
            raise NotFound(f"There is no toolset '{name}'.{did_you_mean(name, toolsets)} Use: {', '.join(toolsets)}.")
