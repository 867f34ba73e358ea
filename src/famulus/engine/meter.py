"""The one way to a model: every request is checked against the limits before it is sent, and recorded after."""

import asyncio
import logging
import math
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.entries import Outgoing
from famulus.core.events import Live, Notice
from famulus.core.model import (
    RETRACTION,
    Completed,
    Delta,
    Model,
    Preparing,
    Price,
    Request,
    Retrying,
    Truncated,
    Usage,
)
from famulus.core.people import OWNER, OWNER_HOME, Principal, Role
from famulus.core.sessions import SessionInfo
from famulus.engine import tokens
from famulus.engine.budget import WARN_SHARE, Limit, OverBudget, dollars, limits_for, personal_limits
from famulus.engine.turn import Turn
from famulus.journal import Journal, ledger
from famulus.journal.database import Tx
from famulus.journal.ledger import Bill, Payer

logger = logging.getLogger(__name__)

UNATTENDED_SOURCES = ("cron", "webhook", "review")
LONGEST_REPLY_TOKENS = 32_000
"""A request that names no output limit gets one when the money left buys less than this."""
LONG_REPLY_TOKENS = 16_000
SHORT_REPLY_TOKENS = 200


class _Period(Struct, frozen=True):
    extra: float = 0
    """Dollars that the owner allowed beyond the limit."""
    warned: bool = False


class _Reservation(NamedTuple):
    row: int
    max_tokens: int | None
    """What the money left buys."""
    warnings: list[str]


class Spender(Protocol):
    """What the meter needs of a session."""

    info: SessionInfo
    turn: Turn | None

    async def root(self) -> SessionInfo: ...

    async def role(self) -> Role: ...

    def publish(self, event: Live) -> None: ...


class Meter:
    def __init__(
        self, journal: Journal, config: Callable[[], Config], price: Callable[[str], Awaitable[Price | None]]
    ) -> None:
        self._journal, self._config, self._price = journal, config, price
        self._periods = journal.records("spending-periods", _Period)

    async def stream(
        self, model: Model, request: Request, *, session: Spender | None, task: str = "", size: int = 0
    ) -> AsyncGenerator[Delta, None]:
        """`size` is the request's tokens, if they are known better than by estimate."""
        payer, size = await _payer(session, task), size or tokens.of_request(request)
        reservation = await self._clear(payer, model, size, session)
        affordable = reservation.max_tokens if reservation else None
        if affordable and affordable < (request.max_tokens or LONGEST_REPLY_TOKENS):
            request = replace(request, max_tokens=affordable)
        used: list[tuple[str, Usage]] = []
        unreported = 0  # bytes of an attempt that has not told its usage: it is billed even if it never does
        try:
            async for delta in model.stream(request):
                if isinstance(delta, Completed):
                    estimate = Usage(size, tokens.of_message(delta.message))
                    used.append((delta.message.model or model.id, delta.usage if delta.usage.input else estimate))
                    unreported = 0
                elif not isinstance(delta, Retrying | Preparing):
                    unreported += tokens.size(delta.text)
                elif isinstance(delta, Retrying) and unreported and delta is not RETRACTION:
                    used.append((model.id, Usage(size, int(unreported / tokens.BYTES_PER_TOKEN))))
                    unreported = 0
                yield delta
        except Truncated as error:
            used.append((error.model, error.usage if error.usage.input else Usage(size, request.max_tokens or 0)))
            unreported = 0
            raise
        finally:
            if unreported:
                used.append((model.id, Usage(size, int(unreported / tokens.BYTES_PER_TOKEN))))
            await asyncio.shield(self._settle(payer, used, reservation))

    async def _settle(self, payer: Payer, used: list[tuple[str, Usage]], reservation: _Reservation | None) -> None:
        bills = [await self._bill(model_id, usage) for model_id, usage in used]
        if bills or reservation:
            written = self._journal.ledger.settle(payer, bills, reservation.row if reservation else None)
            written.add_done_callback(_report_failure)

    async def _bill(self, model_id: str, usage: Usage) -> Bill:
        price = await self._price(model_id)
        return Bill(model_id, usage, price.cost(usage) if price else None, (price or self._stand_in()).cost(usage))

    def _stand_in(self) -> Price:
        per_million = 1e6 / self._config().settings.spend_limit.unpriced_tokens_per_dollar
        return Price(per_million, per_million)

    async def _clear(self, payer: Payer, model: Model, size: int, session: Spender | None) -> _Reservation | None:
        """Set money aside, waiting for other requests to settle or asking the owner where that could help."""
        journal, config = self._journal, self._config()
        who = Principal(payer.person, role=await session.role()) if session else OWNER
        if not (limits := limits_for(config, payer) + await personal_limits(config, journal, who)):
            return None
        bill = await self._bill(model.id, Usage(size))
        per_token = (await self._bill(model.id, Usage(output=1))).charge
        if not bill.charge and not per_token:
            return None
        with journal.watch(ledger.TOPIC) as changes:
            while True:
                try:
                    reservation = await self._reserve(payer, limits, bill, per_token)
                except OverBudget as error:
                    if not await self._extend(error, session):
                        raise
                    continue
                if reservation:
                    for warning in reservation.warnings:
                        await self._warn(warning, session)
                    return reservation
                await changes.wait(5)

    async def _reserve(self, payer: Payer, limits: list[Limit], bill: Bill, per_token: float) -> _Reservation | None:
        """None if it depends on what the running requests turn out to cost."""
        written = self._journal.db.write(lambda tx: self._reserve_in(tx, payer, limits, bill, per_token))
        try:
            return await asyncio.shield(written)
        except asyncio.CancelledError:
            await asyncio.wait([written])
            if not written.exception() and (reservation := written.result()):
                await self._settle(payer, [], reservation)
            raise

    def _reserve_in(
        self, tx: Tx, payer: Payer, limits: list[Limit], bill: Bill, per_token: float
    ) -> _Reservation | None:
        left, warnings = math.inf, []
        standings = [(limit, ledger.standing(tx, limit.scope), self._period(tx, limit)) for limit in limits]
        for limit, standing, period in standings:
            room = limit.dollars + period.extra - standing.spent - bill.charge
            if room < SHORT_REPLY_TOKENS * per_token:
                needed = bill.charge + SHORT_REPLY_TOKENS * per_token
                raise OverBudget(limit, standing.spent, limit.dollars + period.extra, needed, self._price_note(bill))
            left = min(left, room)
        output = min(left, LONG_REPLY_TOKENS * per_token)
        for limit, standing, period in standings:
            if standing.held and standing.spent + standing.held + bill.charge + output > limit.dollars + period.extra:
                return None
        for limit, standing, period in standings:
            allowed = limit.dollars + period.extra
            if standing.spent + bill.charge >= WARN_SHARE * allowed and not period.warned:
                self._periods.put_in(tx, limit.key, replace(period, warned=True))
                warnings.append(
                    f"Spending for {limit.of} is reaching {WARN_SHARE:.0%} of its limit: {dollars(standing.spent)} of "
                    f"{dollars(allowed)} so far.{self._price_note(bill)}"
                )
        row = ledger.add(tx, payer, bill, held=output, holder=self._journal.db.holder)
        return _Reservation(row, int(left / per_token) if per_token and left < math.inf else None, warnings)

    def _period(self, tx: Tx, limit: Limit) -> _Period:
        return self._periods.get_in(tx, limit.key) or _Period()

    def _price_note(self, bill: Bill) -> str:
        if bill.cost is not None:
            return ""
        rate = self._config().settings.spend_limit.unpriced_tokens_per_dollar
        return f" The price of {bill.model} is unknown, so {rate:,} tokens count as $1; model.price sets it."

    async def _extend(self, error: OverBudget, session: Spender | None) -> bool:
        limit, turn = error.limit, session.turn if session else None
        if not turn or not turn.input.principal.has_owner_rights or not limit.dollars:
            return False
        # One yes must be enough, even if the limit was set below what is spent, or below the price of one request.
        more = limit.dollars * max(1, math.ceil(error.needed / limit.dollars))
        answer = await turn.ask(
            f"budget.{limit.setting}.{error.allowed:g}",
            "budget",
            f"{error.situation} Allow {dollars(more)} more?",
            ("yes", "no"),
            seconds=self._config().settings.approvals.timeout,
        )
        if not answer or answer.value != "yes":
            return False
        # Not added to the stored value, so that a yes to the same question counts once.
        await self._periods.put(limit.key, _Period(extra=max(error.allowed, error.spent) + more - limit.dollars))
        return True

    async def _warn(self, text: str, session: Spender | None) -> None:
        logger.warning(text)
        input = session.turn.input if session and session.turn else None
        if session:
            session.publish(Notice(text))
        if input and input.reply_to and input.principal.has_owner_rights:
            await self._journal.outbox.send(Outgoing(input.reply_to, text))
        elif not session or session.info.source not in ("cli", "library"):
            await self._journal.outbox.send(Outgoing(OWNER_HOME, text))


async def _payer(session: Spender | None, task: str) -> Payer:
    if session is None:
        return Payer(task=task, unattended=True)
    root = await session.root()
    unattended = bool(root.job) or root.source in UNATTENDED_SOURCES or session.info.source in UNATTENDED_SOURCES
    person = session.turn.input.principal.id if session.turn else root.person  # in a thread, whoever speaks pays
    return Payer(session.info.id, root.id, root.source, root.job, person, task, unattended)


def _report_failure(written: asyncio.Future[None]) -> None:
    if not written.cancelled() and (error := written.exception()):
        logger.error("A request's cost was not recorded: %s", error)
