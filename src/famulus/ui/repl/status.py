"""Where a conversation stands: the opening lines, the recap and the status line."""

import time
from collections.abc import Sequence
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from famulus.core.entries import Entry
from famulus.core.errors import FamulusError
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.version import __version__
from famulus.engine.budget import dollars
from famulus.engine.engine import Session
from famulus.journal.ledger import Scope
from famulus.models.catalog import Catalog
from famulus.support.text import one_line
from famulus.ui.repl import blocks
from famulus.ui.repl.markdown import Prose

_RECAP_MESSAGES, _LAST_ANSWER_CHARACTERS, _OLDER_ANSWER_CHARACTERS = 6, 3000, 240
_REMINDER_SECONDS = 24 * 3600


def short_path(path: str) -> str:
    if not Path(path).is_relative_to(Path.home()):
        return path
    return str("~" / Path(path).relative_to(Path.home()))


def title(session: Session) -> Text:
    where = short_path(session.info.options.workspace)
    return Text.assemble(("Famulus", "bold"), blocks.plain(f" {__version__} in {where} · /help · /keys", "dim"))


async def protection(session: Session) -> RenderableType:
    try:
        host = await session.host()
    except FamulusError as error:
        return blocks.plain(f"Commands cannot run: {error}", "red")
    guard = host.protection
    if guard.disposable:
        first = blocks.plain(f"Sandbox: {guard.name}. Commands reach none of your files.", "dim")
    elif guard.confined:
        places = ", ".join(("the workspace", *session.engine.config.settings.terminal.writable))
        first = blocks.plain(f"Sandbox: {guard.name}. Commands can change only {places} and what you grant.", "dim")
    else:
        first = blocks.plain(f"No sandbox: commands run with your full rights ({host.name}).", "yellow")
    lines = [first, *(blocks.plain(f"  - {gap}", "yellow") for gap in guard.gaps)]
    if (guard.confined or guard.disposable) and guard.network == "open":
        lines.append(blocks.plain("  - The network is open to commands.", "yellow"))
    if session.info.options.yolo or session.engine.config.settings.approvals.mode == "off":
        lines.append(blocks.plain("Approvals are off: risky commands run without a question.", "red"))
    return Group(*lines)


async def advice(session: Session) -> str:
    """On how the model's server is set up, and on work that a crash left in another conversation."""
    models, info = session.engine.models, session.info
    lines = [await models.advice(session.model.id) if isinstance(models, Catalog) else ""]
    cut_off = await session.engine.journal.sessions.interrupted(info.person, "cli", time.time() - _REMINDER_SECONDS)
    if other := next((id for id in cut_off if id != session.id), None):
        lines.append(f"A turn in another conversation was interrupted. /resume {other} goes on with it.")
    return "\n".join(filter(None, lines))


def recap(history: Sequence[Entry]) -> list[RenderableType]:
    """The last few exchanges."""
    bodies = (entry.body for entry in history)
    said = [
        body
        for body in bodies
        if isinstance(body, UserMessage) or (isinstance(body, AssistantMessage) and body.text and not body.calls)
    ]
    parts: list[RenderableType] = []
    if earlier := len(said[:-_RECAP_MESSAGES]):
        parts.append(Text(f"{earlier:,} earlier messages: /history", "dim"))
    for message in said[-_RECAP_MESSAGES:]:
        if isinstance(message, UserMessage):
            parts.append(blocks.said(message))
        else:
            room = _LAST_ANSWER_CHARACTERS if message is said[-1] else _OLDER_ANSWER_CHARACTERS
            parts.append(Prose(message.text if len(message.text) <= room else f"{message.text[:room].rstrip()} …"))
    return parts


async def status_parts(session: Session) -> list[str]:
    """Most important first, since a narrow window drops the last ones."""
    parts = ["YOLO"] if session.info.options.yolo else []
    try:
        used, window = (await session.transcript()).tokens(), await session.window()
        parts += [session.model.id.partition(":")[2], f"{_tokens(used)}/{_tokens(window)} ({used / window:.0%})"]
    except FamulusError:
        parts.append("no model: see /model")
    total = await session.engine.journal.ledger.total(Scope(root=session.id))
    if total.unpriced_tokens:
        parts.append(f"{dollars(total.cost)}+" if total.cost else "price unknown")
    else:
        parts.append(dollars(total.cost))
    if title := one_line(session.info.title, 40):
        parts.append(title)
    return parts


def _tokens(count: int) -> str:
    size, unit = (count / 1e6, "M") if count >= 1e6 else (count / 1e3, "k") if count >= 1e3 else (count, "")
    return f"{size:.{1 if size < 10 else 0}f}".removesuffix(".0") + unit
