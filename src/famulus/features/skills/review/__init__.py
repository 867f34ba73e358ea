"""The learning loop's place in a turn: evidence about skills, nudges, and the reviews that a turn leaves owed."""

from famulus.core.entries import Entry, TurnEnd
from famulus.core.messages import UserMessage
from famulus.engine.engine import Engine, Session
from famulus.engine.hooks import InputTaken, RolledBack, TurnEnded
from famulus.engine.registry import Registry, Service
from famulus.features.skills.notices import ask_about_waiting
from famulus.features.skills.review import signals
from famulus.features.skills.review.queue import Reviews


async def heard(taken: InputTaken) -> None:
    session, input, transcript = taken.session, taken.input, taken.transcript
    if input.notice or input.has_foreign_words or not input.principal.has_owner_rights:
        return
    learns = await _learns(session)
    latest = transcript.turn or _last_turn(transcript.entries)
    if latest and signals.is_correction(input.text):
        from famulus.features.skills import outcomes

        blamed = await outcomes.corrected(session, 0 if transcript.turn else latest[-1].seq)
        if learns and blamed:
            taken.notes.append(f"If the skill {', '.join(blamed)} led to this mistake, patch it once you know the fix.")
        if learns and (blamed or signals.work_in(latest)):
            await session.engine.shared(Reviews).owe(session, latest[0].seq, signals.CORRECTED)
    if learns and not transcript.turn:
        interval = session.engine.config.settings.skills.creation_nudge_interval
        if interval and signals.calls_since_reminded(transcript.entries) >= interval:
            taken.notes.append(signals.NUDGE)
        if interval and not session.info.job and (note := await signals.proposal(session.engine, input.text)):
            taken.notes.append(note)


async def ended(turn: TurnEnded) -> None:
    from famulus.features.skills import outcomes

    session, entries, reviews = turn.session, turn.entries, turn.session.engine.shared(Reviews)
    failed = await outcomes.conclude(session, entries, turn.end)
    reviews.when_quiet()
    if signals.work_in(entries):
        await ask_about_waiting(session, entries[0].at)
    if turn.end.status != "done" or not signals.work_in(entries) or not await _learns(session):
        return
    if signals.saved_a_skill(entries):
        return
    if failed:
        await reviews.owe(session, entries[0].seq, f"the skill {', '.join(failed)} failed")
    elif not session.info.job and signals.was_hard(entries):  # a job does the same work each time
        await reviews.owe(session, entries[0].seq, "the work took many steps")
    request = next(entry.body for entry in entries if isinstance(entry.body, UserMessage))
    if not (request.notice or turn.input.has_foreign_words or session.info.job):
        await signals.count(session.engine, request.text)


async def rolled_back(rollback: RolledBack) -> None:
    from famulus.features.skills import outcomes

    await outcomes.rolled_back(rollback.session, rollback.call_ids)


async def _learns(session: Session) -> bool:
    """Nobody else's conversation, and no subagent's, makes the owner pay for a review."""
    return session.info.private_to_owner and not session.info.parent and "skill_manage" in await session.tools()


def _last_turn(entries: list[Entry]) -> list[Entry]:
    ends = [index + 1 for index, entry in enumerate(entries) if isinstance(entry.body, TurnEnd)]
    return entries[ends[-2] if len(ends) > 1 else 0 : ends[-1]] if ends else []


async def _review(engine: Engine) -> None:
    await engine.shared(Reviews).serve()


async def _curate(engine: Engine) -> None:
    from famulus.features.skills.curator import serve

    await serve(engine)


def register(registry: Registry) -> None:
    registry.on(InputTaken, heard)
    registry.on(TurnEnded, ended)
    registry.on(RolledBack, rolled_back)
    registry.add(Service("skill-reviews", _review), Service("curator", _curate))
