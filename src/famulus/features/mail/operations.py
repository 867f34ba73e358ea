"""What people can do with their mail without a model: search it, see and undo changes, and make jobs of it."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta

from famulus.core.errors import BadInput
from famulus.engine.operation import PROSE, Caller, Group, Option, Result, operation
from famulus.features.accounts.account import provide_mail, required
from famulus.features.jobs import operations as cron

MAIL = Group("mail", "Search your mail, undo what the agent did with it, and have jobs wait for it.")

Deliver = Annotated[str, "As for `cron create`.", Option(metavar="TARGETS")]
Toolsets = Annotated[tuple[str, ...], "Only these. By default, all but those for commands, files and MCP."]


@operation("mail search", effect="read", private=True, default=True)
async def search(
    caller: Caller,
    query: Annotated[str, PROSE] = "",
    *,
    limit: Annotated[int, Meta(ge=1, le=200), Option("-n", "--limit")] = 20,
) -> Result:
    """Show the inbox, or the mail that matches a search such as 'from:priya is:unread'."""
    await provide_mail()
    from famulus.features.mail import reading

    found = await reading.search(caller.engine, query, limit=limit)
    lines = await asyncio.to_thread(lambda: [reading.line(mail, caller.config) for mail in found.mails])
    fields = ("id", "received", "where", "who", "subject", "start")
    rows = [dict(zip(fields, line.split(" | "), strict=True)) for line in lines]
    return Result(f"{len(lines)} of {found.total:,}.", rows, quoted="\n".join(lines), warnings=found.problems)


@operation("mail changes", effect="read", private=True)
async def changes(caller: Caller) -> Result:
    """Show the latest moves and changes of labels, which can be undone."""
    await provide_mail()
    from famulus.features.mail import tidying

    return await tidying.changes(caller.engine).listing()


@operation("mail undo", effect="change", private=True)
async def undo(caller: Caller, id: str = "") -> str:
    """Take back a move or a change of labels, by default the latest."""
    await provide_mail()
    from famulus.features.mail import tidying

    return await tidying.undo(caller.engine, id)


@operation("mail watch", effect="change", private=True)
async def watch(
    caller: Caller, query: str, prompt: Annotated[str, PROSE], *, deliver: Deliver = "", toolsets: Toolsets = ()
) -> Result:
    """Make a job that runs PROMPT when mail comes that matches QUERY. It costs nothing in between."""
    return await _job(caller, "", prompt, "on_mail", query.strip() or "in:inbox", deliver=deliver, toolsets=toolsets)


@operation("mail follow-up", effect="change", private=True)
async def follow_up(
    caller: Caller, when: str, query: str, text: Annotated[str, PROSE], *, deliver: Deliver = ""
) -> Result:
    """Remind me with TEXT at the time WHEN, unless mail that matches QUERY has come by then."""
    if not query.strip():
        raise BadInput("Say which mail is awaited, such as from:priya@example.org.")
    return await _job(caller, when, text, "unless_mail", query, deliver=deliver, no_agent=True)


async def _job(caller: Caller, when: str, prompt: str, field: str, query: str, **options: Any) -> Result:
    """The search is tried now, while someone is there to put it right."""
    await provide_mail()
    from famulus.features.mail import reading

    wanted = reading.parsed(caller.config, query)
    required(caller.config, "mail", wanted.account)
    if field == "on_mail" and wanted.folder.lower() in ("all", "anywhere"):
        raise BadInput("A job watches one folder, by default the inbox.")
    await reading.search(caller.engine, query, limit=0)
    fields: dict[str, Any] = {name: value for name, value in options.items() if value} | {field: query}
    return await cron.create(caller, when, prompt, **fields)
