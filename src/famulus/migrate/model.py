"""What another agent's home holds, in Famulus's terms. `hermes` and `openclaw` read it, and `writers` store it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from famulus.chat.pairing import Paired
from famulus.core.jobs import Job
from famulus.core.messages import Message
from famulus.core.people import Address
from famulus.core.sessions import SessionInfo
from famulus.features.jobs.subscriptions import Subscription
from famulus.features.memory.files import Target
from famulus.features.skills.stored import Usage
from famulus.migrate.report import Report


class ForeignSkill(NamedTuple):
    name: str
    folder: Path
    place: Path
    """Within `skills/`."""
    usage: Usage | None = None


class ForeignJob(NamedTuple):
    job: Job
    schedule: str
    zone: str = ""
    maker: str = ""
    """The user who asked for it in `job.origin`."""


class Spoken(NamedTuple):
    id: str | int
    at: float
    body: Message
    repeated: bool = False
    """An earlier conversation holds the original, so a search should not find this too."""
    images: tuple[str, ...] = ()
    """As `data:` URLs."""


class Summary(NamedTuple):
    id: str
    at: float
    text: str
    replaces_through: str | int
    """The id of the last message that it stands for."""


@dataclass
class Conversation:
    info: SessionInfo
    size: int
    """In messages."""
    version: str
    """Changes when something is added."""
    read: Callable[[], Iterator[Spoken | Summary]]
    chat: Address | None = None
    user: str = ""
    is_current: bool = False
    """The next message in its chat goes on with it."""


@dataclass
class Imported:
    root: Path
    report: Report
    settings: dict[str, Any] = field(default_factory=dict)
    """As `config.yaml` would hold them, not yet checked and with their secrets."""
    variables: dict[str, str] = field(default_factory=dict)
    keys: list[tuple[str, str]] = field(default_factory=list)
    """Further API keys, with their providers."""
    persona: str = ""
    instructions: str = ""
    memory: dict[Target, list[str]] = field(default_factory=dict)
    """The most important first."""
    skills: list[ForeignSkill] = field(default_factory=list)
    scripts: list[Path] = field(default_factory=list)
    hooks: list[Path] = field(default_factory=list)
    workspace: list[Path] = field(default_factory=list)
    people: list[Paired] = field(default_factory=list)
    jobs: list[ForeignJob] = field(default_factory=list)
    webhooks: list[Subscription] = field(default_factory=list)
    conversations: list[Conversation] = field(default_factory=list)

    def allow(self, variable: str, users: list[str]) -> None:
        known = [user.strip() for user in self.variables.get(variable, "").split(",")]
        if merged := ",".join(dict.fromkeys(filter(None, (*known, *users)))):
            self.variables[variable] = merged
