"""Where things live in a home folder."""

import re
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from famulus.core.people import OWNER

CONFINED = "FAMULUS_CONFINED"
"""A variable of commands in the sandbox. It names the home that is hidden from them."""
_SAVED_OUTPUT = r"(output|web)-[^/]+|(mcp|speech)/.+|(?!(chat|api|dashboard|imported|images)/)[^/]+/[^/]+\.txt"


def is_saved_output(name: str) -> bool:
    """Whether this path within `files/` is a copy of what a tool gave. The others were sent or received."""
    return bool(re.fullmatch(_SAVED_OUTPUT, name))


class Home(Struct, frozen=True, dict=True):
    root: Path

    def of(self, person: str) -> "Home":
        """Where a person's memories, skills, files, workspace and checkpoints are."""
        if person == OWNER.id:
            return self
        return Home(self.root / "people" / quote(person, safe="@+").replace(".", "%2E"))

    @property
    def shared(self) -> "Home":
        """The skills and memories that were given to everyone."""
        return Home(self.root / "shared")

    @property
    def base(self) -> Path:
        """The default profile's home, which holds the others."""
        return self.root.parents[1] if self.root.parent.name == "profiles" else self.root

    @property
    def profile(self) -> str:
        return "default" if self.base == self.root else self.root.name

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def env(self) -> Path:
        return self.root / ".env"

    @cached_property  # every look-up of a model asks for it
    def auth(self) -> Path:
        return self.root / "auth.json"

    @property
    def soul(self) -> Path:
        return self.root / "SOUL.md"

    @property
    def database(self) -> Path:
        return self.root / "state.db"

    @property
    def journal_id(self) -> Path:
        """There while the journal is in PostgreSQL, to say which one."""
        return self.root / "journal.id"

    @property
    def memories(self) -> Path:
        return self.root / "memories"

    @property
    def skills(self) -> Path:
        return self.root / "skills"

    @property
    def scripts(self) -> Path:
        return self.root / "scripts"

    @property
    def plugins(self) -> Path:
        return self.root / "plugins"

    @property
    def hooks(self) -> Path:
        return self.root / "hooks"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def files(self) -> Path:
        """Long outputs and attachments. Commands may read these."""
        return self.root / "files"

    @property
    def workspace(self) -> Path:
        """Where work happens when it was not started from a folder: chats and jobs."""
        return self.root / "workspace"

    @property
    def backups(self) -> Path:
        return self.root / "backups"

    @property
    def snapshots(self) -> Path:
        """The gateway's own copies of the journal."""
        return self.backups / "snapshots"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def cache(self) -> Path:
        """Whatever can be made again."""
        return self.root / "cache"

    @property
    def run(self) -> Path:
        """Locks, and other traces of running processes."""
        return self.root / "run"
