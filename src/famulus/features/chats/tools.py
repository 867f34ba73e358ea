"""Giving the user a file in their chat, and writing to other chats."""

import asyncio
import posixpath
from contextlib import suppress
from typing import Literal

from famulus.chat import targets
from famulus.chat.gateway_status import gateway_running
from famulus.chat.session_keys import Routes
from famulus.core.entries import Outgoing
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.messages import Attachment
from famulus.core.people import Address, is_the_owner
from famulus.core.platforms import Manifest
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.engine import Session
from famulus.engine.registry import Registry
from famulus.engine.tool import Arguments, Output, tool


def _platform(session: Session) -> Manifest | None:
    to = session.turn.input.reply_to if session.turn else None
    if not to and session.info.source in ("cli", "library"):  # spares them loading every platform's manifest
        return None
    manifest = session.engine.registry.all(Manifest).get(to.platform if to else session.info.source)
    return manifest if manifest and "files" in manifest.abilities else None


def _offered(session: Session) -> bool:
    return bool((session.info.job and not session.info.parent) or _platform(session))


@tool("messaging", effect="idempotent", harmless=True, offered=_offered)
async def send_file(ctx: ToolContext, path: str, caption: str = "") -> str:
    """Send a file, picture or recording to this chat."""
    if not (manifest := _platform(ctx.session) if ctx.input.reply_to else await _job_platform(ctx.session)):
        raise BadInput("This turn is not answered in a chat that takes files. Give the path instead.")
    await ctx.deliver(file := await enclose(ctx, path, manifest), ctx.engine.redactor.redact(caption))
    return f"{file.name} is on its way." if ctx.input.reply_to else f"{file.name} will go with your final reply."


async def _job_platform(session: Session) -> Manifest | None:
    """The one that takes the largest files. The others say what they could not take."""
    from famulus.features.jobs import attachments

    ids = {to.platform for to in await attachments.recipients(session)}
    manifests = session.engine.registry.all(Manifest)
    able = [manifest for id, manifest in manifests.items() if id in ids and "files" in manifest.abilities]
    return max(able, key=lambda manifest: manifest.limits.upload_bytes, default=None)


async def enclose(ctx: ToolContext, path: str, manifest: Manifest) -> Attachment:
    """A copy to send. It is read through the host, so the sandbox decides what may leave."""
    from famulus.channels.files import keep_for_sending

    host, path, limit = await ctx.host(), await ctx.resolve(path), manifest.limits.upload_bytes
    if not (info := await host.stat(path)) or info.is_dir or not info.size:
        raise NotFound(f"{path} is missing, empty or a folder. Pack a folder into one file first.")
    if info.size > limit:
        raise BadInput(f"{path} has {info.size:,} bytes, and {manifest.title} takes {limit:,}. Shrink or split it.")
    data = await host.read(path, limit=limit)
    return await asyncio.to_thread(keep_for_sending, ctx.config.own, posixpath.basename(path), data)


_MAX_FILES = 10
_WAIT_SECONDS = 10


def _has_platform(session: Session) -> bool:
    return any(manifest.enabled(session.engine.config) for manifest in session.engine.registry.all(Manifest).values())


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    if arguments["action"] == "list":
        return Risk("read")
    chats, own = await _recipients(ctx, arguments["target"]), await _own_chats(ctx)
    files = [await ctx.resolve(path) for path in arguments["files"] or ()]
    subject = "\n".join([f"send to {', '.join(map(str, chats))}: {arguments['message']}", *files])
    if all(str(chat) in own for chat in chats):
        return Risk("write", subject, local=False)
    return Risk("destructive", subject, "other people may read it", "a message that has been read", local=False)


@tool("messaging", effect="idempotent", deferred=True, advanced=True, offered=_has_platform, assess=_assess)
async def send_message(
    ctx: ToolContext,
    target: str = "",
    message: str = "",
    files: list[str] | None = None,
    action: Literal["send", "list"] = "send",
) -> Output:
    """Send a message, with files by path, to a chat. target is a platform (telegram: its home chat) or a known chat
    (telegram:123); action=list shows them. Your reply reaches the current chat without this."""
    if action == "list":
        known = await _known_chats(ctx) if ctx.session.info.private_to_owner else await _own_chats(ctx)
        return Output(
            "\n".join(f"{chat} {note}".strip() for chat, note in sorted(known.items())) or "No chat is known yet."
        )
    files = files or []
    if not (message.strip() or files) or len(files) > _MAX_FILES:
        raise BadInput(f"Give a message, or up to {_MAX_FILES} files, or both.")
    text, posts = ctx.engine.redactor.redact(message), {}
    for chat in await _recipients(ctx, target):
        manifest = targets.platform(ctx.engine, chat.platform)
        if files and "files" not in manifest.abilities:
            raise BadInput(f"{manifest.title} cannot carry files. Send text only.")
        enclosed = tuple([await enclose(ctx, path, manifest) for path in files])
        posts[f"message {ctx.session.id} {ctx.call_id} {chat}"] = Outgoing(chat, text, enclosed, session=ctx.session.id)
    for key, post in posts.items():
        await ctx.engine.journal.outbox.send(post, key)
    fates = await asyncio.gather(*(_fate(ctx, key, post.to) for key, post in posts.items()))
    return Output("\n".join(fate.text for fate in fates), any(fate.is_error for fate in fates))


async def _recipients(ctx: ToolContext, target: str) -> list[Address]:
    if not (chats := await targets.resolve(ctx.engine, target, ctx.input.reply_to)):
        raise BadInput("Name a target. action=list shows the known chats.")
    if not ctx.principal.has_owner_rights and chats != [ctx.input.reply_to]:
        raise Refused("Only the owner may send to other chats than this one.")
    known = await _known_chats(ctx)
    for chat in chats:
        if not {str(chat), str(Address(chat.platform, chat.chat))} & known.keys():
            raise Refused(
                f"{chat} is not a known chat: someone must write there first. action=list shows those that are."
            )
    return chats


async def _own_chats(ctx: ToolContext) -> dict[str, str]:
    """Where the person who asks reads anyway."""
    chats: dict[str, str] = {}
    if is_the_owner(ctx.principal.id):
        direct = await targets.private_owner_chats(ctx.engine)
        chats |= {str(chat): "(the owner's own)" for chat in direct.values()}
        chats |= {str(chat): "(home)" for chat in (await targets.homes(ctx.engine)).values()}
    return chats | ({str(ctx.input.reply_to): "(this chat)"} if ctx.input.reply_to else {})


async def _known_chats(ctx: ToolContext) -> dict[str, str]:
    return dict.fromkeys(await Routes(ctx.engine).chats(), "") | await _own_chats(ctx)


async def _fate(ctx: ToolContext, key: str, chat: Address) -> Output:
    if gateway_running(ctx.config.home):
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                while (delivery := await ctx.engine.journal.outbox.delivery(key)) and delivery.state == "pending":
                    await asyncio.sleep(0.1)
            if delivery and delivery.state == "failed":
                return Output(f"Not delivered to {chat}: {delivery.error}", is_error=True)
            return Output(f"Sent to {chat}.")
    return Output(f"Queued for {chat}. The gateway delivers it as soon as it runs and can. Do not send it again.")


def register(registry: Registry) -> None:
    registry.add(send_file, send_message)
