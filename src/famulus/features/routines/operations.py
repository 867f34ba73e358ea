"""What people can do with routines: `famulus routines`, `/routines` and the dashboard."""

import asyncio

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound
from famulus.engine.engine import Engine
from famulus.engine.operation import Caller, Group, Result, operation
from famulus.features.routines.store import ROUTINES, Routine
from famulus.journal.jobs import JobStore
from famulus.support.text import did_you_mean, one_line

ROUTINES_GROUP = Group("routines", "See what routines have saved, and switch them. ROUTINE is an id or a name.")
_COLUMNS = ("id", "name", "skill", "state", "runs", "takeovers", "tokens_saved", "dollars_saved")


class Row(Struct, frozen=True):
    id: str
    name: str
    skill: str
    state: str
    runs: int
    takeovers: int
    tokens_before: int
    """For one run by the model."""
    tokens_saved: int
    """Below zero until it has made up for the review that wrote it."""
    dollars_saved: float

    def __str__(self) -> str:
        head = f"`{self.id}` {self.name} ({self.state})"
        if not self.runs:
            return f"{head}: the model takes about {self.tokens_before:,} tokens a run"
        amount = f"{abs(self.tokens_saved):,} tokens" + f" (${abs(self.dollars_saved):.2f})" * bool(self.dollars_saved)
        balance = f"saved {amount}" if self.tokens_saved >= 0 else f"{amount} still to make up"
        return f"{head}: {self.runs:,} run{'s' * (self.runs != 1)}, {self.takeovers} taken over by the model, {balance}"


async def rows(engine: Engine) -> list[Row]:
    return sorted(map(_row, await _offered(engine)), key=lambda row: -row.tokens_saved)


@operation("routines list", effect="read", default=True)
async def list_(caller: Caller) -> Result:
    """Show the routines, and what each has saved."""
    found = await rows(caller.engine)
    none = "There are no routines. One is offered when a job or a request has gone the same way three times."
    return Result("\n".join(f"- {row}" for row in found) or none, found, _COLUMNS)


@operation("routines on", effect="widen")
async def on(caller: Caller, routine: str) -> str:
    """Let a routine's script do the work in place of the model."""
    from famulus.features.routines import scripts
    from famulus.features.skills.files import read_files
    from famulus.features.skills.library import Library

    found, library = await _find(caller, routine), Library(caller.engine.config)
    files = await asyncio.to_thread(lambda: read_files(library.get(found.skill).folder))
    await scripts.prove(library.config, found.skill, files)
    await caller.engine.journal.space(ROUTINES).update(found.id, lambda r: r and replace(r, state="on", failures=0))
    return f"'{found.name}' is a routine now. To go back: {caller.command(f'routines off {found.id}')}"


@operation("routines off", effect="change")
async def off(caller: Caller, routine: str) -> str:
    """Leave the work to the model. The routine is not offered again."""
    found = await _find(caller, routine)
    await caller.engine.journal.space(ROUTINES).update(found.id, lambda r: r and replace(r, state="off"))
    return f"The model does '{found.name}'. To have the routine: {caller.command(f'routines on {found.id}')}"


async def _offered(engine: Engine) -> list[Routine]:
    """Without those whose skill waits for the owner, and those whose job is gone or has another prompt now."""
    routines = [each for each in (await engine.journal.space(ROUTINES).all()).values() if each.state != "drafted"]
    prompts = {job.id: job.prompt for job in await JobStore(engine.journal.db).all()} if routines else {}
    return [each for each in routines if not each.job or prompts.get(each.job) == each.prompt]


async def _find(caller: Caller, reference: str) -> Routine:
    routines, wanted = await _offered(caller.engine), reference.strip().casefold()
    found = [each for each in routines if wanted in (each.id, each.name.casefold(), each.skill)]
    if len(found) > 1:
        raise BadInput(f"'{reference}' fits several routines. Give one id: {', '.join(each.id for each in found)}.")
    if not found:
        hint = did_you_mean(reference, (each.name for each in routines))
        raise NotFound(f"There is no routine '{one_line(reference)}'.{hint} {caller.command('routines')} lists them.")
    return found[0]


def _row(r: Routine) -> Row:
    tokens, dollars = r.runs * r.before.tokens - r.spent.tokens, r.runs * r.before.dollars - r.spent.dollars
    return Row(r.id, r.name, r.skill, r.state, r.runs, r.takeovers, r.before.tokens, tokens, round(dollars, 4))
