"""Cost, tokens and cache hits. The owner, who pays, sees everyone's."""

from datetime import date

from famulus.core.errors import BadInput
from famulus.features.jobs.jobs import Jobs
from famulus.features.usage import spending
from famulus.journal.browsing import job_titles
from famulus.journal.ledger import Scope, Total
from famulus.support.clock import user_zone
from famulus.ui.dashboard.web import ANYONE, Call, Data, Routes

_MOST_DAYS = 366
routes = Routes(ANYONE)


@routes.page("/usage", "usage.html", "usage")
async def usage(call: Call) -> Data:
    if not 1 <= (days := call.number("days", 30)) <= _MOST_DAYS:
        raise BadInput(f"days must be from 1 to {_MOST_DAYS}.")
    names = {job.id: job.name for job in await Jobs(call.engine, call.principal).all(completed=True)}
    removed = {
        id: call.language("{name} (removed)", name=title)
        for id, title in (await job_titles(call.engine.journal.db)).items()
    }
    ledger, (whole, by_day) = call.engine.journal.ledger, await daily(call, days)
    return {
        "days": days,
        "total": await ledger.total(whole),
        "by_day": by_day,
        "by_model": await ledger.totals_by("model", whole),
        "by_job": {job: total for job, total in (await ledger.totals_by("job", whole)).items() if job},
        "limits": await limits(call),
        "job_names": removed | names,
        "zone": user_zone(call.engine.config).key,
    }


async def daily(call: Call, days: int) -> tuple[Scope, dict[date, Total]]:
    return await spending.daily(call.engine, days, person=spending.only_person(call.principal))


async def limits(call: Call) -> list[spending.LimitUse]:
    return await spending.limits_seen_by(call.engine, call.principal)
