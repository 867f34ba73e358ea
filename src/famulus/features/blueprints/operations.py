"""Listing blueprints, and making a job of one."""

import asyncio
import re
from typing import Annotated, Any

from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound
from famulus.engine import toolsets
from famulus.engine.operation import Caller, Group, Option, Result, WrongUsage, operation
from famulus.features.blueprints.catalog import Blank, Blueprint, everything
from famulus.features.jobs import operations as cron
from famulus.features.jobs.jobs import Jobs
from famulus.support.text import did_you_mean, one_line

BLUEPRINT = Group("blueprint", "Set up a ready-made automation, such as a morning briefing.")


class Unanswered(WrongUsage):
    def __init__(self, blueprint: Blueprint, blanks: list[Blank]) -> None:
        questions = " ".join(f"{blank.asks} Add {blank.name}=… to the command." for blank in blanks)
        super().__init__(f"{blueprint.title} needs more. {questions}")
        self.blanks = blanks


@operation("blueprint list", effect="read", needs="cronjob", default=True)
async def list_(caller: Caller) -> Result:
    """Show the blueprints, and what each takes."""
    rows = [
        {"name": each.name, "title": each.title, "about": each.about, "when": each.when, "takes": _takes(each)}
        for each in (await asyncio.to_thread(everything, caller.config)).values()
    ]
    lines = [f"- `{row['name']}` {row['about']} Runs {row['when']}. Takes `{row['takes']}`" for row in rows]
    how = caller.command('blueprint add weekly-review when="sunday at 18"')
    return Result("\n".join([*lines, f"\nSet one up like this: `{how}`"]), rows, ("name", "when", "takes", "about"))


@operation("blueprint add", effect="change", needs="cronjob")
async def add(
    caller: Caller,
    name: str,
    answers: Annotated[tuple[str, ...], Option(metavar="KEY=VALUE")] = (),
    *,
    deliver: Annotated[str, "As for `cron create`. By default, this chat or your home channel."] = "origin",
) -> Result:
    """Make a job of a blueprint."""
    blueprint = await _find(caller, name)
    values = _values(blueprint, " ".join(answers))
    await _check_account(caller, blueprint)
    options: dict[str, Any] = {"name": blueprint.title, **blueprint.options}
    if url := values.get("url"):
        options |= {"watch": url if "://" in url else f"https://{url}", "name": one_line(f"{blueprint.title}: {url}")}
    jobs = Jobs(caller.engine, caller.principal, caller.chat, shared=caller.shared)
    for twin in await jobs.all():
        if (twin.name, twin.principal.id) == (options["name"], caller.principal.id):
            raise BadInput(f"That is set up already. {caller.command(f'cron edit {twin.id}')} changes it.")
    prompt = re.sub(r"\{(\w+)\}", lambda blank: values.get(blank[1], blank[0]), blueprint.prompt)
    made = await cron.create(caller, values["when"], prompt, deliver=deliver, attach_to_session=True, **options)
    id = made.data["id"]
    if url:  # the price may be low enough already, so the first run reads the whole page
        await jobs.store.change(id, lambda job: replace(job, seen=""))
    lines = [made.text, f"`{caller.command(f'cron run {id}')}` tries it now."]
    if blueprint.advice:
        lines.append(blueprint.advice.format(command=caller.command("")))
    return replace(made, text="\n".join(lines))


async def _find(caller: Caller, name: str) -> Blueprint:
    """By its name, or by a word of it that no other has."""
    known, wanted = await asyncio.to_thread(everything, caller.config), name.lower().replace("_", "-")
    fitting = [wanted] if wanted in known else [each for each in known if wanted in each.split("-")]
    if len(fitting) != 1:
        hint = f"{did_you_mean(wanted, known)} There are: {', '.join(known)}."
        raise NotFound(f"There is no blueprint '{one_line(name, 40)}'.{hint}")
    return known[fitting[0]]


def _values(blueprint: Blueprint, text: str) -> dict[str, str]:
    """A value runs on to the next key, so it needs no quotes."""
    defaults = {"when": blueprint.when, **{blank.name: blank.default for blank in blueprint.blanks}}
    stray, *pairs = re.split(r"(?:^|\s)(\w+)=", text)
    given = {key.lower(): value.strip().strip("\"'“”") for key, value in zip(pairs[::2], pairs[1::2], strict=True)}
    for unknown in filter(None, (stray.strip(), *(given.keys() - defaults.keys()))):
        raise WrongUsage(f"'{one_line(unknown, 40)}' was not expected. {blueprint.title} takes {_takes(blueprint)}.")
    values = {key: given.get(key) or default or "" for key, default in defaults.items()}
    if lacking := [blank for blank in blueprint.blanks if not values[blank.name]]:
        raise Unanswered(blueprint, lacking)
    return values


def _takes(blueprint: Blueprint) -> str:
    keys = (f"{blank.name}=" if blank.default is None else f"[{blank.name}=]" for blank in blueprint.blanks)
    return " ".join([*keys, "[when=]"])


async def _check_account(caller: Caller, blueprint: Blueprint) -> None:
    if not (tool := blueprint.account):
        return
    if caller.shared:
        raise BadInput(f"{blueprint.title} reads your {tool}, so set it up in a direct chat.")
    if tool not in await toolsets.available(caller.engine.draft_session("cron", caller.principal.id)):
        raise BadInput(f"{blueprint.title} needs your {tool}. Add it in a shell with: famulus accounts add")
