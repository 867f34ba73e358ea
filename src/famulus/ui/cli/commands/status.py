"""Show how things stand: model, gateway, jobs, spending and the last backup."""

from typing import Any

import click

from famulus.chat.health import describe, read_health
from famulus.core.errors import FamulusError
from famulus.core.version import __version__
from famulus.engine.operation import Caller
from famulus.features.status.facts import in_words, moment
from famulus.features.status.operations import status
from famulus.ui.cli.context import current_config, current_home, with_engine
from famulus.ui.cli.output import cell, json_option, print_json, say
from famulus.upkeep.backup import last_backup


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Show how things stand. It contacts nothing; `famulus doctor` tries each part."""
    home = current_home()
    health = read_health(home)
    facts: dict[str, Any] = {"version": __version__, "profile": home.profile, "home": home.root}
    try:
        facts |= with_engine(lambda engine: status(Caller(engine))).data
        facts["last_backup"] = moment(current_config(), last_backup(home))
    except FamulusError as error:
        facts["problem"] = str(error)
    if as_json:
        return print_json(facts | {"gateway": health})
    for label, text in in_words(facts).items():
        say(f"{label + ':':15}{cell(text)}")
    return say(f"\n{describe(health)}")
