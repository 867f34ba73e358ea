"""Working out how to undo changes without harming what happened since. No I/O."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from famulus.safety.checkpoints import together
from famulus.safety.checkpoints.model import Change, Checkpoint, Node, Step, may_differ, parents, same

Chains = dict[bytes, list[Change]]
"""Each path's changes, oldest first. Between one and the next, somebody else changed it."""

_FOLDER = Node(stat.S_IFDIR | 0o755)


def changes_of(checkpoints: Iterable[Checkpoint]) -> list[Change]:
    """In the order in which they happened."""
    return sorted((change for each in checkpoints for change in each.changes), key=lambda change: change.at)


def stages(changes: Iterable[Change]) -> list[list[Change]]:
    """To be undone one after the other, newest first.

    A folder that moved or was closed to its owner stands alone, since what lies in it cannot be found until it is back.
    """
    found: list[list[Change]] = [[]]
    for change in changes:
        is_closed = change.after and change.after.is_dir and ~change.after.mode & (stat.S_IRUSR | stat.S_IXUSR)
        if change.source or (is_closed and change.before and change.before.is_dir):
            found += [[change], []]
        else:
            found[-1].append(change)
    return [stage for stage in reversed(found) if stage]


def chains_of(changes: Iterable[Change]) -> Chains:
    chains: Chains = {}
    for change in changes:
        chain = chains.setdefault(change.path, [])
        if chain and same(chain[-1].after, change.before):
            change = _joined(chain.pop(), change)
        if change.is_real:
            chain.append(change)
    return {path: chain for path, chain in chains.items() if chain}


def _joined(first: Change, second: Change) -> Change:
    """Where one of them changed only the mode or the time, the other tells the contents."""
    before, after = first.before, second.after
    if before and before.is_bare and second.before:
        before = _with_outside(second.before, before)
    if after and after.is_bare and second.before and second.before.is_bare and first.after and first.after.is_hashed:
        after = _with_outside(first.after, after)
    return Change(second.path, before, after, first.doubtful or second.doubtful, first.at)


def _with_outside(node: Node, other: Node) -> Node:
    return replace(node, mode=other.mode, modified_ns=other.modified_ns, traits=other.traits)


class Plan(Struct):
    now: Mapping[bytes, Node]
    targets: dict[bytes, Node | None] = {}
    moves: dict[bytes, bytes] = {}
    """For things of which there is no copy: where each belongs, and where it is now."""
    edited: set[bytes] = set()
    """Changed since by somebody else. Only force overwrites these."""
    uncopied: set[bytes] = set()
    """Left in place, because there is no copy of what is there."""
    lost: set[bytes] = set()
    """There is no copy of what was there."""
    in_use: set[bytes] = set()
    """A program has them open, or one that they belong with."""
    bound: set[bytes] = set()
    """They belong with another that cannot go back."""

    def steps(self) -> Iterator[Step]:
        """Folders are writable while the work goes on, and get their modes last."""
        folders = sorted({folder for path in self.targets for folder in parents(path)} | self.targets.keys())
        modes: dict[bytes, Node] = {}
        for path in folders:
            if (node := self.now.get(path)) and node.is_dir and not node.mark and ~node.mode & stat.S_IRWXU:
                modes[path] = node
                yield Step("chmod", path, Node(node.mode | stat.S_IRWXU))
        # What moves waits in the root meanwhile, since its two places may each depend on the other being free.
        waiting = {source: b".famulus-moving-" + os.urandom(6).hex().encode() for source in self.moves.values()}
        for source, stop in waiting.items():
            yield Step("move", stop, _FOLDER, source)
        for path, target in sorted(self.targets.items(), reverse=True):
            node = None if path in waiting else self.now.get(path)
            if node and (not target or target.is_dir != node.is_dir):
                yield Step("remove", path, node)
        filled = {folder for path, target in self.targets.items() if target for folder in parents(path)}
        for path in folders:
            node, target = None if path in waiting else self.now.get(path), self.targets.get(path)
            if target and path in self.moves:
                yield Step("move", path, target, waiting[self.moves[path]])
            elif target and not target.is_dir:
                yield Step("chmod" if target.is_bare else "put", path, target)
            elif target or path in filled:
                if not (node and node.is_dir):
                    yield Step("mkdir", path, _FOLDER)
                if target:
                    modes[path] = target
        for path, node in sorted(modes.items(), reverse=True):
            if (target := self.outcome(path)) and target.is_dir:
                yield Step("chmod", path, node)

    def outcome(self, path: bytes) -> Node | None:
        return self.targets[path] if path in self.targets else self.now.get(path)

    def drop(self, path: bytes) -> None:
        self.targets.pop(path, None)
        if source := self.moves.pop(path, None):
            self.targets.pop(source, None)


class Obstacles(Struct, frozen=True):
    in_use: Collection[bytes] = ()
    added: Collection[bytes] = ()
    """What others have since put beside a database, or in a repository that the agent made."""
    damaged: Collection[bytes] = ()
    """Those whose copies are."""


def plan(chains: Chains, now: Mapping[bytes, Node], obstacles: Obstacles, *, force: bool) -> Plan:
    result = Plan(now)
    for path, chain in chains.items():
        current = target = now.get(path)
        for change in reversed(chain):
            before = change.before
            if before and before.is_bare and target and stat.S_ISREG(target.mode) and not target.mark:
                before = before if target is current else replace(target, mode=before.mode, traits=before.traits)
            if before and target and change.after and change.after.traits not in (None, target.traits) and not force:
                before = replace(before, traits=target.traits)  # Somebody has tagged it since.
            if force or (same(target, change.after) and not change.doubtful):
                target = before
            elif not same(target, before):
                result.edited.add(path)
                break
        if target and target.is_bare and not (current and stat.S_ISREG(current.mode)):
            result.lost.add(path)
        elif may_differ(target, current):
            result.targets[path] = target
    _spare_uncopied(result, force=force)
    _keep_together(result, chains.keys(), obstacles)
    _respect_parents(result)
    return result


def _keep_together(plan: Plan, paths: Collection[bytes], obstacles: Obstacles) -> None:
    repositories = together.repositories(paths)
    for path in obstacles.added:
        if repository := together.repository_of(path):
            repositories[path] = repository

    def group(path: bytes) -> bytes:
        return repositories.get(path) or together.database_of(path)

    # Objects are only ever added, unless the whole repository goes: somebody's later commit may be built on them.
    objects = {path for path, repository in repositories.items() if together.is_object(path, repository)}
    in_use = set(map(group, obstacles.in_use))
    troubled = (*plan.edited, *plan.lost, *plan.uncopied, *obstacles.added, *obstacles.damaged)
    stuck = in_use | {group(path) for path in troubled if path not in objects or not plan.now.get(path)}
    staying = {each for each in repositories.values() if each in stuck or plan.targets.get(each, _FOLDER)}
    for path in paths:
        if path in objects and repositories[path] in staying:
            plan.edited.discard(path)
            plan.uncopied.discard(path)
            if (
                path in plan.now
                and not (plan.now[path].is_dir and plan.targets.get(path))
                and not _is_rewritten(plan, path)
            ):
                plan.drop(path)
        elif group(path) in in_use:
            plan.in_use.add(path)
            plan.edited.discard(path)
            plan.drop(path)
        elif group(path) in stuck and path in plan.targets and _has_company(path, group(path), paths, obstacles):
            plan.bound.add(path)
            plan.drop(path)


def _is_rewritten(plan: Plan, path: bytes) -> bool:
    """An object that was damaged in place. The lists in `info` describe the objects that are there now."""
    return bool(plan.targets.get(path)) and b"/objects/info/" not in path and not path.endswith(b"multi-pack-index")


def _has_company(path: bytes, group: bytes, paths: Collection[bytes], obstacles: Obstacles) -> bool:
    """A file on its own may still go back as far as somebody's edit."""
    if path != group or together.repository_of(path):
        return True
    return any(path + suffix in paths or path + suffix in obstacles.added for suffix in together.JOURNALS)


def _spare_uncopied(plan: Plan, *, force: bool) -> None:
    """What has no copy may be moved back. Removing it would be final, and making it again is impossible."""
    current = {path: plan.now.get(path) for path in plan.targets}
    leaving = {node.mark: path for path, node in current.items() if node and node.mark}
    for path, target in list(plan.targets.items()):
        if target and target.mark:
            there = current[path]
            if target.mark in leaving and (there is None or not (there.mark or there.is_dir)):
                plan.moves[path] = leaving.pop(target.mark)
            else:
                plan.lost.add(path)
                del plan.targets[path]
    moving = set(plan.moves.values())
    for path, node in current.items():
        if not (node and node.mark) or path in moving or path not in plan.targets:
            continue
        if node.is_dir or not force:
            plan.uncopied.add(path)
            del plan.targets[path]


def _respect_parents(plan: Plan) -> None:
    """A folder stays if something in it stays, and nothing is written below what is no longer a folder."""
    for path in plan.edited | plan.uncopied | plan.lost | plan.in_use | plan.bound:
        if plan.outcome(path):
            for folder in parents(path):
                if folder in plan.targets and not ((target := plan.targets[folder]) and target.is_dir):
                    del plan.targets[folder]
                    if target:
                        plan.edited.add(folder)
    for path in sorted(plan.targets):
        if plan.targets.get(path) and any((node := plan.outcome(up)) and not node.is_dir for up in parents(path)):
            plan.edited.add(path)
            plan.drop(path)
