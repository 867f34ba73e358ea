"""What the user docs offer to programs and scripts, a line each. Run it to add what is new to public.txt."""

import inspect
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import famulus
import famulus.plugin
from famulus.app.compose import build_registry
from famulus.channels import built_in_manifests
from famulus.config import load_config
from famulus.engine.commands import SlashCommand
from famulus.engine.registry import Backend
from famulus.engine.tool import Tool
from famulus.models.providers import PROVIDERS
from famulus.ui.cli.root import root
from famulus.ui.dashboard.app import ROUTES

RECORD = Path(__file__).with_name("public.txt")
ROOT = Path(__file__).parents[2]
HANDLES = {
    "Session": "id submit result run events open_question answer cancel history state host",
    "ToolContext": "session engine config principal host resolve progress ask call deliver",
    "Engine": "config records new_session session consult shared spawn",
    "Registry": "add on around_tool",
    "Records": "get put update delete all",
    "Caller": "engine principal session",
    "Endpoint": "client key",
    "Invocation": "session engine principal argument input",
}
"""Famulus makes these and hands them over. Their other members are its own business."""
WITH_METHODS = ("Agent", "Channel", "Host")
"""The other classes are values, of which only the fields are public."""
INTERNAL = {f"python famulus.Input({field}=)" for field in ("cause", "only_context_untrusted", "patient", "spoken")}
"""Fields that only Famulus sets."""


def surface():
    return {*library(), *commands(root, "famulus"), *registered(), *settings(), *routes()} - INTERNAL


def library():
    for module in (famulus, famulus.plugin):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield from described(path, None if name in HANDLES else thing)
            members = vars(thing) if name in WITH_METHODS else {}
            for member in HANDLES[name].split() if name in HANDLES else members:
                if not member.startswith("_") and (name in HANDLES or inspect.isfunction(members[member])):
                    yield from described(f"{path}.{member}", getattr(thing, member, None))


def described(name, thing):
    """A required parameter's line holds its position. An option is promised only by its name."""
    yield f"python {name}"
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return
    parameters = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    for position, parameter in enumerate(parameters):
        if parameter.default is not parameter.empty:
            yield f"python {name}({parameter.name}=)"
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"python {name}({position}: {parameter.name})"


def commands(command, path):
    yield f"command {path}"
    for option in command.params:
        if isinstance(option, click.Option) and not (option.hidden and not option.expose_value):
            yield from (f"command {path} {flag}" for flag in (*option.opts, *option.secondary_opts))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def registered():
    with TemporaryDirectory() as home:
        registry = build_registry(load_config(Path(home), environ={}))
    for name, command in registry.all(SlashCommand).items():
        yield from (f"slash /{each}" for each in (name, *command.aliases))
    for name, tool in registry.all(Tool).items():
        yield from (f"tool {name}({parameter})" for parameter in ("", *tool.spec.parameters.get("properties", ())))
    yield from (f"backend {name}" for name in registry.all(Backend))
    yield from (f"provider {name}" for name in PROVIDERS)
    for manifest in built_in_manifests():
        yield from (f"platform {manifest.id} {variable.name}" for variable in manifest.variables)


def settings():
    yield from (f"setting {key}" for key in re.findall(r"(?m)^\| `(\S+)`", (ROOT / "docs/settings.md").read_text()))


def routes():
    table = (ROOT / "docs/dashboard.md").read_text().partition("| Route | Takes | Gives |")[2].partition("\n\n")[0]
    documented = {f"/api/{name}" for cell in re.findall(r"(?m)^\| (.*?) \|", table) for name in cell.split("`")[1::2]}
    for route in ROUTES:
        if re.sub(r"\{(\w+)\}", lambda parameter: parameter[1].upper(), route.path) in documented:
            yield f"route dashboard {route.path}"
    for file in (ROOT / "src/famulus/gateway/http").glob("*.py"):
        yield from (f"route gateway {path}" for path in re.findall(r'Route\("([^"]+)"', file.read_text()))


if __name__ == "__main__":
    recorded = RECORD.read_text().splitlines() if RECORD.exists() else []
    RECORD.write_text("".join(f"{line}\n" for line in sorted({*recorded, *surface()})))
