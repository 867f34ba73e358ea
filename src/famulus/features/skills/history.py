"""Every revision of a skill, and how each use of it turned out."""

from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from famulus.core.errors import NotFound
from famulus.features.skills.files import Files
from famulus.features.skills.stored import Stored
from famulus.support.blobs import Blobs

Author = Literal["user", "agent", "review", "curator", "auto-revert", "hub", "bundled"]
Result = Literal["worked", "failed", "unknown"]

LEARNERS: tuple[Author, ...] = ("agent", "review", "curator")


class Revision(Struct, frozen=True):
    number: int
    at: datetime
    by: Author
    note: str
    files: dict[str, str]
    """Each file's hash."""
    session: str = ""


class Use(Struct, frozen=True):
    id: str
    at: datetime
    revision: int
    session: str
    owners: bool
    """Only the owner's uses count towards a revert, so that nobody else can force one."""
    result: Result = "unknown"
    evidence: str = ""


def tally(uses: list[Use]) -> tuple[int, int, str]:
    """How many worked, how many failed, and the evidence of the last failure."""
    failures = [use.evidence for use in uses if use.result == "failed"]
    return sum(use.result == "worked" for use in uses), len(failures), failures[-1] if failures else ""


class Score(NamedTuple):
    worked: int
    failed: int

    @property
    def rate(self) -> float:
        return self.worked / (self.worked + self.failed or 1)

    def __str__(self) -> str:
        return f"{self.worked} worked, {self.failed} failed"


class History(Struct):
    revisions: list[Revision] = []
    uses: list[Use] = []
    place: str = ""
    """Where under `skills/` it was before it was archived."""

    def score(self, revision: Revision) -> Score:
        """Over all revisions with these very files, so that a revert brings its record back too."""
        same = {other.number for other in self.revisions if other.files == revision.files}
        results = [use.result for use in self.uses if use.revision in same and use.owners]
        return Score(results.count("worked"), results.count("failed"))

    @property
    def user_edited(self) -> bool:
        return any(revision.by == "user" for revision in self.revisions)


class Shelf:
    """`<name>.json` for each skill, and each version of a file once, under its hash."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._blobs = folder, Blobs(folder / "files")

    def of(self, name: str) -> Stored[History]:
        return Stored(self._folder / f"{name}.json", History, History)

    def names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.json"))

    def keep(self, files: Files) -> dict[str, str]:
        return {name: self._blobs.keep(data)[0] for name, data in files.items()}

    def fetch(self, hashes: dict[str, str]) -> dict[str, bytes]:
        files = {}
        for name, digest in hashes.items():
            if (data := self._blobs.load(digest)) is None:
                raise NotFound(
                    f"That revision cannot be read, because {self._blobs.folder / digest} was removed or damaged."
                )
            files[name] = data
        return files
