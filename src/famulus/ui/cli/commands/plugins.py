"""Install, switch and remove plugins."""

import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import click

from famulus.config import set_setting
from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, NotFound
from famulus.engine.plugins import Plugin, find_plugins, parts_of
from famulus.support.text import did_you_mean, one_line
from famulus.ui.cli.context import current_config
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import confirm, json_option, print_listing, say, yes_option

_RESTART = "It takes effect when Famulus, or the gateway, next starts."


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Install, switch and remove plugins."""


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the plugins, and what each adds or why it does not load."""
    rows = []
    for plugin in find_plugins(current_config(), everything=True):
        try:
            state, details = ("on", ", ".join(parts_of(plugin).describe())) if plugin.enabled else ("off", "")
        except BadInput as error:
            state, details = "broken", str(error)
        rows.append({"name": plugin.name, "state": state, "source": plugin.source, "details": details})
    print_listing(rows, ("name", "state", "details"), as_json=as_json, empty="No plugins.")


@command.command()
@click.argument("source")
@yes_option
def install(source: str, yes: bool) -> None:
    """Install from a folder, a .py file, a git URL, or OWNER/REPO on GitHub."""
    folder, local = current_config().home.plugins, Path(source).expanduser()
    name = local.resolve().name if local.exists() else re.split(r"[/:]", source.rstrip("/"))[-1].removesuffix(".git")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name) or not (local.exists() or "/" in source):
        raise NotFound(f"{source} is not a plugin's folder, file or git URL.")
    if (folder / name).exists():
        raise BadInput(f"{name} is installed already. Use `famulus plugins update {name}`, or remove it first.")
    confirm(f"A plugin runs with all your rights, outside the sandbox. Install {name}?", yes=yes)
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        draft = Path(scratch, name)
        if local.is_dir():
            shutil.copytree(local, draft, ignore=shutil.ignore_patterns("__pycache__", ".venv"))
        elif local.exists():
            shutil.copy(local, draft)
        else:
            url = f"https://github.com/{source}.git" if re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) else source
            _git("clone", "--depth", "1", "--", url, str(draft))
        if not ((draft / "__init__.py").is_file() or (draft.is_file() and draft.suffix == ".py")):
            raise BadInput(f"{source} has no __init__.py with a register(registry) function, so it is not a plugin.")
        draft.rename(folder / name)
    say(f"Installed {name}. {_RESTART}")


@command.command()
@click.argument("name")
def update(name: str) -> None:
    """Pull a plugin that came from git."""
    source = Path(_find(current_config(), name).source)
    if not (source / ".git").exists():
        raise BadInput(f"{name} did not come from git. Remove it, and install the new version.")
    _git("-C", str(source), "pull", "--ff-only")
    say(f"Updated {name}. {_RESTART}")


@command.command()
@click.argument("name")
def enable(name: str) -> None:
    """Load a plugin from now on."""
    config = current_config()
    settings = config.settings.plugins
    if not Path(_find(config, name).source).is_absolute():
        set_setting(config.home, "plugins.enabled", sorted({*settings.enabled, name}))
    if name in settings.disabled:
        set_setting(config.home, "plugins.disabled", sorted(set(settings.disabled) - {name}))
    say(f"{name} is on. {_RESTART}")


@command.command()
@click.argument("name")
def disable(name: str) -> None:
    """Stop loading a plugin."""
    config = current_config()
    _find(config, name)
    set_setting(config.home, "plugins.disabled", sorted({*config.settings.plugins.disabled, name}))
    say(f"{name} is off. {_RESTART}")


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Move a plugin to plugins/.removed."""
    config = current_config()
    if not (source := Path(_find(config, name).source)).is_absolute():
        raise BadInput(f"{name} is an installed package. Disable it, or uninstall it with pip.")
    target = config.home.plugins / ".removed" / f"{time.strftime('%Y%m%d-%H%M%S')}-{source.name}"
    target.parent.mkdir(exist_ok=True)
    source.rename(target)
    say(f"Moved {name} to {target}.")


def _find(config: Config, name: str) -> Plugin:
    plugins = {plugin.name: plugin for plugin in find_plugins(config, everything=True)}
    if name not in plugins:
        raise NotFound(f"There is no plugin '{name}'.{did_you_mean(name, plugins)} `famulus plugins list` shows them.")
    return plugins[name]


def _git(*arguments: str) -> None:
    if not shutil.which("git"):
        raise FamulusError("This needs git, which is not installed.")
    done = subprocess.run(["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise FamulusError(f"git failed: {one_line(done.stderr, 300)}")
