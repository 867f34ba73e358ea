"""`/usage`, which is about the conversation that it is typed in."""

from famulus.engine.budget import dollars, personal_limits
from famulus.engine.commands import Invocation, command
from famulus.engine.registry import Registry
from famulus.features.usage import spending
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
    uses = []
    if call.principal.has_owner_rights:
        lines.append(_line("Today, in all", (await spending.report(call.engine, 1)).total))
        uses = await spending.limit_uses(call.engine, Payer(root=session.id))
    for limit in await personal_limits(call.engine.config, call.engine.journal, call.principal):
        uses.append(await spending.use_of(call.engine, limit))
    lines += [f"- Limit for {use.of}: {dollars(use.spent)} of {dollars(use.limit)}" for use in uses]
    if total.unpriced_tokens:
        lines.append("\nThis model's price is unknown. Set `model.price.input` and `.output` to see costs.")
    return "\n".join(lines)


def _line(label: str, total: Total) -> str:
    return f"- {label}: {spending.in_words(total)}"


def register(registry: Registry) -> None:
    registry.add(usage)
