"""A server's resources and prompts: tools for the model, and slash commands for the person."""

import json
import re
import shlex
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.engine.commands import Invocation, Outcome, SlashCommand
from famulus.engine.context import ToolContext
from famulus.engine.tool import Function, Output, Tool, tool
from famulus.features.mcp.listing import Listing, RemotePrompt, public_name
from famulus.features.mcp.server import Server
from famulus.features.mcp.server_tools import toolset_of
from famulus.support.text import one_line

if TYPE_CHECKING:
    from mcp import Client


def document_tools(server: Server, listing: Listing) -> list[Tool]:
    untrusted = not server.settings.trusted

    async def list_resources(ctx: ToolContext) -> Output:
        """List the documents and data that this MCP server has, and the URI templates for more."""
        found = await server.request(_resources, ctx)
        return Output("\n".join(json.dumps(item, ensure_ascii=False) for item in found), untrusted=untrusted)

    async def read_resource(ctx: ToolContext, uri: str) -> Output:
        """Read one of this MCP server's resources."""
        result = await server.request(lambda client: client.read_resource(uri), ctx)
        from famulus.features.mcp import content

        return replace(await content.render(ctx.config, result.contents), untrusted=untrusted)

    async def list_prompts(ctx: ToolContext) -> Output:
        """List this MCP server's prompt templates, with their arguments."""
        return Output(msgspec.json.encode(listing.prompts).decode(), untrusted=untrusted)

    async def get_prompt(ctx: ToolContext, name: str, arguments: dict[str, str] | None = None) -> Output:
        """Fill in one of this MCP server's prompt templates."""
        return replace(await _prompt(server, name, arguments or {}, ctx), untrusted=untrusted)

    functions: list[Function] = []
    if listing.has_resources and server.settings.tools.resources:
        functions += list_resources, read_resource
    if listing.prompts and server.settings.tools.prompts:
        functions += list_prompts, get_prompt
    taken = {remote.name for remote in listing.tools}
    names = [f"{function.__name__}{'.' if function.__name__ in taken else ''}" for function in functions]
    return [
        tool(toolset_of(server), name=public_name(server.name, name), effect="read", deferred=True)(function)
        for name, function in zip(names, functions, strict=True)
    ]


def prompt_commands(server: Server) -> list[SlashCommand]:
    prompts = server.listing.prompts if server.listing and server.settings.tools.prompts else ()
    return [
        SlashCommand(
            re.sub(r"[^\w.-]", "-", f"{server.name}.{prompt.name}"),
            one_line(prompt.description or f"A prompt of the MCP server {server.name}."),
            partial(_run_prompt, server, prompt),
            usage=_usage(prompt),
            owner_only=True,
        )
        for prompt in prompts
    ]


def _usage(prompt: RemotePrompt) -> str:
    return " ".join(f"<{wanted.name}>" if wanted.required else f"[{wanted.name}]" for wanted in prompt.arguments)


async def _run_prompt(server: Server, prompt: RemotePrompt, call: Invocation) -> Outcome:
    names = [wanted.name for wanted in prompt.arguments]
    try:
        words = shlex.split(call.argument) if len(names) > 1 else [call.argument] if call.argument else []
    except ValueError:  # an apostrophe
        words = call.argument.split()
    given = dict(zip(names, words, strict=False))
    if len(words) > len(names) or any(wanted.required and wanted.name not in given for wanted in prompt.arguments):
        raise BadInput(f"This prompt takes {_usage(prompt) or 'no arguments'}. Put quotes around one with spaces.")
    said = await _prompt(server, prompt.name, given, None)
    input = replace(
        call.input,
        text=call.engine.redactor.redact(said.text),
        attachments=(*call.input.attachments, *said.attachments),
        untrusted=call.input.untrusted or not server.settings.trusted,
    )
    return Outcome(submit=input)


async def _prompt(server: Server, name: str, arguments: dict[str, str], ctx: ToolContext | None) -> Output:
    result = await server.request(lambda client: client.get_prompt(name, arguments), ctx)
    from famulus.features.mcp import content

    parts = [await content.render(server.engine.config, [message.content]) for message in result.messages]
    is_dialogue = any(message.role != "user" for message in result.messages)
    labels = [f"{message.role}: " if is_dialogue else "" for message in result.messages]
    text = "\n\n".join(label + part.text for label, part in zip(labels, parts, strict=True))
    return Output(text, attachments=tuple(image for part in parts for image in part.attachments))


async def _resources(client: "Client") -> list[dict[str, Any]]:
    from famulus.features.mcp.connection import every

    found = await every(client.list_resources, "resources")
    found += await every(client.list_resource_templates, "resource_templates")
    return [{key: item[key] for key in ("uri", "uri_template", "name", "description") if key in item} for item in found]
