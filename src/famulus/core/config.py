"""Everything that was configured, read once by the composition root and passed down."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from famulus.core.home import Home
from famulus.core.people import OWNER, is_the_owner
from famulus.core.settings import Settings


@dataclass(frozen=True)
class Config:
    home: Home
    settings: Settings = field(default_factory=Settings, repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """`.env`, overlaid with the real environment. Code reads this, never `os.environ`."""
    private: frozenset[str] = frozenset()
    """The names in `env` that came from `.env`. Children never inherit them unasked."""
    warnings: tuple[str, ...] = ()
    """Problems that do not stop a start, such as an unknown key."""
    safe_mode: bool = False
    """Run none of the user's own code: no plugins, hooks or MCP servers."""
    person: str = OWNER.id
    """Whom it serves. An engine's serves the owner, and a session's its own person."""
    off_limits: tuple[str, ...] = ()
    """The owner's folders, when it serves someone else's host."""
    overrides: tuple[Callable[["Config"], "Config"], ...] = field(default=(), repr=False, compare=False)
    """What this launch changes in what the files say, in order."""
    stamp: tuple[object, ...] = field(default=(), repr=False, compare=False)
    """The state of the files just before they were read."""
    lines: Mapping[tuple[str, ...], int] = field(default_factory=dict, repr=False, compare=False)
    """Where each key stands in `config.yaml`."""

    def overridden(self, change: Callable[["Config"], "Config"]) -> "Config":
        """With `change` made now, and again whenever the files are read again. It may refuse them by raising."""
        return change(replace(self, overrides=(*self.overrides, change)))

    def for_person(self, person: str) -> "Config":
        return self if person == self.person else replace(self, person=person)

    @property
    def is_owners(self) -> bool:
        return is_the_owner(self.person)

    @property
    def own(self) -> Home:
        """The part of the home that is the person's."""
        return self.home.of(self.person)
