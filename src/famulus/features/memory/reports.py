"""Memory and its history in words, for the command line and for `/memory`."""

from collections.abc import Sequence
from datetime import datetime

from famulus.core.config import Config
from famulus.core.people import is_the_owner
from famulus.features.memory.files import limits, size
from famulus.features.memory.history import Change, Note
from famulus.support.clock import user_zone


def when(config: Config, at: float) -> str:
    return f"{datetime.fromtimestamp(at, user_zone(config)):%Y-%m-%d %H:%M}"


def show_notes(config: Config, person: str, notes: Sequence[Note]) -> str:
    lines = []
    for target, limit in limits(config, person).items():
        mine = [note for note in notes if note.target == target]
        lines.append(f"{target.upper()}.md: {size([note.text for note in mine]):,} of {limit:,} characters")
        lines += [f"- {note.text} ({note.source}, {when(config, note.at)})".replace("\n", "\n  ") for note in mine]
        lines.append("")
    return "\n".join(lines).strip() or "Memory is switched off in config.yaml."


def show_change(config: Config, change: Change) -> str:
    whose = "" if is_the_owner(change.person) else f" of {change.person}"
    origin = f"{change.source} in {change.session}" if change.session else change.source
    state = f"pending, because {change.reason}" if change.state == "pending" else change.state
    heading = f"Change {change.id} to {change.target.upper()}.md{whose} by {origin}"
    return f"{heading}, {when(config, change.at)} ({state})\n{change.diff}"
