"""Background commands end with the process that started them. Their conversation is told so afterwards."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec import Struct

from famulus.core.entries import Outgoing
from famulus.core.errors import StorageError
from famulus.core.events import Notice
from famulus.core.people import Address
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.engine.hooks import InputTaken
from famulus.engine.registry import Registry, Service
from famulus.journal.database import Tx
from famulus.journal.records import Records, Space, Whose
from famulus.support.text import one_line


class _Running(Struct, frozen=True):
    session: str
    command: str
    holder: str
    chat: Address | None

    @property
    def news(self) -> str:
        return f"Famulus stopped, which cut off this background command. It may be unfinished: `{self.command}`"


_RUNNING = Space("background-commands", _Running, Whose(session="session"))


@asynccontextmanager
async def on_record(ctx: ToolContext, command: str) -> AsyncIterator[None]:
    """For as long as a background command runs. Only a cancellation or a crash leaves the record behind."""
    engine, key = ctx.engine, os.urandom(8).hex()
    shown = one_line(engine.redactor.redact(command), 200).replace("`", "'")
    await _records(engine).put(key, _Running(ctx.session.id, shown, engine.journal.db.holder, ctx.input.reply_to))
    try:
        yield
    except Exception:
        await _strike(engine, key)
        raise
    await _strike(engine, key)


async def _strike(engine: Engine, key: str) -> None:
    with suppress(StorageError):  # which must not keep its real end from being reported
        await _records(engine).delete(key)


def _records(engine: Engine) -> Records[_Running]:
    return engine.journal.space(_RUNNING)


async def _cut_off(engine: Engine) -> dict[str, _Running]:
    def work(tx: Tx) -> dict[str, _Running]:
        return {key: one for key, one in _records(engine).all_in(tx).items() if not tx.is_alive(one.holder)}

    return await engine.journal.db.read_inline(work)


async def _tell_chat(engine: Engine, key: str, command: _Running) -> None:
    if command.chat:
        await engine.journal.outbox.send(Outgoing(command.chat, command.news), f"cut-off:{key}")
        await _records(engine).put(key, _Running(command.session, command.command, command.holder, None))


async def _tell_chats(engine: Engine) -> None:
    for key, command in (await _cut_off(engine)).items():
        await _tell_chat(engine, key, command)


async def _tell_model(taken: InputTaken) -> None:
    """With the next message, so that a restart neither costs a request nor has a command run again unasked."""
    session, engine = taken.session, taken.session.engine
    for key, command in (await _cut_off(engine)).items():
        if command.session == session.id:
            taken.notes.append(f"{command.news}. Check what it did before you run it again.")
            await _tell_chat(engine, key, command)
            if not taken.input.reply_to:
                session.publish(Notice(command.news))
            await _records(engine).delete(key)


def register(registry: Registry) -> None:
    registry.add(Service("cut-off commands", _tell_chats))
    registry.on(InputTaken, _tell_model)
