"""Changing one value in YAML text, leaving every other character as it was."""

import copy
import json
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from famulus.config.schema import spelling
from famulus.core.errors import BadInput
from famulus.support.yaml import Node, dump_yaml, load_yaml, parse_yaml, uncurled

ABSENT: Any = object()


def value_at(data: Any, path: tuple[str, ...]) -> Any:
    for part in path:
        if isinstance(data, list | tuple) and part.isdecimal() and int(part) < len(data):
            data = data[int(part)]
        elif isinstance(data, dict):
            data = data.get(_written_key(data, part), ABSENT)
        else:
            return ABSENT
    return data


def node_at(node: Node, path: tuple[str, ...]) -> Node | None:
    for part in path:
        if (node := value_at(node.value, (part,))) is ABSENT:
            return None
    return node


def splice(text: str, source: Path, path: tuple[str, ...], value: Any) -> str:
    """The text with `path` set to `value`, or removed if that is `ABSENT`."""
    root = parse_yaml(text, source)
    before = {} if root.value is None else root.plain()
    if not isinstance(before, dict):
        raise BadInput(f"{source}, line {root.line}: the file must consist of 'key: value' lines. Mend that first.")
    if value is ABSENT and value_at(before, path) is ABSENT:
        return text
    wanted = _changed(before, path, value)
    text += "\n" if text and not text.endswith("\n") else ""
    if root.block and isinstance(root.value, dict):
        text = _splice_mapping(text, root, path, wanted)
    else:
        start, end = (len(text), len(text)) if root.value is None else (root.start, root.end)
        text = text[:start] + dump_yaml(wanted) + text[end:].removeprefix("\n")
    try:
        intact = (parse_yaml(text, source).plain() or {}) == (wanted or {})
    except BadInput:
        intact = False
    if not intact:
        raise BadInput(
            f"{'.'.join(path)} cannot be changed in {source} without touching other values, as with an anchor. "
            "Use `famulus config edit`."
        )
    return text


def splice_changes(text: str, source: Path, path: tuple[str, ...], value: Any) -> str:
    """As `splice`, but of a section or a list, only what differs is written again."""
    changed = text
    with suppress(BadInput):  # one part may hang on an anchor where the whole does not
        for inner, item in _differences(value_at(load_yaml(text, source), path), value, path):
            changed = splice(changed, source, inner, item)
        if value_at(load_yaml(changed, source), path) == value:
            return changed
    return splice(text, source, path, value)


def _differences(old: Any, new: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            yield from _differences(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, (was, item) in enumerate(zip(old, new, strict=True)):
            yield from _differences(was, item, (*path, str(number)))
    elif old != new:
        yield path, new


def _written_key(mapping: dict[str, Any], part: str) -> str:
    return part if part in mapping else next((key for key in mapping if spelling(key) == part), part)


def _changed(data: Any, path: tuple[str, ...], value: Any) -> Any:
    """A copy with the change made. A section that a removal empties goes too."""
    if not path:
        return value
    key: Any
    if isinstance(data, list) or (data is None and path[0] == "0"):
        data = list(data or ())
        if not path[0].isdecimal() or (key := int(path[0])) > len(data):
            raise BadInput(f"'{path[0]}' is not a place in this list. Use a number from 0 to {len(data)}.")
        data += [None] if key == len(data) else []
    else:
        data = copy.copy(data) if isinstance(data, dict) else {}
        data.setdefault(key := _written_key(data, path[0]), None)
    data[key] = _changed(data[key], path[1:], value)
    if value is ABSENT and (data[key] is ABSENT or data[key] == {}):
        del data[key]
    return data


def _splice_mapping(text: str, mapping: Node, path: tuple[str, ...], wanted: dict[str, Any]) -> str:
    """Descends as far as the text is laid out in blocks, and rewrites the one entry found there."""
    name = _written_key(mapping.value, path[0])
    key, first = mapping.keys.get(name), next(iter(mapping.keys.values()), mapping)
    indent = " " * (first.start - _line_start(text, first.start))
    if key is None:
        end = _line_end(text, mapping.end)
        return (
            text[:end]
            + (textwrap.indent(dump_yaml({name: wanted[name]}), indent) if name in wanted else "")
            + text[end:]
        )
    node = mapping.value[name]
    end = _line_end(text, node.end)
    if name not in wanted:
        start = _line_start(text, key.start)
        if text[start : key.start].strip():  # the first key of a list item: the next one moves up to the dash
            return text[: key.start] + text[end:].lstrip(" ")
        return text[:start] + _comments(text, key, node) + text[end:]
    inner, rest, target = node, path[1:], wanted[name]
    while inner.block and isinstance(inner.value, list) and rest[1:] and len(inner.value) == len(target):
        inner, target, rest = inner.value[int(rest[0])], target[int(rest[0])], rest[1:]
    if inner.block and isinstance(inner.value, dict) and rest:
        return _splice_mapping(text, inner, rest, target)
    if isinstance(wanted[name], list) and wanted[name] and _has_dashed_lines(text, node):
        return _splice_list(text, node, wanted[name])
    head, _, body = dump_yaml({"k": wanted[name]}).removeprefix("k:").partition("\n")
    if isinstance(wanted[name], str) and (body or uncurled(wanted[name]) != wanted[name]):
        head, body = " " + json.dumps(wanted[name], ensure_ascii=False), ""
    colon = text.index(":", key.end) + 1
    note = text[colon : _line_end(text, colon)] if node.block else text[node.end : end]
    return (
        text[:colon] + head + (note or "\n") + _comments(text, key, node) + textwrap.indent(body, indent) + text[end:]
    )


def _has_dashed_lines(text: str, node: Node) -> bool:
    """Whether it is a list whose items each begin on the line of their dash."""
    if not (node.block and isinstance(node.value, list)):
        return False
    return all(text[_line_start(text, item.start) : item.start].strip() == "-" for item in node.value)


def _splice_list(text: str, node: Node, wanted: list[Any]) -> str:
    """An item that stays keeps its text, with the comments on it and above it."""
    start = end = _line_start(text, node.value[0].start)
    indent, written = text[start : text.index("-", start)], []
    for item in node.value:
        written.append((item.plain(), text[end : (end := _line_end(text, item.end))]))
    lines = []
    for value in wanted:
        same = next((number for number, (old, _) in enumerate(written) if repr(old) == repr(value)), None)
        fresh = textwrap.indent(textwrap.dedent(dump_yaml([value])), indent)
        lines.append(fresh if same is None else written.pop(same)[1])
    orphans = re.findall(r"(?m)^ *#.*\n", "".join(old for _, old in written))
    return text[:start] + "".join([*orphans, *lines]) + text[end:]


def _comments(text: str, key: Node, node: Node) -> str:
    """The comment lines inside a block, which outlive it."""
    return "".join(re.findall(r"(?m)^ *#.*\n", text[key.start : node.end])) if node.block else ""


def _line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def _line_end(text: str, offset: int) -> int:
    return text.index("\n", max(offset - 1, 0)) + 1
