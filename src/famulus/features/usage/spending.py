"""Where the tokens and the money went, as data for commands and pages."""

from collections import Counter
from datetime import date, datetime, time, timedelta
from itertools import pairwise

import msgspec
from msgspec import Struct

from famulus.core.people import Principal
from famulus.engine import prompt, tokens, toolsets
from famulus.engine.budget import Limit, dollars, limits_for, personal_limits
from famulus.engine.engine import Engine, Session
from famulus.journal.ledger import Payer, Scope, Total
from famulus.support.clock import user_zone
from famulus.support.text import counted

MOST_DAYS = 3660


class LimitUse(Struct, frozen=True):
    setting: str
    of: str
    limit: float
    """With whatever the owner has allowed beyond the setting."""
    spent: float


class UsageReport(Struct, frozen=True):
    days: int
    total: Total
    by_day: dict[date, Total]
    by_model: dict[str, Total]
    by_job: dict[str, Total]
    by_platform: dict[str, Total]
    by_task: dict[str, Total]


class PromptPart(Struct, frozen=True):
    kind: str
    name: str
    bytes: int
    tokens: int


async def report(engine: Engine, days: int, *, person: str = "") -> UsageReport:
    """The last `days` calendar days in the user's time zone, today included."""
    ledger, (whole, by_day) = engine.journal.ledger, await daily(engine, days, person=person)
    return UsageReport(
        days,
        await ledger.total(whole),
        by_day,
        await ledger.totals_by("model", whole),
        {job: total for job, total in (await ledger.totals_by("job", whole)).items() if job},
        {source or "upkeep": total for source, total in (await ledger.totals_by("source", whole)).items()},
        {task or "conversation": total for task, total in (await ledger.totals_by("task", whole)).items()},
    )


async def with_job_names(engine: Engine, by_job: dict[str, Total]) -> dict[str, Total]:
    """By the name at its latest run, which outlasts the job. Jobs that share a name are told apart by their ids."""
    from famulus.journal.browsing import job_titles

    titles = await job_titles(engine.journal.db)
    names = {id: titles.get(id) or id for id in by_job}
    uses = Counter(names.values())
    return {name if uses[name] == 1 else f"{name} ({id})": by_job[id] for id, name in names.items()}


async def daily(engine: Engine, days: int, *, person: str = "") -> tuple[Scope, dict[date, Total]]:
    """What covers all of the days, and each one's total."""
    zone = user_zone(engine.config)
    today = datetime.now(zone).date()
    dates = [today - timedelta(back) for back in reversed(range(days))]
    starts = [datetime.combine(day, time(), zone).timestamp() for day in dates]
    scopes = [Scope(since=start, until=end, person=person) for start, end in pairwise([*starts, 0])]
    totals = await engine.journal.ledger.totals(scopes)
    return Scope(since=starts[0], person=person), dict(zip(dates, totals, strict=True))


async def limit_uses(engine: Engine, payer: Payer) -> list[LimitUse]:
    return [await use_of(engine, limit) for limit in limits_for(engine.config, payer)]


def only_person(who: Principal) -> str:
    """Whose spending they see. It is empty for an owner, who pays and sees everyone's."""
    return "" if who.has_owner_rights else who.id


async def limits_seen_by(engine: Engine, who: Principal) -> list[LimitUse]:
    if who.has_owner_rights:
        return await limit_uses(engine, Payer(unattended=True))
    limits = await personal_limits(engine.config, engine.journal, who)
    return [await use_of(engine, limit, limit.of.removeprefix(f"{who.id} ")) for limit in limits]


async def use_of(engine: Engine, limit: Limit, of: str = "") -> LimitUse:
    spent = (await engine.journal.ledger.total(limit.scope)).charge
    return LimitUse(limit.setting, of or limit.of, await engine.meter.allowed(limit), spent)


async def prompt_parts(session: Session) -> list[PromptPart]:
    """What a new conversation's first request consists of."""
    texts = [("section", name, text) for name, text in (await prompt.render_sections(session)).items() if text]
    listed = toolsets.listed(await session.tools(), await session.fit())
    texts += [("tool", name, msgspec.json.encode(spec).decode()) for name, spec in listed.items()]
    return [PromptPart(kind, name, tokens.size(text), tokens.of_text(text)) for kind, name, text in texts]


def in_words(total: Total) -> str:
    requests = counted(total.requests, "request")
    cost = "cost unknown" if total.unpriced_tokens and not total.cost else cost_in_words(total)
    return f"{cost}; {requests}, {tokens_in_words(total)}"


def cost_in_words(total: Total) -> str:
    if not total.unpriced_tokens:
        return dollars(total.cost)
    return f"{dollars(total.cost)} + unknown" if total.cost else "unknown"


def tokens_in_words(total: Total) -> str:
    usage = total.usage
    cached = f" ({usage.cache_read / usage.input:.0%} cached)" if usage.cache_read else ""
    return f"{usage.input:,} tokens in{cached}, {usage.output:,} out"
