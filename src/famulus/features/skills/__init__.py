"""Skills in the prompt, and as slash commands."""

import asyncio
import time
from functools import partial

from msgspec.structs import replace

from famulus.core.events import Notice
from famulus.engine.commands import Invocation, Outcome, SlashCommand
from famulus.engine.engine import Engine, Session
from famulus.engine.hooks import InputTaken
from famulus.engine.registry import CommandSource, Registry, Section
from famulus.features.memory.hooks import SeekingTraces
from famulus.features.skills import index, review
from famulus.features.skills.library import Library
from famulus.support.text import one_line

_REFRESH_SECONDS = 10
_INDEXES_KEPT = 64


class Indexes:
    """Each message looks at every skill's file, unless there are more than the index can even name. Then the last
    index serves, and a new one is made in the background."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Trimmed by hand, because importing cachetools would slow every launch.
        self._kept: dict[tuple[object, ...], tuple[float, str]] = {}

    async def of(self, library: Library, tools: set[str]) -> str:
        key = (library.root, repr(library.config.settings.skills), frozenset(tools))

        async def render() -> str:
            text = await asyncio.to_thread(index.render, library, tools)
            self._kept.pop(key, None)
            if index.is_partial(text):
                self._kept[key] = time.monotonic(), text
                for oldest in list(self._kept)[:-_INDEXES_KEPT]:
                    del self._kept[oldest]
            return text

        if key not in self._kept:
            return await render()
        made, text = self._kept[key]
        if time.monotonic() - made >= _REFRESH_SECONDS:
            self._kept[key] = time.monotonic(), text
            self._engine.spawn(render(), "skill index")
        return text


async def _remind(taken: InputTaken) -> None:
    """A terminal keeps no messages, so whoever comes back to one is told of what still waits."""
    session, input, told = taken.session, taken.input, taken.session.engine.shared(_reminded)
    if not input.attended or input.reply_to or session.info.shared or session.info.person in told:
        return
    from famulus.features.skills.report import waiting

    told.add(session.info.person)
    if count := len(await waiting(session.engine, session.info.person)):
        session.publish(Notice(f"Changes to memory or skills that wait for you: {count}. See /skills review."))


def _reminded(engine: Engine) -> set[str]:
    return set()


async def section(session: Session) -> str:
    tools = await session.tools()
    if session.config.safe_mode or "skill_view" not in tools or (await session.fit()).small:
        return ""
    names = {*tools, *(tool.toolset for tool in tools.values())}
    return await session.engine.shared(Indexes).of(Library(session.config), names)


async def skill_commands(session: Session) -> list[SlashCommand]:
    if session.config.safe_mode:
        return []
    skills = await asyncio.to_thread(Library(session.config).enabled)
    return [
        SlashCommand(s.name, one_line(s.description, 100), partial(_invoke, s.name), "[request]", toolset="skills")
        for s in skills
        if s.for_user
    ]


async def _invoke(name: str, call: Invocation) -> Outcome:
    from famulus.features.skills.loading import preload

    instructions = (await preload(call.session, [name])).replace("$ARGUMENTS", call.argument)
    context = f"{call.input.context}\n{instructions}".strip()
    return Outcome(submit=replace(call.input, text=call.argument or f"Use the skill {name}.", context=context))


async def _seek_traces(hook: SeekingTraces) -> None:
    from famulus.features.skills.forgetting import seek

    await seek(hook)


def register(registry: Registry) -> None:
    review.register(registry)
    registry.on(SeekingTraces, _seek_traces)
    registry.on(InputTaken, _remind)
    registry.add(Section("skills", 30, section), CommandSource("skills", skill_commands))
