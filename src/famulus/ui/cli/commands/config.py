"""Show, change and check the settings."""

import re
import sys

import click

from famulus.config import editing
from famulus.config.viewing import HIDDEN, setting_value, settings_data, typed_value
from famulus.core.errors import BadInput, NotFound
from famulus.support.files import write_atomically
from famulus.support.yaml import dump_yaml
from famulus.ui.cli.context import current_config, current_home
from famulus.ui.cli.output import interactive, json_option, print_json, printable, say

_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")
_reveal_option = click.option("--reveal", is_flag=True, help="Print secrets too.")


@click.group(invoke_without_command=True)
@click.pass_context
def command(ctx: click.Context) -> None:
    """Show, change and check the settings.

    A KEY is dotted, as in terminal.timeout. One in capitals, such as OPENAI_API_KEY, is a variable in .env.
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(show)


@command.command()
@click.option("--all", "everything", is_flag=True, help="Include the settings that have their default.")
@_reveal_option
@json_option
def show(everything: bool, reveal: bool, as_json: bool) -> None:
    """Show the settings that differ from their defaults."""
    config = current_config()
    data = settings_data(config, everything=everything, reveal=reveal)
    if as_json:
        print_json(data)
        return
    say(f"# {config.home.config}")
    say(dump_yaml(data).rstrip() if data else "# Everything has its default. --all lists them.")
    if config.private:
        say(f"# In .env: {', '.join(sorted(config.private))}")


@command.command()
@click.argument("key")
@_reveal_option
@json_option
def get(key: str, reveal: bool, as_json: bool) -> None:
    """Print the value in force."""
    config = current_config()
    if not _VARIABLE.fullmatch(key):
        value = setting_value(config, key, reveal=reveal)
    elif key in config.env:
        value = config.env[key] if reveal else HIDDEN
    else:
        raise NotFound(f"{key} is not set. Set it with `famulus config set {key}`.")
    if as_json:
        print_json(value)
    else:
        say(value if isinstance(value, str) else dump_yaml(value).rstrip())


@command.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value", required=False)
def set_(key: str, value: str | None) -> None:
    """Change one value, keeping the file's comments.

    Leave out a variable's VALUE to type it unseen or pipe it in, which keeps it out of the shell's history.
    """
    home = current_home()
    if _VARIABLE.fullmatch(key):
        if value is None:
            value = click.prompt(key, hide_input=True, err=True) if interactive() else sys.stdin.read().rstrip("\r\n")
            if not value:
                raise click.UsageError(f"No value for {key} was given or piped in.")
        editing.set_secret(home, key, value)
        say(f"Set {key} in {home.env}.")
    elif value is None:
        raise click.UsageError("Missing argument 'VALUE'.")
    else:
        editing.set_setting(home, key, typed_value(key, value))
        say(f"Set {key} in {home.config}.")


@command.command()
@click.argument("key")
def unset(key: str) -> None:
    """Return a setting to its default, or remove a variable."""
    remove = editing.unset_secret if _VARIABLE.fullmatch(key) else editing.unset_setting
    say(f"Removed {key}." if remove(current_home(), key) else f"{key} was not set.")


@command.command()
def edit() -> None:
    """Edit config.yaml in $EDITOR. It is saved only if it is valid."""
    home = current_home()
    if not interactive():
        raise BadInput(f"An editor needs a terminal. Use `famulus config set`, or change {home.config} directly.")
    draft = before = editing.read_or_empty(home.config)
    while (draft := click.edit(draft, extension=".yaml", require_save=False) or "") != before:
        try:
            editing.replace_config(home, before, draft)
        except BadInput as error:
            click.echo(printable(str(error)), err=True)
            write_atomically(kept := home.root / "config.rejected.yaml", draft, mode=0o600)
            if not click.confirm("Edit it again?", default=True, err=True):
                raise BadInput(f"{home.config} is unchanged. Your edit is in {kept}.") from None
            kept.unlink()
        else:
            say(f"Saved {current_config().home.config}.")
            return
    say("Nothing changed.")


@command.command()
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@json_option
def check(strict: bool, as_json: bool) -> None:
    """Check config.yaml and .env."""
    errors: list[str] = []
    try:
        warnings = current_config(quiet=as_json).warnings
    except BadInput as error:
        if not as_json:
            raise
        errors, warnings = str(error).splitlines(), ()
    if as_json:
        print_json({"errors": errors, "warnings": warnings})
    else:
        say(f"{current_home().config} is valid" + (f", with {len(warnings)} warning(s)." if warnings else "."))
    if errors or (strict and warnings):
        sys.exit(1)


@command.command()
def path() -> None:
    """Print where config.yaml is."""
    say(str(current_home().config))


@command.command("env-path")
def env_path() -> None:
    """Print where .env is."""
    say(str(current_home().env))


@command.command()
def migrate() -> None:
    """Rename retired keys, after a backup. Every start does this too."""
    backup = editing.migrate_config(current_home())
    current_config()
    say(f"Updated. The old file is {backup}." if backup else "The config is up to date.")
