"""Undo for files: what each action changed in a workspace, and the way back."""

import os
from collections.abc import Sequence
from functools import lru_cache

from famulus.core import reach
from famulus.core.config import Config
from famulus.core.home import Home
from famulus.core.host import Host, with_home
from famulus.hosts.sandbox.places import hidden_paths
from famulus.hosts.sandbox.rules import is_within
from famulus.safety.checkpoints.local import LocalDisk
from famulus.safety.checkpoints.model import Action, Change, Checkpoint, Disk, relative
from famulus.safety.checkpoints.rollback import Rollback
from famulus.safety.checkpoints.store import Store
from famulus.safety.checkpoints.workspace import Checkpoints


def checkpoints_of(host: Host, config: Config, folders: Sequence[str] = ()) -> Checkpoints:
    """Snapshots also take in the `folders`."""
    disk: Disk
    if host.name == "local":
        place = os.path.realpath(host.workspace)
        private = _private_here(place, host.user_home, config.home, config.settings.terminal.ssh_key)
        store = Store.of(config.own.checkpoints, place)
        disk = LocalDisk(os.fsencode(place), private, store.copies)
    else:
        from famulus.safety.checkpoints.remote import RemoteDisk

        store = Store.of(config.own.checkpoints, f"{host.name}:{host.place}:{host.workspace}")
        private = frozenset(relative(os.fsencode(host.workspace), hidden_paths(host.user_home)))
        disk = RemoteDisk(host, private, tuple(map(os.fsencode, mounted_elsewhere(host, config))))
    return Checkpoints(store, disk, config.settings.checkpoints, private, tuple(map(os.fsencode, folders)))


async def with_writable_folders(host: Host, config: Config) -> Checkpoints:
    """For snapshots of all that the running call or script was granted."""
    if host.name != "local":
        return checkpoints_of(host, config)
    granted = (await asker.given()).writable if (asker := reach.current.get()) else ()
    configured = config.settings.terminal.writable if config.is_owners else ()
    paths = (with_home(path, host) for path in (*configured, *granted))
    covered = [host.workspace]
    for folder in sorted(map(os.path.realpath, paths)):
        if not any(is_within(folder, each) for each in covered):
            covered.append(folder)
    return checkpoints_of(host, config, covered[1:])


def mounted_elsewhere(host: Host, config: Config) -> list[str]:
    """Where a container can write to the user's files outside its workspace."""
    volumes = config.settings.terminal.docker_volumes if host.name in ("docker", "podman") else ()
    mounts = (volume.split(":")[1:] for volume in volumes)
    writable = (place.rstrip("/") for place, *options in mounts if "ro" not in "".join(options).split(","))
    return [place for place in writable if not is_within(place, host.workspace)]


@lru_cache(16)
def _private_here(root: str, user_home: str, home: Home, ssh_key: str) -> frozenset[bytes]:
    """Credentials and Famulus's own files, wherever links put them."""
    paths = [*hidden_paths(user_home), *map(str, (home.root, home.env, home.auth))]
    if ssh_key:
        paths.append(f"{user_home}{ssh_key[1:]}" if ssh_key.startswith("~/") else ssh_key)
    if os.path.realpath(home.root) == root:
        paths += map(str, {home.checkpoints, home.run, home.logs, *home.root.glob("*")} - {home.workspace})
    return frozenset(relative(os.fsencode(root), [*paths, *map(os.path.realpath, paths)]))


__all__ = [
    "Action",
    "Change",
    "Checkpoint",
    "Checkpoints",
    "Rollback",
    "checkpoints_of",
    "mounted_elsewhere",
    "with_writable_folders",
]
