"""What can be known about a chat platform without importing its adapter."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.settings.gateway import PlatformSettings

Ability = Literal[
    "groups",
    "threads",
    "files",
    "voice",
    "buttons",
    "edits",
    "typing",
    "catch_up",  # what was sent while Famulus was down still arrives
    "idempotent",  # the platform drops a second post with the same key
    "standalone",  # `send` works without `run`, so `famulus send` needs no gateway
]


class Variable(Struct, frozen=True):
    name: str
    help: str
    secret: bool = False
    required: bool = True
    default: str = ""


def measure(text: str, unit: str) -> int:
    """A text's length in one of the units of `Limits`."""
    if unit == "utf16":
        return len(text.encode("utf-16-le", "surrogatepass")) // 2
    return len(text.encode(errors="surrogatepass")) if unit == "bytes" else len(text)


class Limits(Struct, frozen=True):
    text: int = 4000
    """A message's length, markup included."""
    unit: Literal["characters", "utf16", "bytes"] = "characters"
    one_line: bool = False
    """A message cannot hold a line break."""
    caption: int = 0
    """The text that a file can carry."""
    upload_bytes: int = 20 * 2**20
    download_bytes: int = 20 * 2**20
    buttons: int = 5
    text_with_buttons: int = 0
    """Where that is less than `text`. A longer question is answered in words."""
    per_second: float = 20
    """Posts and edits, over all chats."""
    chat_interval: float = 1
    """Seconds between posts in one chat, after a burst of three."""
    edit_interval: float = 1.5
    """Seconds between the edits of a streamed reply."""
    messages_per_hour: int = 0
    """How many are answered in one conversation, where an automatic sender could pass for a person. 0 for all."""
    replies_exempt: bool = False
    """The platform states `per_second` for bulk messages only. Replies keep to it once it has asked for a wait."""
    metered: bool = False
    """Every edit counts against a quota, so replies are not streamed by default."""


class Manifest(Struct, frozen=True):
    """A platform is a package in `famulus.channels` with a `MANIFEST`, or a plugin that registers one."""

    id: str
    title: str
    adapter: str
    """Its `Channel` class, as `module:Class`."""
    variables: tuple[Variable, ...]
    """The platform is on when the required ones are set."""
    steps: tuple[str, ...] = ()
    """What to do on the platform's side, shown by `gateway setup`."""
    sign_in: str = ""
    """Where the platform issues the variables itself: `module:function`, for `gateway setup` to run in place of
    asking for them. It is async, takes the config and functions to show and to ask, and returns the variables."""
    extra: str = ""
    """The extra that has the adapter's imports."""
    abilities: tuple[Ability, ...] = ()
    limits: Limits = Limits()
    prefix: str = ""
    """Of `_ALLOWED_USERS`, `_ALLOW_ALL_USERS`, `_OWNER` and `_HOME_CHANNEL`. The id in capitals when empty."""
    home_variable: str = ""
    """Where it is not `<prefix>_HOME_CHANNEL`."""
    chat_pattern: str = r"[^:\s]+"
    """A chat's id or name in a delivery target. What follows it, after a colon, is a thread."""
    hint: str = ""
    """For the model: how to write here."""
    command_sign: str = "/"
    """What people are told to start a command with: `!` where the app keeps the slash for itself."""
    buttons_may_fail: bool = False
    """Not every bot gets them, so a question also says how to answer it in words."""
    answers_strangers: bool = True
    """False where a pairing code would be spam, or would cost money."""
    forgeable: bool = False
    """Some or all of its senders can be forged, so its questions carry a code."""
    public_dms: str = ""
    """A pattern for the DMs that a forger could read, unless the channel's state has "yes" under `private CHAT`."""
    follows_threads: bool = False
    """Once it has been mentioned in a thread, the bot needs no further mention there."""
    replayable: bool = False
    """Whoever has a copy of a signed message can send it again at any time, so its id is never forgotten."""
    user_id: Callable[[str], str] = str
    """Spells an allowlist's entry as the adapter spells ids: in lower case, say, or a phone number's digits."""
    tested_against: str = ""
    """For the table of abilities: a real server, or what kind of fake."""

    def variable_name(self, suffix: str) -> str:
        if suffix == "HOME_CHANNEL" and self.home_variable:
            return self.home_variable
        return f"{self.prefix or self.id.upper()}_{suffix}"

    def settings(self, config: Config) -> PlatformSettings:
        return config.settings.platforms.get(self.id) or PlatformSettings()

    def is_open_to_all(self, config: Config) -> bool:
        """By its own variables."""
        switch, listed = (config.env.get(self.variable_name(name), "") for name in ("ALLOW_ALL_USERS", "ALLOWED_USERS"))
        return is_true(switch) or listed.strip() == "*"

    def streams(self, config: Config) -> bool:
        chosen = self.settings(config).streaming
        return "edits" in self.abilities and (not self.limits.metered if chosen is None else chosen)

    def missing(self, config: Config) -> list[str]:
        """The required variables that are not set."""
        values = ((variable, config.env.get(variable.name, "").strip()) for variable in self.variables)
        return [v.name for v, value in values if v.required and (not value or _switched_off(v.name, value))]

    def enabled(self, config: Config) -> bool:
        chosen = self.settings(config).enabled
        return not self.missing(config) if chosen is None else chosen


def is_true(value: str) -> bool:
    return value.strip().lower() in ("1", "true", "yes", "on")


def phone_digits(entry: str) -> str:
    """`+1 (555) 010-0199` is `15550100199`. What is not a phone number stays as it is."""
    return re.sub(r"\D", "", entry).removeprefix("00") if re.fullmatch(r"\+?[\d ().-]+", entry) else entry


def _switched_off(name: str, value: str) -> bool:
    return name.endswith("_ENABLED") and not is_true(value)


# How a chat platform writes styled text. `channels.dialects` has the usual ones.


Style = Literal["bold", "italic", "strike", "code", "pre", "link", "quote", "heading"]
Wrap = str | Callable[[str, str], str]


class Span(NamedTuple):
    """Counted in the platform's unit of length."""

    style: Style
    start: int
    length: int


@dataclass(frozen=True)
class Dialect:
    """With no arguments, plain text."""

    styles: Mapping[Style, Wrap] = field(default_factory=dict)
    """A template with `{text}` and `{detail}`, or a function of the two. The detail is a URL or a language.

    A style that is left out is not shown. `heading` falls back to `bold`, and a link to "text (URL)".
    """
    escape: Callable[[str], str] = str
    """Makes text literal."""
    escape_code: Callable[[str], str] = str
    """The same inside `code` and `pre`, and for details."""
    escape_verbatim: Callable[[str], str] | None = None
    """The same for a whole post that must stay as it is, where `escape` is not enough for that."""
    has_plain_mode: bool = False
    """The platform shows a post that is not `formatted` letter for letter, so verbatim text is sent that way."""
    mass_mentions: str = r"@(?=everyone|here(?![^\W_]))|(?<![^\W_])@(?=(?:all|channel|room)(?![^\W_]))"
    """A zero-width space is put after each match, so that it pings nobody. Empty where there are none."""
