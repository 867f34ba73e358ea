"""Commands that show what was spent."""

import re

from famulus.core.errors import BadInput
from famulus.engine.budget import dollars, personal_limits
from famulus.engine.commands import Invocation, command
from famulus.engine.registry import Registry
from famulus.features.usage import spending
from famulus.features.usage.spending import MOST_DAYS
from famulus.journal.ledger import Payer, Scope, Total


@command("usage")
async def usage(call: Invocation) -> str:
    """Show this conversation's context, tokens and cost, and the limits."""
    session, ledger = call.session, call.engine.journal.ledger
    size, window = (await session.transcript()).tokens(), await session.window()
    scope = Scope(root=session.id)
    total, tasks = await ledger.total(scope), await ledger.totals_by("task", scope)
    lines = [
        f"- Model: `{session.model.id}`",
        f"- Context: {size:,} of {window:,} tokens ({size / window:.0%})",
        _line("This conversation", total),
        *(f"  {_line(task, part)}" for task, part in tasks.items() if task),
    ]
    if call.principal.role == "owner":
        lines.append(_line("Today, in all", (await spending.report(call.engine, 1)).total))
        uses = await spending.limit_uses(call.engine, Payer(root=session.id))
        lines += [f"- Limit for {use.of}: {dollars(use.spent)} of {dollars(use.limit)}" for use in uses]
    for limit in await personal_limits(call.engine.config, call.engine.journal, call.principal):
        spent = (await ledger.total(limit.scope)).charge
        lines.append(f"- Limit for {limit.of}: {dollars(spent)} of {dollars(limit.dollars)}")
    if total.unpriced_tokens:
        lines.append("\nThis model's price is unknown. Set `model.price.input` and `.output` to see costs.")
    return "\n".join(lines)


@command("insights", usage="[--days N]", owner_only=True)
async def insights(call: Invocation) -> str:
    """Show what was spent, learned and used in the last 30 days."""
    match = re.fullmatch(r"(?:(?:--|—)days[ =]*)?(\d{1,4})|", call.argument)
    if not match or not 1 <= (days := int(match[1] or 30)) <= MOST_DAYS:
        raise BadInput(f"Use: /insights --days N, with N from 1 to {MOST_DAYS}.")
    report = await spending.report(call.engine, days)
    lines = [f"**Last {days} days**", _line("In all", report.total)]
    for heading, totals in (("model", report.by_model), ("platform", report.by_platform), ("job", report.by_job)):
        if totals:
            lines += [f"\n**By {heading}**", *(_line(f"`{name}`", total) for name, total in list(totals.items())[:8])]
    if call.session.info.private_to_owner:
        from famulus.features.skills import report as learning

        lines += learning.describe(await learning.report(call.engine, days), most=5)
    return "\n".join(lines)


def _line(label: str, total: Total) -> str:
    return f"- {label}: {spending.in_words(total)}"


def register(registry: Registry) -> None:
    registry.add(usage, insights)
