"""What one `skill_manage` call does to a skill's files."""

from typing import Literal

from msgspec import Struct

from famulus.core.errors import BadInput, NotFound
from famulus.features.skills import document
from famulus.features.skills.catalog import MAIN
from famulus.features.skills.document import parse
from famulus.features.skills.files import MAX_FILE, Files, inner_path, text_of
from famulus.support.text import Decoded, decode, unix_lines

Action = Literal["create", "patch", "edit", "delete", "write_file", "remove_file"]
_MAX_WRITTEN = 100_000
"""Less than can be read. Someone else's longer skill is taken as it is, and may keep its length."""


class Edit(Struct, frozen=True):
    action: Action
    name: str
    content: str | None = None
    old_string: str = ""
    new_string: str | None = None
    replace_all: bool = False
    file_path: str = ""
    category: str = ""
    absorbed_into: str = ""
    distinct: bool = False
    """It looks like another skill, but is said to do a different job."""

    @property
    def path(self) -> str:
        if not self.file_path and self.action in ("write_file", "remove_file"):
            raise BadInput(f"{self.action} needs file_path, such as scripts/run.py.")
        return inner_path(self.file_path) if self.file_path and self.action != "create" else MAIN

    @property
    def summary(self) -> str:
        if self.action == "delete":
            return f"merged into {self.absorbed_into}" if self.absorbed_into else "archived"
        verbs = {"create": "created", "patch": "patched", "edit": "rewrote", "write_file": "wrote"}
        return f"{verbs.get(self.action, 'removed')} {self.path}".replace(f"created {MAIN}", "created")


def apply(edit: Edit, name: str, files: Files) -> Files:
    """The files afterwards. None are left after `delete`."""
    if edit.action == "delete":
        return {}
    path = edit.path
    if edit.action in ("patch", "remove_file") and path not in files:
        raise NotFound(f"{name} has no file {path} that can be changed. It has: {', '.join(files)}.")
    if edit.action == "remove_file":
        if path == MAIN:
            raise BadInput("A skill cannot do without SKILL.md. Use action=delete to archive all of it.")
        return {other: data for other, data in files.items() if other != path}
    if any(path.startswith(f"{other}/") or other.startswith(f"{path}/") for other in files):
        raise BadInput(f"{path} would be both a file and a folder. Use another file_path.")

    old = text_of(files.get(path, b"")) or ""
    if edit.action == "patch":
        text = _patched(edit, old, path)
    elif edit.content is None:
        raise BadInput(f"{edit.action} needs content: the whole text of {path}.")
    else:
        text = unix_lines(edit.content)
    if path == MAIN:
        text = _valid_main(name, old, text)
    original = decode(files.get(path, b""), western=True) or Decoded("")
    if len(data := original.rewritten(text)) > MAX_FILE:
        raise BadInput(f"{path} would be over the limit of 1 MiB. Keep large data outside the skill.")
    return {**files, path: data}


def _patched(edit: Edit, text: str, path: str) -> str:
    if not edit.old_string or edit.new_string is None:
        raise BadInput("patch needs old_string and new_string.")
    old = unix_lines(edit.old_string)
    if not (count := text.count(old)):
        raise BadInput(f"old_string is not in {path}. Copy it exactly from skill_view with file_path={path}.")
    if count > 1 and not edit.replace_all:
        raise BadInput(f"old_string is in {path} {count} times. Add the lines around it, or pass replace_all=true.")
    return text.replace(old, unix_lines(edit.new_string))


def _valid_main(name: str, old: str, text: str) -> str:
    """What we write follows the specification, but someone else's frontmatter is not restyled."""
    if len(text) > max(_MAX_WRITTEN, len(old)):
        raise BadInput(f"SKILL.md would be over {_MAX_WRITTEN:,} characters. Move the detail into references/.")
    before, after = parse(old), parse(text)
    if old and not after.fields and before.fields:
        raise BadInput("SKILL.md would lose its frontmatter. Keep the lines between the --- marks, and the marks.")
    if old and after.name != before.name:
        raise BadInput("A skill's name cannot be edited. Create the new skill, then delete this one.")
    if not after.body:
        raise BadInput("The skill has no instructions. Write them below the frontmatter.")
    if old and (after.fields == before.fields or not document.conforms(name, old)):
        return text
    return document.conforming(name, text)
