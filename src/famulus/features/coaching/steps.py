"""Keeping a small model on course between its calls: it loses sight of the request, and makes calls for no reason."""

import json
import posixpath

from famulus.core.entries import Intent
from famulus.core.errors import BadInput
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.engine.context import ToolContext
from famulus.engine.hooks import Action, AfterTool
from famulus.features.coaching import wording
from famulus.features.coaching.record import Record
from famulus.features.skills.matching import terms
from famulus.support.text import one_line


def point_ahead(after: AfterTool) -> None:
    """Some chat templates show a result as if the user had written it, and the model then answers that instead."""
    ctx, result = after.action.context, after.result
    if [call.id for call in ctx.transcript.unanswered_calls()] != [ctx.call_id]:
        return
    record = Record(ctx.transcript, result)
    if not (request := one_line(record.request, 300)):
        return
    if not result.text and "|" in after.action.arguments.get("command", ""):
        note = "Your filter left nothing. Run the command again without it."
    elif left := record.what_is_left():
        note = f"{left}: {request}"
    elif wording.asks_for_later(record.request) and not result.is_error and " and " not in request:
        note = "That is done. Tell the user so."
    elif not wording.is_question(record.request) and not wording.only_asks(record.request):
        note = f'The user asked: "{request}" If a step is left, make that call. Otherwise tell them the result.'
    elif wording.names_something_outside(request):
        note = f"Now answer the user: {request}"
    else:
        note = f"Now answer the user, from this or from what you know: {request}"
    after.notes.append(note)


async def stop_slips(action: Action) -> None:
    ctx, said = action.context, [m.text for m in action.context.transcript.every(UserMessage) if not m.notice]
    if _is_a_repeat(ctx):
        raise BadInput("You have made this call already, so it was not run again.")
    if action.tool.name == "memory" and _is_its_own(action.arguments["content"], ctx, said):
        raise BadInput("There is nothing new to save.")
    if action.tool.touches and action.risk.kind == "write" and wording.only_asks(ctx.transcript.request):
        raise BadInput("The user only asked a question, so nothing was changed.")
    if action.tool.toolset == "file" and action.touches:
        folder, name = posixpath.split(action.arguments["path"])
        if await _is_made_up(ctx, folder, said):
            raise BadInput(f"The user did not name the folder {folder}. Call it again with the path {name}.")


def _is_a_repeat(ctx: ToolContext) -> bool:
    """The same call has worked in this turn, and no other has had an effect since."""
    calls = {call.id: call for message in ctx.transcript.in_turn(AssistantMessage) for call in message.calls}
    effects = {intent.call_id for intent in ctx.transcript.in_turn(Intent) if intent.risk.kind != "read"}
    if not (this := calls.get(ctx.call_id)):
        return False
    for result in reversed(ctx.transcript.in_turn(ToolResult)):
        if result.is_error:
            continue
        earlier = calls[result.call_id]
        if (earlier.name, json.loads(earlier.arguments)) == (this.name, json.loads(this.arguments)):
            return not result.exit_code
        if result.call_id in effects:
            break
    return False


def _is_its_own(fact: str, ctx: ToolContext, said: list[str]) -> bool:
    """Left to itself it saves its own answers and its tools' output, which would then be in every prompt."""
    if not fact or wording.asks_for_later(request := ctx.transcript.request):
        return False
    if any(fact.strip() in result.text for result in ctx.transcript.in_turn(ToolResult)):
        return True
    stated = {term for text in said for sentence in wording.statements(text) for term in terms(sentence)}
    return wording.is_question(request) and 2 * len(stated.intersection(terms(fact))) < len(set(terms(fact)))


async def _is_made_up(ctx: ToolContext, folder: str, said: list[str]) -> bool:
    """Such as /home/user or /tmp, where the user would never find the file."""
    if any(folder in text for text in said):
        return False
    host, path = await ctx.host(), await ctx.resolve(folder)
    return folder.startswith(("/", "~", "$")) and not f"{path}/".startswith(f"{host.workspace}/")
