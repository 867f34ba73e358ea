"""Run the resident process that serves chats, jobs and HTTP."""

import os
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from famulus.ui.cli.context import current_config, current_home, current_profile, debugging, with_engine
from famulus.ui.cli.output import interactive, json_option, print_json, print_listing, say, warn

if TYPE_CHECKING:
    from famulus.engine.engine import Engine


@click.group(invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Run the resident process that serves chats, jobs and HTTP. Without a verb, it runs in the foreground."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(run)


@command.command()
@click.option("-q", "--quiet", is_flag=True, help="Log only to logs/gateway.log.")
@click.option("--replace", is_flag=True, help="Stop a running gateway first.")
def run(quiet: bool, replace: bool) -> None:
    """Run it in the foreground."""
    import asyncio

    from famulus.app.logs import start_logging
    from famulus.gateway.process import serve
    from famulus.ui.dashboard.serving import SERVICE

    config = current_config()
    if replace:
        from famulus.gateway.control import stop

        stop(config.home)
    start_logging(config, "gateway", debug=debugging(), stderr=not quiet)
    if asyncio.run(serve(config, SERVICE)) == "restart":
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


@command.command()
def start() -> None:
    """Start it in the background, as a service if one is installed."""
    from famulus.chat.gateway_status import gateway_running
    from famulus.gateway import system_service

    home = current_config().home
    if gateway_running(home):
        return say("The gateway is already running.")
    health = system_service.start(home, os.environ)
    return say(f"The gateway is running (process {health.pid}). `famulus gateway status` shows how it is doing.")


@command.command()
def stop() -> None:
    """Let running turns finish, then stop it."""
    from famulus.chat.gateway_status import gateway_running
    from famulus.gateway import control

    running = gateway_running(home := current_home())
    control.stop(home)
    say("The gateway has stopped." if running else "The gateway was not running.")


@command.command()
@click.pass_context
def restart(ctx: click.Context) -> None:
    """Restart it, as after an update. A change of config needs no restart."""
    from famulus.chat.gateway_status import gateway_running
    from famulus.gateway import control

    if gateway_running(home := current_config().home):
        say(f"The gateway has restarted (process {control.restart(home).pid}).")
    else:
        ctx.invoke(start)


@command.command()
@json_option
def status(as_json: bool) -> None:
    """Show whether it runs, how each platform and service is doing, and what is undelivered."""
    from famulus.chat.gateway_status import gateway_running
    from famulus.chat.health import describe, read_health
    from famulus.core.errors import FamulusError

    home, problem = current_home(), ""
    health, running = read_health(home), gateway_running(home)
    try:
        paused, undelivered = with_engine(_backlog)
    except FamulusError as error:  # a broken config or journal is just when this is needed
        paused, undelivered, problem = None, [], str(error)
    if as_json:
        fields = {name: getattr(health, name, None) for name in ("pid", "version", "started_at", "heartbeat_at")}
        parts = health.parts if health else []
        backlog = {"paused": paused, "undelivered": undelivered, "problem": problem}
        return print_json({"running": running, **fields, "parts": parts, **backlog})
    say("The gateway is starting." if running and not health else describe(health))
    if paused:
        say("New work is paused. `famulus resume` lets it go on.")
    if undelivered:
        say(f"\nUndelivered messages: {len(undelivered)}")
        print_listing(undelivered[-10:], ("to", "state", "error", "text"), as_json=False)
    return warn(problem) if problem else None


async def _backlog(engine: "Engine") -> tuple[bool | None, list[dict[str, Any]]]:
    from famulus.chat.gateway_status import is_paused
    from famulus.support.text import one_line

    rows = [
        {"to": str(d.message.to), "state": d.state, "at": d.at, "error": d.error, "text": one_line(d.message.text, 60)}
        for d in await engine.journal.outbox.undelivered(since=time.time() - 7 * 86400)
    ]
    return await is_paused(engine.journal), rows


@command.command()
@json_option
def platforms(as_json: bool) -> None:
    """List the chat platforms, and what each still needs."""
    from famulus.app.compose import build_registry
    from famulus.core.platforms import Manifest

    config = current_config()
    rows = [
        {"id": m.id, "title": m.title, "enabled": m.enabled(config), "missing": m.missing(config), "extra": m.extra}
        | {"variables": [variable.name for variable in m.variables], "abilities": m.abilities}
        for m in build_registry(config).all(Manifest).values()
    ]
    print_listing(rows, ("id", "title", "enabled", "missing", "extra"), as_json=as_json)


@command.command()
@click.argument("platform", required=False)
def setup(platform: str | None) -> None:
    """Connect a chat platform, step by step. Without a terminal, it checks what is set and says what is not."""
    from famulus.ui.platform_setup import set_up

    with_engine(lambda engine: set_up(engine, platform, current_profile()))


@command.command()
def install() -> None:
    """Have systemd or launchd start it at login, and again after a crash."""
    from famulus.ui.service_setup import install_service

    install_service(asks=interactive())


@command.command()
def uninstall() -> None:
    """Stop the service and remove it. No data is removed."""
    from famulus.gateway import system_service

    if not (manager := system_service.manager_for(current_home(), os.environ)).file.exists():
        return say("No service is installed.")
    manager.uninstall()
    return say(f"Removed {manager.file}.")
