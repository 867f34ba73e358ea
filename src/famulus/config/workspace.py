"""Where work happens: that of a terminal, that of chats, jobs and webhooks, and all of other people's."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import Refused
from famulus.core.people import Role

_SEPARATING = ("local", "docker", "podman", "singularity", "apptainer", "modal", "daytona", "vercel")
"""The back ends that give each workspace a sandbox or container of its own."""


def launch_workspace(config: Config) -> str:
    """`terminal.cwd`, read from the current folder."""
    terminal = config.settings.terminal
    if terminal.backend != "local" and terminal.cwd != ".":
        return terminal.cwd  # a folder on the other side
    return str(Path(terminal.cwd).expanduser().resolve())


def resident_workspace(config: Config) -> str:
    """`terminal.cwd`, or else the person's own workspace, which is made if need be."""
    terminal = config.settings.terminal
    if terminal.cwd == "." or not config.is_owners:
        config.own.workspace.mkdir(parents=True, exist_ok=True)
        return str(config.own.workspace)
    return str(Path(terminal.cwd).expanduser().resolve()) if terminal.backend == "local" else terminal.cwd


def kept_apart(config: Config, role: Role, backend: str) -> Config:
    """For the host of someone other than the owner: none of the owner's folders, volumes or secrets."""
    own, terminal = config.settings.roles.of(role), config.settings.terminal
    backend = own.backend or backend or terminal.backend
    if backend not in (*_SEPARATING, own.backend):
        raise Refused(
            f"The {backend} back end does not keep people's files apart, so it is the owner's alone. "
            "The owner can choose one for others with roles.member.backend and roles.guest.backend."
        )
    owners = [*terminal.writable, *([terminal.cwd] if terminal.backend == "local" and terminal.cwd != "." else [])]
    terminal = replace(
        terminal,
        backend=backend,
        cwd=".",
        sandbox="required",
        writable=own.writable,
        network=terminal.network if own.network else False,
        env_passthrough=(),
        docker_volumes=(),
        docker_env={},
        singularity_overlay="",
    )
    return dataclasses.replace(config, settings=replace(config.settings, terminal=terminal), off_limits=tuple(owners))
