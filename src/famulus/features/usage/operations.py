"""What was spent: `famulus insights` and `/insights`. And allowing more."""

from typing import Annotated

from msgspec import Meta

from famulus.core.errors import NotFound
from famulus.core.people import is_the_owner
from famulus.engine import waiting
from famulus.engine.operation import Caller, Group, Option, Result, operation
from famulus.features.skills.operations import days_as_option
from famulus.features.usage import spending
from famulus.journal.ledger import Payer

_EACH = 8

INSIGHTS = Group("insights", "Show what was spent, learned and used in the last 30 days.", expand=days_as_option)
SPENDING = Group("spending", "Go beyond a spending limit.")


@operation("insights", effect="read")
async def insights(
    caller: Caller, *, days: Annotated[int, Meta(ge=1, le=spending.MOST_DAYS), Option(metavar="N")] = 30
) -> Result:
    """Show what was spent, by day, model, job and platform, and what was learned."""
    from famulus.features.skills import report as learning

    engine, report = caller.engine, await spending.report(caller.engine, days)
    is_private = caller.session.info.private_to_owner if caller.session else is_the_owner(caller.principal.id)
    # A job's name may say more than a group should know.
    by_job = await spending.with_job_names(engine, report.by_job) if is_private else report.by_job
    lines = [f"**Last {days} days**", f"- In all: {spending.in_words(report.total)}"]
    for heading, totals in (("model", report.by_model), ("platform", report.by_platform), ("job", by_job)):
        if totals:
            lines.append(f"\n**By {heading}**")
            lines += [f"- `{name}`: {spending.in_words(total)}" for name, total in list(totals.items())[:_EACH]]
    learned = None
    if is_private:
        learned = await learning.report(engine, days)
        lines += learning.describe(learned, most=5)
    limits = await spending.limit_uses(engine, Payer(unattended=True))
    return Result("\n".join(lines), {"spending": report, "jobs": by_job, "limits": limits, "learning": learned})


@operation("spending allow", effect="widen")
async def allow(caller: Caller, session: str) -> str:
    """Allow as much again beyond the limit that a conversation waits for, for this day or month only."""
    if not await waiting.allow_more(await caller.engine.session(session)):
        raise NotFound("That conversation is not waiting for a spending limit.")
    return "It goes on, as does all else that waited for this limit."
