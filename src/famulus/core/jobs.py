"""Work that nobody attends: jobs, their schedules and their runs. Times are epoch seconds."""

from typing import Literal

from msgspec import Struct

from famulus.core.entries import Input
from famulus.core.messages import Attachment
from famulus.core.people import OWNER, Address, Principal

MESSAGE_LIMIT = 16_000
"""The characters of a run's output that are sent as text."""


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
    watch: str = ""
    """A URL or an absolute path. A run goes on only if what is there has changed."""
    watch_part: str = ""
    """A heading, words that the wanted lines hold, or `css:` and a selector."""
    context_from: tuple[str, ...] = ()
    on_mail: str = ""
    """A search. New mail that matches it sets the job off."""
    unless_mail: str = ""
    """A search. A run is skipped if mail that matches it has come since the job was made."""

    model: str = ""
    backend: str = ""
    toolsets: tuple[str, ...] | None = None
    without: tuple[str, ...] = ()
    workdir: str = ""

    principal: Principal = OWNER
    deliver: str = "local"
    attach_to_session: bool = False
    """A delivery can be talked about without replying to it."""
    urgent: bool = False
    """Quiet hours do not hold it back."""
    origin: Address | None = None
    origin_is_private: bool = False
    group: str = ""
    """The group in which it was made or changed. It has that group's files, not its person's."""
    untrusted: bool = False
    """A stranger's text may have shaped its prompt."""

    state: Literal["scheduled", "paused", "completed"] = "scheduled"
    paused_reason: str = ""
    created_at: float = 0
    next_run_at: float | None = None
    completed: int = 0
    failures: int = 0
    """Since the last run that went well."""
    misses: int = 0
    """The runs since then that failed for the time being."""
    seen: str = ""
    """A digest of the script's output, or of what is watched, at that run."""
    trouble: str = ""
    """What has blocked the runs since, or made them fail for the time being. It is told only once."""
    needs_grants: bool = False
    """False for one that was made where jobs had the whole network, until it is granted the hosts that it names."""

    planned_at: float = 0
    """What the clock said when `next_run_at` was set."""
    last_due: float = 0
    rewound_from: float = 0
    """The `planned_at` that was given up when the clock last went back."""

    @property
    def is_reminder(self) -> bool:
        return self.no_agent and self.schedule is not None and not (self.script or self.watch)

    @property
    def in_group(self) -> str:
        """`group`, also for a job from 0.1.0 or Hermes, which knows only its origin."""
        return self.group or (str(self.origin) if self.origin and not self.origin_is_private else "")

    @property
    def place(self) -> str:
        """The person or the group whose part of the home it works in."""
        return self.in_group or self.principal.id

    @property
    def watches_web(self) -> bool:
        return "://" in self.watch


Status = Literal["waiting", "script", "model", "ok", "silent", "skipped", "blocked", "failed", "missed"]
"""`script` is committed before the script starts, and `model` once it has ended, together with `Run.input`."""


class Refusal(Struct, frozen=True):
    what: str
    allow: str = ""
    """The arguments of `famulus allow` that would let it through, if there are any."""


class Run(Struct, frozen=True, omit_defaults=True):
    id: str
    """Also the id of its session, if it needs one, and the key of that session's input."""
    job: Job
    """As it was when the run was queued."""
    due: float
    cause: Literal["schedule", "manual", "webhook", "mail"] = "schedule"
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
    passing: bool = False
    """The error needs no person, so it does not count towards pausing the job."""
    refusals: tuple[Refusal, ...] = ()
    resent: int = 0

    @property
    def reports(self) -> bool:
        """Whether it has something to deliver."""
        return self.status == "ok" or (self.status == "blocked" and bool(self.output))

    def delivery_key(self, to: Address, attempt: int = 0) -> str:
        return f"{self.id}:{attempt}:{to}"
