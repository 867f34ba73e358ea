"""Changes to skills that wait for the owner. Until approved, they are in no prompt and nothing of them runs."""

import asyncio
from datetime import datetime

from msgspec import Struct

from famulus.core.errors import NotFound, Refused
from famulus.features.skills import checks
from famulus.features.skills.files import changed, diff
from famulus.features.skills.history import Author
from famulus.features.skills.library import Library
from famulus.features.skills.stored import Stored

_MOST_WAITING = 200


class Proposal(Struct, frozen=True):
    id: str
    """New with each amendment, so that an approval covers exactly what was shown."""
    name: str
    at: datetime
    by: Author
    session: str
    note: str
    reason: str
    """Why it waits."""
    base: dict[str, str]
    files: dict[str, str]
    """Hashes, as in a revision. Without any, the skill is to be archived."""
    category: str = ""


class Proposals:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._stored = Stored(library.root / ".history" / ".pending", list[Proposal], list)

    def all(self) -> list[Proposal]:
        return self._stored.read()

    def get(self, id: str) -> Proposal:
        if not (proposal := next((p for p in self.all() if p.id == id), None)):
            raise NotFound(f"No change '{id}' is waiting. `famulus skills review` lists those that are.")
        return proposal

    def of(self, name: str, session: str) -> Proposal | None:
        return next((p for p in self.all() if (p.name, p.session) == (name, session)), None)

    def put(self, proposal: Proposal) -> None:
        """A session has one proposal for each skill."""
        with self._library.lock():
            others = [p for p in self.all() if (p.name, p.session) != (proposal.name, proposal.session)]
            if len(others) >= _MOST_WAITING:
                raise Refused(f"Not saved: {len(others)} changes wait already. The owner must run /skills review.")
            self._stored.write([*others, proposal])

    def diff(self, id: str) -> str:
        proposal, shelf = self.get(id), self._library.shelf
        return diff(shelf.fetch(proposal.base), shelf.fetch(proposal.files))

    def reject(self, id: str) -> Proposal:
        with self._library.lock():
            proposal = self.get(id)
            self._stored.write([other for other in self.all() if other.id != id])
            return proposal

    async def approve(self, id: str) -> str:
        """Put it into effect, if its check passes, and say so."""
        proposal, files = await asyncio.to_thread(self._rebased, id)
        report = await checks.run(self._library.config, files)
        if report.status == "failed":
            raise Refused(f"The change to {proposal.name} fails its check, so it still waits. {report.output}")
        done = await asyncio.to_thread(self._apply, id, files)
        return f"{done} Its check was not run, as no sandbox works here." if report.status == "no sandbox" else done

    def _apply(self, id: str, checked: dict[str, bytes]) -> str:
        library = self._library
        with library.lock():
            p, files = self._rebased(id)
            if files != checked:
                raise Refused(f"{p.name} was changed just now. Approve the change again.")
            if files:
                library.save(
                    p.name, files, by=p.by, note=f"{p.note} (approved)", session=p.session, category=p.category
                )
            else:
                library.archive(p.name)
            self.reject(id)
        return f"Approved: {p.name} ({p.note})."

    def _rebased(self, id: str) -> tuple[Proposal, dict[str, bytes]]:
        """The proposal on top of today's files. It never replaces one that has been edited since it was made."""
        proposal, library = self.get(id), self._library
        current = library.observe(skill)[0] if (skill := library.find(proposal.name)) else {}
        base, proposed = library.shelf.fetch(proposal.base), library.shelf.fetch(proposal.files)
        touched = changed(base, proposed)
        if (base and not current) or set(touched) & set(changed(base, current)):
            raise Refused(f"{proposal.name} has changed since this was proposed, and the newer text wins. Reject it.")
        if not proposed:  # the skill is to be archived
            return proposal, {}
        kept = {name: data for name, data in current.items() if name not in touched}
        return proposal, kept | {name: proposed[name] for name in touched if name in proposed}
