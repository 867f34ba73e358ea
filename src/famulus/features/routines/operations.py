"""What people can do with routines: `famulus routines`, `/routines` and the dashboard."""

import asyncio
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.engine.engine import Engine
from famulus.engine.operation import Caller, Group, Result, operation
from famulus.features.routines.store import ROUTINES, Routine
from famulus.journal.jobs import JobStore
from famulus.support.text import counted, did_you_mean, one_line

ROUTINES_GROUP = Group("routines", "See what routines have saved, and switch them. ROUTINE is an id or a name.")
_COLUMNS = ("id", "name", "skill", "state", "runs", "takeovers", "tokens_saved", "dollars_saved")


class Row(Struct, frozen=True):
    id: str
    name: str
    skill: str
    revision: int
    """The skill's latest."""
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
        amount = f"{abs(self.tokens_saved):,} tokens"
        if self.dollars_saved:
            amount += f" (${abs(self.dollars_saved):.2f})"
        balance = f"saved {amount}" if self.tokens_saved >= 0 else f"{amount} still to make up"
        return f"{head}: {counted(self.runs, 'run')}, {self.takeovers} taken over by the model, {balance}"


async def rows(engine: Engine, state: str = "") -> list[Row]:
    from famulus.features.routines import scripts

    routines = [each for each in await _offered(engine) if state in ("", each.state)]
    found = [_row(each, await scripts.revision(engine.config, each.skill)) for each in routines]
    return sorted(found, key=lambda row: -row.tokens_saved)


@operation("routines list", effect="read", default=True)
async def list_(caller: Caller) -> Result:
    """Show the routines, and what each has saved."""
    found = await rows(caller.engine)
    none = "There are no routines. One is offered when a job or a request has gone the same way three times."
    return Result("\n".join(f"- {row}" for row in found) or none, found, _COLUMNS)


@operation("routines on", effect="widen")
async def on(
    caller: Caller, routine: str, *, revision: Annotated[int, "Only if its skill is still at this revision."] = 0
) -> str:
    """Let a routine's script do the work in place of the model."""
    from famulus.features.routines import scripts
    from famulus.features.skills.library import Library

    found, library = await _find(caller, routine), Library(caller.engine.config)
    files, history = await asyncio.to_thread(lambda: library.observe(library.get(found.skill)))
    if revision not in (0, latest := history.revisions[-1].number):
        changed = f"Nothing was done, as the skill {found.skill} has changed from revision {revision} to {latest}."
        raise Refused(changed + _hint(caller, "To have it as it is now", f"on {found.id} --revision {latest}"))
    await scripts.prove(library.config, found.skill, files)
    await caller.engine.journal.space(ROUTINES).update(found.id, lambda r: r and replace(r, state="on", failures=0))
    return f"'{found.name}' is a routine now." + _hint(caller, "To go back", f"off {found.id}")


@operation("routines off", effect="change")
async def off(caller: Caller, routine: str) -> str:
    """Leave the work to the model. The routine is not offered again."""
    found = await _find(caller, routine)
    await caller.engine.journal.space(ROUTINES).update(found.id, lambda r: r and replace(r, state="off"))
    return f"The model does '{found.name}'." + _hint(caller, "To have the routine", f"on {found.id}")


def _hint(caller: Caller, purpose: str, words: str) -> str:
    """The dashboard has a button for it."""
    return "" if caller.way == "dashboard" else f" {purpose}: {caller.command(f'routines {words}')}"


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


def _row(r: Routine, revision: int) -> Row:
    tokens = r.runs * r.before.tokens - r.spent.tokens
    dollars = round(r.runs * r.before.dollars - r.spent.dollars, 4)
    return Row(r.id, r.name, r.skill, revision, r.state, r.runs, r.takeovers, r.before.tokens, tokens, dollars)
