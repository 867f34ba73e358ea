"""Installing other people's skills: fetched, scanned and pinned by hash. Nothing of them runs here."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.features.skills import document, matching, scanner
from famulus.features.skills.catalog import MAIN, OPTIONAL, scan
from famulus.features.skills.files import Files, diff, digest, read_files
from famulus.features.skills.library import Library
from famulus.features.skills.scanner import Finding, Level
from famulus.features.skills.sources import Source, opened, parse_source
from famulus.features.skills.stored import Stored, now
from famulus.features.skills.taps import OFFICIAL, Offer, Taps, Trust

_BLOCKED: dict[Trust, tuple[Level, ...]] = {
    "bundled": (),
    "trusted": ("dangerous",),
    "community": ("caution", "dangerous"),
}


class Installed(Struct, frozen=True):
    source: Source
    trust: Trust
    sha256: str
    commit: str
    at: datetime
    frozen: bool = False
    """The user asked for this very hash, so `update` leaves it."""


class Candidate(NamedTuple):
    name: str
    description: str
    source: Source
    trust: Trust
    commit: str
    files: Files
    findings: list[Finding]

    @property
    def verdict(self) -> Level:
        return scanner.verdict(self.findings)

    @property
    def blocked(self) -> bool:
        return self.verdict in _BLOCKED[self.trust]


class Audit(Struct, frozen=True):
    name: str
    trust: str
    verdict: Level
    modified: bool
    """It no longer has the hash that it was installed with."""
    blocked: bool
    findings: list[Finding]


class Hub:
    """Every method blocks, and those that fetch must not be called on an event loop's thread."""

    def __init__(self, library: Library) -> None:
        self._library, self.taps = library, Taps(library)
        self._lock = Stored(library.root / ".hub" / "installed.json", dict[str, Installed], dict)

    def installed(self) -> dict[str, Installed]:
        return self._lock.read()

    def search(self, query: str) -> list[Offer]:
        offers = {offer.skill: offer for offer in self.taps.offers()}
        return [offers[skill] for skill in matching.search(list(offers), query)]

    def inspect(self, identifier: str, ref: str = "") -> Candidate:
        """`identifier` is a source, or the name of a skill on offer, with or without its tap."""
        offers = [offer for offer in self.taps.offers() if identifier in (offer.name, f"{offer.tap}/{offer.name}")]
        if len(offers) > 1:
            raise BadInput(f"Say which one: {', '.join(f'{offer.tap}/{offer.name}' for offer in offers)}.")
        if offers:
            return self._fetch(replace(offers[0].source, ref=ref or offers[0].source.ref))
        if identifier.startswith(f"{OFFICIAL}/"):
            raise NotFound(f"There is no optional skill '{identifier}'. `famulus skills browse` lists them.")
        return self._fetch(parse_source(identifier, ref))

    def install(self, candidate: Candidate, *, category: str = "", sha256: str = "", force: bool = False) -> None:
        """`force` accepts any verdict: the scanner only guesses, and the machine is the owner's."""
        if sha256 and sha256.lower().removeprefix("sha256:") != digest(candidate.files):
            raise Refused(f"{candidate.name} has the hash {digest(candidate.files)}, not the one given. Not installed.")
        with self._library.lock():
            if (skill := self._library.find(candidate.name)) and skill.origin != "bundled":
                fix = "Update or uninstall it." if skill.name in self.installed() else "Rename or archive that first."
                raise Refused(f"There is a skill called {skill.name} already, at {skill.folder}. {fix}")
            if skill and not force:
                raise Refused(f"It would hide the built-in skill {skill.name}. Pass --force if you want that.")
            self._put(candidate, category and document.check_name(category, "category"), force, frozen=bool(sha256))

    def update(self, name: str, *, force: bool = False, dry_run: bool = False) -> str:
        """The difference that the source's latest version makes. A skill that was changed here is left alone."""
        entry = self._entry(name)
        if entry.frozen:
            raise Refused(f"{name} is pinned to the hash that you gave. Uninstall it to install another version.")
        # The optional skills move with each upgrade of Famulus.
        source = replace(entry.source, location=str(OPTIONAL)) if entry.trust == "bundled" else entry.source
        candidate = self._fetch(source)._replace(name=name)
        if digest(candidate.files) == entry.sha256:
            return ""
        with self._library.lock():
            current = self._library.observe(self._library.get(name))[0]
            if digest(current) != entry.sha256:
                raise Refused(f"{name} was changed here, so it is not updated. `famulus skills log {name}` shows how.")
            if not dry_run:
                self._put(candidate, "", force, frozen=False)
        return diff(current, candidate.files)

    def uninstall(self, name: str) -> None:
        with self._library.lock():
            self._entry(name)
            if (skill := self._library.find(name)) and skill.origin == "home":
                self._library.archive(name)
            self._lock.write({other: entry for other, entry in self.installed().items() if other != name})

    def audit(self, name: str = "") -> list[Audit]:
        """Scan one skill, or all that are not bundled, as they are now."""
        library, installed = self._library, self.installed()
        skills = (
            [library.get(name)] if name else [s for s in library.catalog().skills.values() if s.origin != "bundled"]
        )
        audits = []
        for skill in skills:
            files, entry = read_files(skill.folder), installed.get(skill.name)
            verdict = scanner.verdict(findings := scanner.scan(files))
            modified = bool(entry and digest(files) != entry.sha256)
            blocked = verdict in _BLOCKED[entry.trust if entry else "trusted"]
            audits.append(Audit(skill.name, entry.trust if entry else "local", verdict, modified, blocked, findings))
        return audits

    def _entry(self, name: str) -> Installed:
        if not (entry := self.installed().get(name)):
            raise NotFound(f"'{name}' was not installed from a source. `famulus curator archive` removes other skills.")
        return entry

    def _fetch(self, source: Source) -> Candidate:
        with opened(self._library.config, source) as (folder, commit):
            skills, problems = scan({folder: "external"})
            places = {skill.folder.relative_to(folder).as_posix(): skill for skill in skills.values()}
            if not places:
                raise NotFound(problems[0].reason if problems else f"There is no SKILL.md in {source}.")
            if len(places) > 1 and "." not in places:
                choices = ", ".join(f"#{source.inner}/{place}".replace("#/", "#") for place in list(places)[:10])
                raise BadInput(f"{source} holds {len(places)} skills. Add it as a tap, or append one of: {choices}")
            skill = places.get(".") or next(iter(places.values()))
            if MAIN not in (files := read_files(skill.folder, whole=True)):
                raise BadInput(f"{skill.path} is a link, and links are not installed. Install from where it leads.")
        trust = self.taps.trust_in(source)
        return Candidate(skill.name, skill.description, source, trust, commit, files, scanner.scan(files))

    def _put(self, candidate: Candidate, category: str, force: bool, *, frozen: bool) -> None:
        name, source = candidate.name, candidate.source
        if candidate.blocked and not force:
            findings = "".join(f"\n  {finding}" for finding in candidate.findings[:20])
            then = "\nIf you have read it and trust it, pass --force."
            raise Refused(f"Blocked: {name} is a {candidate.trust} skill, rated {candidate.verdict}.{findings}{then}")
        entry = Installed(source, candidate.trust, digest(candidate.files), candidate.commit, now(), frozen)
        installed = self.installed() | {name: entry}
        self._library.save(name, candidate.files, by="hub", note=f"from {source}", category=category)
        self._lock.write(installed)
