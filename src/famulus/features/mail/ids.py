"""Short ids for mails, such as `3fa9c1-482`: a folder's tag, and the mail's number in it."""

import re
from collections.abc import Iterable
from hashlib import sha256

from famulus.core.errors import BadInput, NotFound
from famulus.features.mail.mailbox import Mail, Place
from famulus.journal import Journal
from famulus.journal.records import NOBODYS, Space
from famulus.support.text import one_line

_PLACES = Space("mail-folders", Place, NOBODYS)
_MOST = 1000


def id_of(mail: Mail) -> str:
    return id_at(mail.place, mail.uid)


def id_at(place: Place, uid: int) -> str:
    return f"{_tag(place)}-{uid}"


async def remember(journal: Journal, mails: Iterable[Mail]) -> None:
    """Call this before their ids are shown."""
    places = journal.space(_PLACES)
    for place in {mail.place for mail in mails}:
        if not await places.get(_tag(place)):
            await places.put(_tag(place), place)


async def resolve(journal: Journal, ids: Iterable[str]) -> dict[Place, list[int]]:
    words = list(dict.fromkeys(word for each in ids for word in re.findall(r"[^\s,]+", each)))
    if not 0 < len(words) <= _MOST:
        raise BadInput(f"Give the id of a mail, as a search shows it, or up to {_MOST:,} ids.")
    places, found = await journal.space(_PLACES).all(), dict[Place, list[int]]()
    for word in words:
        if not (match := re.fullmatch(r"(\w+)-([1-9]\d{0,8})", word)) or match[1] not in places:
            raise NotFound(f"'{one_line(word, 40)}' is not a mail's id. A search shows them.")
        found.setdefault(places[match[1]], []).append(int(match[2]))
    return found


async def resolve_one(journal: Journal, ids: Iterable[str]) -> tuple[Place, int]:
    (place, uids), *others = (await resolve(journal, ids)).items()
    if others or len(uids) > 1:
        raise BadInput("This takes the id of one mail.")
    return place, uids[0]


def _tag(place: Place) -> str:
    return sha256(ascii(tuple(place)).encode()).hexdigest()[:6]
