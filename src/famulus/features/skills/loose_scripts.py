"""A skill must hold the script that it runs. One that a conversation left lying about is soon moved or deleted."""

import json
import re
from collections.abc import Sequence
from posixpath import basename

from famulus.core.entries import Entry
from famulus.core.errors import Refused
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.features.skills.catalog import MAIN
from famulus.features.skills.files import Files, text_of

_SCRIPT = r"(?<![\w./~${}-])[\w./~${}-]+\.(?:py|sh|bash|[cm]?js|ts|rb|pl|awk)\b(?![.-]\w)"
_WRITTEN = rf"""(?:>|\btee(?: -a)?\s)\s*["']?({_SCRIPT})"""


def written_in(entries: Sequence[Entry]) -> frozenset[str]:
    """The names of the scripts that the model wrote for its own use. One that the person named is theirs."""
    paths, named = list[str](), list[str]()
    for body in (entry.body for entry in entries):
        if isinstance(body, UserMessage) and not body.notice:
            named += re.findall(_SCRIPT, body.text[:5000])
        for call in body.calls if isinstance(body, AssistantMessage) else ():
            if call.name == "write_file":
                paths += re.findall(_SCRIPT, str(json.loads(call.arguments).get("path")))
            elif call.name == "terminal":
                paths += re.findall(_WRITTEN, str(json.loads(call.arguments).get("command")))
    return frozenset(map(basename, paths)) - frozenset(map(basename, named))


def refuse(written: frozenset[str], old: Files, new: Files) -> None:
    """Raises if SKILL.md has come to point at one of them."""
    held = set(map(basename, new))
    for path in sorted(_mentioned(new) - _mentioned(old)) if written else ():
        name = basename(path)
        is_inside = "SKILL_DIR" in path or path.removeprefix("./").startswith(("scripts/", "{baseDir}"))
        if name in written and not is_inside and not (path == name and name in held):
            raise Refused(
                f"Not saved: {path} lies outside the skill, so it will not last. Have SKILL.md run "
                f"${{FAMULUS_SKILL_DIR}}/scripts/{name}, and put the script there with write_file, with its inputs as "
                "arguments. Add a scripts/check.py that tries it on a sample from the run that worked."
            )


def _mentioned(files: Files) -> set[str]:
    return set(re.findall(_SCRIPT, text_of(files.get(MAIN, b"")) or ""))
