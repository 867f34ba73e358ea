"""Asking the user a question in the middle of a turn."""

from famulus.engine.context import ToolContext
from famulus.engine.engine import Session
from famulus.engine.registry import Registry
from famulus.engine.tool import tool


def _someone_can_answer(session: Session) -> bool:
    return not session.turn or session.turn.attended


@tool("clarify", effect="idempotent", harmless=True, advanced=True, offered=_someone_can_answer)
async def clarify(ctx: ToolContext, question: str, choices: list[str] | None = None) -> str:
    """Ask the user and wait, when you cannot go on without their decision. They may answer outside the choices."""
    choices = choices or []
    answer = await ctx.ask(question, choices)
    if answer is None:
        return "Nobody answered. Take the safest sensible option and say what you assumed, or end with the question."
    if answer not in choices and answer.strip().isdecimal() and 1 <= int(answer) <= len(choices):
        answer = choices[int(answer) - 1]
    return f"The user answered: {answer}"


def register(registry: Registry) -> None:
    registry.add(clarify)
