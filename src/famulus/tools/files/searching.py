"""Searching with the host's own programs: ripgrep where there is one, otherwise grep, and find for names."""

import os
import posixpath
import re
import shlex
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import accumulate

from famulus.core.errors import BadInput
from famulus.core.host import Command
from famulus.hosts.run import Finished, run
from famulus.support import documents
from famulus.tools.files.places import Place

MATCHES = 50
NOTHING = "No matches."
_TIMEOUT = 30
_IGNORED_TIMEOUT = 3
_WIDTH = 500
_AROUND = 100
_LONG_LINES = 5
_MAX_ROWS = 20_000
SKIPPED = (".git", "node_modules", "__pycache__", ".venv")
_ROW = re.compile(rb"(\d+)([:-])(\d+)[:-](.*)", re.DOTALL)
# GNU grep reads Perl's syntax, which is nearest to ripgrep's. Other greps have only POSIX's.
_GREP = 'grep "$(echo | grep -qP "" 2>/dev/null && echo -P || echo -E)"'


@dataclass(frozen=True)
class Search:
    place: Place
    pattern: str
    path: str
    glob: str
    mode: str
    context: int
    offset: int
    limit: int
    size: int
    """The most bytes to return."""
    counted: bool = False
    """Say how many there are, for a model that cannot count them."""
    literal: bool = False
    ignored_too: bool = False
    any_case: bool = False
    converted: Mapping[str, str] = field(default_factory=dict)
    """The text of the files that the host's programs cannot read, by name."""

    async def names(self) -> str:
        if not (await self.place.existing(self.path)).is_dir:
            raise BadInput(f"{self.place.short(self.path)} is a file. Give a folder as path, or use target=content.")
        globs = _expanded(self.pattern if set(self.pattern) & set("*?[{/") else f"*{self.pattern}*")
        skipped = " -o ".join(f"-name {name}" for name in SKIPPED)
        wanted = " -o ".join(f"-iname {shlex.quote(glob.rpartition('/')[2] or '*')}" for glob in globs)
        script = rf"find . -mindepth 1 \( {skipped} \) -prune -o \( {wanted} \) -print 2>/dev/null"
        done = await self._run(f"{script} | head -n {_MAX_ROWS}", self.path)
        found = sorted(name[2:] for name in done.text.split("\n")[:-1])
        kept = [name for name in found if _fits(name, globs) and _fits(name, _expanded(self.glob))]
        rows = [self._name(self.path, name) for name in kept[self.offset : self.offset + self.limit]]
        return self._page(rows, len(kept), done, capped=len(found) == _MAX_ROWS)

    async def contents(self) -> str:
        is_dir = (await self.place.existing(self.path)).is_dir
        folder, target = (self.path, ".") if is_dir else (posixpath.dirname(self.path), self.path)
        # Names end in NUL, which not every cut can take. Files with a count of 0 are dropped.
        tidy = rf"tr '\0' '\1' | tr -d '\r' | grep -av $'\1''0$' | cut -b 1-{_WIDTH + 1500} | head -n {_MAX_ROWS}"
        done = await self._run(f"{self._searcher(target)} | (export LC_ALL=C; {tidy}); exit ${{PIPESTATUS[0]}}", folder)
        if not done.output and done.exit_code == 2 and not self.literal and await self._is_bad_pattern():
            return (
                "That is not a valid regex, so it was taken literally.\n" + await replace(self, literal=True).contents()
            )
        lines = done.output.split(b"\n")[:-1]
        capped = len(lines) == _MAX_ROWS
        records = [
            (os.fsdecode(name).removeprefix("./"), rest) for name, _, rest in (x.partition(b"\1") for x in lines)
        ]
        as_stored = [(name, rest) for name, rest in records if rest and self.wants(name)]
        records = [(name, rest) for name, rest in as_stored if name not in self.converted]
        if not records and not done.timed_out and is_dir and not self.ignored_too:
            return await replace(self, ignored_too=True).contents()
        settled = self.ignored_too or capped or done.timed_out or not is_dir
        notes = [] if settled else await self._ignored({name for name, _ in records})
        if done.exit_code == 2 and done.errors:
            notes.append(f"[Not everything was searched: {done.errors[-400:].decode(errors='replace').strip()}]")
        records += await self._in_converted()
        # The encoding of a converted text is a guess, which may have garbled what is there to be found.
        missed = self.converted.keys() - {name for name, _ in records}
        records += [(name, rest) for name, rest in as_stored if name in missed and not documents.has_suffix(name)]
        if not records and not done.timed_out and not self.any_case:
            found = await replace(self, any_case=True).contents()
            return found if found.startswith(NOTHING) else f"Only in another case:\n{found}"
        return "\n".join([await self._results(folder, records, done, capped=capped), *notes])

    def wants(self, name: str) -> bool:
        return _fits(name, _expanded(self.glob))

    async def _ignored(self, shown: set[str]) -> list[str]:
        """Matches in what git ignores are mostly copies and clutter, so those files are only named."""
        listing = replace(self, ignored_too=True)._searcher(".", only_names=True)
        script = f"command -v rg >/dev/null && {listing} | head -c 1000000"
        done = await run(self.place.host, Command(script, self.path, merge_stderr=False), timeout=_IGNORED_TIMEOUT)
        if done.timed_out:
            return ["[Files that git ignores were not all searched.]"]
        names = (os.fsdecode(name).removeprefix("./") for name in done.output.split(b"\0")[:-1])
        others = [name for name in names if name not in shown and name not in self.converted and self.wants(name)]
        listed = some([self._name(self.path, name) for name in others])
        return [f"[More matches are in files that git ignores: {listed}. Give one as path.]"] if others else []

    async def _in_converted(self) -> list[tuple[str, bytes]]:
        """Rows like the searcher's own. The same program matches them, so that a pattern has one meaning."""
        if not self.converted:
            return []
        names, texts = list(self.converted), list(self.converted.values())
        ends = list(accumulate(text.count("\n") + 1 for text in texts))
        options = f"-an -C{self.context if self.mode == 'content' else 0}{' -i' if self.any_case else ''}"
        command = Command(
            f"{self._either(f'--no-config {options}', options)} | head -n {_MAX_ROWS}", merge_stderr=False
        )
        joined = "\n".join([*texts, ""]).encode()
        done = await run(self.place.host, command, timeout=_TIMEOUT, stdin=joined, limit=2 * len(joined) + 2**20)
        records, counts = [], Counter[str]()
        for number, mark, line in re.findall(r"^(\d+)([:-])(.*)", done.text, re.MULTILINE):
            index = bisect_left(ends, int(number))
            counts[names[index]] += mark == ":"
            own_number = int(number) - (ends[index - 1] if index else 0)
            records.append((names[index], f"{own_number}{mark}0{mark}{line}".encode()))
        return records if self.mode == "content" else [(name, b"%d" % count) for name, count in counts.items()]

    async def _results(self, folder: str, records: list[tuple[str, bytes]], done: Finished, *, capped: bool) -> str:
        if self.mode != "content":
            rows = [
                self._name(folder, name) + (f":{n.decode()}" if self.mode == "count" else "") for name, n in records
            ]
            return self._page(sorted(rows)[self.offset : self.offset + self.limit], len(rows), done, capped=capped)
        parsed = [(name, row) for name, rest in records if (row := _ROW.match(rest))]
        parsed.sort(key=lambda each: each[0])
        hits = [index for index, (_, row) in enumerate(parsed) if row[2] == b":"]
        return self._page(await self._excerpts(folder, parsed, hits), len(hits), done, capped=capped)

    async def _excerpts(self, folder: str, parsed: list[tuple[str, re.Match[bytes]]], hits: list[int]) -> list[str]:
        """One text for each match on this page, with its context."""
        excerpts, shown, long_lines = [], set(), 0
        page = hits[self.offset : self.offset + self.limit]
        for hit in page:
            name, number, lines = parsed[hit][0], int(parsed[hit][1][1]), []
            for index in range(max(hit - self.context, 0), min(hit + self.context + 1, len(parsed))):
                other, row = parsed[index]
                if index > hit and row[2] == b":":
                    break
                if index in shown or other != name or abs(int(row[1]) - number) > self.context:
                    continue
                shown.add(index)
                start = f"{self._name(folder, name)}{row[2].decode()}{row[1].decode()}{row[2].decode()}"
                text = row[4].decode(errors="replace")
                text = text if len(row[4]) <= _WIDTH else row[4][:_WIDTH].decode(errors="ignore") + "…"
                if len(row[4]) > _WIDTH and index == hit and (long_lines := long_lines + 1) <= _LONG_LINES:
                    text = await self._within(folder, name, row) or text
                lines.append(start + text)
            excerpts.append("\n".join(lines))
        return excerpts

    async def _within(self, folder: str, name: str, row: re.Match[bytes]) -> str:
        """The matches inside a long line, each with its column for `read_file`."""
        path, start, data = posixpath.join(folder, name), int(row[3]), row[4] if name in self.converted else b""
        options = "-aobi" if self.any_case else "-aob"
        line = "cat" if data else f"tail -c +{start + 1} {shlex.quote(path)} | head -n 1"
        script = f"{line} | {self._either(f'--no-config {options}', options)} | cut -d: -f1 | head -n 1000"
        done = await run(self.place.host, Command(script, merge_stderr=False), timeout=_TIMEOUT, stdin=data)
        offsets: list[int] = []
        for offset in (int(word) for word in done.output.split() if word.isdigit()):
            if not offsets or offset >= offsets[-1] + _AROUND:
                offsets.append(offset)
        shown = [offset for offset in offsets[:10] if offset < 32 * 2**20]
        if not shown:
            return ""
        with self.place.explained(path, "read"):
            data = data or await self.place.host.read(path, start=start, limit=shown[-1] + 2 * _AROUND)
        text = "(a long line)"
        for offset in shown:
            before = data[: max(offset - _AROUND, 0)]
            excerpt = data[len(before) : offset + 2 * _AROUND].partition(b"\n")[0].decode(errors="ignore")
            text += f"\n  column {len(before.decode(errors='replace')) + 1}: {excerpt}"
        return text + ("\n  (more matches further on: narrow the pattern)" if len(offsets) > len(shown) else "")

    def _searcher(self, target: str, *, only_names: bool = False) -> str:
        both = [
            "-H",
            "--null",
            *(["-i"] if self.any_case else []),
            *(["-l"] if only_names else ["-nb", f"-C{self.context}"] if self.mode == "content" else ["-c"]),
        ]
        rg = ["--no-config", "--no-heading", "--color=never", "--hidden", "--sort=path", "--crlf", *both]
        grep = ["-r", "-D", "skip", *both]
        if target == ".":
            globs = _expanded(self.glob)
            rg += [f"--iglob={glob}" for glob in globs] + [f"--glob=!{name}/" for name in SKIPPED]
            rg += ["--no-ignore"] if self.ignored_too else []
            grep += ["-I", *(f"--exclude-dir={name}" for name in SKIPPED)]
            grep += [f"--include={glob.rpartition('/')[2]}" for glob in globs if not glob.startswith("!")]
        else:
            rg, grep = [*rg, "-a"], [*grep, "-a"]
        return self._either(shlex.join(rg), shlex.join(grep), shlex.quote(target))

    def _either(self, rg: str, grep: str, target: str = "-") -> str:
        rest = f"-e {shlex.quote(self.pattern)} -- {target}"
        rg, grep = (f"rg -F {rg}", f"grep -F {grep}") if self.literal else (f"rg --engine=auto {rg}", f"{_GREP} {grep}")
        return f"if command -v rg >/dev/null; then {rg} {rest}; else {grep} {rest}; fi"

    async def _is_bad_pattern(self) -> bool:
        return (await self._run(f"echo | {self._either('--no-config', '')}")).exit_code == 2

    async def _run(self, script: str, folder: str = "") -> Finished:
        return await run(self.place.host, Command(script, folder, merge_stderr=False), timeout=_TIMEOUT)

    def _name(self, folder: str, name: str) -> str:
        return os.fsencode(self.place.short(posixpath.join(folder, name))).decode(errors="replace")

    def _page(self, rows: list[str], total: int, done: Finished, *, capped: bool) -> str:
        kept: list[str] = []
        room = self.size
        for row in rows:
            room -= len(row.encode()) + 1
            if kept and room < 0:
                break
            kept.append(row)
        following = self.offset + len(kept)
        if following < total:
            count = f"{total:,}+" if capped else f"{total:,}"
            kept.append(f"[{self.offset + 1}-{following} of {count}. Go on with offset={following}]")
        elif done.timed_out or capped or done.dropped:
            kept.append("[The search stopped early, so there may be more. Narrow path, file_glob or the pattern.]")
        elif not kept:
            return f"There are only {total:,} results. Use a smaller offset." if total else NOTHING
        elif self.counted and total > 1:
            kept.append(f"[{total} matches]")
        return "\n".join(kept)


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _expanded(glob: str) -> list[str]:
    """`*.{ts,tsx}` as two globs, since find and grep know no braces."""
    globs = [glob.removeprefix("./")] if glob else []
    while globs and len(globs) <= 64 and (group := re.search(r"\{([^{}]*)\}", globs[0])):
        globs = [each.replace(group[0], option, 1) for each in globs for option in group[1].split(",")]
    return globs


def _fits(path: str, globs: list[str]) -> bool:
    """A glob with no slash is for the name alone, `**/` may stand for nothing, and a leading ! negates."""
    for glob in (each.lower() for each in globs):
        subject = path.lower() if "/" in glob else path.lower().rpartition("/")[2]
        plain = glob.removeprefix("!")
        if (fnmatchcase(subject, plain) or fnmatchcase(subject, plain.replace("**/", ""))) == (plain == glob):
            return True
    return not globs
