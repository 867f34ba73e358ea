"""Sitting out what passes by itself: a provider's outage or rate limit, and a day's or month's spending limit.

The wait is an entry in the turn, so it keeps its deadline across restarts, and is announced only once.
"""

import asyncio
import time
from datetime import datetime

from famulus.core.entries import Action, Outgoing, Waiting
from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage
from famulus.core.model import Retrying
from famulus.engine.budget import OverBudget
from famulus.engine.engine import Session
from famulus.engine.hooks import WaitBegun
from famulus.engine.transcript import Transcript
from famulus.engine.turn import Turn
from famulus.support.clock import user_zone

FIRST_PAUSE = 2.0
LONGEST_PAUSE = 60.0
_LONGEST_ASKED_PAUSE = 900.0  # meanwhile the person may have chosen another model


def current(transcript: Transcript) -> Waiting | None:
    """The wait that the turn is in, until the model next answers."""
    for entry in reversed(transcript.turn):
        if isinstance(entry.body, Waiting):
            return entry.body
        if isinstance(entry.body, AssistantMessage):
            break
    return None


async def sit_out(session: Session, turn: Turn, error: ModelError | OverBudget) -> bool:
    """Returns when the request is worth another try, or False at once if this is nothing to wait for."""
    if not (error.passing and turn.input.can_wait):
        return False
    if isinstance(error, OverBudget):
        return await _until_period_ends(session, turn, error)
    now, patience = time.time(), session.config.settings.agent.outage_wait
    wait, reason = current(turn.log.transcript), session.redact(str(error))
    if not wait or wait.limit:
        wait = Waiting(reason, now + patience)
    if (left := wait.until - now) <= 0 or (error.retry_after or 0) > left:
        return False
    await _begin(session, turn, wait)
    usual = min(max(FIRST_PAUSE, abs(patience - left) / 10), LONGEST_PAUSE)  # the clock may have gone back
    pause = min(max(usual, min(error.retry_after or 0, _LONGEST_ASKED_PAUSE)), left)
    session.publish(Retrying(reason, pause))
    await asyncio.sleep(pause)
    return True


async def _until_period_ends(session: Session, turn: Turn, error: OverBudget) -> bool:
    """Only a job's run is held. A chat that was held until midnight would just seem dead."""
    if not (await session.root()).job:
        return False
    end = error.limit.scope.until
    await _begin(session, turn, Waiting(error.situation, end, error.limit.key, error.extra))
    await session.engine.meter.until_extended(max(0, min(end - time.time(), LONGEST_PAUSE)))
    return True


async def _begin(session: Session, turn: Turn, wait: Waiting) -> None:
    turn.waits_for = wait
    known = current(turn.log.transcript)
    if known and (known.limit, known.until, known.extra) == (wait.limit, wait.until, wait.extra):
        return
    asker = turn.outermost()
    if (chat := asker.input.reply_to) and asker.log.transcript.turn:
        end = datetime.fromtimestamp(wait.until, user_zone(session.config))
        text = f"{wait.reason}\n\nYou need not send it again: I keep trying until {end:%a %H:%M}."
        stop = () if asker.input.patient else (Action("Stop", "/stop"),)  # it would stop the chat's own turn
        notice = Outgoing(chat, text, actions=stop, verbatim=True)
        await session.engine.journal.outbox.send(notice, f"waiting:{asker.log.transcript.turn[0].seq}")
    await session.engine.emit(WaitBegun(session, wait))
    turn.log.add(wait)  # last, so that a crash can only repeat the notices, which their keys absorb
    await turn.log.flush()
