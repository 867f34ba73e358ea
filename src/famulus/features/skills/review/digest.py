"""What a review reads: the record of the work, and the skills that bear on it. Code is shown whole or not at all."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from famulus.core.entries import Entry
from famulus.core.errors import BadInput, NotFound
from famulus.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from famulus.engine import tokens
from famulus.engine.clipping import head_and_tail
from famulus.features.skills import matching
from famulus.features.skills.catalog import MAIN
from famulus.features.skills.files import text_of
from famulus.features.skills.library import Library
from famulus.features.skills.outcomes import Seen

_SKILLS_SHOWN = 3
_PROSE_BYTES = (2000, 600, 200)
"""How much of each message and result is shown: the first of these with which the record fits."""
_CODE = ("terminal", "execute_code", "write_file", "patch", "skill_manage", "tool_call")


class _Part(NamedTuple):
    text: str
    worth: int
    """When space runs out, the parts of least worth go first, and of those the earliest."""


_ASIDE, _FAILED, _RESULT, _WORKED, _REQUEST = range(5)


def record(entries: Sequence[Entry], room: int) -> str:
    for size in _PROSE_BYTES:
        parts = list(_parts(entries, size))
        sizes = [tokens.size(part.text) + 1 for part in parts]
        if sum(sizes) <= room:
            break
    kept = set()
    for index in sorted(range(len(parts)), key=lambda index: (parts[index].worth, index), reverse=True):
        if sizes[index] <= room:
            kept.add(index)
            room -= sizes[index]
    lines = [part.text for index, part in enumerate(parts) if index in kept]
    if left_out := len(parts) - len(kept):
        lines.append(f"({left_out} calls, results or messages are left out for lack of space.)")
    return "\n".join(lines)


def _parts(entries: Sequence[Entry], size: int) -> Iterator[_Part]:
    bodies = [entry.body for entry in entries]
    failed = {body.call_id for body in bodies if isinstance(body, ToolResult) and (body.is_error or body.exit_code)}
    numbers: dict[str, int] = {}
    for body in bodies:
        match body:
            case UserMessage(notice=False):
                yield _Part(f"USER: {_shortened(body.text, max(size, 1500))}", _REQUEST)
            case AssistantMessage():
                if body.text:
                    yield _Part(f"AGENT: {_shortened(body.text, size)}", _ASIDE if body.calls else _RESULT)
                for call in body.calls:
                    number = numbers[call.id] = len(numbers) + 1
                    worth = _FAILED if call.id in failed else _WORKED if call.name in _CODE else _RESULT
                    yield _Part(f"CALL {call.name} #{number}\n{_arguments(call, size)}", worth)
            case ToolResult():
                status = f"exit {body.exit_code}" if body.exit_code is not None else "error" if body.is_error else "ok"
                label = f"RESULT of {body.name} #{numbers.get(body.call_id, '?')} ({status})"
                yield _Part(f"{label}\n{_shortened(body.text, size)}", _FAILED if body.call_id in failed else _RESULT)


def _arguments(call: ToolCall, size: int) -> str:
    """Without JSON's escapes, so that a script reads as it ran."""
    text = "\n".join(f"{name}: {value}" for name, value in json.loads(call.arguments).items())
    return text if call.name in _CODE else _shortened(text, size)


def used(entries: Sequence[Entry], seen: Iterable[str]) -> list[str]:
    """Of the skills that a conversation has ever loaded, those that these entries name. The latest comes first."""
    texts = []
    for body in (entry.body for entry in entries):
        if isinstance(body, UserMessage):
            texts += re.findall(r"(?m)^Skill \S+:", body.context)
        elif isinstance(body, AssistantMessage):
            texts += [call.arguments for call in body.calls]
    text = "\n".join(texts)
    return [name for name in seen if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)][::-1]


def related(library: Library, entries: Sequence[Entry]) -> list[str]:
    asked = " ".join(entry.body.text[:500] for entry in entries if isinstance(entry.body, UserMessage))
    return [skill.name for skill in matching.about(library.enabled(), asked)]


def skills(library: Library, names: Sequence[str], room: int) -> tuple[str, Seen]:
    """Also returns the files that were shown. Only the first skill has its scripts shown."""
    lines: list[str] = []
    shown: Seen = {}
    for name in list(dict.fromkeys(names))[:_SKILLS_SHOWN]:
        with suppress(NotFound, BadInput):
            skill = library.get(name)
            files, history = library.observe(skill)
            scripts = [] if shown else [path for path in files if path.startswith("scripts/")]
            lines.append(f"# Existing skill {name}")
            shown[name] = {}
            for path in (MAIN, *scripts):
                text = text_of(files[path]) or ""
                if tokens.size(text) <= room:
                    shown[name][path] = history.revisions[-1].files[path]
                else:
                    text = _shortened(text, max(room // 2, 300)) if path == MAIN else "(Too long to show.)"
                lines.append(f"## {path}\n{text}")
                room -= tokens.size(text)
    return "\n".join(lines), shown


def _shortened(text: str, size: int) -> str:
    return text if tokens.size(text) <= size else " […] ".join(head_and_tail(text, size))
