"""Every setting is explained, bounded and used."""

import ast
from pathlib import Path
from typing import get_args

import pytest

import famulus
from famulus.config.hermes_keys import INERT_KEYS
from famulus.config.schema import alternatives, bare, field_notes, is_section, keys_of
from famulus.core.settings import Settings

SOURCE = Path(famulus.__file__).parent


def sections_in(kind):
    return [kind] if is_section(kind) else [found for inner in get_args(kind) for found in sections_in(inner)]


def settings(section=Settings, prefix=""):
    for key, field in keys_of(section).items():
        if not (inner := sections_in(field.type)):
            yield prefix + key, section, field
        for each in inner:
            yield from settings(each, f"{prefix}{key}.")


def test_every_setting_has_a_note():
    assert [key for key, section, field in settings() if not field_notes(section).get(field.name)] == []


def test_every_number_has_a_lower_bound():
    numbers = [(key, kind) for key, _, f in settings() for kind in alternatives(f.type) if bare(kind) in (int, float)]
    limits = {key: get_args(kind)[1:] for key, kind in numbers}
    assert len(limits) > 50
    assert [key for key, meta in limits.items() if not meta or (meta[0].ge is None and meta[0].gt is None)] == []


@pytest.mark.slow
def test_every_setting_is_read():
    """By name: a module reads that attribute, or has the key in a table, and names the section or the settings."""
    modules = []
    for file in SOURCE.rglob("*.py"):
        if file.relative_to(SOURCE).parts[0] not in ("migrate", "config"):
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
            read = {node.attr.lstrip("_") for node in nodes if isinstance(node, ast.Attribute)}
            named = read | {node.id for node in nodes if isinstance(node, ast.Name)}
            named |= {node.name for node in nodes if isinstance(node, ast.ClassDef)}
            if "getattr" in named:
                read |= {node.value for node in nodes if isinstance(node, ast.Constant)}
            modules.append((read, named))

    def is_read(key, section, field):
        context = {*key.split(".")[:-1], section.__name__, "settings"}
        return any(field.name in read and context & named for read, named in modules)

    assert not {setting[0] for setting in settings() if not is_read(*setting)}


def test_no_setting_is_listed_as_ignored():
    keys = {part for key, _, _ in settings() for part in (key, key.partition(".")[0])}
    ignored = {f"{section}.{name}".lstrip(".") for section, names in INERT_KEYS.items() for name in names.split()}
    assert ignored & keys == set()
