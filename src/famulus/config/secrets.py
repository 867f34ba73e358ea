"""`.env`: the one parser, and the writing that it reads back exactly."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

from famulus.core.errors import BadInput
from famulus.support.text import read_text
from famulus.support.yaml import uncurled

MAX_SIZE = 2**20
VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PLACEHOLDER = re.compile(r"\$(\$?)\{(?:env:)?([A-Za-z_]\w*)(?::-([^{}]*))?\}")


def expand(text: str, env: Mapping[str, str]) -> tuple[str, list[str]]:
    """Fills in `${VAR}` and `${VAR:-default}`. Unset ones stay as written, and are returned by name."""
    unset = []

    def fill(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if default is not None:
            return env.get(name) or default
        if name not in env:
            unset.append(name)
        return env.get(name, match[0])

    return _PLACEHOLDER.sub(fill, text), unset


def read_secrets(path: Path, environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The file's variables, and a warning for each line that was skipped. Warnings never quote a line."""
    try:
        text = read_text(path, limit=MAX_SIZE)
    except FileNotFoundError:
        return {}, []
    values: dict[str, str] = {}
    warnings = []
    known, line, size = dict(environ), 1, 0
    for name, value, written in _statements(text):
        place = f"{path}, line {line + written[: len(written) - len(written.lstrip())].count(chr(10))}"
        line += written.count("\n")
        if name and value is not None:
            if _opening(written) != "'":
                size += sum(len(known.get(match[2], "")) for match in _PLACEHOLDER.finditer(value))
                if size > MAX_SIZE:
                    raise BadInput(f"{place}: variables expand past the limit of {MAX_SIZE:,} characters. Use fewer.")
                value = expand(value, known)[0]
            values[name] = value
            known[name] = environ.get(name, value)
        elif written.strip() and not written.lstrip().startswith("#"):
            warnings.append(f"{place} was skipped. Write it as NAME=value, and close any quote.")
    return {name.upper(): value for name, value in values.items()} | values, warnings


def assignments(text: str) -> list[tuple[str, str]]:
    """The names and values of any dotenv file, with nothing filled in."""
    return [(name, value) for name, value, _ in _statements(text) if name and value]


def with_secret(text: str, name: str, value: str | None) -> str:
    """The file's text with one variable set in place, or removed when `value` is None."""
    if not VARIABLE_NAME.fullmatch(name):
        raise BadInput(f"{name!r} is not a variable name. Use letters, digits and underscores.")
    if value and "\0" in value:
        raise BadInput(f"The value for {name} contains a NUL character, which no variable can hold.")
    pending = "" if value is None else f"{name}={_quoted(value)}"
    parts = []
    for found, _, written in _statements(text):
        if name in (found, found.upper()):
            lead = re.match(r"\s*(export\s+)?" if pending else r"\s*\n|", written)
            note = re.search(r"\s+#[^'\"\n]*$", written.strip())
            written = (lead[0] if lead else "") + (pending and f"{pending}{note[0] if note else ''}\n")
            pending = ""
        parts.append(written)
    text = "".join(parts)
    return text + ("\n" if text and not text.endswith("\n") else "") + pending + "\n" if pending else text


def _statements(text: str) -> list[tuple[str, str | None, str]]:
    """Name, value and source text. Joined, the source texts are the file."""
    from dotenv.parser import parse_stream

    statements = []
    for binding in parse_stream(io.StringIO(text)):
        name, value = (binding.key or "").strip("\ufeff\u200b"), binding.value
        if value and _opening(binding.original.string) not in "'\"":
            value = uncurled(value)
        statements.append((name if VARIABLE_NAME.fullmatch(name) else "", value, binding.original.string))
    return statements


def _opening(statement: str) -> str:
    return statement.partition("=")[2].lstrip()[:1]


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w.,:/@+=%-]*", value):
        return value
    if "\n" in value or "\r" in value:
        guarded = _PLACEHOLDER.sub(lambda match: "$" + match[0], value)
        return '"' + guarded.translate(str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})) + '"'
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
