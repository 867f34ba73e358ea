"""Undo for files: what each action changed in a workspace, and the way back."""

import os
from collections.abc import Iterable
from functools import lru_cache

from famulus.core.config import Config
from famulus.core.home import Home
from famulus.core.host import Host
from famulus.hosts.sandbox.rules import hidden_paths
from famulus.safety.checkpoints.local import LocalDisk
from famulus.safety.checkpoints.model import Action, Change, Checkpoint, Disk, relative
from famulus.safety.checkpoints.rollback import Rollback
from famulus.safety.checkpoints.store import Store
from famulus.safety.checkpoints.workspace import Checkpoints


def checkpoints_of(host: Host, config: Config) -> Checkpoints:
    disk: Disk
    if host.name == "local":
        place = os.path.realpath(host.workspace)
        private = _private_here(place, host.user_home, config.home, config.settings.terminal.ssh_key)
        store = Store.of(config.own.checkpoints, place)
        disk = LocalDisk(os.fsencode(place), private, store.copies)
    else:
        from famulus.safety.checkpoints.remote import RemoteDisk

        store = Store.of(config.own.checkpoints, f"{host.name}:{host.place}:{host.workspace}")
        private = _within(host.workspace, hidden_paths(host.user_home))
        disk = RemoteDisk(host, private)
    return Checkpoints(store, disk, config.settings.checkpoints, private)


@lru_cache(16)
def _private_here(root: str, user_home: str, home: Home, ssh_key: str) -> frozenset[bytes]:
    """Credentials and Famulus's own files, wherever links put them."""
    paths = [*hidden_paths(user_home), *map(str, (home.root, home.env, home.auth))]
    if ssh_key:
        paths.append(f"{user_home}{ssh_key[1:]}" if ssh_key.startswith("~/") else ssh_key)
    if os.path.realpath(home.root) == root:
        paths += map(str, {home.checkpoints, home.run, home.logs, *home.root.glob("*")} - {home.workspace})
    return _within(root, [*paths, *map(os.path.realpath, paths)])


def _within(root: str, paths: Iterable[str]) -> frozenset[bytes]:
    return frozenset(path for path in relative(os.fsencode(root), paths) if not path.startswith(b"/"))


__all__ = ["Action", "Change", "Checkpoint", "Checkpoints", "Rollback", "checkpoints_of"]
