"""A search as people type it into Gmail, as IMAP's criteria. The server does the searching."""

import re
from dataclasses import dataclass, field
from datetime import date, timedelta

from imapclient.imap_utf7 import encode as utf7

from famulus.core.errors import BadInput
from famulus.support.text import one_line, well_formed

SYNTAX = (
    'words, "a phrase", from: to: cc: subject: label: in:FOLDER is:unread|read|flagged|answered has:attachment '
    "after:DATE before:DATE newer_than:3d older_than:2w, -TERM, A OR B"
)
_LONGEST = 1000
_TERM = re.compile(r'(-)?(?:([A-Za-z_]+):(?!//))?(?:"([^"]*)"?|(\S+))')
_FIELDS = {"from": "FROM", "to": "TO", "cc": "CC", "bcc": "BCC", "subject": "SUBJECT", "body": "BODY", "": "TEXT"}
_STATES = {"unread": "UNSEEN", "read": "SEEN", "flagged": "FLAGGED", "starred": "FLAGGED", "answered": "ANSWERED"}
_DAYS = {"d": 1, "w": 7, "m": 30, "y": 365}

Criteria = list[str | date]


@dataclass
class Query:
    criteria: Criteria = field(default_factory=list)
    folder: str = ""
    account: str = ""


def parse(text: str, today: date, *, gmail: bool = False) -> Query:
    if len(text) > _LONGEST:
        raise BadInput(f"A search is at most {_LONGEST:,} characters.")
    query, terms, either = Query(), list[Criteria](), False
    for match in _TERM.finditer(" ".join(re.sub("[“”„]", '"', well_formed(text)).split())):
        negated, key, value = match[1], (match[2] or "").lower(), match[4] or match[3]
        if match[0] in ("OR", "AND"):
            either = match[0] == "OR" and bool(terms)
        elif match[4] and (value.startswith(("(", "{")) or match[0].endswith(":")):
            raise BadInput(
                f"'{one_line(match[0], 40)}' cannot be searched for without quotes. A search takes: {SYNTAX}."
            )
        elif key in ("in", "account"):
            if negated or either or getattr(query, name := "folder" if key == "in" else key):
                raise BadInput(
                    f"A search takes one plain {key}:. Without it, it looks everywhere but in trash and junk."
                )
            setattr(query, name, value)
        else:
            term: Criteria = [*(["NOT"] if negated else []), *_term(key, value, today, gmail)]
            terms.append(["OR", *terms.pop(), *term] if either else term)
            either = False
    query.criteria = [word for term in terms for word in term]
    return query


def _term(key: str, value: str, today: date, gmail: bool) -> Criteria:
    """Always one search key, so that NOT and OR need no brackets."""
    match key, value.lower():
        case _ if key in _FIELDS:
            return [_FIELDS[key], searchable(value)]
        case "is", state if state in _STATES:
            return [_STATES[state]]
        case "has", "attachment":
            return ["X-GM-RAW", "has:attachment"] if gmail else ["HEADER", "Content-Type", "multipart/mixed"]
        case "label", _:
            return with_label(value) if gmail else ["KEYWORD", keyword(value)]
        case "answers", _:
            return ["OR", "HEADER", "In-Reply-To", searchable(value), "HEADER", "References", searchable(value)]
        case "after" | "since" | "before" | "on", _:
            return ["SINCE" if key == "after" else key.upper(), _day(value)]
        case "newer_than" | "older_than", age if span := re.fullmatch(r"(\d{1,3})([dwmy])", age):
            return ["SINCE" if key == "newer_than" else "BEFORE", today - timedelta(int(span[1]) * _DAYS[span[2]])]
    raise BadInput(f"'{key}:{one_line(value, 40)}' cannot be searched for without quotes. A search takes: {SYNTAX}.")


def with_label(label: str) -> Criteria:
    return ["X-GM-LABELS", searchable(utf7(label).decode())]


def searchable(text: str) -> str:
    """The library quotes only what has a space in it. Of other text, take the longest part that is no syntax."""
    text = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    return text if " " in text else max(re.split(r"[(){%*]", text), key=len)


def keyword(label: str) -> str:
    """A label as an IMAP keyword, which is one word of ASCII."""
    return re.sub(r'[ (){%*"\\\]]', "_", utf7(label).decode())


def _day(text: str) -> date:
    try:
        return date(*map(int, re.split("[-/]", text))) if re.match(r"\d{4}\D", text) else date.fromisoformat(text)
    except (ValueError, TypeError, OverflowError):
        raise BadInput(f"'{one_line(text, 40)}' is not a date. Write it like 2031-09-01.") from None
