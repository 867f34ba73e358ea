"""`/personality`: a manner of answering, on top of the persona."""

from famulus.core.errors import NotFound
from famulus.core.settings import Settings
from famulus.core.settings.agent import Personality
from famulus.engine.commands import Invocation, command
from famulus.engine.engine import Session
from famulus.engine.registry import Registry, Section
from famulus.engine.state import StateKey
from famulus.support.text import did_you_mean, one_line

BUILT_IN = {
    "concise": "Answer in as few words as will do. No preamble and no summary.",
    "technical": "Write for an expert: exact terms, versions, commands and trade-offs.",
    "teacher": "Explain step by step from what the person already knows, with one example, and check that it landed.",
    "creative": "Offer several unlike ideas, the surprising ones included, before you settle on one.",
    "critic": "Look for the flaws first. Say what would fail, and what would convince you otherwise.",
}
_CHOSEN = StateKey("personality", str)
_NONE = ("none", "default", "neutral", "off")


def personalities(settings: Settings) -> dict[str, str]:
    return BUILT_IN | {
        name: "\n".join(filter(None, (p.system_prompt, p.tone and f"Tone: {p.tone}", p.style and f"Style: {p.style}")))
        for name, p in _own(settings).items()
    }


def _own(settings: Settings) -> dict[str, Personality]:
    return {name.lower(): each for name, each in (settings.agent.personalities | settings.personalities).items()}


async def _chosen(session: Session) -> str:
    default = "" if session.info.parent else session.engine.config.settings.agent.personality
    return await _CHOSEN.of(session).get() or default.lower()


async def section(session: Session) -> str:
    return personalities(session.engine.config.settings).get(await _chosen(session), "")


@command("personality", usage="[NAME|none]")
async def personality(call: Invocation) -> str:
    """Choose a manner of answering for this conversation, or list them."""
    known, name = personalities(call.engine.config.settings), call.argument.lower()
    if not name:
        chosen, own = await _chosen(call.session), _own(call.engine.config.settings)
        about = known | {each: p.description for each, p in own.items() if p.description}
        return "\n".join(
            f"- **{each}**{' (in use)' if each == chosen else ''}: {one_line(about[each])}" for each in known
        )
    if name not in known and name not in _NONE:
        raise NotFound(f"There is no personality '{name}'.{did_you_mean(name, known)} /personality lists them.")
    await _CHOSEN.of(call.session).put(name)
    return f"The personality is now {name}." if name in known else "No personality is in use now."


def register(registry: Registry) -> None:
    registry.add(Section("personality", 5, section, steady=True), personality)
