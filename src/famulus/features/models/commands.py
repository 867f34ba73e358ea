"""Commands that change which model answers, and how hard it thinks."""

from famulus.core.errors import BadInput, FamulusError
from famulus.core.model import EFFORTS
from famulus.engine.commands import Invocation, command
from famulus.engine.registry import Registry
from famulus.models.catalog import Catalog
from famulus.support.text import did_you_mean

_LISTED = 30


@command("model", usage="[provider:model | provider: | default]", owner_only=True)
async def model(call: Invocation) -> str:
    """List the models on offer, or switch this conversation to another."""
    session, choice = call.session, call.argument
    if not choice or choice.endswith(":"):
        return f"Model: `{session.model.id}`\n\n{await _offers(call, choice[:-1] or _provider(session.model.id))}"
    choice = "" if choice == "default" else choice
    chosen = call.engine.models.get(choice).id
    await session.configure(model=choice and chosen)
    reply = f"This conversation now uses `{chosen}`. `famulus model` changes the default."
    try:
        names = await _names(call, _provider(chosen))
    except FamulusError as error:
        return f"{reply}\n\nI could not check that it exists: {error}"
    if names and (name := chosen.partition(":")[2]) not in names:
        return f"{reply}\n\nIts provider does not list it, so it may fail.{did_you_mean(name, names)}"
    models = call.engine.models
    return f"{reply}\n\n{await models.advice(chosen)}".strip() if isinstance(models, Catalog) else reply


async def _offers(call: Invocation, provider: str) -> str:
    try:
        names = await _names(call, provider)
    except FamulusError as error:
        return f"The list of models is not available: {error}"
    lines = [f"- `/model {provider}:{name}`" for name in names[:_LISTED]]
    if len(names) > _LISTED:
        lines.append(f"\nAnd {len(names) - _LISTED} more, which `famulus model list` shows.")
    return "\n".join(lines)


async def _names(call: Invocation, provider: str) -> list[str]:
    models = call.engine.models
    return [info.id for info in await models.list_models(provider)] if isinstance(models, Catalog) else []


def _provider(model_id: str) -> str:
    return model_id.partition(":")[0]


@command("reasoning", usage="[effort | default]")
async def reasoning(call: Invocation) -> str:
    """Show or set how hard the model thinks in this conversation."""
    if effort := call.argument.lower():
        if effort not in (*EFFORTS, "default"):
            raise BadInput(f"The effort is one of: {', '.join(EFFORTS)}, or default.")
        await call.session.configure(reasoning_effort="" if effort == "default" else effort)
    current = call.session.info.options.reasoning_effort or call.engine.config.settings.agent.reasoning_effort
    return f"Reasoning effort: {current or 'the model decides'}."


def register(registry: Registry) -> None:
    registry.add(model, reasoning)
