"""YAML read safely: plain data only, bounded in size and depth, with errors that name the line and the fix.

Values are built from the parser's events. That is where nesting and aliases can be limited before they cost anything,
and it keeps each value's place and spelling, which validation and in-place edits need.
"""

import io
import re
from pathlib import Path
from typing import Any, NoReturn

from msgspec import Struct
from msgspec.structs import replace
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from famulus.core.errors import BadInput
from famulus.support.text import one_line, read_text

MAX_SIZE = 512 * 1024
MAX_DEPTH = 40
MAX_VALUES = 50_000
MAX_EXPANDED_SIZE = 8 * MAX_SIZE

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# A leading zero or plus marks an id or a phone number, which must keep its spelling.
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,30})")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]{0,30})?\.[0-9]+([eE][-+]?[0-9]{1,2})?|[1-9]e[-+][0-9]{2})")
# Pasted from a web page. YAML would quietly make these part of a key.
_HARD_SPACES = re.compile(r"(?m)^[ \xa0]*+(?:[\w.-]++:|-|(?=#))[ \xa0]?")
_FIXES = {
    "'\\t'": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Put a value that contains ': ' in quotes, and check the indentation.",
    "could not find expected ':'": "Write each line as 'key: value', with a space after the colon.",
    "double-quoted scalar": "Close the quote, and use single quotes around backslashes.",
    "quoted scalar": "Close the quote.",
    "flow": "Close the bracket, and put values that contain ${...}, commas or brackets in quotes.",
    "'`'": "Remove the ``` lines of a Markdown block, or put the value in quotes.",
    "cannot start any token": "Put the value in quotes.",
    "alias": "Put a value that starts with * in quotes.",
}


class Node(Struct):
    """A value and where it is written. `start` and `end` are offsets into the text."""

    value: Any
    """A scalar, a list of nodes, or a dict of nodes."""
    text: str = ""
    """A scalar as it was spelt: `3.10`, not 3.1."""
    line: int = 0
    start: int = 0
    end: int = 0
    block: bool = False
    """A collection laid out by indentation, here rather than behind an alias."""
    keys: dict[str, "Node"] = {}
    """A mapping's own keys, without those merged in by `<<`."""

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value


def load_yaml(text: str, source: str | Path, *, first_line: int = 1) -> Any:
    """Plain data with string keys; None for an empty document. Dates, `yes` and `off` stay strings."""
    return parse_yaml(text, source, first_line=first_line).plain()


def read_yaml(path: Path) -> Any:
    """`load_yaml` on a file in any encoding. A missing file raises `FileNotFoundError`."""
    return load_yaml(read_text(path, limit=MAX_SIZE), path)


def parse_yaml(text: str, source: str | Path, *, first_line: int = 1) -> Node:
    if len(text) > MAX_SIZE:
        raise BadInput(f"{source} is larger than the limit of {MAX_SIZE:,} characters. Shorten it.")
    if "\xa0" in text:
        text = _HARD_SPACES.sub(lambda match: match[0].replace("\xa0", " "), text)
    builder = _Builder(text, source, first_line)
    try:
        return builder.document()
    except MarkedYAMLError as error:
        said = " ".join(filter(None, (error.context, error.problem)))
        cause = next((cause for cause in _FIXES if cause in said), "")
        unclosed = cause in ("could not find expected ':'", "double-quoted scalar", "quoted scalar", "flow")
        mark = (unclosed and error.context_mark) or error.problem_mark
        fix = _FIXES.get(cause, "Check the indentation and the quotes there.")
        builder.fail(mark.line, f"this is not valid YAML ({said}). {fix}")
    except ReaderError as error:
        builder.fail(text.count("\n", 0, error.position), "there is a control character here. Remove it.")
    except (ValueError, OverflowError, AssertionError):  # ruamel's answer to a bad escape or %YAML directive
        raise BadInput(f"{source} is not valid YAML. Check its backslash escapes and any %YAML line.") from None


def dump_yaml(value: Any) -> str:
    """Block style, in the order given."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width, yaml.allow_unicode = False, 2**20, True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    output = io.StringIO()
    yaml.dump(value, output)
    return output.getvalue().removesuffix("\n...\n").removesuffix("\n") + "\n"


def uncurled(text: str) -> str:
    """Without the surrounding quotes that a word processor has turned into typographic ones."""
    return text[1:-1] if re.fullmatch("“[^“”]*”|‘[^‘’]*’", text) else text


class _Builder:
    def __init__(self, text: str, source: str | Path, first_line: int) -> None:
        self._text, self._source, self._first_line = text, source, first_line
        self._events: Any = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._values = self._size = self._deepest = 0

    def fail(self, line: int, problem: str) -> NoReturn:
        raise BadInput(f"{self._source}, line {line + self._first_line}: {problem}") from None

    def document(self) -> Node:
        if run := re.search(rf"([\[{{] *){{{MAX_DEPTH * 10}}}", self._text):  # the scanner is quadratic in these
            self._count(self._text.count("\n", 0, run.start()), 0, 0, MAX_DEPTH + 1)
        root = Node(None)
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                node = self._node(event, 0)
                if root.value is not None and node.value is not None:
                    self.fail(event.start_mark.line, "a second document starts here. Remove the '---' above it.")
                root = root if node.value is None else node
        return root

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line
        node = Node(None, line=line + self._first_line, start=event.start_mark.index, end=event.end_mark.index)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                self.fail(line, f"'*{one_line(event.anchor, 30)}' refers to no anchor. {_FIXES['alias']}")
            target, values, size, height = self._anchors[event.anchor]
            self._count(line, values, size, depth + height)
            return replace(target, start=node.start, end=node.end, block=False)
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|null|map|seq)", event.tag):
            self.fail(line, "tags are not supported. Put a value that starts with ! in quotes.")
        values, size, deepest, self._deepest = self._values, self._size, self._deepest, 0
        self._count(line, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, events.ScalarEvent):
            node.text = event.value
            node.value = event.value if event.style or (event.tag or "").endswith("str") else _resolve(event.value)
            if not event.style and (inside := uncurled(event.value)) != event.value:
                node.text = node.value = inside
        else:
            self._collect(node, event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values, self._size - size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return node

    def _collect(self, node: Node, opening: Any, depth: int) -> None:
        children = []
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            children.append(self._node(event, depth))
        node.block = not opening.flow_style
        if isinstance(opening, events.SequenceStartEvent):
            node.value = children
        else:
            self._pair(node, children)
        node.end = children[-1].end if node.block else event.end_mark.index

    def _pair(self, node: Node, children: list[Node]) -> None:
        node.value = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            line = key.line - self._first_line
            if value.start == value.end:  # the parser places an empty value at whatever follows it
                value.start = value.end = self._text.find(":", key.end, value.end) + 1 or key.end
                value.line = key.line
            if isinstance(key.value, dict | list):
                self.fail(line, "a key must be plain text. Put a value that starts with { or [ in quotes.")
            if first := node.keys.get(key.text):
                self.fail(line, f"'{one_line(key.text, 40)}' was already set on line {first.line}. Merge the two.")
            if key.text != "<<":
                node.keys[key.text], node.value[key.text] = key, value
                continue
            for merged in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(merged.value, dict):
                    self.fail(line, "only a mapping can be merged with '<<'. Point it at one.")
                node.value = merged.value | node.value

    def _count(self, line: int, values: int, size: int, depth: int) -> None:
        self._values += values
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            self.fail(line, f"this is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
        if self._values > MAX_VALUES or self._size > MAX_EXPANDED_SIZE:
            limit = f"{MAX_VALUES:,} values or {MAX_EXPANDED_SIZE:,} characters"
            self.fail(line, f"with aliases expanded, this is past the limit of {limit}. Shorten it.")


def _resolve(text: str) -> object:
    if text in (text.lower(), text.upper(), text.title()) and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text
