"""Scheduling work for later."""

from pathlib import PurePath
from typing import Annotated, Any, Literal

import msgspec

from famulus.config.workspace import resident_workspace
from famulus.core.errors import BadInput, Refused
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.engine import Session
from famulus.engine.operation import Caller
from famulus.engine.registry import Registry
from famulus.engine.tool import HIDDEN, Arguments, Brief, summarise, tool

_SHAPING = ("create", "remind", "update")


def _caller(ctx: ToolContext) -> Caller:
    return Caller.in_conversation(ctx.session, ctx.input, "tool")


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    """A job's folder is writable, so one beyond this conversation's own widens the sandbox."""
    action, subject = arguments["action"], f"cronjob {summarise(arguments)}"
    if action not in _SHAPING:
        return Risk("read" if action == "list" else "write", subject)
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    subject = f"cronjob {msgspec.json.encode(given).decode()}"
    inherited = ""
    if action == "update" and any(given.get(name) for name in ("prompt", "skills", "script")):
        from famulus.features.jobs import operations

        inherited = (await operations.show(_caller(ctx), arguments["job_id"])).data["workdir"]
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
    lambda when, what: {"action": "remind", "schedule": when, "prompt": f"Reminder: {what}"},
)


@tool("cronjob", assess=_assess, offered=_offered, briefs=(_BRIEF,))
async def cronjob(
    ctx: ToolContext,
    action: Literal["create", "remind", "snooze", "list", "update", "pause", "resume", "remove", "run"],
    schedule: Annotated[str, "30m, every 2h, weekdays at 9 [Asia/Tokyo], cron or ISO"] = "",
    prompt: Annotated[str, "Self-contained: runs in a new session"] = "",
    job_id: str = "",
    deliver: Annotated[str, "Default: this chat, if any"] = "",
    watch: Annotated[str | None, "URL or file: run if it changed"] = None,
    watch_part: Annotated[str | None, HIDDEN] = None,
    urgent: Annotated[bool | None, HIDDEN] = None,
    script_text: Annotated[str, HIDDEN] = "",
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
    needs: Annotated[tuple[str, ...], HIDDEN] = (),
) -> str:
    """Schedule tasks. `remind` just sends the prompt. `list` shows more options."""
    from famulus.features.jobs import operations

    caller = _caller(ctx)
    if action == "list":
        if job_id:
            return msgspec.json.encode((await operations.show(caller, job_id)).data).decode()
        return f"{(await operations.list_(caller)).text}\n\n{_MORE}"
    if action not in ("create", "remind") and not job_id:
        raise BadInput(f"To {action} a job, give its job_id. The action 'list' shows them.")
    if action == "snooze":
        return (await operations.snooze(caller, job_id, schedule or "1h")).text
    if action not in _SHAPING:
        plain = (operations.pause, operations.resume, operations.remove, operations.run)
        result = await next(each for each in plain if each.verb == action)(caller, job_id)
        return result.text

    if watch and action == "create" and attach_to_session is None:  # an alert is likely to be asked about
        attach_to_session = True
    given = {
        "prompt": prompt or None,
        "name": name or None,
        "zone": timezone or None,
        "deliver": deliver or None,
        "repeat": repeat,
        "skills": skills,
        "script": script,
        "no_agent": action == "remind" or no_agent,
        "watch": watch,
        "watch_part": watch_part,
        "urgent": urgent,
        "on_change": on_change,
        "attach_to_session": attach_to_session,
        "context_from": context_from,
        "toolsets": enabled_toolsets or None,
        "model": ":".join(filter(None, map(model.get, ("provider", "model")))) if isinstance(model, dict) else model,
        "workdir": workdir and await ctx.resolve(workdir),
    }
    fields: dict[str, Any] = {field: value for field, value in given.items() if value is not None}
    if script_text:
        from famulus.features.jobs.installing import install

        await install(
            ctx, script or "", script_text, (await operations.show(caller, job_id)).data["id"] if job_id else ""
        )
    if action == "update" and needs and not (fields or schedule):
        result = await operations.show(caller, job_id)
    elif action == "update":
        result = await operations.edit(caller, job_id, schedule=schedule, **fields)
    else:
        result = await operations.create(caller, schedule or ("every 1h" if watch else ""), **fields)
    for warning in result.warnings:  # a model may say "all set" regardless
        ctx.session.warn(warning)
    said = await _with_grants(ctx, result.data["id"], needs)
    return f"{said}\n{_PART}" if watch and not watch_part else said


async def _with_grants(ctx: ToolContext, job_id: str, named: tuple[str, ...]) -> str:
    """The job's confirmation, once its maker has been asked for what it needs."""
    from famulus.features.jobs import needs, views
    from famulus.features.jobs.jobs import Jobs

    job, problem = await Jobs(ctx.engine).find(job_id), ""
    try:
        await needs.ask(ctx, job, named)
    except (BadInput, Refused) as error:  # the job exists all the same, and must not be made twice
        problem = f"\nNothing was granted: {error} Use update to give needs again."
    return await views.confirmation(ctx.engine, job) + problem


_PART = (
    "If only some of it matters, update it with watch_part: a heading, words in the wanted lines "
    "('in stock|sold out'), or 'css:SELECTOR'. Then other changes cost nothing."
)
_MORE = (
    "More options for create and update: name; timezone; repeat (number of runs); skills; model; enabled_toolsets; "
    "workdir; context_from (ids of jobs whose latest output it reads); script (a file in the home's "
    "scripts/, whose output it reads); script_text (installs that script, once the user has read it); watch_part (a "
    "heading, words|other words, or css:SELECTOR); urgent (quiet hours do not hold it); "
    "on_change (only when that output differs); no_agent (send the script's output, "
    "or else the prompt as it is, at no cost); attach_to_session (the chat's conversation learns what was delivered); "
    "needs (what to ask the user to grant it, as 'folder PATH', 'host HOST' or 'secret NAME HOST'). "
    "deliver is origin, local, all, PLATFORM or PLATFORM:CHAT, or a comma list. list with a job_id shows that job in "
    "full."
)


def register(registry: Registry) -> None:
    registry.add(cronjob)
