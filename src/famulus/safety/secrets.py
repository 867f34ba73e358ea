"""Which of the configured values are secrets."""

import json
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from msgspec import Struct

from famulus.core.config import Config

_SHORTEST = 6
_SCHEME = r"^(Bearer|Basic|Bot) +"
_SECRET_WORDS = ("KEY", "KEYS", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "PASS", "PAT", "COOKIE")
_SECRET_ENDINGS = ("APIKEY", "TOKEN", "SECRET", "PASSWORD", "AUTHORIZATION", "CREDENTIAL", "CREDENTIALS")
_ABOUT_A_SECRET = ("FILE", "PATH", "DIR", "URL", "URI", "ID", "ENV", "NAME", "TYPE", "MODE", "HEADER", "LIMIT", "TTL")
# What people type where a local server wants no key. Masking these would garble ordinary text.
_STAND_INS = re.compile(
    r"pass(word)?|secret|postgres|ollama|lm-?studio|local(host)?|default|example|required|(dis|en)abled|unused|"
    r"(sk-)?(no|not|dummy|fake|test|any|your|change)[-_]?(api|key|token|me|needed|required|thing|here|[-_])*|x+|\$.*",
    re.IGNORECASE,
)
_OPEN_HEADERS = re.compile(
    r"accept(-.*)?|content-type|user-agent|origin|(.*-)?(referer|title|version|beta)", re.IGNORECASE
)


def known_secrets(config: Config) -> dict[str, str]:
    """Each secret, also as JSON and URLs spell it, with the name that it was configured under."""
    found: dict[str, str] = {}
    for section, name, value in (*_strings("", "", config.settings), *(("", *pair) for pair in config.env.items())):
        secrets = [*secrets_in(name, value.strip(), private=name in config.private)]
        # A short word, such as a team's name, would be masked all over ordinary text.
        if is_secret_header(section, name) and not re.fullmatch(r"[A-Za-z _-]{,15}", value):
            secrets.append(re.sub(_SCHEME, "", value.strip()))
        for secret in secrets:
            if len(secret) >= _SHORTEST and not _STAND_INS.fullmatch(secret):
                spellings = (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"))
                found.update(dict.fromkeys(spellings, re.sub(r"[^\w.-]", "_", name)[:60]))
    return found


def is_secret_header(section: str, name: str) -> bool:
    """A server may want its secret under any name, so every header holds one but the few that never do."""
    return section.lower() == "headers" and not _OPEN_HEADERS.fullmatch(name)


def looks_random(value: str) -> bool:
    """It has a long stretch that keeps switching between letters and digits, which names and words do not."""
    return any(len(re.findall(r"\d+", run)) >= 3 and not run.isdigit() for run in re.findall(r"[^\W_]{12,}", value))


def secrets_in(name: str, value: str, *, private: bool = False) -> Iterator[str]:
    words = re.split(r"[^A-Z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper())
    if "://" in value:
        yield from re.findall(r"://[^\s/:@]*:([^\s/]+)@", value)
        if "WEBHOOK" in words:
            yield from filter(looks_random, re.split(r"[/?&=]", value)[3:])
    elif words[-1] in _ABOUT_A_SECRET or "PUBLIC" in words or re.fullmatch(r"(~|\.{0,2})(/[\w. -]{1,24})+", value):
        return
    elif any(word in _SECRET_WORDS or word.endswith(_SECRET_ENDINGS) for word in words):
        value = re.sub(_SCHEME, "", value)
        yield value
        yield from (key.strip() for key in value.split(",") if len(key) >= 16)  # a pool of keys
    elif private and re.fullmatch(r"[\w+/=]{24,}", value) and looks_random(value):
        yield value


def _strings(section: str, name: str, value: object) -> Iterator[tuple[str, str, str]]:
    if isinstance(value, str) and value:
        yield section, name, value
    elif isinstance(value, Struct):
        for field in value.__struct_fields__:
            yield from _strings(name, field, getattr(value, field))
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _strings(name, str(key), item)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _strings(section, name, item)
