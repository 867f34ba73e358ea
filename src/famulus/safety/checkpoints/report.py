"""Checkpoints in words, for the person and for the model."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo

from msgspec.structs import replace

from famulus.safety.checkpoints import together
from famulus.safety.checkpoints.model import LINK, ROOT, Change, Checkpoint, Tree, overlaps, shown, size_in_words
from famulus.safety.checkpoints.rollback import Rollback
from famulus.support.text import one_line


def gaps(tree: Tree) -> str:
    """What this snapshot leaves out, apart from caches. Empty if that is nothing."""
    if tree.closed.get(ROOT) == "unlisted":
        return "anything on this host (it lacks GNU find and tar)"
    if ROOT in tree.closed:
        why = "it holds too many files" if tree.closed[ROOT] == "large" else "it cannot be read"
        return f"what commands do in this folder ({why}; the file tools' changes can be undone)"
    named = [f"{shown(path)}{_why_uncovered(tree, path)}" for path in uncovered(tree)]
    return f"changes to {some(named, 4)}" if named else ""


def _why_uncovered(tree: Tree, path: bytes) -> str:
    if path in tree.closed:
        return "/ (outside the workspace)" if tree.closed[path] == "unlisted" else "/ (too many files, or unreadable)"
    return f" ({size_in_words(tree.stats[path].size)}{', open in a program' if path in tree.in_use else ''})"


def uncovered(tree: Tree) -> list[bytes]:
    """Folders first, then the largest files."""
    folders = [path for path, why in tree.closed.items() if why in ("large", "unreadable", "unlisted")]
    files = {path for path in tree.stats.keys() - tree.digests.keys() if not stat.S_ISDIR(tree.stats[path].mode)}
    return sorted(folders) + sorted(files.union(tree.in_use), key=lambda path: (-tree.stats[path].size, path))


def within_reach(tree: Tree, globs: Sequence[str] | None) -> list[bytes]:
    """What is uncovered, of all that an action can change. `globs` stand for that, if it is known."""

    def is_named(path: bytes) -> bool:
        return globs is None or any(overlaps(path, os.fsencode(each)) for each in globs)

    found = uncovered(tree)
    if not found or any(is_named(path) for path, info in tree.stats.items() if stat.S_ISLNK(info.mode)):
        return found
    return [path for path in found if is_named(path) or any(is_named(path + each) for each in together.JOURNALS)]


def losses(checkpoint: Checkpoint) -> str:
    """What the action destroyed that there is no copy of."""
    surviving = {"", *(change.after.mark for change in checkpoint.changes if change.after)}
    gone = (each for each in checkpoint.changes if each.before and each.before.mark not in surviving)
    return some(change.name for change in gone if not change.is_cache)


def held_back(checkpoint: Checkpoint) -> int:
    """The bytes of the large files that it deleted, which stay on the disk for as long as it does."""
    moved = {(each.after.size, each.after.modified_ns) for each in checkpoint.changes if each.after}
    linked = {each.before for each in checkpoint.changes if each.before and each.before.digest.startswith(LINK)}
    return sum(node.size for node in linked if (node.size, node.modified_ns) not in moved)


def summary(checkpoint: Checkpoint) -> str:
    verbs = by_verb(checkpoint.changes)
    if sum(map(len, verbs.values())) > 3:
        return ", ".join(f"{len(names):,} {verb}" for verb, names in verbs.items())
    return ", ".join(f"{verb} {name}" for verb, names in verbs.items() for name in names) or "no change"


def by_verb(changes: Sequence[Change]) -> dict[str, list[str]]:
    """The names of what these did in all. A repository's own files count as one."""
    net: dict[bytes, Change] = {}
    for change in changes:
        first = net.get(change.path, change)
        net[change.path] = replace(change, before=first.before, source=first.source or change.source)
    verbs: dict[str, list[str]] = defaultdict(list)
    for path, change in sorted(net.items()):
        repository = together.repository_of(path)
        if repository in (b"", path) and (change.before or change.after):
            verbs[change.verb].append(f"{shown(change.source)}/ to {change.name}" if change.source else change.name)
    inside = {together.repository_of(path) for path in net} - net.keys() - {b""}
    for repository in sorted(inside):
        verbs["changed"].append(f"{shown(repository)}/")
    return verbs


def as_row(checkpoint: Checkpoint, zone: tzinfo) -> dict[str, object]:
    """For JSON."""
    return {
        "number": checkpoint.number,
        "time": datetime.fromtimestamp(checkpoint.at, zone).isoformat(timespec="seconds"),
        "action": checkpoint.action.label,
        "session": checkpoint.action.session,
        "state": _state(checkpoint),
        "summary": summary(checkpoint),
        "changes": [{"path": change.name, "change": change.verb} for change in checkpoint.changes],
        "kept": [shown(path) for path in checkpoint.kept],
    }


def _state(checkpoint: Checkpoint) -> str:
    if checkpoint.undone:
        return "undone"
    return "interrupted" if checkpoint.interrupted else "partial" if checkpoint.kept else ""


def listing(timeline: Sequence[Checkpoint], zone: tzinfo) -> str:
    lines = []
    for checkpoint in timeline:
        state = _state(checkpoint) and f" [{_state(checkpoint)}]"
        when = datetime.fromtimestamp(checkpoint.at, zone).strftime("%b %d %H:%M")
        label = one_line(checkpoint.action.label, 50)
        lines.append(f"{checkpoint.number:>4}  {when}  {label}{state}\n{'':20}{one_line(summary(checkpoint), 90)}")
        if checkpoint.kept:
            lines.append(f"{'':20}{one_line(f'kept {_names(checkpoint.kept)}', 90)}")
    return "\n".join(lines)


def outcome(rollback: Rollback, heading: str, *, force: str) -> str:
    """`force` is the command that overwrites other people's edits."""
    verbs = by_verb(rollback.changes)
    lines = {
        "Restored": some(sorted((*verbs["added"], *verbs["changed"]))),
        "Removed": some(verbs["deleted"]),
        "Moved": some(verbs["moved"]),
        "Kept, because you or another program may have changed them too": rollback.edited
        and f"{_names(rollback.edited)}. To overwrite them: {force}",
        "Kept, because a program has them open (close it and try again)": _names(rollback.in_use),
        "Kept, because they belong with something that could not go back": _names(rollback.bound),
        "Folders kept, because they hold other files": _names(rollback.occupied),
        "Left as they are, because undo has no full copy of them": _names(rollback.uncopied),
        "Not restored, because undo had no copy of them": _names(rollback.lost),
        "Could not be put back": some(f"{shown(path)} ({why})" for path, why in rollback.failed.items()),
    }
    if not rollback.changes:
        heading = "Nothing was changed." if rollback.record or rollback.kept else "Nothing to do: that is done already."
    return "\n".join([heading, *(f"{title}: {names}" for title, names in lines.items() if names)])


def _names(paths: Iterable[bytes]) -> str:
    return some(map(shown, sorted(paths)))


def some(names: Iterable[str], limit: int = 10) -> str:
    names = list(names)
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")
