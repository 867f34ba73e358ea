"""Contacts, as vCards."""

import asyncio
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import vobject

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.features.accounts import dav
from famulus.features.accounts.account import required
from famulus.support.text import one_line

_SHOWN = {"nickname": "nickname", "email": "mail", "tel": "phone", "org": "works at", "title": "as", "adr": "address"}
_SHOWN |= {"bday": "birthday", "note": "notes"}
_ASKED = "".join(f'<a:prop name="{name.upper()}"/>' for name in ("version", "uid", "fn", "n", *_SHOWN))
_QUESTION = (
    f"<d:prop><d:getetag/><a:address-data>{_ASKED}</a:address-data></d:prop>"
    '<a:filter><a:prop-filter name="FN"/></a:filter>'
)


async def search(config: Config, words: str) -> tuple[list[str], list[str]]:
    """Those that match, and what went wrong. Servers' own searches mind accents, so the matching is done here."""
    texts, problems = list[str](), []
    for account in required(config, "contacts"):
        try:
            async with dav.connected(account, "contacts") as server:
                for book in await server.collections():
                    found = await server.report(book, "a:addressbook-query", _QUESTION)
                    texts += filter(None, (each.text("a:address-data") for each in found))
        except FamulusError as error:
            problems.append(f"The contacts of '{account.name}' were not searched: {error}")
    lines = await asyncio.to_thread(lambda: sorted(set(map(line, texts)), key=_plain))
    wanted = _plain(words).split()
    return [each for each in lines if all(word in _searched(each) for word in wanted)], problems


def line(text: str) -> str:
    try:
        card = vobject.readOne(text, ignoreUnreadable=True, allowQP=True)
    except Exception:  # noqa: BLE001 (the parser raises anything at a malformed card)
        found = re.search(r"^FN[^:]*:(.*)", text, re.MULTILINE)
        return f"{one_line(found[1]) if found else '(no name)'} | the rest of this card cannot be read"
    parts = [next(filter(None, map(_value, card.contents.get("fn", ()))), "(no name)")]
    for name, label in _SHOWN.items():
        if values := [_value(each) + _kind(each) for each in card.contents.get(name, ()) if _value(each)]:
            parts.append(f"{label}: {', '.join(values)}")
    return " | ".join(parts)


def new(uid: str, name: str, addresses: Sequence[str], phones: Sequence[str], notes: str) -> str:
    if not (name := one_line(name, 200)):
        raise BadInput("Give the contact's name.")
    card, (given, _, family) = vobject.vCard(), name.rpartition(" ")
    card.add("n").value = vobject.vcard.Name(family, given) if given else vobject.vcard.Name(given=name)
    fields = [("uid", uid), ("fn", name), ("note", notes), *(("email", each) for each in addresses)]
    for field, value in (*fields, *(("tel", each) for each in phones)):
        if value := one_line(value, 2000):
            card.add(field).value = value
    return str(card.serialize())


def _value(field: Any) -> str:
    text = " ".join(field.value) if isinstance(field.value, list) else str(field.value)
    return one_line(text.removeprefix("tel:").replace("\n", ", ").replace("|", "/").strip(", "), 300)


def _kind(field: Any) -> str:
    kinds = [kind.lower() for kind in field.params.get("TYPE", ()) if kind.lower() in ("home", "work", "cell", "fax")]
    return f" ({kinds[0]})" if kinds else ""


def _searched(text: str) -> str:
    """Without the labels, and with each number also as bare digits."""
    text = re.sub(r" \| [a-z ]+:", " ", text)
    return _plain(text) + " " + re.sub(r"(?<=\d)[ ()./-]+(?=\d)", "", text)


def _plain(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(each))
