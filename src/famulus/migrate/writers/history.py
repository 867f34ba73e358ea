"""Conversations, a batch of messages at a time."""

import base64
import mimetypes
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from famulus.chat.session_keys import Routes, SessionKey, session_key_for
from famulus.core.config import Config
from famulus.core.entries import Summarised
from famulus.core.messages import AssistantMessage, Attachment, UserMessage
from famulus.core.people import OWNER
from famulus.core.sessions import SessionInfo
from famulus.engine.engine import Engine
from famulus.journal.database import Tx
from famulus.journal.search_index import SearchIndex
from famulus.journal.transfer import Imported, give_sessions, hide_from_search, import_messages, seq_of
from famulus.migrate.model import Conversation, Spoken, Summary
from famulus.migrate.writers.move import Move, digest
from famulus.migrate.writers.people import Owners
from famulus.support.files import write_atomically
from famulus.support.text import counted, one_line


async def carry(
    move: Move,
    config: Config,
    conversations: Sequence[Conversation],
    owners: Owners,
    progress: Callable[[int, int], None],
) -> None:
    new = [each for each in conversations if not move.receipts.get("conversation", each.info.id, each.version)]
    if len(new) < len(conversations):
        move.report.add("present", "history", f"{len(conversations) - len(new):,} conversations")
    if new and move.engine:
        await _Import(move, move.engine, config, owners).run(new, progress)
    elif new:
        move.report.add("moved", "history", _counted(len(new), sum(each.size for each in new)))
    if move.engine:  # an earlier run may not have known who the owner is
        own = [
            (each.info.id, f"{each.chat.platform}:{each.user}")
            for each in conversations
            if each.chat and each.user in owners.get(each.chat.platform, ())
        ]
        await give_sessions(move.engine.journal.db, OWNER.id, own)


class _Import:
    def __init__(self, move: Move, engine: Engine, config: Config, owners: Owners) -> None:
        self._move, self._engine, self._config, self._owners = move, engine, config, owners
        self._summaries: list[tuple[SessionInfo, Summary]] = []
        self._repeated: list[tuple[str, str]] = []
        self._whole: list[Conversation] = []

    async def run(self, conversations: Sequence[Conversation], progress: Callable[[int, int], None]) -> None:
        db = self._engine.journal.db
        added = await import_messages(db, self._messages(conversations, progress))
        await import_messages(db, await db.read(self._summary_entries))
        await hide_from_search(db, self._repeated)
        await SearchIndex(db).catch_up()
        await self._continue_chats()
        for conversation in self._whole:
            self._move.receipts.put("conversation", conversation.info.id, conversation.version)
        if added:
            self._move.report.add("moved", "history", _counted(len(added), added.total()))

    def _messages(
        self, conversations: Sequence[Conversation], progress: Callable[[int, int], None]
    ) -> Iterator[Imported]:
        done, total = 0, sum(each.size for each in conversations)
        for conversation in conversations:
            session_key, info = self._seat(conversation), conversation.info
            if session_key:
                info = replace(info, person=session_key.person, options=replace(info.options, group=session_key.group))
            with self._move.report.attempt("history", info.id):
                for number, item in enumerate(conversation.read(), 1):
                    if isinstance(item, Summary):
                        self._summaries.append((info, item))
                        continue
                    if number == 1 and not info.title and isinstance(item.body, UserMessage) and not item.body.notice:
                        info = replace(info, title=one_line(self._engine.redactor.redact(item.body.text), 60))
                    if item.repeated:
                        self._repeated.append((info.id, str(item.id)))
                    if number % 1000 == 0:
                        progress(done + min(number, conversation.size), total)
                    yield self._imported(info, item)
                self._whole.append(conversation)
            progress(done := done + conversation.size, total)

    def _imported(self, info: SessionInfo, item: Spoken) -> Imported:
        body = item.body
        if item.images and not isinstance(body, AssistantMessage):
            body = replace(body, attachments=tuple(filter(None, map(self._saved, item.images))))
        return Imported(info, item.id, item.at, body)

    def _saved(self, image: str) -> Attachment | None:
        if match := re.fullmatch(r"data:(image/[\w.+-]+);base64,(.*)", image, re.DOTALL):
            with suppress(ValueError):
                data = base64.b64decode(match[2])
                path = self._move.home.files / "imported" / f"{digest(data)}{mimetypes.guess_extension(match[1]) or ''}"
                if not path.exists():
                    write_atomically(path, data)
                return Attachment(str(path), match[1])
        return None

    def _summary_entries(self, tx: Tx) -> list[Imported]:
        """A resumed conversation then starts from the summary, as it would have there."""
        return [
            Imported(info, summary.id, summary.at, Summarised(summary.text, last + 1, last + 1))
            for info, summary in self._summaries
            if (last := seq_of(tx, info.id, summary.replaces_through))
        ]

    async def _continue_chats(self) -> None:
        routes = Routes(self._engine)
        taken = await routes.chats()
        for conversation in self._whole:
            if (
                conversation.is_current
                and str(conversation.chat) not in taken
                and (session_key := self._seat(conversation))
            ):
                with self._move.report.attempt("history", conversation.info.id):
                    await routes.point(session_key, await self._engine.session(conversation.info.id))

    def _seat(self, conversation: Conversation) -> SessionKey | None:
        if not (chat := conversation.chat):
            return None
        principal = self._owners.principal(chat.platform, conversation.user)
        return session_key_for(self._config, chat, principal, direct=not conversation.info.shared)


def _counted(conversations: int, messages: int) -> str:
    return f"{messages:,} messages in {counted(conversations, 'conversation')}"
