"""Work that nobody attends: jobs, their schedules and their runs. Times are epoch seconds."""

from typing import Literal

from msgspec import Struct

from famulus.core.entries import Input
from famulus.core.messages import Attachment
from famulus.core.people import OWNER, Address, Principal


class Schedule(Struct, frozen=True, omit_defaults=True):
    """Exactly one of `at`, `every` and `cron` is set."""

    text: str
    """As the person wrote it."""
    zone: str
    at: float = 0
    every: float = 0
    """Seconds from the end of one run to the start of the next."""
    cron: str = ""
    """One expression, or several with semicolons between them."""
    stride: int = 0
    """If set, `cron` holds only in one `unit` out of so many, counted from `starts`."""
    unit: Literal["day", "week", "month"] = "day"
    starts: float = 0
    """The first run, if it was fixed."""
    ends: float = 0
    """No run is later than this, if it is set."""


class Job(Struct, frozen=True, omit_defaults=True):
    id: str = ""
    name: str = ""
    schedule: Schedule | None = None
    """None for one that only runs when it is set off."""
    repeat: int = 0
    """How many scheduled runs it gets. 0 for no end."""

    prompt: str = ""
    skills: tuple[str, ...] = ()
    script: str = ""
    """Relative to the home's `scripts/`."""
    no_agent: bool = False
    """The script's output, or without a script the prompt, is the message."""
    on_change: bool = False
    context_from: tuple[str, ...] = ()

    model: str = ""
    backend: str = ""
    toolsets: tuple[str, ...] | None = None
    without: tuple[str, ...] = ()
    workdir: str = ""

    principal: Principal = OWNER
    deliver: str = "local"
    attach_to_session: bool = False
    """A delivery can be talked about without replying to it."""
    origin: Address | None = None
    origin_is_private: bool = False
    untrusted: bool = False
    """A stranger's text may have shaped its prompt."""

    state: Literal["scheduled", "paused", "completed"] = "scheduled"
    paused_reason: str = ""
    created_at: float = 0
    next_run_at: float | None = None
    completed: int = 0
    failures: int = 0
    """Since the last run that went well."""
    seen: str = ""
    """A digest of the script's output at that run."""


Status = Literal["waiting", "script", "model", "ok", "silent", "skipped", "failed", "missed"]
"""`script` is committed before the script starts, and `model` once it has ended, together with `Run.input`."""


class Run(Struct, frozen=True, omit_defaults=True):
    id: str
    """Also the id of its session, if it needs one, and the key of that session's input."""
    job: Job
    """As it was when the run was queued."""
    due: float
    cause: Literal["schedule", "manual", "webhook"] = "schedule"
    payload: str = ""
    status: Status = "waiting"
    started_at: float = 0
    ended_at: float = 0
    input: Input | None = None
    targets: tuple[Address, ...] = ()
    delivery_error: str = ""
    """Why its targets could not be found."""
    seen: str = ""
    output: str = ""
    files: tuple[Attachment, ...] = ()
    error: str = ""
    resent: int = 0

    def delivery_key(self, to: Address, attempt: int = 0) -> str:
        return f"{self.id}:{attempt}:{to}"
