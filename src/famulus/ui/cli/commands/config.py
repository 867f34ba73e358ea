"""Show, change and check the settings."""

import sys

import click

from famulus.app.compose import build_registry
from famulus.config import editing
from famulus.config.checks import describe_faults
from famulus.core.errors import BadInput
from famulus.features.settings import edits
from famulus.features.settings.checks import settings_rule
from famulus.support.files import write_atomically
from famulus.support.text import counted
from famulus.support.yaml import dump_yaml
from famulus.ui.cli.context import current_config, current_home
from famulus.ui.cli.output import interactive, json_option, print_json, printable, read_secret, say, warn

_RULE = settings_rule(build_registry)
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
    data = edits.in_force(config, everything=everything, reveal=reveal)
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
    value = edits.value_of(current_config(), key, reveal=reveal)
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
    if value is None:
        if not edits.is_variable(key):
            raise click.UsageError("Missing argument 'VALUE'.")
        if not (value := read_secret(key)):
            raise click.UsageError(f"No value for {key} was given or piped in.")
    say(edits.change(current_home(), key, value, _RULE))


@command.command()
@click.argument("key")
def unset(key: str) -> None:
    """Return a setting to its default, or remove a variable."""
    say(edits.remove(current_home(), key, _RULE))


@command.command()
def edit() -> None:
    """Edit config.yaml in $EDITOR. It is saved only if it is valid."""
    home = current_home()
    if not interactive():
        raise BadInput(f"An editor needs a terminal. Use `famulus config set`, or change {home.config} directly.")
    draft = before = editing.read_or_empty(home.config)
    while (draft := click.edit(draft, extension=".yaml", require_save=False) or "") != before:
        try:
            editing.replace_config(home, before, draft, _RULE)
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
    try:
        config = current_config(quiet=True)
        errors = describe_faults(config, _RULE(config))
        warnings = [warning for warning in config.warnings if warning not in errors]
    except BadInput as error:
        errors, warnings = str(error).splitlines(), []
    if as_json:
        print_json({"errors": errors, "warnings": warnings})
    else:
        for warning in warnings:
            warn(warning)
        if errors:
            raise BadInput("\n".join(errors))
        say(f"{current_home().config} is valid" + (f", with {counted(len(warnings), 'warning')}." if warnings else "."))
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
