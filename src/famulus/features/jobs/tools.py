"""Scheduling work for later."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from famulus.config.workspace import resident_workspace
from famulus.core.errors import BadInput, Refused
from famulus.core.risk import Risk
from famulus.engine import toolsets
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.session import Session
from famulus.engine.tool import HIDDEN, Arguments, Brief, summarise, tool

if TYPE_CHECKING:
    from famulus.features.jobs.jobs import Jobs

_CHANGES_THE_TASK = {"prompt", "skills", "script", "toolsets", "context_from"}


def _jobs(ctx: ToolContext) -> "Jobs":
    from famulus.features.jobs.jobs import Jobs

    return Jobs(ctx.engine, ctx.principal, ctx.input.reply_to, shared=ctx.session.info.shared)


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    """A job's folder is writable, so one beyond this conversation's own widens the sandbox."""
    action, subject = arguments["action"], f"cronjob {summarise(arguments)}"
    if action not in ("create", "update"):
        return Risk("read" if action == "list" else "write", subject)
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    subject = f"cronjob {msgspec.json.encode(given).decode()}"
    old = await _jobs(ctx).find(arguments["job_id"]) if action == "update" else None
    inherited = old.workdir if old and any(given.get(name) for name in ("prompt", "skills", "script")) else ""
    folder = PurePath(await ctx.resolve(wanted)) if (wanted := given.get("workdir", inherited)) else None
    if folder and str(folder) not in ((await ctx.host()).workspace, resident_workspace(ctx.config)):
        return Risk("write", subject, f"the job could change files in {folder}", unconfined=True)
    if ctx.transcript.tainted and ":" in given.get("deliver", ""):
        reason = "after reading text from outside, it sets a job to send to a chat of its own choosing"
        return Risk("unknown", subject, reason, loss="what the job sends", local=False)
    return Risk("write", subject)


def _offered(session: Session) -> bool:
    return not (session.info.job or session.info.parent)


_BRIEF = Brief(
    "set_reminder",
    "Remind the user later. Give when in their own words.",
    ("when", "what"),
    # Sent as it is. As a prompt, "delete the draft" would be taken for an order.
    lambda when, what: {"action": "create", "schedule": when, "prompt": f"Reminder: {what}", "no_agent": True},
)


@tool("cronjob", assess=_assess, offered=_offered, briefs=(_BRIEF,))
async def cronjob(
    ctx: ToolContext,
    action: Literal["create", "list", "update", "pause", "resume", "remove", "run"],
    schedule: Annotated[str, "30m, every 2h, weekdays at 9 [Asia/Tokyo], cron or ISO"] = "",
    prompt: Annotated[str, "Self-contained: runs in a new session"] = "",
    job_id: str = "",
    deliver: Annotated[str, "Default: this chat, if any"] = "",
    name: Annotated[str, HIDDEN] = "",
    timezone: Annotated[str, HIDDEN] = "",
    repeat: Annotated[int | None, HIDDEN] = None,
    skills: Annotated[tuple[str, ...] | None, HIDDEN] = None,
    model: Annotated[str | dict[str, str | None] | None, HIDDEN] = None,
    script: Annotated[str | None, HIDDEN] = None,
    no_agent: Annotated[bool | None, HIDDEN] = None,
    on_change: Annotated[bool | None, HIDDEN] = None,
    context_from: Annotated[tuple[str, ...] | None, HIDDEN] = None,
    enabled_toolsets: Annotated[tuple[str, ...] | None, HIDDEN] = None,
    workdir: Annotated[str | None, HIDDEN] = None,
    attach_to_session: Annotated[bool | None, HIDDEN] = None,
) -> str:
    """Schedule reminders and recurring tasks. `list` also shows more options."""
    from famulus.features.jobs import views

    jobs = _jobs(ctx)
    if action == "list":
        if job_id:
            return msgspec.json.encode((await views.job_rows(ctx.engine, [await jobs.find(job_id)]))[0]).decode()
        return f"{await views.listing(ctx.engine, await jobs.all())}\n\n{_MORE}"
    if action != "create" and not job_id:
        raise BadInput(f"To {action} a job, give its job_id. The action 'list' shows them.")
    if action == "remove":
        job = await jobs.remove(job_id)
        return f"Removed '{job.name}' ({job.schedule.text if job.schedule else ''}). Its prompt was: {job.prompt}"
    if action == "run":
        await jobs.run_now(job_id)
        return "\n".join(["Queued. Its result is delivered as usual.", *await views.obstacles(ctx.engine)])
    if action in ("pause", "resume"):
        return await views.confirmation(ctx.engine, await (jobs.pause if action == "pause" else jobs.resume)(job_id))

    given = {
        "prompt": prompt or None,
        "name": name or None,
        "deliver": deliver or None,
        "repeat": repeat,
        "skills": skills,
        "script": script,
        "no_agent": no_agent,
        "on_change": on_change,
        "attach_to_session": attach_to_session,
        "context_from": context_from,
        "toolsets": enabled_toolsets or None,
        "model": ":".join(filter(None, map(model.get, ("provider", "model")))) if isinstance(model, dict) else model,
        "workdir": workdir and await ctx.resolve(workdir),
    }
    fields: dict[str, Any] = {field: value for field, value in given.items() if value is not None}
    if fields.keys() & _CHANGES_THE_TASK:
        fields |= await _inherited(ctx, fields.get("toolsets"))
    if action == "update":
        job = await jobs.edit(job_id, schedule=schedule, zone=timezone, **fields)
    else:
        job = await jobs.create(schedule, zone=timezone, **fields)
    for obstacle in await views.obstacles(ctx.engine):  # a model may say "all set" regardless
        ctx.session.warn(obstacle)
    return await views.confirmation(ctx.engine, job)


_MORE = (
    "More options for create and update: name; timezone; repeat (number of runs); skills; model; enabled_toolsets; "
    "workdir; context_from (ids of jobs whose latest output it reads); script (a file of the user's in the home's "
    "scripts/, whose output it reads); on_change (only when that output differs); no_agent (send the script's output, "
    "or else the prompt as it is, at no cost); attach_to_session (the chat's conversation learns what was delivered). "
    "deliver is origin, local, all, PLATFORM or PLATFORM:CHAT, or a comma list. list with a job_id shows that job in "
    "full."
)


async def _inherited(ctx: ToolContext, wanted: tuple[str, ...] | None) -> dict[str, Any]:
    """A job gets no more than the conversation that sets its task has."""
    options = ctx.session.info.options
    fields: dict[str, Any] = {"without": options.without} if options.without else {}
    if options.backend:
        fields["backend"] = options.backend
    if ctx.transcript.tainted:
        fields["untrusted"] = True
    if toolsets.allowed(ctx.session) is not None:
        own = [tool for tool in (await ctx.session.tools()).values() if not wanted or toolsets.is_named(tool, wanted)]
        if lacking := [name for name in wanted or () if not any(toolsets.is_named(tool, [name]) for tool in own)]:
            raise Refused(f"This conversation has no '{lacking[0]}' tools, so it cannot give them to a job.")
        fields["toolsets"] = tuple(tool.name for tool in own)
    return fields


def register(registry: Registry) -> None:
    registry.add(cronjob)
