"""Reading a SKILL.md leniently, as such files are found in the wild, and writing one strictly."""

import json
import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

from famulus.core.errors import BadInput
from famulus.support.ansi import strip_ansi
from famulus.support.yaml import dump_yaml

MAX_CHARACTERS = 250_000
MAX_DESCRIPTION = 1024
MAX_NAME = 64

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"([A-Za-z][\w-]*)[ \t]*:(.*)")
_NEEDS_YAML = re.compile(r"^(?![\w-]+: +[^\s\"'\[{|>&*!#]).| #", re.MULTILINE)

_NAMESPACES = ("famulus", "hermes", "openclaw", "clawdbot")
_QUOTES = ('""', "''", "“”", "‘’")
_OPTIONAL = ("license", "compatibility", "allowed-tools")
_MAX_COMPATIBILITY = 500
_SHAPE = "Start content with:\n---\nname: {name}\ndescription: What it does, and when to use it.\n---\nthen the steps."


class Document(NamedTuple):
    fields: dict[str, Any]
    body: str

    def value(self, key: str) -> Any:
        """A field, wherever its author put it: at the top, in `metadata`, or in an agent's own part of that."""
        metadata = mapping(self.fields.get("metadata"))
        places = (self.fields, metadata, *(mapping(metadata.get(name)) for name in _NAMESPACES))
        return next((_decoded(place[key]) for place in places if place.get(key)), None)

    def values(self, key: str) -> list[Any]:
        return listed(self.value(key))

    def words(self, key: str) -> tuple[str, ...]:
        return tuple(str(item) for item in self.values(key))

    def flag(self, key: str, *, default: bool) -> bool:
        places = (self.fields, mapping(self.fields.get("metadata")))
        given = [place[each] for place in places for each in (key, key.replace("-", "_")) if each in place]
        return str(given[0]).strip().lower() not in ("false", "no", "off", "0") if given else default

    @property
    def name(self) -> str:
        name = self.fields.get("name")
        return slug(str(name)) if isinstance(name, str | int) else ""

    @property
    def description(self) -> str:
        """Where there is none, the first line of prose stands in, or else the title."""
        given = self.fields.get("description") or ""
        if not (text := ", ".join(map(str, given)) if isinstance(given, list) else str(given)).strip():
            lines = [line for line in self.body[:5000].splitlines() if line.strip("#-`=* \t")]
            text = next((line for line in lines if not line.startswith("#")), "".join(lines[:1]).lstrip("#"))
        return " ".join(text.split())[:MAX_DESCRIPTION]


def parse(text: str) -> Document:
    if not (match := _FRONTMATTER.match(text)):
        return Document({}, text.strip())
    return Document(_fields(strip_ansi(match[1])), text[match.end() :].strip())


def slug(name: str) -> str:
    """A name that is safe as a file's and as a command's."""
    return re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFKC", name).lower())[:MAX_NAME].strip("-._")


def mapping(value: Any) -> dict[str, Any]:
    return decoded if isinstance(decoded := _decoded(value), dict) else {}


def listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [word for part in value.strip("[]").split(",") if (word := part.strip(" \"'"))]
    return value if isinstance(value, list) else [value] if value else []


def _decoded(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _fields(head: str) -> dict[str, Any]:
    """Most heads are plain lines, which need no YAML. In a broken one, each field is saved on its own."""
    if _NEEDS_YAML.search(head) and (whole := _yaml(head)):
        return {key.lower(): value for key, value in whole.items()}
    blocks: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in head.splitlines():
        if match := _FIELD.fullmatch(line):
            lines = blocks[match[1].lower()] = [match[2].strip()]
        else:
            lines.append(line.expandtabs(2))
    return {key: _salvaged(lines) for key, lines in blocks.items()}


def _salvaged(lines: list[str]) -> Any:
    block = "value: " + "\n".join(lines)
    if _NEEDS_YAML.search(block) and (parsed := _yaml(block)):
        return parsed["value"]
    text = " ".join(line.strip() for line in lines).strip()
    return text[1:-1] if text[:1] + text[-1:] in _QUOTES else text


def _yaml(text: str) -> dict[str, Any]:
    from famulus.support.yaml import load_yaml

    try:
        return mapping(load_yaml(text, "frontmatter"))
    except BadInput:
        return {}


def check_name(name: str, what: str = "name") -> str:
    if len(name) > MAX_NAME or not re.fullmatch(r"[^\W_]+(-[^\W_]+)*", name) or name != name.lower():
        hint = re.sub(r"[\W_]+", "-", name.lower())[:MAX_NAME].strip("-") or "resize-images"
        raise BadInput(
            f"'{name[:80]}' cannot be a skill's {what}. Use up to {MAX_NAME} lower-case letters, digits and single "
            f"hyphens, such as '{hint}'."
        )
    return name


def conforming(name: str, text: str) -> str:
    """The same skill with only the specification's fields. Others move into `metadata`, whose values are text."""
    document = parse(text)
    fields = dict(document.fields)
    fields.pop("name", None)
    description = fields.pop("description", None)
    if not isinstance(description, str) or not description.strip():
        raise BadInput(f"The skill has no description. {_SHAPE.format(name=name)}")
    if len(description) > MAX_DESCRIPTION:
        raise BadInput(f"The description is over {MAX_DESCRIPTION:,} characters. Move the detail into the body.")
    if not document.body:
        raise BadInput("The skill has no instructions. Write them below the frontmatter.")
    head: dict[str, Any] = {"name": name, "description": document.description}
    head |= {key: _text(value) for key in _OPTIONAL if (value := fields.pop(key, None))}
    if len(head.get("compatibility", "")) > _MAX_COMPATIBILITY:
        raise BadInput(f"compatibility is over {_MAX_COMPATIBILITY} characters. Move the detail into the body.")
    metadata = dict(mapping(fields.pop("metadata", None)))
    extra = mapping(metadata.pop("hermes", None)) | metadata | fields
    if extra := {key: _text(value) for key, value in extra.items() if value not in (None, "", [], {})}:
        head["metadata"] = extra
    # Readers that split the file at three hyphens would stop early.
    return f"---\n{re.sub('-{3,}', '--', dump_yaml(head))}---\n\n{document.body}\n"


def conforms(name: str, text: str) -> bool:
    try:
        return parse(conforming(name, text)).fields == parse(text).fields
    except BadInput:
        return False


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) and "," not in item for item in value):
        return ", ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
