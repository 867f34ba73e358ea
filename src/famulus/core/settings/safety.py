"""Where commands run, what needs consent, what can be undone, and what others may do."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from famulus.core.people import Role
from famulus.core.settings.numbers import Dollars, Positive, Seconds


class ApprovalSettings(Struct, frozen=True):
    mode: Literal["smart", "manual", "off"] = "smart"
    """`smart` asks about what is risky, `manual` about all but reading, and `off` about nothing."""
    timeout: Seconds = 300
    """Seconds after which an unanswered question means no."""
    cron_mode: Literal["deny", "approve"] = "deny"
    """What happens when a job would have to ask."""
    deny: tuple[str, ...] = ()
    """Globs of commands that never run, in any mode."""


class SecuritySettings(Struct, frozen=True):
    redact_secrets: bool = True
    """Mask keys and passwords in what tools return, before the model or a log sees it."""
    allow_private_urls: bool = False
    """Treat private and loopback addresses like public ones, for the owner."""
    website_blocklist: tuple[str, ...] | dict[str, object] = ()
    """Domains that the web tools and the proxy refuse."""


class CheckpointSettings(Struct, frozen=True):
    enabled: bool = True
    """Keep a copy of files before the agent changes them, so that the change can be undone."""
    max_snapshots: Positive = 200
    """Checkpoints kept for each workspace."""
    retention_days: Positive = 7
    """Days after which a checkpoint is removed."""
    max_files: Positive = 20_000
    """Where undo works by snapshots: the files and folders that one lists. Past this, the largest are left out."""
    max_file_mb: Positive = 50
    """Where undo works by snapshots: no copy is kept of a larger file. Also the copies for a script's run."""
    max_size_mb: Positive = 600
    """Space for each workspace's copies. An action that needs more asks first. Large deleted files take none of it."""
    max_workspaces: Positive = 20
    """Past this many, the workspace that was used longest ago loses its checkpoints."""


_TALKING = ("clarify", "todo", "memory", "session_search", "web", "vision")
_WORKING = ("terminal", "file", "code_execution", "delegation", "skills", "cronjob", "messaging", "browser")
WITHOUT_ACCOUNTS = (*_TALKING, *_WORKING, "tts", "stt", "image_gen")
"""The toolsets that reach none of the owner's accounts, as mail, MCP servers and plugins do."""


class RoleSettings(Struct, frozen=True):
    toolsets: tuple[str, ...] = WITHOUT_ACCOUNTS
    """Only these toolsets or tools. MCP servers, plugins and Home Assistant act with the owner's accounts, so they
    must be named."""
    backend: str = ""
    """Instead of `terminal.backend`."""
    writable: tuple[str, ...] = ()
    """Folders on this machine that everyone in the role may read and write, besides their own workspace."""
    network: bool = True
    """Whether their commands may use the network, if `terminal.network` allows it."""
    approve: bool = True
    """They answer the approval questions of their own calls. Leaving the sandbox always takes an owner."""
    may_change: tuple[Literal["model", "yolo"], ...] = ()
    """The owner's commands that they may use in their own conversations."""
    day: Dollars | None = 5.0
    """Dollars a day for each person."""
    month: Dollars | None = None
    """Dollars a calendar month for each person. There is no limit when it is empty."""


class GuestSettings(RoleSettings, frozen=True):
    toolsets: tuple[str, ...] = _TALKING
    """Only these toolsets or tools."""
    approve: bool = False
    """They answer the approval questions of their own calls."""
    day: Dollars | None = 0.5
    """Dollars a day for each person."""


_UNRESTRICTED = RoleSettings(toolsets=("all",), day=None)


class Roles(Struct, frozen=True):
    member: RoleSettings = RoleSettings()
    guest: GuestSettings = GuestSettings()
    owner_in_groups: tuple[str, ...] = ()
    """Toolsets or tools that the owner has in a group besides a member's, such as `homeassistant`. Everyone there may
    read what they return."""

    def of(self, role: Role) -> RoleSettings:
        return {"member": self.member, "guest": self.guest}.get(role, _UNRESTRICTED)

    def toolsets(self, role: Role, *, in_group: bool) -> tuple[str, ...]:
        """A group is a public place, so what acts with the owner's accounts is there only by name."""
        if in_group and self.of(role) is _UNRESTRICTED:
            return (*WITHOUT_ACCOUNTS, *self.member.toolsets, *self.owner_in_groups)
        return self.of(role).toolsets


class TerminalSettings(Struct, frozen=True):
    backend: str = "local"
    """`local`, `ssh`, `docker`, `podman`, `singularity`, `modal`, `daytona`, `vercel`, or a plugin's."""
    cwd: str = "."
    """The workspace. `.` is the folder that Famulus was started in, or for the gateway its own."""
    timeout: Seconds = 180
    """Seconds that a command may take, unless the call says otherwise."""
    env_passthrough: tuple[str, ...] = ()
    """Variables that commands may use. Behind the proxy, they see a stand-in for a secret one. On other back ends than
    `local`, these are the only variables sent along."""
    sandbox: Literal["auto", "required", "off"] = "auto"
    """`required` runs nothing on a machine where no sandbox works."""
    writable: tuple[str, ...] = ()
    """More folders that commands may write to."""
    network: bool | Literal["ask"] = "ask"
    """With `ask`, commands reach what was granted, through a proxy. `true` opens the network and `false` closes it."""

    ssh_host: str = ""
    """A host name, or an alias from your SSH config."""
    ssh_user: str = ""
    """The account on that host. By default your SSH config decides."""
    ssh_port: Annotated[int, Meta(ge=0, le=65535)] = 0
    """0 leaves it to your SSH config."""
    ssh_key: str = ""
    """A private key file. Otherwise your agent and default keys are tried."""
    ssh_known_hosts: str = ""
    """The file of trusted host keys, instead of your usual one."""

    docker_image: str = "python:3.12-bookworm"
    """The image for the `docker` and `podman` back ends."""
    docker_volumes: tuple[str, ...] = ()
    """Each as `source:target` or `source:target:ro`."""
    docker_user: str = ""
    """Who runs commands, such as `1000:1000`. Set it to the owner of a mounted folder that they must write to."""
    docker_env: dict[str, str] = {}
    """Variables to set in the container."""
    singularity_image: str = "docker://python:3.12-bookworm"
    """A SIF file, a root folder or a URL."""
    singularity_overlay: str = ""
    """An overlay image or folder that keeps changes outside the workspace too."""
    modal_image: str = "python:3.12-bookworm"
    """The image for the `modal` back end."""
    daytona_image: str = "python:3.12-bookworm"
    """The image for the `daytona` back end."""
    container_cpu: Annotated[float, Meta(gt=0)] = 1
    """How many processor cores a container or cloud sandbox may use."""
    container_memory: Positive = 5120
    """In MB."""
    container_pids: Positive = 256
    """How many processes a container may have at once."""
    idle_timeout: Seconds = 300
    """Seconds without a command after which a cloud sandbox is hibernated."""
