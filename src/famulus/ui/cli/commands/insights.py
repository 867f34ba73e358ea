"""Show what was spent, by day, model, job and platform, and what was learned."""

from collections.abc import Mapping
from itertools import dropwhile

import click

from famulus.engine.budget import dollars
from famulus.engine.operation import Caller
from famulus.features.skills import report as learning
from famulus.features.usage import spending
from famulus.features.usage.operations import insights
from famulus.journal.ledger import Total
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.output import bars, json_option, print_json, say, styled


@click.command()
@click.option("--days", type=click.IntRange(1, spending.MOST_DAYS), default=30, show_default=True)
@json_option
def command(days: int, as_json: bool) -> None:
    """Show what was spent, by day, model, job and platform, and what was learned."""
    found = with_engine(lambda engine: insights(Caller(engine), days=days)).data
    if as_json:
        print_json(found)
        return
    report, limits, learned = found["spending"], found["limits"], found["learning"]
    total = report.total
    if not total.requests:
        say(f"No model requests in the last {days} days.")
        return
    say(f"Last {days} days: {spending.in_words(total)}")
    _chart("By day", {f"{day:%a %d %b %Y}": t for day, t in dropwhile(_is_idle, report.by_day.items())})
    _chart("By model", report.by_model)
    _chart("By platform", report.by_platform)
    _chart("By job", found["jobs"])
    _chart("By task", report.by_task)
    rows = [
        (use.of, min(use.spent / (use.limit or 1), 1), f"{dollars(use.spent)} of {dollars(use.limit)}")
        for use in limits
    ]
    _section("Limits", bars(rows, full=1))
    for line in learning.describe(learned, most=5):
        say(line.replace("**", "") if line.startswith("\n") else f"  {line}")


def _is_idle(day: tuple[object, Total]) -> bool:
    return not day[1].requests


def _chart(heading: str, totals: Mapping[str, Total]) -> None:
    """Bars show dollars, or tokens where a price is unknown or nothing cost anything."""
    in_dollars = any(t.cost for t in totals.values()) and not any(t.unpriced_tokens for t in totals.values())
    rows = [
        (
            name,
            total.cost if in_dollars else total.usage.input + total.usage.output,
            f"{spending.cost_in_words(total):>8}  {spending.tokens_in_words(total)}" if total.requests else "",
        )
        for name, total in totals.items()
    ]
    _section(heading, bars(rows))


def _section(heading: str, lines: list[str]) -> None:
    if lines:
        click.echo(f"\n{styled(heading, bold=True)}")
        say("\n".join(lines))
