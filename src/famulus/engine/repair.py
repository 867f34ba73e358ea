"""Making sense of calls that a model got nearly right. Nothing here ever completes a call that was cut short."""

import json
import os
import re
from collections.abc import Collection

from msgspec.structs import replace

from famulus.core.messages import AssistantMessage, ToolCall
from famulus.engine.lenient_json import parse_object
from famulus.engine.written_calls import calls_in
from famulus.support.text import one_line

_OTHER_NAMES = {
    **dict.fromkeys(("bash", "shell", "exec", "run_command", "execute_command"), "terminal"),
    **dict.fromkeys(("read", "view_file"), "read_file"),
    **dict.fromkeys(("write", "create_file"), "write_file"),
    **dict.fromkeys(("edit", "edit_file"), "patch"),
}


def repair(
    message: AssistantMessage, tools: Collection[str], used_ids: Collection[str], *, amid_prose: bool = False
) -> AssistantMessage:
    """The message with calls that every provider will accept back: unique ids, plain names, JSON objects."""
    text, written = (
        (message.text, list(message.calls)) if message.calls else calls_in(message.text, tools, amid_prose=amid_prose)
    )
    calls: list[ToolCall] = []
    for call in written:
        if not call.id or call.id in used_ids or any(call.id == other.id for other in calls):
            call = replace(call, id=f"call_{os.urandom(9).hex()}")
        name = tool_name(call.name, tools)
        calls.append(_with_valid_arguments(replace(call, name=name or _plain_name(call.name))))
    return replace(message, text=text, calls=tuple(calls))


def tool_name(written: str, tools: Collection[str]) -> str | None:
    if written in tools:
        return written
    from difflib import get_close_matches

    name = re.sub(r"^(functions|tools|default_api)\.|<\|.*", "", written.strip())
    by_letters = {_letters(tool): tool for tool in tools}
    if found := by_letters.get(_letters(name)) or by_letters.get(_letters(_OTHER_NAMES.get(name.lower(), ""))):
        return found
    # A near miss among a server's tools may be another action altogether, such as unpin for pin.
    own = [letters for letters, tool in by_letters.items() if "__" not in tool]
    close = get_close_matches(_letters(name), own, cutoff=0.85)
    return by_letters[close[0]] if len(close) == 1 else None


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _plain_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def _with_valid_arguments(call: ToolCall) -> ToolCall:
    problem = "they are not an object"
    try:
        if isinstance(json.loads(call.arguments), dict):
            return call
    except (ValueError, RecursionError) as error:
        problem = str(error)
    if (arguments := parse_object(call.arguments)) is not None:
        return replace(call, arguments=json.dumps(arguments, ensure_ascii=False))
    explanation = (
        f"The arguments are not a valid JSON object ({problem}), so nothing ran. They ended: "
        f"{one_line(call.arguments[-120:], 120)}\nSend the call again, complete. Split long content over several calls."
    )
    return replace(call, arguments="{}", error=call.error or explanation)
