"""What describes a session, apart from its entries."""

from msgspec import Struct, field

from famulus.core.people import is_the_owner


class SessionOptions(Struct, frozen=True, omit_defaults=True):
    """How a session runs. An empty value means the configured one."""

    workspace: str = ""
    cwd: str = ""
    """The folder that commands and relative paths start from, once it is not the workspace."""
    model: str = ""
    reasoning_effort: str = ""
    backend: str = ""
    toolsets: tuple[str, ...] | None = None
    """Only these toolsets or tools."""
    without: tuple[str, ...] = ()
    """Never these toolsets or tools."""
    instructions: str = ""
    """Added to the system prompt: the chat platform, the job, a personality."""
    max_steps: int = 0
    yolo: bool = False
    owner_process: str = field(default="", name="ends_with")
    """The process, by its `Database.holder`, whose end takes back `max_steps` and `yolo`. Empty if they last."""
    prompt_revision: int = 0
    """Raised to have the prompt and tool list rendered again, at the price of the provider's cache."""
    group: str = ""
    """The address of the group whose workspace, files and skills it has, in place of its person's."""


class SessionInfo(Struct, frozen=True):
    id: str
    source: str = "cli"
    """`cli`, `library`, `cron`, `subagent`, `review`, `import`, or a platform's id."""
    person: str = "owner"
    """Whose conversation this is."""
    shared: bool = False
    """Other people can read it, so nothing private may enter."""
    title: str = ""
    parent: str = ""
    """The session that delegated this one. It pays for it and answers its approvals."""
    job: str = ""
    options: SessionOptions = SessionOptions()
    created_at: float = 0
    updated_at: float = 0
    archived: bool = False

    @property
    def place(self) -> str:
        """The person or the group whose part of the home it works in."""
        return self.options.group or self.person

    @property
    def is_private_conversation(self) -> bool:
        """One that its person can go back to: not a group's, a job's or a review's."""
        return not (self.job or self.shared or self.source == "review")

    @property
    def private_to_owner(self) -> bool:
        return is_the_owner(self.person) and not self.shared
