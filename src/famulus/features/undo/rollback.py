"""What a rollback means for sessions: none may be working in the folder, and those whose work it was are told."""

import os
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

from famulus.core.errors import NotFound, Refused
from famulus.engine.engine import Engine, Session
from famulus.engine.hooks import InputTaken, RolledBack
from famulus.engine.state import StateKey

if TYPE_CHECKING:
    from famulus.safety.checkpoints import Rollback

_NEWS = StateKey("rollback", str)
"""What a session's model has yet to be told."""


async def refuse_while_working(engine: Engine, folder: str, *, besides: str = "") -> None:
    """The journal knows of every turn, whichever process runs it."""
    for id in set(await engine.journal.inbox.sessions_with_work()) - {besides}:
        with suppress(NotFound):  # deleted meanwhile
            theirs = (await engine.journal.sessions.get(id)).options.workspace
            if os.path.realpath(theirs) == os.path.realpath(folder):
                raise Refused(
                    "The agent is still working in that folder, and could redo what you undo. "
                    f"First send /stop in that conversation, or run: famulus -r {id} -z /stop"
                )


async def tell_sessions(engine: Engine, rollback: "Rollback", by: Session | None, *, is_redo: bool) -> None:
    """Each model that was involved hears of it with its next message."""
    from famulus.safety.checkpoints import report

    if not rollback.changes:
        return
    calls: dict[str, list[str]] = defaultdict(list)
    for checkpoint in rollback.undone:
        calls[checkpoint.action.session] += filter(None, [checkpoint.action.call])
    listeners = {by.id} if by else set()
    for id, call_ids in calls.items():
        with suppress(NotFound):  # The session has been deleted.
            session = await engine.session(id)
            listeners |= {id, (await session.root()).id}
            if call_ids:
                await engine.emit(RolledBack(session, tuple(call_ids)))
    names = engine.redactor.redact(
        report.some(name for names in report.by_verb(rollback.changes).values() for name in names)
    )
    did = "took back their rollback of" if is_redo else "rolled back changes to"
    news = f"The user {did} these files: {names}. Read them again, and redo nothing unasked."
    for id in listeners:
        await _NEWS.of(await engine.session(id)).update(lambda old: f"{old}\n{news}" if old else news)


async def pass_on_news(hook: InputTaken) -> None:
    state = _NEWS.of(hook.session)
    if news := await state.get():
        hook.notes.append(news)
        await state.delete()
