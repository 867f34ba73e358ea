"""How turns and subagents run, what they may spend, and the user's own commands, plugins and hooks."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from famulus.core.model import Effort
from famulus.core.settings.numbers import Count, Dollars, Positive, Seconds, Share


class QuickCommand(Struct, frozen=True):
    type: Literal["exec", "alias"] | None = None
    """By default `alias` if it has a `target`."""
    command: str = ""
    """A shell command. What is typed after the name is in `$1`, `$2` and so on."""
    target: str = ""
    """Another slash command, or a message for the model."""
    description: str = ""
    """What `/help` says about it."""
    timeout: Seconds = 30
    """Seconds that the shell command may take."""


class Personality(Struct, frozen=True):
    system_prompt: str = ""
    """Instructions that are added to the prompt while this personality is in use."""
    tone: str = ""
    """The tone to answer in, such as `warm`. It is added to the instructions."""
    style: str = ""
    """The style to write in, such as `short sentences`. It is added to the instructions."""
    description: str = ""
    """What `/personality` says about it in its list."""


class UpdateSettings(Struct, frozen=True):
    channel: Literal["stable", "main"] = "stable"
    """`stable` follows the release tags, and `main` every commit."""


class AgentSettings(Struct, frozen=True):
    max_turns: Positive = 90
    """Model requests in one turn, after which it ends with a summary."""
    api_max_retries: Count = 3
    """Further attempts after a dropped stream, a rate limit or an outage."""
    outage_wait: Annotated[float, Meta(ge=0)] = 43_200
    """Seconds that a conversation or a job then waits for the provider to come back. `-z` and the API never wait."""
    gateway_timeout: Seconds = 1800
    """Seconds without progress after which a request to a model is tried again, and a chat's tool call is stopped."""
    reasoning_effort: Effort | None = None
    """How hard the model thinks. Unset, the model decides."""
    disabled_toolsets: tuple[str, ...] = ()
    """Toolsets or single tools that are never offered. `famulus tools disable` edits it."""
    personality: str = ""
    """The one that conversations start with."""
    personalities: dict[str, Personality] = {}
    """The same as the top-level `personalities`."""


class CompressionSettings(Struct, frozen=True):
    enabled: bool = True
    """When false, the conversation is only compacted by `/compress`."""
    threshold: Share = 0.75
    """The share of the context window at which the conversation is compacted."""
    threshold_tokens: Positive = 100_000
    """The size at which it is compacted however large the window is, since every request pays for all of it."""
    quiet_tokens: Positive | None = 20_000
    """The size that a chat is brought under after an hour's quiet. It is left alone when this is empty."""
    target_ratio: Share = 0.2
    """The share of the window that recent messages may keep."""
    protect_last_n: Count = 20
    """Recent messages kept verbatim, as far as `target_ratio` allows."""


class ServicePrices(Struct, frozen=True):
    search: Dollars = 0.01
    """Dollars counted for one search at a paid service."""
    speech: Dollars = 0.1
    """Dollars counted for 1,000 characters that a paid service speaks."""
    transcription: Dollars = 0.03
    """Dollars counted for a megabyte of sound that a paid service transcribes."""
    image: Dollars = 0.2
    """Dollars counted for one picture from a paid service."""


class SpendLimit(Struct, frozen=True):
    message: Dollars | None = 10.0
    """Dollars for all that one message sets off: its turn, its subagents and what its background work wakes."""
    session: Dollars | None = None
    """Dollars for a conversation and its subagents."""
    job: Dollars | None = 2.0
    """Dollars for one run of a job or webhook."""
    day: Dollars | None = 25.0
    """Dollars a day for everything together. There is no limit when it is empty."""
    month: Dollars | None = None
    """Dollars a calendar month for everything together. There is no limit when it is empty."""
    unattended_day: Dollars | None = 10.0
    """Dollars a day for all jobs, webhooks and background reviews together."""
    guests_day: Dollars | None = 5.0
    """Dollars a day for all guests together."""
    unpriced_tokens_per_dollar: Positive | None = None
    """For a model whose price is unknown, each dollar of a limit allows this many tokens. Unset, it counts as dear."""
    services: ServicePrices = ServicePrices()


class DelegationSettings(Struct, frozen=True):
    model: str = ""
    """The subagents' model. By default it is their parent's."""
    provider: str = ""
    """The provider of `delegation.model`. It has no effect without that."""
    backend: str = ""
    """Where subagents' commands run. By default it is where their parent's do."""
    max_iterations: Positive = 50
    """Model requests for one subagent."""
    max_concurrent_children: Positive = 3
    """How many subagents of one parent may work at once."""
    max_spawn_depth: Positive = 2
    """With 1, subagents cannot delegate in their turn."""
    child_timeout_seconds: Seconds = 3600
    """Seconds after which a subagent is stopped."""


class PluginSettings(Struct, frozen=True):
    enabled: tuple[str, ...] = ()
    """Installed packages whose `famulus.plugins` entry point is loaded. Folders in `plugins/` need no mention."""
    disabled: tuple[str, ...] = ()
    """Plugins that are not loaded, even if they are in `plugins/` or in `enabled`."""


class ShellHook(Struct, frozen=True):
    command: str
    """The command to run. It gets the event as JSON on its standard input."""
    matcher: str = ""
    """A regular expression for the whole name of the tool. Empty for all."""
    timeout: Seconds = 60
    """Seconds that the command may take."""
