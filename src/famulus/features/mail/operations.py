"""What people can do with their mail without a model: search it, send drafts, undo changes, and make jobs of it."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.engine.operation import PROSE, Caller, Group, Option, Result, Yes, operation
from famulus.features.accounts.account import accounts, provide_mail, required
from famulus.features.jobs import operations as cron
from famulus.features.mail import drafts
from famulus.support.posix.locks import FileLock

MAIL = Group("mail", "Search your mail, send the agent's drafts, undo what it did, and have jobs wait for it.")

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


@operation("mail drafts", effect="read", private=True)
async def list_drafts(caller: Caller) -> Result:
    """Show the drafts that the agent has written, and that you have not yet sent, edited or deleted."""
    await provide_mail()
    from famulus.features.mail import mailbox, writing

    for name in {draft.account for draft in await drafts.waiting(caller.engine)}:
        async with mailbox.opened(*accounts(caller.config, "mail", name)) as box:
            await writing.forget_gone_drafts(caller.engine, box)
    found = await drafts.waiting(caller.engine)
    shown = "\n\n".join(f"Draft {draft.id}\n{draft.shown}" for draft in found)
    return Result("" if found else "No draft is waiting.", found, quoted=shown)


def _not_for_the_agent(caller: Caller, id: str, *, yes: bool = False) -> None:
    """The mail tool's own question shows the whole mail, and knows what was granted."""
    if caller.way == "tool":
        raise Refused("Use the mail tool to send or discard a draft.")


@operation("mail send", effect="change", private=True, check=_not_for_the_agent)
async def send(caller: Caller, id: str, *, yes: Yes = False) -> Result:
    """Send one of the agent's drafts, as it is."""
    await provide_mail()
    from famulus.features.mail import ids, mailbox, reading, writing

    lock = FileLock(caller.config.home.run / "drafts.lock")  # or two tabs could both send it
    await lock.wait()
    try:
        await _check_draft(caller, id)
        place, uid = await ids.resolve_one(caller.engine.journal, [id])
        account = reading.account_of(caller.config, place)
        draft = await mailbox.within(account, lambda box: reading.fetch(box, place, uid))
        writing.check(outgoing := writing.from_draft(account, draft))
        if yes:
            return Result(await writing.send(caller.engine, outgoing, with_id=False))
    finally:
        lock.release()
    question = f"Send this to {', '.join(outgoing.recipients)}?"
    if await writing.may_have_gone(caller.engine, outgoing):
        question = f"An earlier try was cut off, so it may have arrived already. {question}"
    return Result(quoted=outgoing.shown.partition("\n\n")[0], question=question)


@operation("mail discard", effect="change", private=True, check=_not_for_the_agent)
async def discard(caller: Caller, id: str) -> str:
    """Move one of the agent's drafts to the trash."""
    await provide_mail()
    from famulus.features.mail import ids, tidying

    await _check_draft(caller, id)
    chosen = await ids.resolve(caller.engine.journal, [id])
    await tidying.carry_out(caller.engine, tidying.moving("trash"), chosen, caller.principal.id)
    await caller.engine.journal.space(drafts.DRAFTS).delete(id)
    return "Discarded."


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


async def _check_draft(caller: Caller, id: str) -> None:
    if not await caller.engine.journal.space(drafts.DRAFTS).get(id):
        raise NotFound(f"That draft is not waiting any more. `{caller.command('mail drafts')}` lists those that are.")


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
