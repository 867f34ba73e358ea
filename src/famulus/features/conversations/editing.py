"""Going back, branching and compressing. None of them deletes anything."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from famulus.core.entries import Entry, Input, Rewound, Taken, TurnEnd
from famulus.core.errors import NotFound, Refused
from famulus.core.messages import UserMessage
from famulus.engine import compaction, tokens
from famulus.engine.engine import Session
from famulus.engine.log import Log
from famulus.journal.sessions import new_id


async def undo(session: Session, *, only_of: str = "") -> Input:
    """Take back the last turn, and return what was said in it. With `only_of`, nobody else may have spoken in it."""
    async with _idle(session) as log:
        history = await session.history()
        said = [index for index, entry in enumerate(history) if _is_request(entry)]
        if not said:
            raise NotFound("There is nothing to undo.")
        start = _turn_start(history, said[-1])
        undone = [entry.body for entry in history[start:]]
        inputs = [body.input for body in undone if isinstance(body, Taken)]
        if only_of and any(input.principal.id != only_of and not input.notice for input in inputs):
            raise Refused("Someone else spoke in the last turn, so it stays. Send your message again instead.")
        await session.engine.journal.commit(log.lease, history[start].parent, [Rewound(history[-1].seq)])
    messages = [body for body in undone if isinstance(body, UserMessage) and not body.notice]
    untrusted = any(input.untrusted for input in inputs)
    return Input(
        "\n\n".join(message.text for message in messages),
        tuple(attachment for message in messages for attachment in message.attachments),
        context="\n\n".join(input.context for input in inputs if input.context),
        untrusted=untrusted,
        only_context_untrusted=untrusted and not any(input.has_foreign_words for input in inputs),
    )


async def branch(session: Session, title: str = "") -> Session:
    async with _idle(session) as log:
        if log.transcript.head is None:
            raise NotFound("There is nothing to branch from yet.")
        title = title or f"{session.info.title} (branch)".strip()
        options = replace(session.info.options, yolo=False)
        info = replace(session.info, id=new_id(), title=title, options=options, created_at=0, updated_at=0)
        await session.engine.journal.branch(info, log.transcript.head)
    return await session.engine.session(info.id)


async def compress(session: Session, focus: str = "") -> tuple[int, int]:
    """The messages' tokens before and after."""
    async with _idle(session) as log:
        before = tokens.of_messages(log.transcript.messages())
        if not await compaction.compress(session, log, focus):
            raise NotFound("There is too little to compress yet.")
        return before, tokens.of_messages(log.transcript.messages())


@asynccontextmanager
async def _idle(session: Session) -> AsyncIterator[Log]:
    if not await session.is_busy():
        async with session.leased() as log:
            if log and not log.transcript.turn:
                yield log
                return
    raise Refused("A turn is under way. Wait for it, or /stop it first.")


def _is_request(entry: Entry) -> bool:
    return isinstance(entry.body, UserMessage) and not entry.body.notice


def _turn_start(history: list[Entry], request: int) -> int:
    """An imported message belongs to no turn, so it is its own start."""
    start = request
    if request and isinstance(history[request - 1].body, Taken):
        for index in reversed(range(request)):
            if isinstance(history[index].body, TurnEnd):
                break
            if isinstance(history[index].body, Taken):
                start = index
    return start
