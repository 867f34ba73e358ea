"""Managing jobs from a conversation, without asking the model."""

import re

from famulus.core.errors import BadInput, Refused
from famulus.engine import toolsets
from famulus.engine.commands import Invocation, command
from famulus.engine.registry import Registry

_USAGE = '[add "SCHEDULE" PROMPT | edit JOB "SCHEDULE" | pause|resume|run|remove|output|resend JOB]'
_QUOTED_FIRST = re.compile(r"""(?:["“„«'‘]([^"“”»'’]+)["“”»'’]|(every \S+|\S+))\s*(.*)""", re.DOTALL)


@command("cron", usage=_USAGE)
async def cron(call: Invocation) -> str:
    """List and manage scheduled jobs."""
    from famulus.features.jobs import views
    from famulus.features.jobs.jobs import Jobs

    engine, options = call.engine, call.session.info.options
    jobs = Jobs(engine, call.principal, call.input.reply_to, shared=call.session.info.shared)
    verb, rest = _first(call.argument)
    match verb.lower():
        case "" | "list":
            return await views.listing(engine, await jobs.all())
        case "add" | "create" if rest:
            if (role := call.principal.role) != "owner" and "cronjob" not in await toolsets.available(
                call.session, role
            ):
                raise Refused("Scheduling is turned off here.")
            schedule, prompt = _first(rest)
            if len(prompt) > 1 and prompt[0] in '"“' and prompt[-1] in '"”':
                prompt = prompt[1:-1]
            only = toolsets.allowed(call.session)
            job = await jobs.create(schedule, prompt=prompt, toolsets=only, without=options.without)
        case "edit" if all(parts := _first(rest)):
            job = await jobs.edit(parts[0], schedule=parts[1].strip("\"'“”"))
        case "pause" if rest:
            job = await jobs.pause(rest)
        case "resume" if rest:
            job = await jobs.resume(rest)
        case "remove" | "rm" | "delete" if rest:
            return f"Removed '{(await jobs.remove(rest)).name}'."
        case "run" if rest:
            return "\n".join([f"Queued '{(await jobs.run_now(rest)).job.name}'.", *await views.obstacles(engine)])
        case "output" if rest:
            return (await jobs.output(rest)).output
        case "resend" if rest:
            return f"Queued the output of '{(await jobs.resend(rest)).job.name}' again."
        case _:
            raise BadInput(f"Use /cron {_USAGE}.")
    return await views.confirmation(engine, job)


def _first(text: str) -> tuple[str, str]:
    """A word or a quoted phrase, and the rest. Phones curl their quotes."""
    match = _QUOTED_FIRST.fullmatch(text.strip())
    return (match[1] or match[2], match[3]) if match else ("", "")


def register(registry: Registry) -> None:
    registry.add(cron)
