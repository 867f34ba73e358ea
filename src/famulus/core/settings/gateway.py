"""The gateway, its chat platforms, and how their messages map to sessions."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from famulus.core.settings.numbers import Seconds


class SessionReset(Struct, frozen=True):
    mode: Literal["none", "idle", "daily", "both"] = "none"
    """When a chat starts a new conversation by itself."""
    at_hour: Annotated[int, Meta(ge=0, le=23)] = 4
    """For `daily`, in the user's time zone."""
    idle_minutes: Annotated[float, Meta(gt=0)] = 1440


class PlatformSettings(Struct, frozen=True):
    enabled: bool | None = None
    """By default a platform is on when its variables are set."""
    base_url: str = ""
    """Another address for the platform's API."""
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
    platform: str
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
    callback_host: str = "127.0.0.1"
    """Where to listen for platforms that deliver by HTTP. Nothing listens until one needs it."""
    callback_port: Annotated[int, Meta(ge=1, le=65535)] = 8645
    callback_url: str = ""
    """The public address that leads there. A platform's id is added as the path."""
