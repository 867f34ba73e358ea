"""Connecting a chat platform, from nothing but its manifest."""

from famulus.chat import targets
from famulus.chat.access import Access
from famulus.chat.gateway_status import NO_GATEWAY, gateway_running
from famulus.config import load_config
from famulus.core.errors import BadInput
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.gateway import connecting
from famulus.ui.cli.output import interactive, say
from famulus.ui.models.questions import ask


async def set_up(engine: Engine, name: str | None, profile: str, *, asks: bool = True) -> None:
    manifest = targets.platform(engine, name or _choose(engine))
    for number, step in enumerate(manifest.steps, 1):
        say(f"{number}. {step}")
    asks = asks and interactive()
    answers = await _get_variables(engine, manifest) if asks else {}
    config = engine.config
    if (missing := [name for name in manifest.missing(config) if name not in answers]) and not asks:
        raise BadInput(f"Set {', '.join(missing)} in {config.home.env}, or run this at a terminal.")
    bot = await connecting.connect(engine, manifest, answers, say)
    await engine.reconfigure(load_config(profile=profile))
    say(f"{manifest.title} works, as {bot}.")
    if (own := answers.get(manifest.variable_name("OWNER"))) and await Access(engine, manifest).owners():
        say(f"The owner on {manifest.title} is {own}.")
    if await Access(engine, manifest).unclaimed():
        by_list = f"Nobody is let in yet. Put your id in {manifest.variable_name('OWNER')}."
        say("Now write to it. It answers with a code to approve here." if manifest.answers_strangers else by_list)
    say("The running gateway picks this up by itself." if gateway_running(config.home) else NO_GATEWAY)


def _choose(engine: Engine) -> str:
    manifests = engine.registry.all(Manifest)
    if not interactive():
        raise BadInput(f"Name the platform: famulus gateway setup {'|'.join(manifests)}")
    for manifest in manifests.values():
        say(f"  {manifest.id:16}{manifest.title}{' (set up)' if manifest.enabled(engine.config) else ''}")
    return ask("Platform", "telegram")


async def _get_variables(engine: Engine, manifest: Manifest) -> dict[str, str]:
    if not manifest.sign_in:
        return _ask_for_variables(engine, manifest)
    if not manifest.missing(engine.config) and not ask("Sign in again? (yes or no)", "no").lower().startswith("y"):
        return {}
    return dict(await connecting.sign_in_of(manifest)(engine.config, say, ask))


def _ask_for_variables(engine: Engine, manifest: Manifest) -> dict[str, str]:
    """Enter keeps what is set."""
    answers = {}
    for variable in connecting.asked_for(manifest):
        known = bool(engine.config.env.get(variable.name))
        note = ", Enter keeps it" if known else "" if variable.required else ", optional"
        default = None if variable.required and not known else ""
        if answer := ask(f"{variable.help} ({variable.name}{note})", default, hidden=variable.secret):
            answers[variable.name] = answer
    return answers
