"""Forgetting something everywhere that it could be recalled from."""

from typing import NamedTuple

from famulus.core.errors import BadInput, NotFound
from famulus.engine.engine import Engine
from famulus.features.memory.store import Memory
from famulus.features.snapshots import taking
from famulus.journal.search_index import SearchIndex


class Traces(NamedTuple):
    text: str
    person: str
    entries: list[str]
    changes: int
    messages: dict[int, str]
    """With their sessions."""

    def __str__(self) -> str:
        counts = (
            f"Entries: {len(self.entries)}. Changes in the history: {self.changes}. Messages: {len(self.messages)}."
        )
        return "\n".join([*(f"- {entry}" for entry in self.entries), counts])


async def find_traces(engine: Engine, person: str, text: str) -> Traces:
    if not any(character.isalnum() for character in text):
        raise BadInput("Say what to forget: a few words that it holds.")
    entries, changes = await Memory(engine.config, engine.journal).matching(text, person)
    messages = await SearchIndex(engine.journal.db).holding(text, person)
    if not (entries or changes or messages):
        raise NotFound("Nothing holds those words. `famulus memory show` lists what is remembered.")
    return Traces(text, person, entries, changes, messages)


async def forget(engine: Engine, traces: Traces) -> str:
    """Says what was done, and what is left."""
    await Memory(engine.config, engine.journal).forget(traces.text, traces.person)
    await SearchIndex(engine.journal.db).hide(list(traces.messages))
    await taking.renew(engine)
    lines = ["Forgotten: it is out of memory, its history and search."]
    if sessions := sorted(set(traces.messages.values())):
        lines.append(f"These conversations still hold it, until `famulus sessions delete`: {', '.join(sessions)}")
    if provider := engine.config.settings.memory.provider:
        lines.append(f"What {provider} has stored must be deleted there.")
    return "\n".join(lines)
