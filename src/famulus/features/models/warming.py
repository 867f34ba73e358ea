"""A local model reads the start of the prompt before anyone waits for it."""

import dataclasses
import logging
from collections.abc import Callable

from msgspec.structs import replace

from famulus.core.errors import FamulusError
from famulus.core.messages import UserMessage
from famulus.core.model import Preparing, Request
from famulus.core.platforms import Manifest
from famulus.engine import prompt
from famulus.engine.engine import Engine, Session
from famulus.engine.registry import Registry, Service
from famulus.models.catalog import Catalog
from famulus.models.provider import Provider

logger = logging.getLogger(__name__)

_OVER = Preparing(1, 1)


class _Warmer:
    """It goes round the meter, so nothing is billed, and has no fallbacks, so no paid model is ever asked."""

    def __init__(self, engine: Engine) -> None:
        settings = engine.config.settings
        alone = replace(settings, fallback_providers=(), agent=replace(settings.agent, api_max_retries=0))
        self._engine = engine
        self._models = Catalog(dataclasses.replace(engine.config, settings=alone), engine.registry.all(Provider))

    async def warm(self, session: Session, show: Callable[[Preparing], None]) -> None:
        draft = Session(self._engine, replace(session.info, id="draft"), 0)  # its warnings reach nobody
        start = await prompt.render(draft, await draft.tools())
        effort = session.info.options.reasoning_effort or self._engine.config.settings.agent.reasoning_effort or ""
        least = 0 if self._models.router.typed(session.model.id).is_embedded else 1
        request = Request(start.system, [UserMessage("Hi")], start.tools, max_tokens=least, reasoning_effort=effort)
        async for delta in self._models.get(session.model.id).stream(request):
            if isinstance(delta, Preparing):
                show(delta)

    async def aclose(self) -> None:
        """Until then, the embedded server stays loaded."""
        await self._models.aclose()


async def warm(session: Session, show: Callable[[Preparing], None] = lambda _: None) -> None:
    """A failure is left for a real request to meet and explain."""
    try:
        if (await session.engine.models.fit(session.model.id)).local:
            await session.engine.shared(_Warmer).warm(session, show)
    except FamulusError as error:
        logger.info("The model was not warmed: %s", error)
    finally:
        show(_OVER)


async def _warm_for_chats(engine: Engine) -> None:
    chats = [id for id, manifest in engine.registry.all(Manifest).items() if manifest.enabled(engine.config)]
    for source in chats or ["cli"]:
        await warm(engine.draft_session(source))


def register(registry: Registry) -> None:
    registry.add(Service("warming", _warm_for_chats))
