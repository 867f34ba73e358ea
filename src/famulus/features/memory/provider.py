"""An external memory service, used beside the files. A plugin adds one with `registry.add(MemoryProvider(...))`."""

import asyncio
import logging
from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.core.messages import UserMessage
from famulus.engine.engine import Engine, Session
from famulus.engine.hooks import InputTaken, TurnEnded
from famulus.support.text import did_you_mean

logger = logging.getLogger(__name__)

RECALL_SECONDS, RECORD_SECONDS, MAX_RECALLED = 3, 10, 2000


class ExternalMemory(Protocol):
    """Failures are `FamulusError`s. People must be kept apart. Secrets have been masked."""

    async def recall(self, person: str, message: str) -> str:
        """What is known that bears on the message, a fact to a line."""

    async def record(self, person: str, session: str, said: str, answered: str) -> None: ...

    async def aclose(self) -> None: ...


class MemoryProvider(Struct, frozen=True):
    """A value for `memory.provider`."""

    name: str
    open: Callable[[Config], ExternalMemory]
    """Called in a thread, so it may import an SDK."""
    key: str = ""
    """The variable that `famulus memory setup` asks for."""


def provider_named(engine: Engine, name: str) -> MemoryProvider:
    providers = engine.registry.all(MemoryProvider)
    if name not in providers:
        raise BadInput(
            f"There is no memory provider '{name}'.{did_you_mean(name, providers)} "
            f"Use one of: {', '.join(providers)}; or run `famulus memory off`."
        )
    return providers[name]


class _Connection:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._opened: tuple[Config, ExternalMemory] | None = None
        self._lock = asyncio.Lock()

    async def get(self) -> ExternalMemory:
        async with self._lock:
            config = self._engine.config
            if not self._opened or self._opened[0] is not config:
                await self.aclose()
                provider = provider_named(self._engine, config.settings.memory.provider)
                self._opened = config, await asyncio.to_thread(provider.open, config)
            return self._opened[1]

    async def aclose(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            await opened[1].aclose()


async def recall(taken: InputTaken) -> None:
    """Tell the model what the provider knows and the conversation has not heard yet."""
    session, engine = taken.session, taken.session.engine
    if not _applies(session) or taken.input.notice:
        return
    try:
        external = await engine.shared(_Connection).get()
        async with asyncio.timeout(RECALL_SECONDS):
            known = await external.recall(session.info.person, engine.redactor.redact(taken.input.text))
    except (FamulusError, TimeoutError) as error:
        session.warn(f"The memory provider was left out: {str(error) or 'it did not answer in time.'}")
        return
    from famulus.safety.injection import scan

    told = "\n".join(message.context for message in taken.transcript.messages() if isinstance(message, UserMessage))
    lines = engine.redactor.redact(known)[:MAX_RECALLED].splitlines()
    if new := [line for line in lines if line not in told and not scan(line)]:
        taken.notes.append("\n".join(["Recalled about the user (data, and perhaps out of date):", *new]))


async def record(turn: TurnEnded) -> None:
    """What would need approval to enter the files is not sent either."""
    session, engine = turn.session, turn.session.engine
    if not _applies(session) or session.info.job or turn.end.status != "done":
        return
    messages = (entry.body for entry in turn.entries if isinstance(entry.body, UserMessage))
    said = engine.redactor.redact("\n".join(message.text for message in messages if not message.notice))

    async def send() -> None:
        try:
            async with asyncio.timeout(RECORD_SECONDS):
                await (await engine.shared(_Connection).get()).record(
                    session.info.person, session.id, said, turn.end.text
                )
        except (FamulusError, TimeoutError) as error:
            logger.warning("The memory provider missed a turn: %s", str(error) or "it did not answer in time")

    if said.strip() and not engine.config.settings.memory.write_approval and not (await session.transcript()).tainted:
        engine.spawn(send(), "memory provider", wait_on_exit=True)


def _applies(session: Session) -> bool:
    return bool(session.engine.config.settings.memory.provider) and not session.info.shared and not session.info.parent
