"""Operations as commands: arguments and options from the signature, and the result drawn for a terminal."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from famulus.core.entries import Action
from famulus.core.errors import FamulusError
from famulus.engine.engine import Engine
from famulus.engine.operation import AnyOperation, Caller, Group, Operation, Parameter, Result, WrongUsage
from famulus.ui.cli.context import with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import (
    confirm,
    interactive,
    json_option,
    print_json,
    print_listing,
    printable,
    say,
    verbatim,
    warn,
)
from famulus.ui.offers import read_offer


def command_for(name: str, parts: Iterable[object], written: click.Command | None) -> click.Command | None:
    """From the operations and groups among `parts` that have this name. What was `written` by hand comes first."""
    parts = list(parts)
    operations = [part for part in parts if isinstance(part, Operation) and part.group == name]
    if not operations or (written and not isinstance(written, click.Group)):
        return written
    if not written and not any(each.verb for each in operations):
        return _command(operations[0])
    about = next((part.help for part in parts if isinstance(part, Group) and part.name == name), operations[0].help)
    group = written if isinstance(written, click.Group) else Verbs(name)
    group.help = group.help or about
    for each in operations:
        verb = each.verb or "show"
        for alias in {verb, *each.aliases} - group.commands.keys():
            group.add_command(_command(each, hidden=alias != verb), alias)
        if each.default and isinstance(group, Verbs) and not group.default:
            group.default = verb
            if each.has_data:
                json_option(group)
    return group


def perform(operation: AnyOperation, typed: dict[str, Any], *, as_json: bool = False) -> Result:
    """Run it for the owner, and print its result."""
    try:
        operation.read(typed)  # before anything is opened
        result = with_engine(lambda engine: operation.run(Caller(engine), typed))
    except WrongUsage as error:
        raise click.UsageError(str(error), click.get_current_context()) from None
    if result.question:
        if not as_json:
            _draw(result)
        confirm(result.question, yes=False)
        return perform(operation, typed | {"yes": True}, as_json=as_json)
    if as_json:
        print_json({"text": _words(result)} if result.data is None else result.data)
    else:
        _draw(result)
    for warning in result.warnings:
        if as_json or warning not in result.text:
            warn(warning)
    for offer in result.offers if interactive() and not as_json else ():
        if click.confirm(f"{printable(offer.label)}?", err=True):
            _draw(with_engine(partial(_take, offer)))
    if result.failure:
        raise FamulusError(result.failure)
    return result


async def _take(offer: Action, engine: Engine) -> Result:
    operation, typed = read_offer(engine.registry, offer)
    return await operation.run(Caller(engine), typed)


def _draw(result: Result) -> None:
    if result.columns:
        rows = result.data if result.rows is None else result.rows
        print_listing(rows, result.columns, as_json=False, empty=_words(result))
    elif words := _words(result):
        say(words)


def _words(result: Result) -> str:
    return "\n".join(filter(None, (verbatim(result.quoted).removesuffix("\n"), result.text)))


def _command(operation: AnyOperation, *, hidden: bool = False) -> click.Command:
    @click.pass_context
    def run(ctx: click.Context, /, as_json: bool = False, **values: Any) -> None:
        given = (name for name in values if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE)
        perform(operation, {name: values[name] for name in given if values[name] != ()}, as_json=as_json)

    parameters = [_parameter(each) for each in operation.parameters]
    command = click.Command(operation.verb or operation.group, None, run, parameters, operation.help, hidden=hidden)
    return json_option(command) if operation.has_data else command


def _parameter(parameter: Parameter) -> click.Parameter:
    """Values stay text, since the operation checks them."""
    name, required = parameter.name, parameter.required
    metavar = f"[{'|'.join(parameter.choices)}]" if parameter.choices else parameter.metavar
    if parameter.positional:
        metavar = metavar if required or parameter.choices else f"[{metavar}]"
        metavar += "..." if parameter.many else ""
        return click.Argument([name], required, metavar=metavar, nargs=-1 if parameter.many else 1)
    names, hidden = [*parameter.flags, name], parameter.hidden
    if parameter.kind is bool:
        return click.Option(names, is_flag=True, help=parameter.help, hidden=hidden)
    about = f"{parameter.help}  [default: {parameter.default}]".strip() if parameter.default else parameter.help
    return click.Option(names, required=required, multiple=parameter.many, metavar=metavar, help=about, hidden=hidden)
