"""The bash that runs on the other side. It needs bash 3.2 and the usual file utilities, and nothing installed."""

from collections.abc import Iterable, Mapping
from shlex import quote

from famulus.core.host import Command, FileInfo
from famulus.support.posix.family import MARK

READY = b"famulus-is-ready\n"
BOOTSTRAP = ("bash", "-c", 'echo famulus-is-ready; IFS= read -r -d "" script && eval "$script"')
"""The script comes on stdin, where no process list shows its variables, and only once bash has answered."""

STORE = ".cache/famulus"
"""Under the user's home: long outputs, skills and attachments."""

_IN_TERMINAL = """\
if script -V >/dev/null 2>&1; then SHELL=$BASH exec script -qec "stty cols 120 rows 40; $1" /dev/null
elif command -v python3 >/dev/null; then
  exec python3 -Ic 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))' bash -c "$1"
fi
echo "pty needs util-linux's script or python3 on this back end."; exit 127"""


def supervise(command: Command, cwd: str, env: Mapping[str, str], mark: str, fence: str) -> str:
    """Run the command, and report on it in frames amid its output: a fence, a letter, a value and a line end.

    Everything passes through one pipe, so the exit comes after the output even if a child holds on to it. The second
    `cat` spares such a child a SIGPIPE when the connection goes.
    """
    variables = " ".join(quote(f"{name}={value}") for name, value in {**env, **command.env, MARK: mark}.items())
    program = f"{quote(_IN_TERMINAL)} bash {quote(command.script)}" if command.pty else quote(command.script)
    apart = not (command.merge_stderr or command.pty)
    return f"""\
exec 2>/dev/null
tell() {{ printf '%s%s%s\\n' {quote(fence)} "$1" "$2"; }}
{{
  cd -- {quote(cwd)} || {{ tell N; exit; }}
  errors={"$(mktemp) || errors=/dev/null" if apart else ""}
  set -m
  (export {variables}; exec "$BASH" -c {program}) <&0 2>{'"$errors"' if apart else "&1"} &
  tell P $!
  exec </dev/null
  wait $!
  code=$?
  if [ -s "$errors" ]; then tail -c 65536 "$errors" | base64 | tr -d '\\n' | fold -w 3000 |
    while IFS= read -r line || [ "$line" ]; do tell E "$line"; done; fi
  [ -f "$errors" ] && rm -f "$errors"
  tell X $code
}} | {{ cat || cat >/dev/null; }}
"""


def _marked(prefix: str) -> str:
    return f"grep -lsF {quote(f'{MARK}={prefix}')} /proc/[0-9]*/environ | cut -d/ -f3"


def signal(name: str, mark: str, group: int = 0) -> str:
    """Signal the process group, and whatever carries the mark, however far it has strayed."""
    return f"kill -{name} -- {f'-{group}' if group else ''} $({_marked(mark)}) 2>/dev/null; true"


def marks(prefix: str) -> str:
    """A line for each process that has such a mark: the mark, a space and the command line."""
    return (
        f"for p in $({_marked(prefix)}); do echo \"$(tr '\\0' '\\n' </proc/$p/environ | sed -n 's/^{MARK}=//p')\" "
        "\"$(tr '\\0\\n' '  ' </proc/$p/cmdline | cut -c-100)\"; done 2>/dev/null; true"
    )


def stat(paths: Iterable[str]) -> str:
    """A line for each path: its kind, size and time, or nothing. The second `stat` is BSD's."""
    return (
        f'for p in {" ".join(map(quote, paths))}; do if [ ! -e "$p" ]; then echo; continue; fi; '
        "[ -d \"$p\" ] && printf 'folder ' || printf 'file '; "
        "stat -L -c '%s %.9Y' \"$p\" || stat -L -f '%z %Fm' \"$p\" || echo; done 2>/dev/null"
    )


def parse_stat(paths: Iterable[str], output: bytes) -> dict[str, FileInfo | None]:
    found: dict[str, FileInfo | None] = dict.fromkeys(paths)
    for path, fields in zip(list(found), map(bytes.split, output.splitlines()), strict=False):
        if len(fields) == 3:
            seconds, _, fraction = fields[2].partition(b".")
            found[path] = FileInfo(int(fields[1]), int(seconds + fraction.ljust(9, b"0")), fields[0] == b"folder")
    return found


def read(path: str, start: int, limit: int | None) -> str:
    return (
        f'p={quote(path)}; if [ -f "$p" ] || [ ! -e "$p" ]; then exec <"$p" || exit; '
        f"tail -c +{start + 1}{'' if limit is None else f' | head -c {limit}'}; "
        'elif [ -d "$p" ]; then echo Is a directory >&2; false; else echo Not a regular file >&2; false; fi'
    )


def write(path: str, size: int) -> str:
    """Takes the content on stdin. A cut connection looks like its end, so the size is checked."""
    return f"""\
set -e; p={quote(path)}
if [ -L "$p" ]; then p=$(readlink -f "$p"); fi
if [ -d "$p" ]; then echo Is a directory >&2; exit 1; fi
mkdir -p "${{p%/*}}/"; draft=${{p%/*}}/.famulus-$$$RANDOM.tmp; trap 'rm -f "$draft"' EXIT
if [ -f "$p" ]; then cp -p "$p" "$draft"; [ -w "$draft" ] || {{ chmod u+w "$draft"; locked=1; }}; fi
cat >"$draft"; [ $(wc -c <"$draft") -eq {size} ]
if [ "$locked" ]; then chmod u-w "$draft"; fi
mv -f "$draft" "$p"
"""


def unpack(folder: str) -> str:
    """Takes a tar archive on stdin."""
    return f'set -e; p={quote(folder)}; mkdir -p "$p.$$"; tar -xzof - -C "$p.$$"; rm -rf "$p"; mv "$p.$$" "$p"'
