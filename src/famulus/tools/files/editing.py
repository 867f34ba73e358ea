"""Changing files. Every change is worked out in memory before the first is written."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from famulus.core.errors import BadInput, FamulusError, Refused
from famulus.hosts.run import run
from famulus.safety.redaction import contains_mask
from famulus.support import documents, images
from famulus.support.diffs import unified
from famulus.support.text import Decoded, decode, unix_lines
from famulus.tools.files import matching, v4a
from famulus.tools.files.places import Place, size_in_words
from famulus.tools.files.reading import version

MAX_SIZE = 16 * 2**20
_NEVER_TEXT = (".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".epub", ".pdf")
_MASKED = (
    "'[secret hidden: …]' stands for a real secret that you cannot see, and must not be written in its place."
    " Use patch on the other lines, without quoting the hidden part."
)


@dataclass
class Draft:
    path: str
    before: bytes | None
    after: bytes | None
    version: str = ""
    """Of `before`."""
    moved_from: str = ""
    encoding: str = ""
    """The one that the model has named."""


@dataclass
class Edit:
    """One call's changes. Each method returns what to tell the model once `commit` has succeeded."""

    place: Place
    encoding_of: Callable[[str], Awaitable[str]]
    drafts: dict[str, Draft] = field(default_factory=dict)

    async def write(self, path: str, content: str, *, append: bool, seen: str) -> str:
        """`seen` is the version of the file that this session last read or wrote."""
        _refuse_mask(content)
        draft, name = await self._draft(path), self.place.short(path)
        old = self._text(draft)
        if not old.text and path.lower().endswith(_NEVER_TEXT) and not content.startswith("%PDF-"):
            raise Refused(f"Plain text in {name} would not open. Make it with a command, or write a .md or .csv file.")
        if draft.before and not append and seen != draft.version:
            raise Refused(
                f"{name} {'has changed since you read it' if seen else 'exists, and you have not read it'}."
                " Read it before you replace it, or use append=true or patch."
            )
        end, note = matching.line_end(old.text), ""
        if end != "\n":
            content = content.replace("\r\n", "\n").replace("\n", end)
        if append:
            if old.text[-1:] not in "\r\n" and content.endswith(end) and not content.startswith(end):
                content, note = end + content, " They start on a new line."
            draft.after = self._encoded(draft, old, old.exact + content)
        else:
            try:
                draft.after = old.encode(content.removeprefix("\ufeff") if old.bom else content)
            except UnicodeEncodeError:
                draft.after, note = content.encode(), f" It is now UTF-8, since {old.encoding} cannot hold that text."
        size = size_in_words(len(draft.after) - (len(draft.before or b"") if append else 0))
        return f"{'Appended' if append else 'Wrote'} {size} to {name}.{note}{_guess(old, draft) if append else ''}"

    async def replace(self, path: str, old: str, new: str, *, everywhere: bool) -> str:
        _refuse_mask(old + new)
        if not old:
            raise BadInput("old_string is empty. Quote the text to replace, or use write_file to create or append.")
        if unix_lines(old) == unix_lines(new):
            raise BadInput("old_string and new_string are the same, so nothing would change.")
        await self.place.existing(path)
        decoded = self._text(draft := await self._draft(path))
        text, lines = await asyncio.to_thread(matching.replace, decoded.exact, old, new, everywhere=everywhere)
        draft.after = self._encoded(draft, decoded, text)
        where = f"at line {lines[0]}" if len(lines) == 1 else f"in {matching.places(lines)}"
        return f"Patched {self.place.short(path)} {where}.{_guess(decoded, draft)}"

    async def patch(self, patch: str, resolve: Callable[[str], Awaitable[str]]) -> str:
        _refuse_mask(patch)
        done = []
        for operation in v4a.parse(patch):
            try:
                path, target = await resolve(operation.path), await resolve(operation.move_to or operation.path)
                done.append(await self._operate(operation, path, target))
            except FamulusError as error:
                raise BadInput(f"No file was changed. In {operation.path}: {error}") from error
        return "\n".join(done)

    async def commit(self) -> str:
        """Returns a diff. If one write fails, those before it are taken back."""
        # Removals go last, so that a moved file is never in neither place.
        drafts = sorted((each for each in self.drafts.values() if each.after != each.before), key=_is_removal)
        for count, draft in enumerate(drafts):
            try:
                await self._put(draft.path, draft.after, like=draft.moved_from)
            except FamulusError:
                for written in reversed(drafts[:count]):
                    await self._put(written.path, written.before)
                raise
        return await asyncio.to_thread(lambda: "".join(map(self._diff, drafts)))

    async def version_after(self, draft: Draft) -> str:
        info = await self.place.stat(draft.path)
        return version(info, draft.after) if info and draft.after is not None else ""

    async def _operate(self, operation: v4a.Operation, path: str, new_path: str) -> str:
        draft, name = await self._draft(path), self.place.short(path)
        if operation.verb == "add":
            if draft.after:
                raise BadInput("It exists already. Use '*** Update File:'.")
            draft.after = "".join(f"{line}\n" for hunk in operation.hunks for line in hunk.new).encode()
            return f"Added {name}."
        if draft.after is None:
            await self.place.existing(path)
            raise BadInput("An earlier part of the patch removes it.")
        if operation.verb == "delete":
            draft.after = None
            return f"Deleted {name}."
        note = ""
        if operation.hunks:
            decoded = self._text(draft)
            text = await asyncio.to_thread(v4a.apply, decoded.exact, operation.hunks)
            draft.after, note = self._encoded(draft, decoded, text), _guess(decoded, draft)
        if (target := await self._draft(new_path)) is draft:
            return f"Updated {name}.{note}"
        if target.after is not None:
            raise BadInput(f"{operation.move_to} exists already. Delete it first, or choose another name.")
        target.after, target.moved_from, draft.after = draft.after, path, None
        return f"Moved {name} to {self.place.short(target.path)}.{note}"

    async def _draft(self, path: str) -> Draft:
        if path in self.drafts:
            return self.drafts[path]
        draft, name = Draft(path, None, None), self.place.short(path)
        if info := await self.place.stat(path):
            if info.is_dir:
                raise BadInput(f"{name} is a folder. Name a file in it.")
            if info.size > MAX_SIZE:
                raise BadInput(f"{name} is {size_in_words(info.size)}, too large to edit here. Use a command.")
            with self.place.explained(path, "read"):
                data = await self.place.host.read(path, limit=2 * MAX_SIZE)
            draft = Draft(path, data, data, version(info, data), encoding=await self.encoding_of(path))
        return self.drafts.setdefault(path, draft)

    def _text(self, draft: Draft) -> Decoded:
        data, name = draft.after or b"", self.place.short(draft.path)
        is_rich = images.media_type(data) or documents.is_pdf(data) or data.startswith((b"PK\3\4", documents.OLE))
        if is_rich or (decoded := decode(data, draft.encoding)) is None:
            raise Refused(
                f"{name} is not text, and writing text into it would ruin it. Change it with a command,"
                " or write to another name."
            )
        return decoded

    def _encoded(self, draft: Draft, decoded: Decoded, text: str) -> bytes:
        try:
            return decoded.encode(text)
        except UnicodeEncodeError as error:
            raise BadInput(
                f"{self.place.short(draft.path)} is in {decoded.encoding}, which has no {error.object[error.start]!r}."
                " Do without that character, or convert the file to UTF-8 with iconv first."
            ) from None

    async def _put(self, path: str, data: bytes | None, *, like: str = "") -> None:
        host = self.place.host
        with self.place.explained(path, "written"):
            if data is None:
                await host.remove(path)
                return
            if like:  # Copying is the portable way to pass a mode on.
                await host.write(path, b"")
                await run(host, shlex.join(["cp", "-p", like, path]), timeout=30)
            await host.write(path, data)

    def _diff(self, draft: Draft) -> str:
        old, new = (
            None if data is None else decode(data, draft.encoding) or Decoded("(binary)\n")
            for data in (draft.before, draft.after)
        )
        return unified(self.place.short(draft.path).lstrip("/"), old.text if old else None, new.text if new else None)


def _guess(decoded: Decoded, draft: Draft) -> str:
    return f" It is in {decoded.encoding}, a guess." if decoded.guessed and not draft.encoding else ""


def _is_removal(draft: Draft) -> bool:
    return draft.after is None


def _refuse_mask(text: str) -> None:
    if contains_mask(text):
        raise Refused(_MASKED)
