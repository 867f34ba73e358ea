"""How things stand, what is being worked on, the logs, and holding all new work."""

import asyncio
from contextlib import ExitStack
from itertools import islice
from typing import Annotated, Literal

from msgspec import Meta

from famulus.chat.gateway_status import set_paused
from famulus.core.errors import NotFound, Refused
from famulus.engine.operation import ANYONE, Caller, Group, Option, Result, operation
from famulus.features.status import progress
from famulus.support.log_reading import Level, LogReader, Record

RESUME = Group("resume", "Let work go on after a pause.", slash="unpause")  # /resume goes back to a conversation
WORK = Group("work", "Follow and stop what is being worked on, in all of your conversations.")


@operation("status", effect="read", private=True)
async def status(caller: Caller) -> Result:
    """Show how things stand: model, sandbox, jobs and spending. /status is about one conversation instead."""
    from famulus.features.status.facts import gather, in_words

    facts = await gather(caller.engine)
    return Result("\n".join(f"- {label}: {text}" for label, text in in_words(facts).items()), facts)


@operation("logs", effect="read", private=True)
async def logs(
    caller: Caller,
    name: Literal["agent", "errors", "gateway"] = "agent",
    *,
    lines: Annotated[int, Meta(ge=1, le=500), Option("-n", "--lines", metavar="N")] = 20,
    level: Annotated[Level | None, "Only this level and worse."] = None,
    grep: Annotated[str, "Only records with this.", Option(metavar="TEXT")] = "",
) -> Result:
    """Show the end of a log: agent, errors or gateway."""

    def read() -> list[Record]:
        with ExitStack() as stack:
            records = LogReader(caller.engine.config.home.logs / f"{name}.log", stack).newest_first()
            return list(islice((record for record in records if record.fits([grep], level)), lines))[::-1]

    records = await asyncio.to_thread(read)
    shown = "\n".join(record.text for record in records)
    return Result("" if records else f"Nothing to show in {name}.log.", [r._asdict() for r in records], quoted=shown)


@operation("work list", effect="read", needs=ANYONE, private=True, default=True)
async def list_work(caller: Caller) -> Result:
    """Show each turn that is under way, with its checklist, its current step and its time."""
    rows, parts = [], []
    for id in await caller.engine.journal.inbox.sessions_with_work():
        session = await caller.engine.session(id)
        if session.info.person == caller.principal.id and (found := await progress.of(session)):
            rows.append({"session": id, "title": session.info.title, "turn": found.turn, "progress": found.text()})
            stop = caller.command(f"work stop {id}")
            parts.append(f"{session.info.title or 'Untitled'} (`{stop}` stops it)\n{found.markdown()}")
    return Result("\n\n".join(parts) or "Nothing is being worked on.", rows)


@operation("work stop", effect="change", needs=ANYONE)
async def stop_work(caller: Caller, session: str, turn: int = 0) -> str:
    """Stop a conversation's work. With TURN, only if it is still that turn."""
    working = await caller.engine.session(session)
    found = await progress.of(working)
    if not caller.has("owner") and caller.principal.id not in (working.info.person, found and found.person):
        raise Refused("That work is someone else's.")
    if not found or turn not in (0, found.turn):
        raise NotFound("That work has already ended.")
    if caller.way == "tool" and working is caller.session:
        raise Refused("That is this turn. To end it, give your answer.")
    await working.cancel()
    return "Stopped."


@operation("pause", effect="change")
async def pause(caller: Caller) -> str:
    """Hold new chat turns, jobs and webhooks. What is running goes on."""
    await set_paused(caller.engine.journal, True)
    until = "/unpause" if caller.session else "famulus resume"
    return f"Paused. Chat messages are saved, and are answered after `{until}`."


@operation("resume", effect="widen")
async def resume(caller: Caller) -> str:
    """Let work go on after `famulus pause`. To go back to a conversation, use `famulus -r ID`."""
    await set_paused(caller.engine.journal, False)
    return "Resumed."
