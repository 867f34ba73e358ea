"""Each command gets a new shell. What it changed, its folder and exported variables, is carried to the next."""

import os
import re
from collections.abc import Mapping

from msgspec import Struct

from famulus.core.host import Command

Exports = Mapping[str, str | None]
"""None for a variable that was unset."""

_NAME = re.compile(r"(?!(_|_famulus\w*|PWD|SHLVL|ENV|PS4|SHELLOPTS|BASH\w*)$)[A-Za-z_]\w*", re.ASCII)
"""The excluded ones are the shell's own, or would have it run code that the next command's text does not show."""

# The command comes in a variable, so that `pkill -f` does not match its own shell. All is one line, so that the
# line numbers in error messages are the command's own.
_RUN = 'eval "unset -v _famulus; $_famulus"'
# Traces of the report go to a closed stderr, since opening /dev/null to write is a call that undo stops to look at.
_REPORTING = (
    "exec 217>&2 2>&1; "
    "_famulus_tell() { builtin export -p; printf FENCE; }; "
    '_famulus_end() { [ "${_famulus_told-}" ] || { _famulus_told=1; _famulus_tell; printf %sFENCE "$PWD"; } >&217; }; '
    "{ printf FENCE; _famulus_tell; } >&217; trap '{ _famulus_end; } 2>&-' EXIT; "
    f'{_RUN}; {{ _famulus_code=$?; set +xv; _famulus_end; }} 2>&-; exit "$_famulus_code"'
)
# A line of `export -p`. It is used since any other way to list the variables starts a process.
_EXPORT = re.compile(
    rb"""^(?:declare -\w+|export) (\w+)=(?:"((?:[^"\\]++|\\.)*+)"|\$'((?:[^'\\]++|\\.)*+)')$""",
    re.MULTILINE | re.DOTALL,
)


class Aftermath(Struct, frozen=True):
    cwd: str = ""
    exports: Exports = {}
    remark: str = ""
    """What the host had to say about the command."""


def plain(text: str, cwd: str, exports: Exports, *, pty: bool, unconfined: bool) -> Command:
    exports = {"TERM": "xterm", **exports} if pty else exports
    return _command(_RUN, text, cwd, exports, pty=pty, unconfined=unconfined)


def reporting(text: str, cwd: str, exports: Exports, *, unconfined: bool) -> tuple[Command, bytes]:
    """A command whose stderr is its report, and the fence between the report's parts. Its own errors go to stdout."""
    fence = f"@{os.urandom(8).hex()}@"
    script = _REPORTING.replace("FENCE", fence)
    return _command(script, text, cwd, exports, merge_stderr=False, unconfined=unconfined), fence.encode()


def read_report(report: bytes, fence: bytes) -> Aftermath:
    *parts, last = report.split(fence)
    remark = last.decode(errors="replace")
    if len(parts) < 3:  # The shell was killed or replaced.
        return Aftermath(remark=remark)
    old, new = (set(_EXPORT.findall(listing)) for listing in parts[-3:-1])
    before, after = _variables(old - new), _variables(new - old)
    names = {*before, *after} if len(parts) == 4 else ()  # Otherwise the start of a huge report was cut off.
    changed = {name: after.get(name) for name in names if before.get(name) != after.get(name)}
    cwd = parts[-1].decode(errors="replace") if parts[-1].startswith(b"/") else ""
    return Aftermath(cwd, {name: value for name, value in changed.items() if _NAME.fullmatch(name)}, remark)


def _variables(lines: set[tuple[bytes, bytes, bytes]]) -> dict[str, str]:
    variables = {}
    for name, quoted, c_style in lines:
        if c_style:  # Python knows all of its escapes but the one for ESC
            known = re.sub(rb"\\.", lambda escape: b"\x1b" if escape[0] == rb"\E" else escape[0], c_style)
            value = known.decode("unicode_escape").encode("latin-1")
        else:
            value = re.sub(rb"(?s)\\(.)", rb"\1", quoted)
        variables[name.decode()] = value.decode(errors="replace")
    return variables


def _command(script: str, text: str, cwd: str, exports: Exports, **options: bool) -> Command:
    unset = "".join(f"unset -v {name}; " for name, value in exports.items() if value is None)
    env = {name: value for name, value in exports.items() if value is not None}
    return Command(unset + script, cwd, env | {"_famulus": text}, **options)
