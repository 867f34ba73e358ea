"""Sitting out what passes by itself: a provider's outage or rate limit, and a day's or month's spending limit.

The wait is an entry in the turn, so it keeps its deadline across restarts, and is announced only once.
"""

import asyncio
import time
from datetime import datetime

from famulus.core.entries import Action, Outgoing, Taken, Waiting
from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage
from famulus.core.model import Retrying
from famulus.core.people import OWNER_HOME
from famulus.engine.budget import OverBudget
from famulus.engine.engine import Session
from famulus.engine.hooks import WaitBegun
from famulus.engine.transcript import Transcript
from famulus.engine.turn import Turn
from famulus.journal import inbox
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
    scope, root = error.limit.scope, await session.root()
    if root.shared and not root.job and (scope.person or scope.only_guests):  # it would hold up the others there
        return False
    wait = Waiting(error.situation, scope.until, error.limit.key, error.extra)
    is_news = not root.job and not scope.person and not current(turn.log.transcript)
    if is_news and not turn.input.principal.has_owner_rights:
        text = f"{wait.reason}\n\nOther people's messages wait until {_spoken(session, wait)}."
        notice = Outgoing(OWNER_HOME, text, actions=(_allow_more(session),), verbatim=True)
        await session.engine.journal.outbox.send(notice, f"waiting:{wait.limit}:{wait.extra:.0f}")
    await _begin(session, turn, wait)
    turn.outermost().stirred_at = time.monotonic()  # a subagent that waits has not stalled
    seconds = max(0, min(wait.until - time.time(), LONGEST_PAUSE))
    await session.engine.meter.until_extended(seconds, inbox.topic(session.id))
    return True


async def allow_more(session: Session) -> bool:
    """Go beyond the spending limit that its turn waits for, until that period ends. False if there is none."""
    wait = current(await session.transcript())
    if not (wait and wait.limit):
        return False
    await session.engine.meter.extend(wait.limit, wait.extra)
    return True


async def _begin(session: Session, turn: Turn, wait: Waiting) -> None:
    turn.waits_for = wait
    if _is_announced(turn.log.transcript, wait):
        return
    asker = turn.outermost()
    if (chat := asker.input.reply_to) and (entries := asker.log.transcript.turn):
        actions = [] if asker.input.patient else [Action("Stop", "/stop")]  # it would stop the chat's own turn
        key, promise = f"waiting:{entries[0].seq}", "I keep trying"
        if wait.limit:
            key, promise = f"waiting:{asker.cause}:{wait.limit}:{wait.extra:.0f}", "it waits"
            actions += [_allow_more(session)] if asker.input.principal.has_owner_rights else []
        text = f"{wait.reason}\n\nYou need not send it again: {promise} until {_spoken(session, wait)}."
        await session.engine.journal.outbox.send(Outgoing(chat, text, actions=tuple(actions), verbatim=True), key)
    await session.engine.emit(WaitBegun(session, wait))
    turn.log.add(wait)  # last, so that a crash can only repeat the notices, which their keys absorb
    await turn.log.flush()


def _is_announced(transcript: Transcript, wait: Waiting) -> bool:
    """A limit can last for hours, so each new message hears of it. Otherwise the chat would seem dead."""
    known = current(transcript)
    if not known or (known.limit, known.until, known.extra) != (wait.limit, wait.until, wait.extra):
        return False
    latest = next(entry.body for entry in reversed(transcript.turn) if isinstance(entry.body, Waiting | Taken))
    return not wait.limit or latest is known


def _allow_more(session: Session) -> Action:
    return Action("Allow more", f"/spending allow {session.id}")


def _spoken(session: Session, wait: Waiting) -> str:
    end = datetime.fromtimestamp(wait.until, user_zone(session.config))
    return f"{end:%a %H:%M}" if wait.until - time.time() < 6 * 86400 else f"{end:%a %d %b %H:%M}"
