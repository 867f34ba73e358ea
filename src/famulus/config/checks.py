"""Values that have the right type, but cannot work.

One that is never used does no harm, so none stops a start. An edit or a reload that adds one is refused.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import urlsplit

import msgspec

from famulus.core.config import Config

KeyPath = tuple[str, ...]
Fault = tuple[KeyPath, str]
"""A key, and what is wrong in words that follow its name."""
Rule = Callable[[Config], Iterable[Fault]]

_ADDRESS_KEY = re.compile(r"(.+_)?ur[il]|issuer")
_WEB, _SOCKETS = ("https", "http"), ("wss", "ws")
_SCHEMES = {"browser": _WEB + _SOCKETS, "platforms": _WEB + _SOCKETS}


def texts(value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Each setting that holds text, unless that is empty or still waits for a variable."""
    if isinstance(value, msgspec.Struct):
        for name, item in zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True):
            if not isinstance(item, str):
                yield from texts(item, (*path, name))
            elif item.strip() and "${" not in item:
                yield (*path, name), item
    elif isinstance(value, dict | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(item, (*path, str(key)))


def malformed_urls(config: Config) -> Iterator[Fault]:
    """A value is never quoted, since a URL may hold a password."""
    for path, text in texts(config.settings):
        if path == ("journal", "url"):
            if not re.match(r"postgres(ql)?://|\w+\s*=", text.strip()):  # libpq takes `host=... dbname=...` too
                yield path, "is not a PostgreSQL URL. Write it as postgresql://user@host/database."
        elif _ADDRESS_KEY.fullmatch(path[-1]) and not _is_url(text.strip(), _SCHEMES.get(path[0], _WEB)):
            yield path, "is not a web address. Write it in full, as in https://example.org or http://127.0.0.1:8080."


def describe_faults(config: Config, faults: Iterable[Fault]) -> list[str]:
    """Each with its file and line."""
    return [
        f"{config.home.config}, line {config.lines.get(path, 1)}: {'.'.join(path)} {problem}"
        for path, problem in faults
    ]


def new_faults(old: Config, new: Config, rule: Rule) -> list[Fault]:
    """So that a file with two faults can be mended one at a time. They go by value, since a list's item may move."""
    if not (faults := list(rule(new))):
        return []
    before, after = dict(texts(old.settings)), dict(texts(new.settings))
    known = {(path[0], before[path]) for path, _ in rule(old)}
    return [(path, problem) for path, problem in faults if (path[0], after[path]) not in known]


def _is_url(text: str, schemes: tuple[str, ...]) -> bool:
    try:
        parts = urlsplit(text)
        has_place = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_place and parts.scheme in schemes and text.isprintable() and " " not in parts.netloc
