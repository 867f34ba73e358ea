"""Refusing a job that could not run, or that its maker may not have, while they are there to put it right."""

import posixpath
from pathlib import Path

from msgspec.structs import replace

from famulus.chat import targets
from famulus.core.errors import BadInput, Refused
from famulus.core.jobs import Job
from famulus.core.people import is_the_owner
from famulus.engine import toolsets
from famulus.engine.engine import Engine
from famulus.engine.registry import Backend
from famulus.features.jobs import scripts
from famulus.features.skills.loading import usable
from famulus.support.text import did_you_mean

PROMPT_LIMIT = 100_000
_OWNERS_ONLY = ("script", "workdir", "model")


async def checked(engine: Engine, job: Job) -> Job:
    """With its paths in their stored form."""
    _check_task(job)
    if not (is_the_owner(job.principal.id) and job.principal.has_owner_rights):
        _check_member(job)
    if job.group and (job.script or job.workdir or (job.watch and not job.watches_web)):
        raise Refused("A job that is made in a group has no script and no folder of yours. Make it in a direct chat.")
    await targets.resolve(engine, job.deliver, job.origin)
    if job.model:
        engine.models.get(job.model)
    if job.backend and job.backend not in (backends := engine.registry.all(Backend)):
        raise BadInput(f"There is no back end '{job.backend}'. There are: {', '.join(backends)}.")
    await _check_equipment(engine, job)
    script = scripts.locate(engine.config, job.script) if job.script else ""
    return replace(job, script=script, workdir=_workdir(engine, job))


def _check_task(job: Job) -> None:
    if not (job.prompt.strip() or job.script or job.skills or job.watch):
        raise BadInput("A job needs something to do: a prompt, a skill, a script or something to watch.")
    if len(job.prompt) > PROMPT_LIMIT:
        raise BadInput(f"A job's prompt is at most {PROMPT_LIMIT:,} characters. Put the rest in a file or a skill.")
    if job.watch and job.script:
        raise BadInput("A job has either a script or something to watch. To watch a script's output, use on_change.")
    if job.watch_part and not job.watch:
        raise BadInput("A part needs a page or a file to watch.")
    if job.on_change and not (job.script or job.watch):
        raise BadInput("Running on change needs a script, whose output is what is compared.")
    if job.no_agent and (job.skills or job.context_from):
        raise BadInput("Skills and other jobs' output are for the model, and this job is to run without it.")
    if job.repeat < 0:
        raise BadInput("Repeat is a number of runs, or 0 for no end.")
    if job.repeat > 1 and job.schedule and job.schedule.at:
        raise BadInput(f"'{job.schedule.text}' is a single time, so it cannot repeat. Write it like 'every 30m'.")


def _check_member(job: Job) -> None:
    if chosen := [field for field in _OWNERS_ONLY if getattr(job, field)]:
        raise Refused(f"Only the owner can give a job a {chosen[0]}.")
    if job.deliver not in (("local", "origin", str(job.origin)) if job.origin else ("local",)):
        raise Refused("Your jobs can only deliver to the chat that they were made in. Use 'origin'.")


async def _check_equipment(engine: Engine, job: Job) -> None:
    session = engine.draft_session("cron", job.group or job.principal.id)
    for skill in job.skills:
        await usable(session, skill)
    tools = (await toolsets.known(session)).values() if job.toolsets else ()
    for name in job.toolsets or ():
        if not any(toolsets.is_named(tool, [name]) for tool in tools):
            hint = did_you_mean(name, {tool.toolset for tool in tools})
            raise BadInput(f"There is no toolset '{name}'.{hint} `famulus tools list` shows them.")


def _workdir(engine: Engine, job: Job) -> str:
    if not job.workdir or (job.backend or engine.config.settings.terminal.backend) != "local":
        return job.workdir
    if not posixpath.isdir(folder := posixpath.expanduser(job.workdir)):
        raise BadInput(f"There is no folder {folder} for the job to work in.")
    return str(Path(folder).resolve())
