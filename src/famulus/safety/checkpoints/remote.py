"""A workspace that only a host's shell can reach. It needs GNU find, tar and coreutils there."""

import base64
import io
import os
import stat
import tarfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from famulus.core.errors import FamulusError
from famulus.core.host import Command, Host
from famulus.hosts.run import run
from famulus.safety.checkpoints.model import CACHES, ROOT, Keep, Stat, Step, Tree, parents, relative
from famulus.support.posix.nofollow import Traits

_TIMEOUT = 300
_BATCH = 16 * 2**20
_KINDS = {b"f": stat.S_IFREG, b"d": stat.S_IFDIR, b"l": stat.S_IFLNK}
_PRINT = r"-printf '%y %m %s %T@ %C@ %i %U %G %p\0'"
_CLOCK = r"find . -maxdepth 0 -printf '' && tar --version | grep -q GNU && date +%s.%N || exit 3"
T = TypeVar("T")


class RemoteDisk:
    """One command lists the whole workspace, and only files whose times or size changed are transferred."""

    is_local = False

    def __init__(self, host: Host, private: frozenset[bytes], unlisted: tuple[bytes, ...]) -> None:
        """`unlisted` are folders of the user's outside the workspace."""
        self._unlisted = unlisted
        self._host = host
        self._private = private
        self._owners: dict[bytes, Traits] = {}
        """They come with each listing."""

    async def survey(self, limit: int, earlier: Tree | None, folders: tuple[bytes, ...]) -> Tree:
        if earlier and ROOT in earlier.closed:
            return Tree(closed={ROOT: earlier.closed[ROOT]})
        closed = " -o ".join(f"-name {name.decode()}" for name in sorted(CACHES))
        unreadable = r"-type d \( ! -readable -o ! -executable \) -printf '! %p\0' -prune"
        find = rf"find . -mindepth 1 {_PRINT} \( \( {closed} \) -prune -o {unreadable} \)"
        output = await self._run(f"{_CLOCK}; {find} | head -z -n {limit + 1}")
        tree = self._parse(output)
        if output.count(b"\0") > limit:
            return Tree(tree.taken_ns, closed={ROOT: "large"})
        for path, info in tree.stats.items():
            if stat.S_ISDIR(info.mode) and path.rpartition(b"/")[2] in CACHES:
                tree.closed[path] = "cache"
        tree.closed |= dict.fromkeys(self._unlisted, "unlisted")
        return tree

    async def inspect(self, paths: Iterable[bytes]) -> Tree:
        script = f"""{_CLOCK}; xargs -0 -r bash -c 'find "$@" -maxdepth 0 {_PRINT.replace("'", '"')}' find; true"""
        return self._parse(await self._run(script, _names(paths)))

    async def fetch(self, files: Mapping[bytes, Stat], keep: Keep) -> dict[bytes, str]:
        digests = {}
        for batch in _batches((path, info.size + 2048) for path, info in files.items()):
            script = "tar -cf - --null --no-recursion --hard-dereference --ignore-failed-read -T -; [ $? -le 1 ]"
            archive = await self._run(script, _names(batch), limit=2 * (_BATCH + files[batch[-1]].size))
            try:
                with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
                    for member in tar:
                        path = os.fsencode(member.name)[2:]
                        if path in files and member.issym():
                            digests[path] = keep(os.fsencode(member.linkname))
                        elif path in files and member.isfile() and (content := tar.extractfile(member)):
                            digests[path] = keep(content.read())
            except tarfile.TarError as error:
                raise FamulusError(f"The files' copies from {self._host.name} arrived damaged: {error}.") from error
        return digests

    async def traits(self, paths: Collection[bytes]) -> dict[bytes, Traits]:
        return {path: self._owners[path] for path in paths if path in self._owners}

    async def resolve(self, paths: Sequence[str]) -> list[bytes]:
        names = b"".join(os.fsencode(path) + b"\0" for path in (self._host.workspace, *paths))
        script = (
            """xargs -0 -n 1 bash -c 'realpath -zm "$0" && printf "%s/%s\\0" "$(realpath -m "${0%/*}/")" "${0##*/}"'"""
        )
        resolved = (await self._run(f"{script}; true", names)).split(b"\0")[:-1]
        return relative(resolved[0], resolved[2:]) if resolved else list(map(os.fsencode, paths))

    async def contents(self, folder: bytes) -> set[bytes]:
        listing = await self._run(f"find {_quoted(b'./' + folder)} ! -type d -print0; true")
        return {path[2:] for path in listing.split(b"\0")[:-1]}

    async def in_use(self, paths: Collection[bytes]) -> set[bytes]:
        return (await self._being_written()).intersection(paths) if paths else set()

    async def in_use_below(self, folder: bytes) -> bool:
        return any(path.startswith(folder + b"/") for path in await self._being_written())

    async def _being_written(self) -> set[bytes]:
        """A descriptor's link is writable if the descriptor is."""
        script = r"""printf '%s\0' "$(pwd -P)"; find /proc/[0-9]*/fd -type l -perm -u+w -printf '%l\0'; true"""
        root, *paths = (await self._run(script)).split(b"\0")
        return set(relative(root, paths))

    async def apply(self, steps: Sequence[Step], load: Callable[[str], bytes]) -> dict[bytes, str]:
        failures: dict[bytes, str] = {}
        for batch in _batches(((index, step), step.node.size + 200) for index, step in enumerate(steps)):
            lines = []
            for index, step in batch:
                stop = "exit 0;" if step.verb == "move" else ""
                try:
                    lines.append(
                        f"""e=$({{ {_script(step, load)}; }} 2>&1) || {{ echo {index} "${{e##*: }}"; {stop} }}"""
                    )
                except FamulusError as error:
                    failures[step.path] = str(error)
            for line in (await self._run('eval "$(cat)"', "\n".join(lines).encode())).splitlines():
                number, _, why = line.decode(errors="replace").partition(" ")
                step = steps[int(number)]
                failures.setdefault(step.path, why)
                if step.verb == "move":
                    return failures
        return failures

    async def _run(self, script: str, stdin: bytes = b"", limit: int = 4 * _BATCH) -> bytes:
        command = Command(script, env={"LC_ALL": "C"}, merge_stderr=False)
        done = await run(self._host, command, timeout=_TIMEOUT, stdin=stdin, limit=limit)
        if done.exit_code == 3:  # The tools are missing.
            return b""
        if done.exit_code or done.dropped:
            why = "it took too long" if done.timed_out else done.errors.decode(errors="replace").strip()[-300:]
            raise FamulusError(f"A checkpoint on {self._host.name} failed: {why or 'its output was cut short'}.")
        return done.output

    def _parse(self, output: bytes) -> Tree:
        if not output:
            return Tree(closed={ROOT: "unlisted"})
        clock, _, listing = output.partition(b"\n")
        tree = Tree(_nanoseconds(clock))
        for record in listing.split(b"\0")[:-1]:
            if record.startswith(b"!"):
                tree.closed[record[len(b"! ./") :]] = "unreadable"
                continue
            kind, mode, size, modified, changed, inode, user, group, name = record.split(b" ", 8)
            path = name[2:]
            if kind in _KINDS and not (self._private and self._private.intersection((path, *parents(path)))):
                times = _nanoseconds(modified), _nanoseconds(changed)
                tree.stats[path] = Stat(_KINDS[kind] | int(mode, 8), int(size), *times, int(inode))
                self._owners[path] = Traits(int(user), int(group))
        tree.closed = {path: why for path, why in tree.closed.items() if path in tree.stats}
        return tree


def _script(step: Step, load: Callable[[str], bytes]) -> str:
    path, mode = _quoted(b"./" + step.path), f"{stat.S_IMODE(step.node.mode):05o}"
    draft = _quoted(b"/".join((b".", *step.path.split(b"/")[:-1], b".famulus-restore.tmp")))
    traits = step.node.traits
    # Only root can give a file away. It comes before the mode, of which it clears some bits.
    chown = f"{{ chown -h {traits.user}:{traits.group} %s 2> /dev/null; true; }}" if traits else "true %s"
    match step.verb:
        case "remove":
            return f"rmdir {path}" if step.node.is_dir else f"rm -f {path}"
        case "mkdir":
            return f"mkdir -p {path}"
        case "chmod":
            return f"{chown % path} && chmod {mode} {path}"
        case "move":
            return f"mv -T {_quoted(b'./' + step.source)} {path}"
        case "put" if step.node.is_link:
            return f"ln -sfT -- {_quoted(load(step.node.digest))} {path} && {chown % path}"
        case "put":
            content = base64.b64encode(load(step.node.digest)).decode()
            write = f"rm -f {draft} && printf %s '{content}' | base64 -d > {draft}"
            return f"{write} && {chown % draft} && chmod {mode} {draft} && mv -fT {draft} {path}"


def _quoted(name: bytes) -> str:
    return "$'" + "".join(f"\\x{byte:02x}" for byte in name) + "'"


def _names(paths: Iterable[bytes]) -> bytes:
    return b"".join(b"./" + path + b"\0" for path in paths)


def _nanoseconds(seconds: bytes) -> int:
    whole, _, fraction = seconds.partition(b".")
    return int(whole) * 10**9 + int(fraction[:9].ljust(9, b"0"))


def _batches(items: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """Groups of about `_BATCH` bytes, which bounds the memory that a transfer takes."""
    batch, total = [], 0
    for item, size in items:
        batch.append(item)
        total += size
        if total >= _BATCH:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
