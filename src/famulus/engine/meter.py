"""The one way to a model: every request is checked against the limits before it is sent, and recorded after."""

import asyncio
import logging
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, closing
from functools import partial
from typing import Literal, NamedTuple, Protocol
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.entries import Outgoing
from famulus.core.events import Live, Notice
from famulus.core.messages import AssistantMessage
from famulus.core.model import (
    RETRACTION,
    Completed,
    Delta,
    Model,
    Price,
    ReasoningDelta,
    Request,
    Retrying,
    TextDelta,
    Truncated,
    Usage,
    Wasted,
)
from famulus.core.people import OWNER, OWNER_HOME, Principal, Role
from famulus.core.sessions import SessionInfo
from famulus.engine import tokens
from famulus.engine.budget import WARN_SHARE, Limit, OverBudget, dollars, limits_for, personal_limits
from famulus.engine.turn import Turn
from famulus.journal import Journal, ledger
from famulus.journal.database import Tx
from famulus.journal.ledger import Bill, Payer
from famulus.journal.records import NOBODYS, Space

logger = logging.getLogger(__name__)

UNATTENDED_SOURCES = ("cron", "webhook", "review")
LONGEST_REPLY_TOKENS = 32_000
USUAL_REPLY_TOKENS = 4_000
SHORT_REPLY_TOKENS = 200
DEAR = Price(15, 75, cached_input=1.5, cache_write=18.75)
"""What a model of unknown price is taken to cost."""
_MOST_BYTES_PER_TOKEN = 10
_CROWD, _LARGE_SHARE = 3, 1 / 8

Service = Literal["search", "speech", "transcription", "image"]


class _Period(Struct, frozen=True):
    extra: float = 0
    """Dollars that the owner allowed beyond the limit."""
    warned: bool = False


class _Order(NamedTuple):
    bill: Bill
    """For what is sent."""
    per_token: float = 0
    max_tokens: int = 0
    may_share: bool = False
    """In a crowd, it may be given room for only a usual reply."""


class _Reservation(NamedTuple):
    row: int
    max_tokens: int
    """As many of those that were wanted as the money left buys."""
    warnings: list[str]
    shared: bool = False
    """It is a crowd that lowered `max_tokens`, and there is money for more."""


class _NeedsMoreRoom(Exception):
    """A reply was cut at the output limit that a crowd had lowered."""


class _Used(NamedTuple):
    model: str
    usage: Usage
    cost: float | None = None


class _Attempt:
    """What has streamed in and has not told its usage. It is billed even if it never does."""

    def __init__(self, model: str, size: int, limit: int) -> None:
        self._model, self._size, self._limit = model, size, limit
        self._bytes = 0
        self.said: list[str] = []
        self.overran = False

    def take(self, delta: TextDelta | ReasoningDelta) -> bool:
        """False once it is plain that the server pays no heed to the output limit."""
        self._bytes += tokens.size(delta.text)
        if isinstance(delta, TextDelta):
            self.said.append(delta.text)
        self.overran = self._bytes > max(self._limit, LONGEST_REPLY_TOKENS) * _MOST_BYTES_PER_TOKEN
        return not self.overran

    def cut_off(self) -> Completed:
        text = "".join(self.said)[: int(self._limit * tokens.BYTES_PER_TOKEN)]
        return Completed(AssistantMessage(text, model=self._model), Usage(self._size, self._limit), cut_short=True)

    def unreported(self) -> list[_Used]:
        usage = Usage(self._size, int(self._bytes / tokens.BYTES_PER_TOKEN))
        return [_Used(self._model, usage)] if self._bytes else []

    def clear(self) -> None:
        self._bytes, self.said = 0, []


class _Place:
    """A request's place among those that wait for room under one limit. Only the first of them keeps trying."""

    def __init__(self, queues: WeakValueDictionary[str, asyncio.Lock]) -> None:
        self._queues = queues
        self._held: asyncio.Lock | None = None

    def is_first_for(self, limit: Limit) -> bool:
        return self._held is not None and self._held is self._queues.get(limit.key)

    async def queue_for(self, limit: Limit) -> None:
        self.close()
        queue = self._queues.setdefault(limit.key, asyncio.Lock())
        await queue.acquire()
        self._held = queue

    def close(self) -> None:
        if self._held:
            self._held.release()
            self._held = None


class Spender(Protocol):
    """What the meter needs of a session."""

    info: SessionInfo
    turn: Turn | None

    async def root(self) -> SessionInfo: ...

    async def role(self) -> Role: ...

    def publish(self, event: Live) -> None: ...


_PERIODS = Space("spending-periods", _Period, NOBODYS)


class Meter:
    def __init__(
        self, journal: Journal, config: Callable[[], Config], price: Callable[[str], Awaitable[Price | None]]
    ) -> None:
        self._journal, self._config, self._price = journal, config, price
        self._periods = journal.space(_PERIODS)
        self._unbooked: list[tuple[Payer, list[Bill], _Reservation | None]] = []
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def stream(
        self, model: Model, request: Request, *, session: Spender | None, task: str = "", size: int = 0
    ) -> AsyncGenerator[Delta, None]:
        """`size` is the request's tokens, if they are known better than by estimate."""
        send = partial(self._stream, model, request, session, task, size)
        try:
            # Some providers' thinking shrinks with the output limit.
            async with aclosing(send(may_share=request.reasoning_effort in ("", "none"))) as deltas:
                async for delta in deltas:
                    yield delta
        except _NeedsMoreRoom:
            yield Retrying("The reply is a long one, and starts again with more room.")
            async with aclosing(send(may_share=False)) as deltas:
                async for delta in deltas:
                    yield delta

    async def _stream(
        self, model: Model, request: Request, session: Spender | None, task: str, size: int, *, may_share: bool
    ) -> AsyncGenerator[Delta, None]:
        payer, size = await _payer(session, task), size or tokens.of_request(request)
        limit = request.max_tokens or LONGEST_REPLY_TOKENS
        per_token = (await self._bill(model.id, Usage(output=1))).charge
        order = _Order(await self._bill(model.id, Usage(size)), per_token, limit, may_share)
        reservation = await self._clear(payer, order, session)
        affordable, shared = (reservation.max_tokens, reservation.shared) if reservation else (limit, False)
        if affordable < limit:
            request = replace(request, max_tokens=affordable)
        used: list[_Used] = []
        attempt = _Attempt(model.id, size, affordable)
        try:
            async with aclosing(model.stream(request)) as deltas:
                async for delta in deltas:
                    if isinstance(delta, Wasted):
                        used.append(_Used(delta.model, delta.usage if delta.usage.input else Usage(size), delta.cost))
                        attempt.clear()
                        continue
                    if isinstance(delta, TextDelta | ReasoningDelta) and not attempt.take(delta):
                        delta = attempt.cut_off()
                    if isinstance(delta, Completed):
                        usage = delta.usage if delta.usage.input else Usage(size, tokens.of_message(delta.message))
                        used.append(_Used(delta.message.model or model.id, usage, delta.cost))
                        attempt.clear()
                        if shared and delta.cut_short and not attempt.overran:
                            raise _NeedsMoreRoom
                        yield replace(delta, rationed=affordable < limit and not shared)
                        if attempt.overran:
                            return
                        continue
                    if delta is RETRACTION:
                        attempt.said.clear()
                    elif isinstance(delta, Retrying):
                        used += attempt.unreported()
                        attempt.clear()
                    yield delta
        except Truncated as error:
            used.append(_Used(error.model, error.usage if error.usage.input else Usage(size, request.max_tokens or 0)))
            attempt.clear()
            if shared:
                raise _NeedsMoreRoom from error
            raise
        finally:
            await asyncio.shield(self._settle(payer, used + attempt.unreported(), reservation))

    @asynccontextmanager
    async def paying(self, session: Spender | None, service: Service, units: float = 1) -> AsyncIterator[None]:
        """For a call to a paid service other than a model. One that fails is not booked."""
        price = self._price_of(service) * units
        payer, bill = await _payer(session, service), Bill(service, Usage(), price, price)
        reservation = await self._clear(payer, _Order(bill), session)
        bills: list[Bill] = []
        try:
            yield
            bills += [bill] if price else []
        finally:
            self._book(payer, bills, reservation)

    def _price_of(self, service: Service) -> float:
        prices = self._config().settings.spend_limit.services
        return {
            "search": prices.search,
            "speech": prices.speech,
            "transcription": prices.transcription,
            "image": prices.image,
        }[service]

    async def extend(self, limit_key: str, extra: float) -> None:
        """Allow `extra` dollars beyond a limit, until its period ends. Allowing the same twice counts once."""
        await self._periods.update(limit_key, lambda old: old if old and old.extra >= extra else _Period(extra))

    async def allowed(self, limit: Limit) -> float:
        """The limit, with what the owner has allowed beyond it."""
        return limit.dollars + (await self._periods.get(limit.key) or _Period()).extra

    async def until_extended(self, seconds: float, *other_topics: str) -> None:
        with self._journal.watch(self._periods.topic, *other_topics) as changes:
            await changes.wait(seconds)

    async def _settle(self, payer: Payer, used: list[_Used], reservation: _Reservation | None) -> None:
        self._book(payer, [await self._bill(*each) for each in used], reservation)

    def _book(self, payer: Payer, bills: list[Bill], reservation: _Reservation | None) -> None:
        def keep_if_failed(written: asyncio.Future[None]) -> None:
            if not written.cancelled() and (error := written.exception()):
                logger.error("A request's cost is not recorded yet: %s", error)
                self._unbooked.append((payer, bills, reservation))

        if bills or reservation:
            written = self._journal.ledger.settle(payer, bills, reservation.row if reservation else None)
            written.add_done_callback(keep_if_failed)

    def _book_again(self) -> None:
        """After a full disk. Until then their reservations hold money that no request will give back."""
        unbooked, self._unbooked = self._unbooked, []
        for each in unbooked:
            self._book(*each)

    async def _bill(self, model_id: str, usage: Usage, reported: float | None = None) -> Bill:
        if reported is not None:
            return Bill(model_id, usage, reported, reported)
        price = await self._price(model_id)
        return Bill(model_id, usage, price.cost(usage) if price else None, (price or self._stand_in()).cost(usage))

    def _stand_in(self) -> Price:
        rate = self._config().settings.spend_limit.unpriced_tokens_per_dollar
        return Price(1e6 / rate, 1e6 / rate) if rate else DEAR

    async def _clear(self, payer: Payer, order: _Order, session: Spender | None) -> _Reservation | None:
        """Set money aside, waiting for other requests to settle or asking the owner where that could help."""
        if not order.bill.charge and not order.per_token:
            return None
        journal = self._journal
        who = Principal(payer.person, role=await session.role()) if session else OWNER
        with journal.watch(ledger.TOPIC) as changes, closing(_Place(self._queues)) as place:
            while True:
                self._book_again()
                config = self._config()  # the day, or a setting, may have changed meanwhile
                if not (limits := limits_for(config, payer) + await personal_limits(config, journal, who)):
                    return None
                try:
                    outcome = await self._reserve(payer, limits, order)
                except OverBudget as error:
                    place.close()  # the owner may take long to answer
                    if not await self._ask_for_more(error, session):
                        raise
                    continue
                if isinstance(outcome, _Reservation):
                    for warning in outcome.warnings:
                        await self._warn(warning, session)
                    return outcome
                if place.is_first_for(outcome):
                    await changes.wait(5)
                else:
                    await place.queue_for(outcome)

    async def _reserve(self, payer: Payer, limits: list[Limit], order: _Order) -> _Reservation | Limit:
        """The limit in the way, if it depends on what the running requests turn out to cost."""
        written = self._journal.db.write(lambda tx: self._reserve_in(tx, payer, limits, order))
        try:
            return await asyncio.shield(written)
        except asyncio.CancelledError:
            await asyncio.wait([written])
            if not written.exception() and isinstance(reservation := written.result(), _Reservation):
                self._book(payer, [], reservation)
            raise

    def _reserve_in(self, tx: Tx, payer: Payer, limits: list[Limit], order: _Order) -> _Reservation | Limit:
        bill, per_token, wanted, may_share = order
        left, warnings = math.inf, []
        periods = self._periods.some_in(tx, [limit.key for limit in limits])
        standings = [
            (limit, standing, periods.get(limit.key, _Period()))
            for limit, standing in zip(limits, ledger.standings(tx, [limit.scope for limit in limits]), strict=True)
        ]
        for limit, standing, period in standings:
            room = limit.dollars + period.extra - standing.spent - bill.charge
            if room < SHORT_REPLY_TOKENS * per_token:
                needed = bill.charge + SHORT_REPLY_TOKENS * per_token
                raise OverBudget(limit, standing.spent, limit.dollars + period.extra, needed, self._price_note(bill))
            left = min(left, room)
        output = min(left, wanted * per_token)
        free = [
            (limit, standing.held, limit.dollars + period.extra - standing.spent - standing.held - bill.charge)
            for limit, standing, period in standings
        ]
        crowded = any(held >= _CROWD * output and output > _LARGE_SHARE * room for _, held, room in free)
        if shared := may_share and crowded and output > USUAL_REPLY_TOKENS * per_token:
            wanted, output = USUAL_REPLY_TOKENS, USUAL_REPLY_TOKENS * per_token
        for limit, held, room in free:
            if held and output > room:
                return limit
        for limit, standing, period in standings:
            allowed = limit.dollars + period.extra
            if standing.spent + bill.charge >= WARN_SHARE * allowed and not period.warned:
                self._periods.put_in(tx, limit.key, replace(period, warned=True))
                warnings.append(
                    f"Spending for {limit.of} is reaching {WARN_SHARE:.0%} of its limit: {dollars(standing.spent)} of "
                    f"{dollars(allowed)} so far.{self._price_note(bill)}"
                )
        row = ledger.add(tx, payer, bill, held=output, holder=self._journal.db.holder)
        return _Reservation(row, min(wanted, int(left / per_token)) if per_token else wanted, warnings, shared)

    def _price_note(self, bill: Bill) -> str:
        if bill.cost is not None:
            return ""
        rate = self._config().settings.spend_limit.unpriced_tokens_per_dollar
        taken = f"{rate:,} tokens count as $1" if rate else "it counts as a very dear model"
        return f" The price of {bill.model} is unknown, so {taken}; model.price sets it."

    async def _ask_for_more(self, error: OverBudget, session: Spender | None) -> bool:
        limit, turn = error.limit, session.turn if session else None
        if not turn or not turn.input.principal.has_owner_rights or not limit.dollars:
            return False
        answer = await turn.ask(
            f"budget.{limit.key}.{error.allowed:g}",
            "budget",
            f"{error.situation} Allow {dollars(error.more)} more?",
            ("yes", "no"),
            seconds=self._config().settings.approvals.timeout,
        )
        if answer and answer.value == "no":
            error.passing = False  # only a question that nobody answered leaves the work waiting
        if not answer or answer.value != "yes":
            return False
        await self.extend(limit.key, error.extra)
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
    cause, guest = session.turn.cause if session.turn else "", await session.role() == "guest"
    return Payer(session.info.id, root.id, root.source, root.job, person, task, unattended, cause, guest)
