"""Collections of skills that the user has named, and what they offer. None is set up by default."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import NotFound
from famulus.features.skills.catalog import OPTIONAL, Skill, scan
from famulus.features.skills.library import Library
from famulus.features.skills.sources import Source, opened
from famulus.features.skills.stored import Stored, now

Trust = Literal["bundled", "trusted", "community"]

OFFICIAL = "official"
"""What the optional skills that come with Famulus are listed under."""


class Offer(Struct, frozen=True):
    name: str
    description: str
    tap: str
    trust: Trust
    source: Source
    tags: tuple[str, ...] = ()

    @property
    def skill(self) -> Skill:
        return Skill(self.name, self.description, str(self.source), tags=self.tags)


class Tap(Struct, frozen=True):
    source: Source
    trust: Trust
    fetched_at: datetime
    offers: tuple[Offer, ...]


class Taps:
    """A tap's listing is kept, so that searching contacts nobody."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._stored = Stored(library.root / ".hub" / "sources.json", dict[str, Tap], dict)

    def all(self) -> dict[str, Tap]:
        return self._stored.read()

    def add(self, name: str, source: Source, trust: Trust) -> Tap:
        """Also fetches an existing tap's listing again."""
        if not (offers := self._listing(name, source, trust)):
            raise NotFound(f"There is no SKILL.md in {source}, so it cannot be a tap.")
        tap = Tap(source, trust, now(), offers)
        with self._library.lock():
            self._stored.write(self.all() | {name: tap})
        return tap

    def remove(self, name: str) -> None:
        with self._library.lock():
            if not (taps := self.all()).pop(name, None):
                raise NotFound(f"There is no tap '{name}'. `famulus skills tap list` shows them.")
            self._stored.write(taps)

    def offers(self) -> list[Offer]:
        optional = self._listing(OFFICIAL, Source("folder", str(OPTIONAL)), "bundled")
        return [*optional, *(offer for tap in self.all().values() for offer in tap.offers)]

    def trust_in(self, source: Source) -> Trust:
        if source.location == str(OPTIONAL):
            return "bundled"
        listed = (tap for tap in self.all().values() if any(offer.source == source for offer in tap.offers))
        return next((tap.trust for tap in listed), "community")

    def _listing(self, name: str, source: Source, trust: Trust) -> tuple[Offer, ...]:
        with opened(self._library.config, source) as (folder, _):
            skills = scan({folder: "external"}).skills.values()
            places = [
                "/".join(filter(None, (source.inner, *skill.folder.relative_to(folder).parts))) for skill in skills
            ]
        return tuple(
            Offer(skill.name, skill.description, name, trust, replace(source, inner=place), skill.tags)
            for skill, place in zip(skills, places, strict=True)
        )
