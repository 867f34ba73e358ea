"""Keep separate homes, each with its own settings, memory, skills and jobs."""

import os
from pathlib import Path

import click

from famulus.app.compose import build_registry
from famulus.chat import targets
from famulus.chat.gateway_status import gateway_running
from famulus.config import load_config
from famulus.core.errors import BadInput
from famulus.core.platforms import Manifest
from famulus.core.settings.gateway import ProfileRoute
from famulus.ui.cli.commands.backup import output_option, save, secrets_option
from famulus.ui.cli.context import current_home
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import confirm, json_option, print_listing, say, yes_option
from famulus.upkeep.homes import profiles_in
from famulus.upkeep.profiles import Profiles


@click.group(cls=Verbs, default="list")
@click.pass_context
def command(ctx: click.Context) -> None:
    """Keep separate homes, each with its own settings, memory, skills and jobs. `-p NAME` uses one."""
    ctx.obj = Profiles(os.environ)


@command.command("list")
@json_option
@click.pass_obj
def list_(profiles: Profiles, as_json: bool) -> None:
    """List the profiles, with the chats that are routed to each."""
    try:
        routes = profiles.routes()
    except BadInput:
        routes = ()
    rows = [
        {"name": name, "active": name == profiles.active(), "gateway": gateway_running(home), "path": home.root}
        | {"chats": [route.chat for route in routes if route.profile == name]}
        for name, home in profiles_in(profiles.base).items()
    ]
    print_listing(rows, ("name", "active", "gateway", "chats", "path"), as_json=as_json)


@command.command()
@click.argument("name")
@click.pass_obj
def use(profiles: Profiles, name: str) -> None:
    """Use this profile whenever -p is not given."""
    profiles.use(name)
    say(f"Commands now use '{name}'.")


@command.command()
@click.argument("name")
@click.option("--clone", is_flag=True, help="Copy the current profile's settings, keys, persona and skills.")
@click.option("--clone-from", metavar="PROFILE", help="Copy them from this profile.")
@click.pass_obj
def create(profiles: Profiles, name: str, clone: bool, clone_from: str | None) -> None:
    """Make a profile. It starts with no memory, conversations, jobs or bots."""
    source = profiles.home(clone_from) if clone_from else current_home() if clone else None
    with profiles.creating(name) as home:
        if source:
            profiles.clone(source, home)
    say(f"Made {home.root}. Start it with: famulus -p {name}{'' if source else ' setup'}")


@command.command()
@click.argument("old")
@click.argument("new")
@click.pass_obj
def rename(profiles: Profiles, old: str, new: str) -> None:
    """Give a profile another name."""
    profiles.rename(old, new)
    say(f"'{old}' is now '{new}'.")


@command.command()
@click.argument("name")
@yes_option
@click.pass_obj
def delete(profiles: Profiles, name: str, yes: bool) -> None:
    """Delete a profile for good, with its service."""
    if (root := profiles.home(name).root) != profiles.base:
        confirm(f"Delete {root} for good, with its memory, skills, conversations and workspace?", yes=yes)
    profiles.delete(name)
    say(f"Deleted '{name}'.")


@command.command()
@click.argument("name")
@output_option
@secrets_option
@click.pass_obj
def export(profiles: Profiles, name: str, output: Path | None, secrets: bool) -> None:
    """Save one profile in an archive."""
    save(profiles.home(name), output, secrets=secrets, profiles=False)


@command.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", help="By default, the name that it had.")
@click.pass_obj
def import_(profiles: Profiles, file: Path, name: str | None) -> None:
    """Make a new profile from an archive. Its hooks, plugins and jobs will run as yours: import only what you trust."""
    from famulus.upkeep import archive, restore

    origin = Path(archive.read_contents(file).home)
    if not (name := name or (origin.name if origin.parent.name == "profiles" else "")):
        raise click.UsageError("That archive is of a default profile. Give it a name with --name.")
    with profiles.creating(name) as home:
        restore.restore(file, home)
    say(f"Made {home.root}. Start it with: famulus -p {name}")
    say(f"Its jobs and chats are paused, so that nothing is done twice. `famulus -p {name} resume` lets them go on.")


@command.command()
@click.argument("name")
@click.argument("chat", metavar="PLATFORM[:CHAT[:THREAD]]")
@click.pass_obj
def route(profiles: Profiles, name: str, chat: str) -> None:
    """Have the default profile's gateway hand a chat or a topic to this profile. `default` takes it back.

    /whoami in a chat shows its address.
    """
    profiles.home(name)
    platform, _, place = chat.partition(":")
    manifest = build_registry(load_config(profiles.base)).all(Manifest).get(platform.lower())
    if not manifest or (not (address := targets.parsed(manifest, place)) and place):
        raise BadInput(f"'{chat}' is not a chat's address, such as telegram:-100123. /whoami in the chat shows it.")
    new = ProfileRoute(name, manifest.id, *((address.chat, address.thread) if address else ()))
    routes = [old for old in profiles.routes() if old.chat != new.chat]
    covered = any(old.covers(new.platform, new.chat_id, new.thread_id) for old in routes)
    profiles.set_routes([*routes, new] if name != "default" or covered else routes)
    say(f"{new.chat} is now answered by '{name}'.")
