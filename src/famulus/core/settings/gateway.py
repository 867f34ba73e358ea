"""The resident process: its chat platforms, jobs, dashboard and journal."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from famulus.core.settings.numbers import Positive, Seconds


class SessionReset(Struct, frozen=True):
    mode: Literal["none", "idle", "daily", "both"] = "none"
    """When a chat starts a new conversation by itself."""
    at_hour: Annotated[int, Meta(ge=0, le=23)] = 4
    """For `daily`, in the user's time zone."""
    idle_minutes: Annotated[float, Meta(gt=0)] = 1440
    """For `idle`, the minutes of silence after which the next message starts a new conversation."""


class PlatformSettings(Struct, frozen=True):
    enabled: bool | None = None
    """By default a platform is on when its variables are set."""
    base_url: str = ""
    """Another address for the platform's API."""
    allowed_chats: tuple[str | int, ...] | None = None
    """The only groups in which anyone is heard. `[]` is none, and by default it is all."""
    require_mention: bool = True
    """In groups, answer only mentions, replies to the bot and commands."""
    free_response_chats: tuple[str | int, ...] = ()
    """Groups in which no mention is needed."""
    streaming: bool | None = None
    """Show a reply while it is being written, where messages can be edited. On by default, except on Feishu."""
    session_reset: SessionReset | None = None
    """Replaces the top-level setting on this platform."""
    unauthorized_dm_behavior: Literal["pair", "ignore", "decline"] | None = None
    """Replaces the top-level setting on this platform."""


class ProfileRoute(Struct, frozen=True, omit_defaults=True):
    profile: str
    """The profile that answers."""
    platform: str
    """The platform's id, such as `telegram`."""
    chat_id: str = ""
    """Empty for all chats."""
    thread_id: str = ""
    """Empty for all of the chat's threads or topics."""

    @property
    def chat(self) -> str:
        return ":".join(filter(None, (self.platform, self.chat_id, self.thread_id)))

    def covers(self, platform: str, chat: str, thread: str) -> bool:
        return self.platform.lower() == platform and self.chat_id in ("", chat) and self.thread_id in ("", thread)


class GatewaySettings(Struct, frozen=True):
    profile_routes: tuple[ProfileRoute, ...] = ()
    """The chats that other profiles answer. `famulus profile route` edits it."""
    drain_timeout: Annotated[float, Meta(ge=0)] = 20
    """Seconds that running turns get to finish at a stop. The rest go on at the next start."""
    watchdog_timeout: Seconds = 120
    """The gateway exits with code 75 when its event loop has been stuck for this many seconds."""
    progress_after: Annotated[float, Meta(ge=0)] = 20
    """Seconds after which a turn that uses tools gets a message in the chat that shows how far it is. 0 for never."""
    callback_host: str = "127.0.0.1"
    """Where to listen for platforms that deliver by HTTP. Nothing listens until one needs it."""
    callback_port: Annotated[int, Meta(ge=1, le=65535)] = 8645
    """The port on which to listen for those platforms."""
    callback_url: str = ""
    """The public address that leads there. A platform's id is added as the path."""


class CronSettings(Struct, frozen=True):
    wrap_response: bool = True
    """Put the job's name above what it delivers."""
    max_parallel_jobs: Positive | None = None
    """Runs at once in one process. The rest wait their turn."""
    output_retention: Positive = 50
    """Runs kept for each job. Those that delivered a message without a model are all kept."""
    catch_up_missed: bool = True
    """A job whose time passed while Famulus was off runs once, late. Otherwise the miss is only announced."""
    max_failures: Positive = 3
    """Failed runs in a row after which a job is paused."""
    script_timeout_seconds: Seconds = 3600
    """Seconds that a job's script may take."""
    max_jobs_per_member: Positive = 20
    """Unfinished jobs that someone other than the owner may have."""


class OidcSettings(Struct, frozen=True):
    issuer: str = ""
    """The provider's address, such as `https://accounts.google.com`."""
    client_id: str = ""
    """The id that the provider gave you when you registered the dashboard."""
    client_secret: str = ""
    """Write it as `${NAME}` and keep the value in `.env`. Empty for a public client."""
    owners: tuple[str, ...] = ()
    """The owner's accounts: verified email addresses, or `sub:` and the provider's id."""


class DashboardSettings(Struct, frozen=True):
    enabled: bool = False
    """The gateway serves the dashboard too."""
    host: str = "127.0.0.1"
    """Any address but a loopback one needs `public_url` and `oidc`."""
    port: Annotated[int, Meta(ge=0, le=65535)] = 9119
    """The port on which it listens. 0 takes a free one."""
    public_url: str = ""
    """The https address at which a reverse proxy offers it, such as `https://famulus.example.org`."""
    language: Literal["auto", "en", "zh"] = "auto"
    """`auto` follows the browser."""
    oidc: OidcSettings = OidcSettings()


class JournalSettings(Struct, frozen=True):
    url: str = ""
    """A PostgreSQL URL. The gateway then only accepts and delivers, and `famulus worker` processes run the turns."""
    lease_seconds: Annotated[float, Meta(ge=2, le=600)] = 15
    """How long a process may be silent before its turns go to another."""
    shared_folders: tuple[str, ...] = ()
    """Folders outside the home that every worker's machine mounts at the same path."""
