"""The `mail` tool's actions. Each says what it risks, and how it is done once that is allowed."""

import asyncio
import mimetypes
import posixpath
import re
from collections.abc import Awaitable
from functools import partial
from hashlib import sha256

from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.operation import Caller, Result
from famulus.engine.tool import Arguments, Output, summarise
from famulus.features.accounts import acting
from famulus.features.accounts.account import Account, required
from famulus.features.accounts.acting import Prepared
from famulus.features.mail import ids, operations, reading, tidying, writing
from famulus.features.mail.content import File, Letter
from famulus.features.mail.mailbox import Mail, Mailbox, within
from famulus.support import documents, images
from famulus.support.files import write_atomically
from famulus.support.text import decode, unix_lines
from famulus.tools import pictures
from famulus.tools.files.places import size_in_words

_MOST_LISTED = 200
_NAMED_IN_A_QUESTION = 10


async def prepare(ctx: ToolContext, given: Arguments) -> Risk:
    action, subject = given["action"], f"mail {summarise(given)}"
    if read := {"search": _search, "read": _read, "thread": _thread, "folders": _folders}.get(action):
        return acting.hold(ctx, Prepared(acting.reading(subject), partial(read, ctx, given)))
    others = {"undo": _undo, "draft": _draft, "send": _send, "watch": _job, "follow_up": _job}
    return acting.hold(ctx, await others.get(action, _tidy)(ctx, given))


async def _search(ctx: ToolContext, given: Arguments) -> str:
    limit, offset = min(max(given["limit"], 1), _MOST_LISTED), max(given["offset"], 0)
    query = f'in:"{given["folder"]}" {given["query"]}' if given["folder"] else given["query"]
    found = await reading.search(ctx.engine, query, account=given["account"], limit=limit, offset=offset)
    lines = await asyncio.to_thread(lambda: [reading.line(mail, ctx.config) for mail in found.mails])
    lines = acting.fitting(ctx, lines, besides=found.problems)
    if not lines:
        return "\n".join(["No more mail matches." if offset else "No mail matches.", *found.problems])
    end = offset + len(lines)
    more = [f"For more, search again with offset={end}."] if end < found.total else []
    return "\n".join(
        [f"Mails {offset + 1} to {end} of {found.total:,}, the latest first:", *lines, *more, *found.problems]
    )


async def _fetch(ctx: ToolContext, given: Arguments) -> tuple[Account, Mail, str]:
    """With the role of its folder."""
    place, uid = await ids.resolve_one(ctx.engine.journal, [given["id"]])
    account = reading.account_of(ctx.config, place)
    return account, *await within(account, lambda box: (reading.fetch(box, place, uid), box.role_of(place.folder)))


async def _read(ctx: ToolContext, given: Arguments) -> str | Output:
    _, mail, _ = await _fetch(ctx, given)
    if not (number := given["attachment"]):
        return await asyncio.to_thread(reading.in_full, mail, ctx.config)
    files = await asyncio.to_thread(lambda: reading.whole(mail).files)
    if not 0 < number <= len(files):
        raise NotFound(f"That mail has no attachment {number}. It has {len(files)}.")
    return await _attachment(ctx, files[number - 1])


async def _attachment(ctx: ToolContext, file: File) -> Output:
    name = re.sub(r"[^\w.-]+", "_", file.name).lstrip(".")[-60:] or "unnamed"
    path = ctx.config.own.files / "mail" / f"{sha256(file.data).hexdigest()[:8]}-{name}"
    await asyncio.to_thread(write_atomically, path, file.data)
    head = f"{file.name} ({size_in_words(len(file.data))}) is saved as {path}"
    if images.media_type(file.data):
        return Output(head, attachments=(await pictures.attach(ctx, name, file.data),))
    if documents.may_be_document(name, file.data):
        text = await documents.text_of(name, file.data)
    else:
        text = unix_lines(decoded.text) if (decoded := await asyncio.to_thread(decode, file.data)) else None
    return Output(f"{head}\n\n{text or '[It is not text.]'}")


async def _thread(ctx: ToolContext, given: Arguments) -> str:
    place, uid = await ids.resolve_one(ctx.engine.journal, [given["id"]])
    mails = await within(reading.account_of(ctx.config, place), lambda box: reading.thread(box, place, uid))
    await ids.remember(ctx.engine.journal, mails)
    return await asyncio.to_thread(reading.conversation, mails, ctx.config)


async def _folders(ctx: ToolContext, given: Arguments) -> str:
    return "\n\n".join([await within(each, reading.folders) for each in required(ctx.config, "mail", given["account"])])


async def _tidy(ctx: ToolContext, given: Arguments) -> Prepared:
    action, chosen = given["action"], await ids.resolve(ctx.engine.journal, [given["id"]])
    folder = "archive" if action == "archive" else given["folder"]
    wish = tidying.labelling(given["labels"]) if action == "label" else tidying.moving(folder)
    place, uids = next(iter(chosen.items()))

    def named(box: Mailbox) -> list[str]:
        box.return_to(place)
        letters = (Letter(mail.data) for mail in box.previews(uids[:_NAMED_IN_A_QUESTION]))
        return [f"{letter.sender}: {letter.header('Subject', 80)}" for letter in letters]

    lines, count = await within(reading.account_of(ctx.config, place), named), sum(map(len, chosen.values()))
    what = f"Label these mails {', '.join(given['labels'])}:" if action == "label" else f"Move these mails to {folder}:"
    if count > len(lines):
        lines.append(f"and {count - len(lines)} more")
    subject = "\n".join([what, *lines])
    return Prepared(_changing(subject), partial(tidying.carry_out, ctx.engine, wish, chosen, ctx.principal.id))


async def _undo(ctx: ToolContext, given: Arguments) -> Prepared:
    id, change = await tidying.changes(ctx.engine).find(given["id"])
    return Prepared(_changing(f"Undo: {change.summary}"), partial(tidying.undo, ctx.engine, id))


async def _draft(ctx: ToolContext, given: Arguments) -> Prepared:
    outgoing = await _written(ctx, given)
    return Prepared(_changing(f"Save this draft:\n{outgoing.shown}"), partial(writing.keep_draft, ctx.engine, outgoing))


async def _send(ctx: ToolContext, given: Arguments) -> Prepared:
    writing.check(outgoing := await _written(ctx, given))
    subject, loss = f"Send this mail:\n{outgoing.shown}", "a mail that has been sent"
    risk = await acting.telling(ctx, subject, outgoing.recipients, loss=loss)
    if await writing.may_have_gone(ctx.engine, outgoing):
        warning = "an earlier try to send this was cut off, so it may have arrived already"
        risk = Risk("destructive", subject, warning, loss, local=False, contents=ctx.call_id)
    risk = replace(risk or Risk("write", subject, local=False), fetches=True)
    return Prepared(risk, partial(writing.send, ctx.engine, outgoing))


async def _written(ctx: ToolContext, given: Arguments) -> writing.Outgoing:
    words = {name: given[name] for name in ("to", "cc", "bcc", "subject", "body", "reply_all", "forward")}
    wording = writing.Wording(**words, files=await _files(ctx, given["files"]))
    if not given["id"]:
        account, *others = required(ctx.config, "mail", given["account"])
        if others:
            raise BadInput(f"Say which account it is from: {', '.join(each.name for each in (account, *others))}.")
        return await asyncio.to_thread(writing.compose, account, wording, None)
    account, mail, role = await _fetch(ctx, given)
    if role != "drafts" and "\\Draft" not in mail.labels:
        return await asyncio.to_thread(writing.compose, account, wording, mail)
    if given["action"] == "draft" or any(words.values()) or wording.files:
        raise BadInput("That is a draft, which is sent as it is. To change it, write a new one and move this to trash.")
    return writing.from_draft(account, mail)


async def _files(ctx: ToolContext, paths: tuple[str, ...]) -> list[File]:
    """Through the host, so that the sandbox hides from a mail what it hides from a command."""
    files, room = [], writing.FILE_BYTES
    for path in paths:
        data = await (await ctx.host()).read(await ctx.resolve(path), limit=room + 1)
        if (room := room - len(data)) < 0:
            raise BadInput(f"Attachments are at most {size_in_words(writing.FILE_BYTES)} in all.")
        files.append(File(posixpath.basename(path), mimetypes.guess_type(path)[0] or "", data))
    return files


async def _job(ctx: ToolContext, given: Arguments) -> Prepared:
    if ctx.session.info.job or ctx.session.info.parent or "cronjob" not in await ctx.session.tools():
        raise Refused("Jobs cannot be made here.")
    caller, query = Caller.in_conversation(ctx.session, ctx.input, "tool"), given["query"]
    if given["action"] == "follow_up" and given["id"]:
        account, mail, _ = await _fetch(ctx, given)
        if not (own := Letter(mail.data).ids("Message-ID")):
            raise BadInput("That mail has no Message-ID, so answers to it cannot be told. Give a query instead.")
        query += f" account:{account.name} answers:{own[0]}"
    elif given["account"]:
        query += f" account:{given['account']}"
    if given["action"] == "watch":
        create = partial(operations.watch, caller, query.strip(), given["body"])
    else:
        create = partial(operations.follow_up, caller, given["when"], query.strip(), given["body"])
    subject = " ".join(filter(None, ("mail", given["action"], given["when"], query.strip(), given["body"])))
    return Prepared(Risk("write", subject), lambda: _confirmed(ctx, create()))


async def _confirmed(ctx: ToolContext, creation: Awaitable[Result]) -> str:
    result = await creation
    for warning in result.warnings:  # a model may say "all set" regardless
        ctx.session.warn(warning)
    return result.text


def _changing(subject: str) -> Risk:
    return acting.changing(subject, "mailbox")
