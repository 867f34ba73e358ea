"""A project's own instructions: the workspace's in the prompt, and a subfolder's when the agent first gets there."""

import asyncio
import os
import posixpath
from collections.abc import Sequence

from msgspec import Struct

from famulus.core.errors import BadInput, FamulusError
from famulus.core.host import Host
from famulus.engine.clipping import head_and_tail
from famulus.engine.engine import Session
from famulus.engine.hooks import AfterTool
from famulus.engine.registry import Registry, Section
from famulus.engine.state import StateKey
from famulus.features.instructions.held import trusted_text
from famulus.support.text import decode, unix_lines

_RULES = ".cursor/rules"
_FAMILIES = (
    ("FAMULUS.md",),
    (".hermes.md", "HERMES.md"),
    ("AGENTS.override.md", "AGENTS.md"),
    ("CLAUDE.md",),
    (".cursorrules", _RULES),
)
"""Only the first family that has a file is used. In a folder its first name wins, but Cursor's two add up."""
_MAX_FILE = 256 * 2**10
_MAX_RULES = 30


class Visited(Struct):
    folders: set[str] = set()
    summary: int = 0
    """What was shown before the conversation's latest summary is gone, and must be shown again."""


_VISITED = StateKey("visited", Visited)


def register(registry: Registry) -> None:
    registry.add(Section("project", 50, _section))
    registry.on(AfterTool, _subfolders)


async def _section(session: Session) -> str:
    if session.config.safe_mode:
        return ""
    host = await session.host()
    lineage = _lineage(host.workspace) if session.config.is_owners else [host.workspace]
    gits = [posixpath.join(folder, ".git") for folder in lineage]
    git_root = max(map(gits.index, await _existing(host, gits)), default=-1)
    paths = await _find(host, lineage[git_root:])
    text = await _render(session, paths, await _budget(session)) if paths else ""
    return text and f"# Project instructions\nFollow them. Those of a deeper folder win.\n\n{text}"


async def _subfolders(hook: AfterTool) -> None:
    action, ctx = hook.action, hook.action.context
    if ctx.session.config.safe_mode or (action.tool.toolset != "file" and not action.tool.touches):
        return
    if all(call.id != ctx.call_id for call in ctx.transcript.unanswered_calls()):
        return  # A script made the call, so the model would not see the note.
    host = await ctx.host()
    named = [value for name in ("path", "workdir") if isinstance(value := action.arguments.get(name), str)]
    paths = [ctx.session.cwd, *(action.touches or ()), *[await ctx.resolve(path) for path in named]]
    inside = host.workspace.rstrip("/") + "/"
    folders = {folder for path in paths if path.startswith(inside) for folder in _lineage(path)}
    # A dependency's instructions are for its own developers.
    folders = {each for each in folders if each.startswith(inside) and "/node_modules" not in each[len(inside) - 1 :]}
    if not folders:
        return
    state, summary = _VISITED.of(ctx.session), ctx.transcript.summary.keep_from if ctx.transcript.summary else 0
    known = await state.get()
    folders -= known.folders if known and known.summary == summary else set()
    folders = {folder for folder in folders if await _exists(host, folder, as_folder=True)}

    def claim(visited: Visited | None) -> Visited:
        """In one step, since reads run in parallel."""
        visited = visited if visited and visited.summary == summary else Visited(summary=summary)
        folders.difference_update(visited.folders)
        visited.folders |= folders
        return visited

    if folders:
        await state.update(claim)
    found = [path for folder in sorted(folders) for path in await _find(host, [folder])]
    if found and (text := await _render(ctx.session, found, await _budget(ctx.session) // 2)):
        hook.notes.append(f"Project instructions for this part of the workspace:\n{text}")


async def _budget(session: Session) -> int:
    """Bytes: about a sixteenth of the model's window."""
    return min(max(await session.window() // 4, 1500), 40_000)


async def _find(host: Host, folders: Sequence[str]) -> list[str]:
    candidates = [posixpath.join(folder, name) for folder in folders for family in _FAMILIES for name in family]
    present = await _existing(host, candidates)
    for family in _FAMILIES:
        paths = []
        for folder in folders:
            here = [path for name in family if (path := posixpath.join(folder, name)) in present]
            for path in here if _RULES in family else here[:1]:
                paths += await _rules(host, path) if path.endswith(_RULES) else [path]
        if paths:
            return paths
    return []


async def _rules(host: Host, folder: str) -> list[str]:
    from famulus.core.host import Command
    from famulus.hosts.run import run

    listing = await run(host, Command("find . -name '*.mdc' ! -type d", folder, merge_stderr=False), timeout=10)
    return [folder + name[1:] for name in sorted(listing.text.splitlines())[:_MAX_RULES]]


async def _render(session: Session, paths: list[str], budget: int) -> str:
    host, texts = await session.host(), {}
    for path in paths:
        name = posixpath.relpath(path, host.workspace)
        try:
            texts[name] = await trusted_text(session, path, await _load(host, path))
        except (OSError, FamulusError) as error:
            session.warn(f"{path} was left out of the prompt: {getattr(error, 'strerror', None) or error}")
            texts[name] = "(Left out as unsafe or unreadable. The user has been told; do not follow it.)"
    # Short files go in whole, and leave what they do not need to the longer ones.
    for count, name in enumerate(sorted(texts, key=lambda name: len(texts[name].encode()))):
        share = budget // (len(texts) - count)
        budget -= min(size := len(texts[name].encode()), share)
        if size > share:
            head, tail = head_and_tail(texts[name], max(share, 100))
            texts[name] = f"{head}\n[Cut to fit. read_file {name} has the rest.]\n{tail}"
    return "\n\n".join(f"## {name}\n{text}" for name, text in texts.items() if text)


async def _load(host: Host, path: str) -> str:
    from famulus.safety.injection import scan

    if (decoded := decode(await host.read(path, limit=_MAX_FILE))) is None:
        raise BadInput("it is not text. Save it as UTF-8.")
    text = unix_lines(decoded.text)
    if findings := await asyncio.to_thread(scan, text):
        raise BadInput(f"it {', and '.join(findings)}. If the file is yours, reword that.")
    return text.strip()


async def _existing(host: Host, paths: Sequence[str]) -> set[str]:
    if host.name == "local":  # most are missing, which can be seen without working out the sandbox's rules
        paths = [path for path in paths if os.path.lexists(path)]
    exists = await asyncio.gather(*(_exists(host, path, as_folder=_is_folder(path)) for path in paths))
    return {path for path, found in zip(paths, exists, strict=True) if found}


def _is_folder(path: str) -> bool | None:
    """Whether it has to be one. A `.git` is a file in a worktree."""
    return None if path.endswith("/.git") else path.endswith(_RULES)


async def _exists(host: Host, path: str, *, as_folder: bool | None = None) -> bool:
    """An empty file does not count, so that it cannot hide the next family's."""
    try:
        info = await host.stat(path)
    except (OSError, FamulusError):
        return False
    return info is not None and as_folder in (None, info.is_dir) and (info.is_dir or info.size > 0)


def _lineage(path: str) -> list[str]:
    """From the root down to the path itself."""
    parts = path.rstrip("/").split("/")
    return ["/".join(parts[:depth]) or "/" for depth in range(1, len(parts) + 1)]
