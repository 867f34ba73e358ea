"""Which files a command says that it changes. Undo goes by this where it cannot watch the command."""

import posixpath
import re
from typing import NamedTuple

from famulus.safety.shell import paths, syntax
from famulus.safety.shell import verdicts as v
from famulus.safety.shell.call import Call
from famulus.safety.shell.knowledge import examine

_CHANGE_OPERANDS = ("rm", "rmdir", "mkdir", "touch", "tee", "truncate", "chmod", "mv")
_PLACE = ("cp", "mv", "ln")


class Targets(NamedTuple):
    globs: tuple[str, ...]
    """Relative where they are in the workspace."""
    is_complete: bool
    """It changes nothing else."""


def targets_of(command: str, workspace: str, cwd: str) -> Targets:
    globs, is_complete = [], True
    for call in syntax.parse(command, Call((), cwd=cwd, workspace=workspace.rstrip("/"))):
        if not isinstance(call, Call):
            is_complete = False
            continue
        names = _operands(call)
        is_complete &= bool(names) or not call.words or all(finding == v.READS for finding in examine(call))
        names += [target for operator, target in call.redirects if ">" in operator and operator != ">&"]
        found = [paths.resolve(call, name) for name in names if paths.writing(call, name) != v.READS]
        is_complete &= not any(re.search(r"[$`{]|^~", each) for each in found)
        # Whether a `cd` still holds is certain only in a chain of `&&`.
        is_complete &= call.cwd == cwd or not re.search(r"[(|;\n]|[^&]&[^&]", command)
        globs += [*found, ".git"] if call.words and call.program == "git" else found
    return Targets(tuple(globs), is_complete)


def _operands(call: Call) -> list[str]:
    if not call.words or call.has("-t --target-directory"):
        return []
    operands = call.operands()
    changed = operands if call.program in _CHANGE_OPERANDS else []
    if call.program in _PLACE and len(operands) > 1:
        *sources, place = operands
        return [*changed, place, *(posixpath.join(place, posixpath.basename(each.rstrip("/"))) for each in sources)]
    if call.program == "sed" and call.has("-i --in-place"):
        return operands
    return changed
