"""Commands that show how the conversation and the gateway are doing."""

from collections.abc import Awaitable, Callable

from famulus.chat.gateway_status import NO_GATEWAY, gateway_running, is_paused
from famulus.core.config import Config
from famulus.core.errors import FamulusError, Refused
from famulus.core.host import Host
from famulus.engine.commands import Invocation, command
from famulus.engine.registry import Registry
from famulus.features.snapshots import damage
from famulus.features.status import progress


async def sandbox_in_words(config: Config, backend: str, open_host: Callable[[], Awaitable[Host]]) -> str:
    """Another back end is only named, since opening it could start a machine that costs money."""
    if backend == "singularity" and config.settings.terminal.network == "ask":
        return "up to the singularity back end"
    if backend != "local":
        is_open = backend == "ssh" or bool(config.settings.terminal.network)
        return ". ".join(filter(None, (f"up to the {backend} back end", _without_proxy(config, is_open=is_open))))
    try:
        protection = (await open_host()).protection
    except FamulusError as error:
        return f"commands cannot run. {error}"
    unproxied = "" if protection.network == "ask" else _without_proxy(config, is_open=protection.network == "open")
    return ". ".join(filter(None, (protection.name, " ".join([*protection.gaps, unproxied]).strip())))


def _without_proxy(config: Config, *, is_open: bool) -> str:
    said = ["Commands can reach any host without a grant."] if is_open else []
    if config.is_owners and (names := config.settings.terminal.env_passthrough):
        said.append(f"Commands see the real values of {', '.join(names)}.")
    return " ".join(said)


@command("status")
async def status(call: Invocation) -> str:
    """Show this conversation's model, size and state."""
    session, journal = call.session, call.engine.journal
    waiting, working = await session.open_question(), await session.is_busy()
    state = "waiting for an answer" if waiting else "working" if working else "idle"
    settings = call.engine.config.settings
    backend = (
        settings.roles.of(await session.role()).backend or session.info.options.backend or settings.terminal.backend
    )
    lines = [
        f"- Conversation: {session.info.title or 'untitled'} (`{session.id}`), {state}",
        f"- Model: `{session.model.id}`",
        f"- Context: about {(await session.transcript()).tokens():,} of {await session.window():,} tokens",
        f"- Sandbox: {await sandbox_in_words(session.config, backend, session.host)}",
    ]
    if call.principal.has_owner_rights:
        lines.append(f"- Gateway: {'running' if gateway_running(call.engine.config.home) else 'not running'}")
    if await is_paused(journal):
        lines.append("- New work is paused until `famulus resume`")
    if call.principal.has_owner_rights and (found := damage.reported(call.engine.config.home)):
        lines.append(f"- {found}")
    if under_way := await progress.of(session):
        lines.append(f"\n{under_way.markdown()}")
    else:
        lines += [f"- {line}" for line in await progress.aims(session)]
    return "\n".join(lines)


@command("platforms", aliases=("platform", "gateway"), owner_only=True, private=True)
async def platforms(call: Invocation) -> str:
    """Show how the gateway, its platforms and its services are doing."""
    from famulus.chat.health import describe, read_health

    return describe(read_health(call.engine.config.home))


@command("restart", only_on="chat", owner_only=True)
async def restart(call: Invocation) -> str:
    """Restart the gateway. Running turns finish first, or go on afterwards."""
    from famulus.chat.health import order_file, read_health

    if not (health := read_health(home := call.engine.config.home)):
        raise Refused(NO_GATEWAY)
    if broken := next((part for part in health.parts if part.name == "config" and part.state == "failing"), None):
        raise Refused(f"It would not come up again. {broken.detail}")
    order_file(home, "restart").touch()
    return "Restarting."


def register(registry: Registry) -> None:
    registry.add(status, platforms, restart)
