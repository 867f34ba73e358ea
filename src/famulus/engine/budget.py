"""Spending limits: which apply to a request, and whether it still fits them."""

import math
import time
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import Refused
from famulus.core.people import Principal, is_the_owner
from famulus.journal import Journal
from famulus.journal.ledger import Payer, Scope
from famulus.safety.people import People, Person
from famulus.support.clock import user_zone

WARN_SHARE = 0.8


class Limit(Struct, frozen=True):
    setting: str
    """Its key under `spend_limit`, or for a person's limit `day` or `month`."""
    dollars: float
    scope: Scope
    of: str
    """What it covers, in words."""

    @property
    def key(self) -> str:
        """Names one period under one value of the setting, so that warnings and extensions lapse with either."""
        whose = self.scope.cause or self.scope.root or self.scope.person
        return f"{self.setting}:{whose}:{self.scope.since:.0f}:{self.dollars}"


class OverBudget(Refused):
    def __init__(self, limit: Limit, spent: float, allowed: float, needed: float, note: str = "") -> None:
        """`needed` is the least that the next request costs."""
        self.limit, self.spent, self.allowed, self.needed = limit, spent, allowed, needed
        # One yes must be enough, even if the limit was set below what is spent, or below the price of one request.
        self.more = limit.dollars * max(1, math.ceil(needed / limit.dollars)) if limit.dollars else 0
        """What the owner is asked to allow."""
        self.extra = max(allowed, spent) + self.more - limit.dollars
        """How far beyond the setting that would go."""
        self.passing = bool(limit.scope.until) and needed <= allowed
        """The request will fit in the next day or month."""
        self.situation = (
            f"The spending limit for {limit.of} is {dollars(allowed)}, {dollars(spent)} is spent, and the next request "
            f"would not fit.{note}"
        )
        remedy = f"To go on: famulus config set spend_limit.{limit.setting} DOLLARS"
        super().__init__(f"{self.situation} {'The owner can raise it.' if limit.scope.person else remedy}")


def limits_for(config: Config, payer: Payer) -> list[Limit]:
    settings = config.settings.spend_limit
    day, month = _periods(config)
    candidates = (
        ("session", bool(payer.root), Scope(root=payer.root), "this conversation"),
        ("job", bool(payer.root) and payer.unattended, Scope(root=payer.root), "one unattended run"),
        ("message", bool(payer.cause) and not payer.unattended, Scope(cause=payer.cause), "one message"),
        ("unattended_day", payer.unattended, replace(day, only_unattended=True), "today's unattended work"),
        ("guests_day", payer.guest, replace(day, only_guests=True), "all guests today"),
        ("day", True, day, "today"),
        ("month", True, month, "this month"),
    )
    return [
        Limit(name, amount, scope, words)
        for name, applies, scope, words in candidates
        if applies and (amount := getattr(settings, name)) is not None
    ]


async def personal_limits(config: Config, journal: Journal, who: Principal) -> list[Limit]:
    """Their own, else their role's. The owner has only those that cover everyone."""
    if is_the_owner(who.id):
        return []
    role, own = config.settings.roles.of(who.role), await People(journal).get(who.id) or Person(who.id)
    day, month = _periods(config)
    candidates = (
        ("day", role.day if own.day is None else own.day, day, "today"),
        ("month", role.month if own.month is None else own.month, month, "this month"),
    )
    return [
        Limit(name, amount, replace(period, person=who.id), f"{who.id} {words}")
        for name, amount, period, words in candidates
        if amount is not None
    ]


def _periods(config: Config) -> tuple[Scope, Scope]:
    """Today and this month. They have an end, or what was booked while the clock was ahead would count every day."""
    today = datetime.fromtimestamp(time.time(), user_zone(config)).replace(hour=0, minute=0, second=0, microsecond=0)
    first = today.replace(day=1)
    tomorrow, next_first = today + timedelta(1), (first + timedelta(31)).replace(day=1)
    return Scope(today.timestamp(), tomorrow.timestamp()), Scope(first.timestamp(), next_first.timestamp())


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or amount == 0 else f"${amount:.4f}"
