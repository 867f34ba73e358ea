"""Instructions that were written after outside text wait for their person, as a change to memory does."""

from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from famulus.engine.engine import Session
from famulus.features.provenance import is_from_outside
from famulus.journal.records import Space, Whose


class Versions(Struct, frozen=True):
    person: str
    path: str
    trusted: str = ""
    held: str = ""

    @property
    def id(self) -> str:
        """Of this very text, so that a later one is not approved unseen."""
        return sha256(ascii((self.path, self.held)).encode()).hexdigest()[:8]


VERSIONS = Space("instructions", Versions, Whose(person="person"))


async def trusted_text(session: Session, path: str, text: str) -> str:
    """What the prompt may hold of a file that now says `text`."""
    if not text:  # a blank file is as good as a deleted one
        return ""
    person, records = session.info.person, session.engine.journal.space(VERSIONS)
    key = f"{person}:{(await session.host()).place}:{path}"
    known = await records.get(key) or Versions(person, path)
    if text != known.trusted and (text == known.held or await is_from_outside(session, [path])):
        now = replace(known, held=text)
        session.warn(f"{path} was written after outside text, so the change waits for you: `/instructions pending`.")
    else:
        now = replace(known, trusted=text, held="")
    if now != known:
        await records.put(key, now)
    return now.trusted
