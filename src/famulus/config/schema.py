"""Questions about the settings types: which keys exist, and what each one takes."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeGuard, Union, get_args, get_origin

from msgspec import Struct
from msgspec.structs import FieldInfo, fields

from famulus.core.errors import NotFound
from famulus.core.settings import Settings
from famulus.support.text import did_you_mean


def spelling(key: str) -> str:
    """`Max Turns`, `max-turns` and `maxTurns` are all `max_turns`."""
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", key.strip()).lower()


def is_section(kind: Any) -> TypeGuard[type[Struct]]:
    return isinstance(kind, type) and issubclass(kind, Struct)


@cache
def keys_of(section: type[Struct]) -> dict[str, FieldInfo]:
    return {field.encode_name: field for field in fields(section)}


@cache
def field_notes(section: type) -> dict[str, str]:
    """The string that follows each field. One that a subclass leaves out is its base's."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(section))).body
    assert isinstance(definition, ast.ClassDef)
    base = section.__bases__[0]
    inherited = {} if base is Struct else field_notes(base)
    return inherited | {
        ast.unparse(field.target): ast.literal_eval(note.value)
        for field, note in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(note, ast.Expr)
    }


def alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def bare(kind: Any) -> Any:
    """The type without its constraints."""
    return get_args(kind)[0] if get_origin(kind) is Annotated else kind


def is_mapping(kind: Any) -> bool:
    return get_origin(bare(kind)) is dict


def is_list(kind: Any) -> bool:
    return get_origin(bare(kind)) in (tuple, list, frozenset, set)


def describe(kind: Any) -> str:
    """What a key takes, in words that follow "must be"."""
    if len(options := alternatives(kind)) > 1:
        return " or ".join(dict.fromkeys(describe(option) for option in options if option is not NoneType))
    if get_origin(kind) is Annotated:
        base, limits = get_args(kind)[:2]
        bounds = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
        said = [f"{words} {bound}" for name, words in bounds.items() if (bound := getattr(limits, name)) is not None]
        said += [f"matching {limits.pattern}"] if limits.pattern else []
        return describe(base) + (f", {' and '.join(said)}" if said else "")
    if get_origin(kind) is Literal:
        choices = [str(choice) for choice in get_args(kind) if choice != ""]
        return f"one of {', '.join(choices)}" if len(choices) > 1 else choices[0]
    if is_list(kind):
        return "a list"
    if is_section(kind) or is_mapping(kind):
        return "a section of 'key: value' lines"
    return {bool: "true or false", int: "a whole number", float: "a number", str: "text"}.get(kind, "any value")


def dotted(path: tuple[str, ...]) -> str:
    """The key that `resolve_key` reads as this path."""
    return ".".join(part.replace(".", "\\.") for part in path)


def resolve_key(key: str) -> tuple[tuple[str, ...], Any]:
    """A key's path in its proper spelling, and its type. A backslash keeps a dot inside a name."""
    path: list[str] = []
    kind: Any = Settings
    for part in (part.replace("\\.", ".") for part in re.split(r"(?<!\\)\.", key.strip())):
        for option in map(bare, alternatives(kind)):
            if is_section(option) and spelling(part) in keys_of(option):
                part, kind = spelling(part), keys_of(option)[spelling(part)].type
            elif (is_mapping(option) and part) or (is_list(option) and part.isdecimal()):
                kind = get_args(option)[1 if is_mapping(option) else 0]
            elif option not in (object, Any) or not part:
                continue
            break
        else:
            hint = suggest(tuple(path), part, kind) or " `famulus config show --all` lists them."
            raise NotFound(f"There is no setting '{key}'.{hint}")
        path.append(part)
    return tuple(path), kind


def suggest(path: tuple[str, ...], key: str, kind: Any) -> str:
    """A sentence naming the setting that was probably meant: one beside it, or one of that name elsewhere."""
    siblings = [name for option in alternatives(kind) if is_section(option) for name in keys_of(option)]
    elsewhere = [name for name in all_keys() if name.endswith(f".{spelling(key)}")]
    if hint := did_you_mean(spelling(key), siblings):
        return hint.replace("'", "'" + "".join(f"{part}." for part in path), 1)
    return f" Did you mean '{elsewhere[0]}'?" if elsewhere else ""


def all_keys(section: type[Struct] = Settings, prefix: str = "") -> Iterator[str]:
    for name, field in keys_of(section).items():
        yield prefix + name
        for inner in filter(is_section, alternatives(field.type)):
            yield from all_keys(inner, f"{prefix}{name}.")
