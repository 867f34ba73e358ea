"""What is kept and for how long, and who hears of trouble."""

from typing import Annotated

from msgspec import Meta, Struct

from famulus.core.settings.numbers import Count, Seconds

Days = Annotated[float, Meta(ge=0, le=36500)]


class RetentionSettings(Struct, frozen=True):
    job_run_days: Days = 2
    """After this, a job's silent run is deleted, and any other keeps only its request and its answer. The runs that
    `cron.output_retention` keeps stay whole. 0 keeps all for ever."""
    output_days: Days = 14
    """How long saved outputs stay: long results, fetched pages and spoken replies. Past 200 MB for a person, the
    oldest go sooner. 0 keeps all for ever."""
    attachment_days: Days = 90
    """How long attachments, pictures and downloads stay in `files/`. 0 for ever."""


class SnapshotSettings(Struct, frozen=True):
    keep: Count = 3
    """How many of its daily, verified copies of the journal the gateway keeps. 0 takes none."""


class HealthSettings(Struct, frozen=True):
    ping_url: str = ""
    """The gateway requests this address for as long as all is well, so that a monitor can tell when it is not."""
    ping_seconds: Seconds = 60
    """The time between two pings."""
    gap_minutes: Annotated[float, Meta(ge=0)] = 5
    """The owner is told when the gateway, or a platform that keeps no messages, was away for longer. 0 never tells."""
