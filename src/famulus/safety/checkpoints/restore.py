"""Working out how to undo changes without harming what happened since. No I/O."""

import os
import stat
from collections.abc import Iterable, Iterator

from msgspec import Struct

from famulus.safety.checkpoints.model import Change, Checkpoint, Node, Step, Tree, parents

Chains = dict[bytes, list[Change]]
"""Each path's changes, oldest first. Between one and the next, somebody else changed it."""

_FOLDER = Node(stat.S_IFDIR | 0o755)


def chains_of(checkpoints: Iterable[Checkpoint]) -> Chains:
    chains: Chains = {}
    for checkpoint in checkpoints:
        for change in checkpoint.changes:
            chain = chains.setdefault(change.path, [])
            if chain and chain[-1].after == change.before:
                last = chain.pop()
                change = Change(change.path, last.before, change.after, last.doubtful or change.doubtful)
            if change.before != change.after:
                chain.append(change)
    return {path: chain for path, chain in chains.items() if chain}


class Plan(Struct):
    now: Tree
    targets: dict[bytes, Node | None] = {}
    moves: dict[bytes, bytes] = {}
    """For things of which there is no copy: where each belongs, and where it is now."""
    edited: set[bytes] = set()
    """Changed since by somebody else. Only force overwrites these."""
    uncopied: set[bytes] = set()
    """Left in place, because there is no copy of what is there."""
    lost: set[bytes] = set()
    """There is no copy of what was there."""

    def steps(self) -> Iterator[Step]:
        """Folders are writable while the work goes on, and get their modes last."""
        folders = sorted({folder for path in self.targets for folder in parents(path)} | self.targets.keys())
        modes: dict[bytes, Node] = {}
        for path in folders:
            if (node := self.now.node(path)) and node.is_dir and not node.mark and ~node.mode & stat.S_IRWXU:
                modes[path] = node
                yield Step("chmod", path, Node(node.mode | stat.S_IRWXU))
        # What moves waits in the root meanwhile, since its two places may each depend on the other being free.
        waiting = {source: b".famulus-moving-" + os.urandom(6).hex().encode() for source in self.moves.values()}
        for source, stop in waiting.items():
            yield Step("move", stop, _FOLDER, source)
        for path, target in sorted(self.targets.items(), reverse=True):
            node = None if path in waiting else self.now.node(path)
            if node and (not target or target.is_dir != node.is_dir):
                yield Step("remove", path, node)
        filled = {folder for path, target in self.targets.items() if target for folder in parents(path)}
        for path in folders:
            node, target = None if path in waiting else self.now.node(path), self.targets.get(path)
            if target and path in self.moves:
                yield Step("move", path, target, waiting[self.moves[path]])
            elif target and not target.is_dir:
                yield Step("put", path, target)
            elif target or path in filled:
                if not (node and node.is_dir):
                    yield Step("mkdir", path, _FOLDER)
                if target:
                    modes[path] = target
        for path, node in sorted(modes.items(), reverse=True):
            if (target := self.outcome(path)) and target.is_dir:
                yield Step("chmod", path, node)

    def outcome(self, path: bytes) -> Node | None:
        return self.targets[path] if path in self.targets else self.now.node(path)


def plan(chains: Chains, now: Tree, *, force: bool) -> Plan:
    result = Plan(now)
    for path, chain in chains.items():
        current = target = now.node(path)
        for change in reversed(chain):
            if force or (target == change.after and not change.doubtful):
                target = change.before
            elif target != change.before:
                result.edited.add(path)
                break
        if target != current:
            result.targets[path] = target
    _spare_uncopied(result, force=force)
    _respect_parents(result)
    return result


def _spare_uncopied(plan: Plan, *, force: bool) -> None:
    """What has no copy may be moved back. Removing it would be final, and making it again is impossible."""
    current = {path: plan.now.node(path) for path in plan.targets}
    leaving = {node.mark: path for path, node in current.items() if node and node.mark}
    for path, target in list(plan.targets.items()):
        if target and target.mark:
            there = current[path]
            if target.mark in leaving and (there is None or there.digest):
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
    for path in plan.edited | plan.uncopied | plan.lost:
        if plan.outcome(path):
            for folder in parents(path):
                if folder in plan.targets and not ((target := plan.targets[folder]) and target.is_dir):
                    del plan.targets[folder]
                    if target:
                        plan.edited.add(folder)
    for path in sorted(plan.targets):
        if plan.targets.get(path) and any((node := plan.outcome(up)) and not node.is_dir for up in parents(path)):
            plan.edited.add(path)
            del plan.targets[path]
            if source := plan.moves.pop(path, None):
                plan.targets.pop(source, None)
