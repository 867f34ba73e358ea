"""The state of all of the agent's own skills at one moment. Revisions hold the files, so a backup only names them."""

from datetime import datetime

from msgspec import Struct

from famulus.core.errors import NotFound
from famulus.features.skills.library import Library
from famulus.features.skills.stored import Stored, now


class Backup(Struct, frozen=True):
    id: str
    at: datetime
    reason: str
    revisions: dict[str, int]
    stale: list[str]


def backups(library: Library) -> list[Backup]:
    """Oldest first."""
    return _stored(library).read()


def back_up(library: Library, reason: str) -> Backup:
    with library.lock():
        usage, earlier = library.usage.read(), backups(library)
        own = [s for s in library.catalog().skills.values() if s.name in usage and usage[s.name].created_by == "agent"]
        revisions = {skill.name: len(library.observe(skill)[1].revisions) for skill in own}
        stale = [name for name in revisions if usage[name].state == "stale"]
        backup = Backup(str(len(earlier) + 1), now(), reason, revisions, stale)
        _stored(library).write([*earlier, backup])
        return backup


def roll_back(library: Library, id: str = "") -> list[str]:
    """Undo the merges and archiving since a backup, by default the latest. Anyone else's later edits are kept."""
    with library.lock():
        if not (backup := next((b for b in reversed(backups(library)) if id in ("", b.id)), None)):
            raise NotFound(f"There is no backup{f' {id}' if id else ''}. `famulus curator rollback --list` shows them.")
        done = []
        for name, number in backup.revisions.items():
            if not library.find(name) and name in library.archived():
                library.restore(name)
                done.append(f"restored {name}")
            if not (skill := library.find(name)):
                continue
            revisions = library.observe(skill)[1].revisions
            if (authors := {revision.by for revision in revisions[number:]}) == {"curator"}:
                files = library.shelf.fetch(revisions[number - 1].files)
                library.save(name, files, by="curator", note=f"back to backup {backup.id}")
                done.append(f"put back {name}")
            elif "curator" in authors:
                done.append(f"left {name}, which was changed since: `famulus skills revert {name} {number}` does it")
            if name not in backup.stale and library.usage.read()[name].state == "stale":
                library.mark(name, state="active")
                done.append(f"made {name} active")
        return done


def _stored(library: Library) -> Stored[list[Backup]]:
    return Stored(library.root / ".history" / ".backups", list[Backup], list)
