"""What is known to be wrong with the journal. It is kept in a file, since the journal may be past holding it."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from famulus.core.home import Home
from famulus.engine.engine import Engine
from famulus.journal import survey
from famulus.support.files import write_atomically
from famulus.support.text import one_line

ADVICE = "`famulus sessions repair` saves all that can be saved."
_REMEMBERED_SECONDS = 7 * 86400
_QUICK_BYTES = 32 * 2**20


class Damage(Struct, frozen=True):
    how: str
    at: float
    is_grave: bool = True
    """It is more than an unreadable message, which a conversation gets past."""
    repair: str = ""
    """What a repair came to, if the gateway made one by itself."""

    def __str__(self) -> str:
        if self.repair:
            return f"The journal was damaged: {self.how}. {self.repair}"
        return f"The journal is damaged: {self.how}. {ADVICE}"


def reported(home: Home) -> Damage | None:
    """Damage that stands, or that was repaired within the last week."""
    with suppress(OSError, msgspec.DecodeError):
        damage = msgspec.json.decode(_file(home).read_bytes(), type=Damage)
        return damage if not damage.repair or time.time() - damage.at < _REMEMBERED_SECONDS else None
    return None


def stands(home: Home) -> bool:
    return bool((damage := reported(home)) and not damage.repair)


def report(home: Home, damage: Damage | None) -> None:
    with suppress(OSError):
        if damage:
            write_atomically(_file(home), msgspec.json.encode(damage))
        else:
            _file(home).unlink()


async def examine(engine: Engine, now: float) -> Damage | None:
    """Reads the whole journal, and reports what it finds. The search index is left out, as it can be made again."""
    home = engine.config.home
    if findings := [finding for finding in await survey.damage(engine.journal.db) if "search_text" not in finding]:
        is_grave = not all(" of entries cannot be read" in finding for finding in findings)
        report(home, damage := Damage(one_line(findings[0], 200), now, is_grave))
        return damage
    if stands(home):
        report(home, None)
    return None


async def in_words(engine: Engine) -> str:
    """For a status, which must be quick: only a small journal is read through. Empty if nothing is known."""
    found = None
    if await engine.journal.db.read(lambda tx: tx.size()) < _QUICK_BYTES:
        found = await examine(engine, time.time())
    return str(found or reported(engine.config.home) or "")


def _file(home: Home) -> Path:
    return home.run / "damage.json"
