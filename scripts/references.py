"""Writes the docs of settings, commands and platforms from the code. Run it with .venv/bin/python."""

import inspect
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from types import NoneType
from typing import Any, get_args

import click
import msgspec

from famulus.app.compose import build_registry
from famulus.channels import built_in_manifests
from famulus.config import load_config
from famulus.config.hermes_keys import INERT_KEYS
from famulus.config.schema import alternatives, bare, describe, field_notes, is_list, is_mapping, is_section, keys_of
from famulus.core.platforms import Manifest
from famulus.core.settings import Settings
from famulus.engine.commands import SlashCommand
from famulus.ui.cli.root import root
from famulus.ui.terminal import terminal_commands

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by scripts/references.py. Change the code, not this file. -->"


def table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def cell(text: str) -> str:
        pieces = " ".join(text.split()).replace("|", "\\|").split("`")
        return "`".join(piece if in_code % 2 else piece.replace("<", "&lt;") for in_code, piece in enumerate(pieces))

    lines = [list(headings), *rows]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def inner_section(kind: Any) -> tuple[str, Any] | None:
    """The section inside a field, and what stands between the field's key and its keys."""
    for option in map(bare, alternatives(kind)):
        if is_section(option):
            return ".", option
        if is_mapping(option) and is_section(value := get_args(option)[1]):
            return ".<name>.", value
        if is_list(option) and is_section(item := get_args(option)[0]):
            return ".<number>.", item
    return None


def setting_rows(section: Any, prefix: str, only: str = "") -> Iterator[list[str]]:
    notes = field_notes(section)
    for key, field in keys_of(section).items():
        if only not in ("", key):
            continue
        note, inner = notes.get(field.name, ""), inner_section(field.type)
        if note or not inner:
            default = "" if inner else default_of(field)
            yield [f"`{prefix}{key}`", describe(field.type).replace(" of 'key: value' lines", ""), default, note]
        if inner:
            yield from setting_rows(inner[1], prefix + key + inner[0])


def default_of(field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        return "required"
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    if isinstance(value, NoneType) or value in ("", (), {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(msgspec.to_builtins(value))}`"


def settings_page() -> Iterator[str]:
    yield "# Settings"
    yield "Every key of `config.yaml`. [Configuration](configuration.md) says how the file is read and changed."
    headings, fields = ("Key", "Takes", "Default", "Meaning"), keys_of(Settings)
    sections = [key for key, field in fields.items() if inner_section(field.type)]
    yield "## Top level"
    yield table(headings, [row for key in fields if key not in sections for row in setting_rows(Settings, "", key)])
    for key in sections:
        yield f"## `{key}`"
        yield table(headings, setting_rows(Settings, "", key))
    yield "## Keys that have no effect"
    yield "These keys of Hermes Agent's are accepted without a warning, so that its file loads. Famulus ignores them."
    ignored = {section: ", ".join(f"`{key}`" for key in keys.split()) for section, keys in INERT_KEYS.items()}
    yield table(("Section", "Keys"), ((f"`{name}`" if name else "Top level", keys) for name, keys in ignored.items()))


def command_parts(command: click.Command, name: str, parent: click.Context | None) -> Iterator[str]:
    ctx = click.Context(command, parent, info_name=name)
    pieces = [piece for piece in command.collect_usage_pieces(ctx) if piece != "[OPTIONS]"]
    yield f"{'###' if parent and parent.parent else '##'} `{' '.join([ctx.command_path, *pieces])}`"
    for paragraph in filter(None, inspect.cleandoc(command.help or "").split("\n\n")):
        yield f"```{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph.replace("<", "&lt;")
    options = (parameter.get_help_record(ctx) for parameter in command.params if isinstance(parameter, click.Option))
    if rows := [(f"`{flags}`", meaning) for flags, meaning in filter(None, options)]:
        yield table(("Option", "Meaning"), rows)
    if isinstance(command, click.Group):
        for child in command.list_commands(ctx):
            if (found := command.get_command(ctx, child)) and not found.hidden:
                yield from command_parts(found, child, ctx)


def slash_rows() -> Iterator[list[str]]:
    with TemporaryDirectory() as home:
        registry = build_registry(load_config(Path(home), environ={}))
    registry.add(*terminal_commands(None))  # only described, never run
    for name, command in sorted(registry.all(SlashCommand).items()):
        names = [f"/{name} {command.usage}".strip(), *(f"/{alias}" for alias in command.aliases)]
        limits = filter(None, (command.only_on, command.owner_only and "owner"))
        yield [", ".join(f"`{name}`" for name in names), command.help, ", ".join(limits)]


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield "`-p`, `--debug` and `--help` work with every command. [Slash commands](#slash-commands) are at the end."
    yield from command_parts(root, "famulus", None)
    yield "## Slash commands"
    yield "They are typed in a conversation, or given to `-z`. Each skill adds one with its name."
    yield table(("Command", "Meaning", "Only"), slash_rows())


ABILITIES = {
    "groups": ("Groups", "It answers in groups when it is mentioned"),
    "threads": ("Threads", "Each thread is a conversation"),
    "files": ("Files", "Files and images go both ways"),
    "voice": ("Voice", "Voice notes go both ways. Elsewhere audio goes out as a file"),
    "buttons": ("Buttons", "Approvals have buttons. They can always be answered in words"),
    "edits": ("Streams", "A reply is shown as it grows"),
    "typing": ("Typing", "It shows that it is working"),
    "catch_up": ("Catches up", "What was sent while the gateway was off is answered"),
    "standalone": ("Sends alone", "`famulus send` needs no running gateway"),
}


def platform_row(manifest: Manifest) -> list[str]:
    pages = (f"{name}.md" for name in (manifest.id, manifest.id.partition("_")[0]))
    page = next((page for page in pages if (DOCS / "platforms" / page).exists()), None)
    return [
        f"[{manifest.title}]({page})" if page else manifest.title,
        f"`{manifest.id}`",
        manifest.extra and f"`{manifest.extra}`",
        *("✓" * (ability in manifest.abilities) for ability in ABILITIES),
        manifest.tested_against or "See its page",
    ]


def platforms_page() -> Iterator[str]:
    yield "# Chat platforms"
    yield "`famulus gateway setup ID` connects one. [The gateway](../gateway.md) covers what they have in common."
    yield "[What the model reads, and what you see](messages.md) covers edits, forwards, polls and formatting."
    yield "**None has been tried on its live service.** The last column says [what stood in for it](../tested.md)."
    yield (
        "Some ticks have conditions, which the platform's page gives. Buttons on Mattermost and files sent by SMS "
        "need `gateway.callback_url`, QQ grants buttons to some bots only, and catching up has a limit everywhere."
    )
    headings = ("Platform", "Id", "Extra", *(heading for heading, _ in ABILITIES.values()), "Tested against")
    yield table(headings, map(platform_row, built_in_manifests()))
    yield table(("Column", "Means"), ABILITIES.values())


PAGES = {"settings.md": settings_page, "commands.md": commands_page, "platforms/README.md": platforms_page}


def generated() -> Iterator[tuple[Path, str]]:
    for file, page in PAGES.items():
        yield DOCS / file, "\n\n".join([NOTICE, *page()]) + "\n"


if __name__ == "__main__":
    for file, text in generated():
        file.write_text(text, encoding="utf-8")
