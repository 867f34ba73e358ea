"""Memory and skills."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from famulus.core.settings.numbers import Count, Positive

_Span = Annotated[float, Meta(ge=0, le=100_000)]


class SkillSettings(Struct, frozen=True):
    external_dirs: tuple[str, ...] = ()
    """More folders of skills, which are only read."""
    disabled: tuple[str, ...] = ()
    """Skills that are never offered or loaded."""
    config: dict[str, Any] = {}
    """Values for the settings that skills declare."""
    creation_nudge_interval: Count = 10
    """Tool calls between reminders to save a skill. 0 turns them off."""
    write_approval: bool = False
    """Every change that a model makes to a skill waits for your approval."""
    reviews_per_day: Count = 6
    """Conversations that may be reviewed for skills in the background. 0 turns reviews off."""


class CuratorSettings(Struct, frozen=True):
    enabled: bool = True
    """Whether the gateway tidies the agent's own skills when idle."""
    interval_hours: _Span = 168
    """Hours between one tidying and the next."""
    min_idle_hours: _Span = 2
    """Hours that Famulus must have been idle before it tidies."""
    stale_after_days: _Span = 30
    """Days without use after which a skill is marked as stale."""
    archive_after_days: _Span = 90
    """Days without use after which a skill is archived. It can be restored."""
    consolidate: bool = False
    """Also merge skills that overlap, with the auxiliary model for `curator`."""


class MemorySettings(Struct, frozen=True):
    memory_enabled: bool = True
    """Whether the agent keeps notes of its own in `MEMORY.md`."""
    user_profile_enabled: bool = True
    """Whether it keeps what it learns about the user in `USER.md`."""
    memory_char_limit: Positive = 2200
    """The most characters that `MEMORY.md` may hold."""
    user_char_limit: Positive = 1375
    """The most characters that `USER.md` may hold."""
    nudge_interval: Count = 10
    """User messages between reminders to save what is worth keeping. 0 turns them off."""
    write_approval: bool = False
    """Every change that the agent makes waits for the owner's approval."""
    review: bool = True
    """After a conversation, have a model bring `USER.md` up to date."""
    provider: str = ""
    """An external memory provider, such as `honcho`. It is sent every private conversation."""
    embeddings: str = ""
    """The model for search by meaning: a folder, or a name that `famulus memory setup embeddings` downloaded."""
    reranker: str = ""
    """The model that puts the best results of a search by meaning in order: a folder, or a downloaded name."""
    recall: bool = True
    """Add a few lines from earlier conversations to a message that they clearly bear on."""
    search_summary: bool = False
    """Have the auxiliary model `session_search` sum up what a search found."""
