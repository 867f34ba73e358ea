"""What counts as a secret: a configured value, going by its name, and any text that has the shape of a token."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote

from msgspec import Struct

from famulus.core.config import Config

PASTED = "PASTED_"
"""The start of the name of a key that was pasted into a message."""

_SHORTEST = 6
_SCHEME = r"^(Bearer|Basic|Bot) +"
_SECRET_WORDS = ("KEY", "KEYS", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "PASS", "PAT", "COOKIE")
_SECRET_LAST_WORDS = ("PW", "PWD", "PIN", "SALT", "PEPPER", "PASSCODE", "MNEMONIC", "JWT", "DSN")
_SECRET_ENDINGS = ("APIKEY", "TOKEN", "SECRET", "PASSWORD", "AUTHORIZATION", "CREDENTIAL", "CREDENTIALS")
_ABOUT_A_SECRET = ("FILE", "PATH", "DIR", "URL", "URI", "ID", "ENV", "NAME", "TYPE", "MODE", "HEADER", "LIMIT", "TTL")
# What people type where a local server wants no key. Masking these would garble ordinary text.
_PLACEHOLDERS = re.compile(
    r"pass(word)?|secret|postgres|ollama|lm-?studio|local(host)?|default|example|required|(dis|en)abled|unused|"
    r"(sk-)?(no|not|dummy|fake|test|any|your|change)[-_]?(api|key|token|me|needed|required|thing|here|[-_])*|x+|"
    r"\$[{(].*|(?-i:\$[A-Z_][A-Z0-9_]*)",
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
            found.update(dict.fromkeys(spellings(secret), re.sub(r"[^\w.-]", "_", name)[:60]))
    return found


def spellings(secret: str) -> tuple[str, ...]:
    """None for one that would be found all over ordinary text."""
    if len(secret) < _SHORTEST or is_placeholder(secret):
        return ()
    return secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")


def is_placeholder(value: str) -> bool:
    return _PLACEHOLDERS.fullmatch(value) is not None


def is_secret_name(name: str) -> bool:
    words = _words(name)
    if words[-1] in _ABOUT_A_SECRET or "PUBLIC" in words:
        return False
    is_abbreviated = len(words) > 1 and words[-1] in _SECRET_LAST_WORDS
    return is_abbreviated or any(word in _SECRET_WORDS or word.endswith(_SECRET_ENDINGS) for word in words)


def is_secret_header(section: str, name: str) -> bool:
    """A server may want its secret under any name, so every header holds one but the few that never do."""
    return section.lower() == "headers" and not _OPEN_HEADERS.fullmatch(name)


def looks_random(value: str) -> bool:
    """It has a long stretch that keeps switching between letters and digits, which names and words do not."""
    return any(len(re.findall(r"\d+", run)) >= 3 and not run.isdigit() for run in re.findall(r"[^\W_]{12,}", value))


def secrets_in(name: str, value: str, *, private: bool = False) -> Iterator[str]:
    words = _words(name)
    if name.startswith(PASTED):
        yield value
    elif "://" in value:
        yield from re.findall(r"://[^\s/:@]*:([^\s/]+)@", value)
        if "WEBHOOK" in words:
            yield from filter(looks_random, re.split(r"[/?&=]", value)[3:])
    elif words[-1] in _ABOUT_A_SECRET or "PUBLIC" in words or re.fullmatch(r"(~|\.{0,2})(/[\w. -]{1,24})+", value):
        return
    elif is_secret_name(name):
        value = re.sub(_SCHEME, "", value)
        yield value
        yield from (key.strip() for key in value.split(",") if len(key) >= 16)  # a pool of keys
    elif private and re.fullmatch(r"[\w+/=]{24,}", value) and looks_random(value):
        yield value


def _words(name: str) -> list[str]:
    return re.split(r"[^A-Z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper())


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


PRIVATE_KEY = "private key"


class Span(NamedTuple):
    start: int
    end: int
    label: str


class _Shape(NamedTuple):
    """The pattern starts with the anchor, a literal, so it is searched quickly and compiled only when needed."""

    label: str
    anchor: str
    pattern: str
    must_look_random: bool = False


def _token(label: str, prefix: str, rest: str) -> _Shape:
    start = re.escape(prefix)
    return _Shape(label, prefix, rf"{start}(?:(?<![\w-]{start})|(?<=\\[nt]{start})){rest}")


_BASE64 = "[A-Za-z0-9+/=]"
_BETWEEN_LINES = r"""(?:[\s"',|:#>]|\\[rn]|\d{1,6}(?=[|\t:]))++"""  # also quoted, escaped or numbered lines
_KEY_BODY = (
    rf"[A-Z ]{{0,20}}PRIVATE KEY[A-Z ]{{0,6}}-----[\s\S]{{0,160}}?(?<!\\)(?P<secret>{_BASE64}{{40,}}+"
    rf"(?:{_BETWEEN_LINES}{_BASE64}{{16,}}+)*+(?:{_BETWEEN_LINES}{_BASE64}++(?={_BETWEEN_LINES}-----END))?)"
)
_ASSIGNED = r"""\\?["']? ?[=:] ?\\?["']?(?P<secret>[\w+/-]{16,}+=*+)(?![(\[]|\.\w)"""
_SECRET_NAMES = ("API_KEY", "ACCESS_KEY", "SECRET_KEY", "PRIVATE_KEY", "TOKEN", "SECRET", "PASSWORD")
_SPELLINGS = (*_SECRET_NAMES, *map(str.lower, _SECRET_NAMES), "apiKey", "api-key", "apikey", "Token", "Secret")
_SHAPES = (
    _token("API key", "sk-", r"(?=[\w-]{0,40}?(?:[A-Za-z0-9]{20}|[A-Z]\w{0,9}\d))[\w-]{20,}"),
    _token("GitHub token", "gh", r"[pousr]_[A-Za-z0-9]{30,}"),
    _token("GitHub token", "github_pat_", r"\w{40,}"),
    _token("GitLab token", "glpat-", r"[\w-]{20,}"),
    _token("Slack token", "xox", r"[abeprs]-\d[\w-]{16,}"),
    _token("Slack token", "xapp-", r"\d-[\w-]{16,}"),
    _token("AWS key", "AKIA", r"[A-Z0-9]{16}\b"),
    _token("AWS key", "ASIA", r"(?=[A-Z]{0,15}\d)[A-Z0-9]{16}\b"),
    _token("Google key", "AIza", r"[\w-]{35,}"),
    _token("Google token", "ya29.", r"[\w.-]{30,}"),
    _token("Google secret", "GOCSPX-", r"[\w-]{24,}"),
    _token("Stripe key", "sk_", r"(?:(?:live|test)_[A-Za-z0-9]{16,}|[0-9a-f]{40,})"),
    _token("Stripe key", "rk_live_", r"[A-Za-z0-9]{16,}"),
    _token("SendGrid key", "SG.", r"[\w-]{22}\.[\w-]{40,}"),
    _token("PyPI token", "pypi-Ag", r"[\w-]{50,}"),
    _token("age key", "AGE-SECRET-KEY-", r"[A-Z0-9]{50,}"),
    _token("Matrix token", "syt_", r"\w{30,}"),
    _token("JSON web token", "eyJ", r"[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}"),
    *(
        _token("API key", prefix, r"[A-Za-z0-9]{30,}")
        for prefix in ("hf_", "npm_", "gsk_", "xai-", "pplx-", "tvly-", "r8_", "dop_v1_", "whsec_", "shpat_", "ntn_")
    ),
    _Shape("Telegram token", ":AA", r":(?<=\d{6}:)(?P<secret>AA[\w-]{30,})"),
    _Shape("webhook", "hooks.slack.com/", r"hooks\.slack\.com/services/\w{1,20}/\w{1,20}/(?P<secret>\w{20,})"),
    _Shape("webhook", "/api/webhooks/", r"/api/webhooks/\d{15,22}/(?P<secret>[\w-]{50,})"),
    _Shape("password", "://", r"://[^\s/:@]{0,64}+:(?P<secret>[\w%+=!*~.-]{12,256}+)@", must_look_random=True),
    _Shape("token", "Bearer ", r"Bearer (?P<secret>[\w.+/~-]{20,}+=*)", must_look_random=True),
    _Shape("password", "ation: Basic ", rf"ation: Basic (?P<secret>{_BASE64}{{16,}})"),
    _Shape(PRIVATE_KEY, "-----BEGIN", "-----BEGIN" + _KEY_BODY),
    *(_Shape("credential", name, name + _ASSIGNED, must_look_random=True) for name in _SPELLINGS),
)


def find_tokens(text: str) -> Iterator[Span]:
    for label, anchor, pattern, must_look_random in _SHAPES:
        if anchor not in text:
            continue
        for match in re.finditer(pattern, text, re.ASCII):
            start, end = match.span(match.lastgroup or 0)
            value = text[start:end]
            is_example = label != PRIVATE_KEY and ("xxxxxxxx" in value.lower() or "EXAMPLE" in value)
            if not is_example and (not must_look_random or looks_random(value)):
                yield Span(start, end, label)
