"""Calls that a model wrote as text, in the markup of its own training or of some other agent's."""

import json
import re
from collections.abc import Collection, Iterable

from famulus.core.messages import ToolCall
from famulus.core.model import ToolSpec
from famulus.engine.lenient_json import parse_object

_NAMESPACE = r"(?:\w+:|｜\w+｜)?"
# Code is matched too, and skipped, so that a reply which only talks about a call does not make one.
_TAGGED = re.compile(
    r"```.*?```|`[^`\n]*`|<tool_call>(.*?)(?:</tool_call>|\Z)"
    rf"|(<function=.*?</function>|<{_NAMESPACE}invoke name=.*?(?:</{_NAMESPACE}invoke>|\Z))",
    re.DOTALL,
)
_WRAPPER = rf"</?{_NAMESPACE}(?:function_calls|tool_calls?)>"
_ELEMENT = rf"(?s)<(?:function=|{_NAMESPACE}invoke name=)[\"']?([\w.-]+)[\"']?>(.*?)</{_NAMESPACE}(?:function|invoke)>"
_PARAMETER = rf"(?s)<{_NAMESPACE}parameter(?:=| name=)[\"']?([\w.-]+)[^>]*>\n?(.*?)\n?</{_NAMESPACE}parameter>"
_KEY_AND_VALUE = r"(?s)<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>"
_ACTION = re.compile(
    r"^\**Action:\** *`?([\w.-]+)`?\s*+(?:\**Action Input:\**)?\s*+(?:```\w*\s*+)?(?=\{)", re.MULTILINE
)
_OPENING = re.compile(r"\s*+(?:\[TOOL_CALLS\]|<\|python_tag\|>|```\w*)?\s*+\[?\s*+(?=\{)")
_NAME_AND_ARGUMENTS = re.compile(r'\W*"name"\s*:\s*"[\w.-]+"\s*,\s*"(?:arguments|parameters)"\s*:\s*\{')
_UNREADABLE = "That call could not be read, so nothing ran. Use the tool-calling interface, with complete JSON."


def calls_in(text: str, tools: Collection[str], *, amid_prose: bool = False) -> tuple[str, list[ToolCall]]:
    """The words that are left, and the calls. Untagged ones `amid_prose` may be quotes, so they count only if asked."""
    rest, calls = _tagged(text)
    if calls:
        return re.sub(_WRAPPER, "", rest).strip(), calls
    # What follows such a call is the result that the model expects, so it is dropped.
    if opening := _OPENING.match(text):
        calls, rest = _objects(text[opening.end() :], tools)
        if calls and (amid_prose or not rest.strip("]` \n")):
            return "", calls
    action = _ACTION.search(text) if amid_prose else None
    if action and action[1] in tools and text.count("```", 0, action.start()) % 2 == 0:
        arguments, _ = _leading_object(text[action.end() :])
        return text[: action.start()].strip(), [ToolCall("", action[1], arguments or text[action.end() :])]
    return text, []


def may_be_a_call(text: str, tools: Collection[ToolSpec]) -> bool:
    """It may also be an example, so it is not run. The model is asked."""
    return bool(calls_in(text, [tool.name for tool in tools], amid_prose=True)[1]) or _ends_with_a_call(text, tools)


def opens_like_a_call(text: str) -> bool:
    """Whether or not the tool exists, and however the rest is broken."""
    return bool(_NAME_AND_ARGUMENTS.match(text))


def _ends_with_a_call(text: str, tools: Iterable[ToolSpec]) -> bool:
    """In any notation: a tool's name, soon one of its parameters as a key, and no more prose."""
    if not text.rstrip().endswith(("}", ")", "]", ">", "```")):
        return False
    prose_after = r"[})\]>`][ \t]*+\n\s*+\w[^\n\"=<]{20,}[.:!?][ \t]*+\n"
    for tool in tools:
        keys = "|".join(map(re.escape, tool.parameters.get("properties", ()))) or "arguments"
        key = rf"[\"'](?:{keys})[\"']\s*[:>]|[(,]\s*(?:{keys})\s*[=:]|[<>](?:{keys})[<>]"
        call = re.search(rf"(?<![\w`]){re.escape(tool.name)}\b[^.!?]{{0,80}}?(?:{key})", text)
        if call and not re.search(prose_after, text[call.end() :]) and "def " not in text[: call.start()][-4:]:
            return True
    return False


def _tagged(text: str) -> tuple[str, list[ToolCall]]:
    calls: list[ToolCall] = []

    def extract(match: re.Match[str]) -> str:
        inner = (match[1] or match[2] or "").strip()
        if not inner.startswith(("{", "<")) and "<arg_key>" not in inner:
            return match[0]
        calls.append(_element(inner) or _object(inner) or ToolCall("", "unreadable_call", "{}", _UNREADABLE))
        return ""

    return _TAGGED.sub(extract, text), calls


def _element(text: str) -> ToolCall | None:
    if element := re.match(_ELEMENT, text):
        name, body, parameters = element[1], element[2], dict(re.findall(_PARAMETER, element[2]))
    elif (parameters := dict(re.findall(_KEY_AND_VALUE, text))) and text.endswith("</arg_value>"):
        name, body = text.partition("<")[0].strip(), ""
    else:
        return None
    return ToolCall("", name, json.dumps(parameters, ensure_ascii=False) if parameters else body)


def _objects(text: str, tools: Collection[str]) -> tuple[list[ToolCall], str]:
    calls: list[ToolCall] = []
    while text.startswith("{"):
        written, rest = _leading_object(text)
        if not (call := _object(written or text.rstrip().rstrip("`").rstrip().rstrip("]"))) or call.name not in tools:
            break
        calls.append(call)
        text = rest.lstrip(", \n")
    return calls, text


def _leading_object(text: str) -> tuple[str, str]:
    """And what follows it. Both are empty unless the text starts with valid JSON."""
    try:
        _, end = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        return "", ""
    return text[:end], text[end:]


def _object(text: str) -> ToolCall | None:
    call = parse_object(text) or {}
    if isinstance(call.get("function"), dict):
        call = call["function"]
    name = next((call[key] for key in ("name", "tool", "action") if key in call), None)
    arguments = next(
        (call[key] for key in ("arguments", "parameters", "args", "input", "action_input") if key in call), None
    )
    if not isinstance(name, str) or arguments is None or "description" in call:
        return None
    return ToolCall("", name, arguments if isinstance(arguments, str) else json.dumps(arguments))
