"""Keeping the search index. It follows the entries from a watermark, so a commit never waits for it."""

from collections.abc import Sequence

from famulus.core.entries import Rewound
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.journal import entries
from famulus.journal.database import Database, Tx
from famulus.journal.search_words import phrase, prepare

BATCH = 2000
"""Entries to a transaction: small enough that a turn's commit hardly waits behind it."""
_BEHIND = "SELECT 1 FROM entries WHERE seq > (SELECT seq FROM search_progress) LIMIT 1"


class SearchIndex:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def catch_up(self) -> None:
        while await self._db.read(lambda tx: tx.value(_BEHIND)):
            await self._db.write(_advance)

    async def take_in_others(self, session: str) -> None:
        """One batch at most, and only if another session is behind."""
        sql = "SELECT 1 FROM entries WHERE seq > (SELECT seq FROM search_progress) AND session <> ? LIMIT 1"
        if await self._db.read_inline(lambda tx: tx.value(sql, session)):
            await self._db.write(_advance)

    async def rebuild(self) -> None:
        def work(tx: Tx) -> None:
            tx.words.clear(tx)
            for table in ("search_messages", "search_vectors"):
                tx.run(f"DELETE FROM {table}")
            tx.run("UPDATE search_progress SET seq = 0")

        await self._db.write(work)
        await self.catch_up()
        await self.purge()

    async def purge(self) -> None:
        """Deleted messages are never found, but their words stay in the index's pages until this is done."""
        await self._db.write(lambda tx: tx.words.purge(tx))

    async def holding(self, text: str, person: str) -> dict[int, str]:
        """The person's messages that hold these words in this order, with their sessions."""
        await self.catch_up()

        def work(tx: Tx) -> dict[int, str]:
            holds, params = tx.words.holding(phrase(text))
            sql = f"""SELECT m.seq, m.session FROM search_text JOIN search_messages m ON m.seq = search_text.rowid
                      JOIN sessions s ON s.id = m.session WHERE {holds} AND s.person = ?"""
            return dict(tx.rows(sql, *params, person))

        return await self._db.read(work)

    async def hide(self, seqs: Sequence[int]) -> None:
        """Take messages out of the index for good: a rebuild does not bring them back."""

        def work(tx: Tx) -> None:
            tx.run_many("INSERT INTO search_hidden VALUES (?) ON CONFLICT DO NOTHING", ((seq,) for seq in seqs))
            tx.run_many("DELETE FROM search_messages WHERE seq = ?", ((seq,) for seq in seqs))

        await self._db.write(work)
        await self.purge()

    async def hidden(self) -> set[int]:
        return {seq for (seq,) in await self._db.read(lambda tx: tx.rows("SELECT seq FROM search_hidden"))}

    async def without_vectors(self, limit: int) -> list[tuple[int, str]]:
        sql = """SELECT rowid, words FROM search_text
                 WHERE rowid > (SELECT COALESCE(MAX(seq), 0) FROM search_vectors) ORDER BY rowid LIMIT ?"""
        return await self._db.read(lambda tx: tx.rows(sql, limit))

    async def add_vectors(self, vectors: Sequence[tuple[int, bytes]]) -> None:
        sql = "INSERT INTO search_vectors SELECT seq, ? FROM search_messages WHERE seq = ? ON CONFLICT DO NOTHING"
        await self._db.write(lambda tx: tx.run_many(sql, ((vector, seq) for seq, vector in vectors)))

    async def vectors(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        sql = "SELECT seq, vector FROM search_vectors WHERE seq > ? ORDER BY seq LIMIT ?"
        return await self._db.read(lambda tx: tx.rows(sql, after, limit))

    async def drop_vectors(self) -> None:
        await self._db.write(lambda tx: tx.run("DELETE FROM search_vectors"))


def _advance(tx: Tx) -> None:
    start = tx.value("SELECT seq FROM search_progress")
    end = tx.value("SELECT MAX(seq) FROM (SELECT seq FROM entries WHERE seq > ? ORDER BY seq LIMIT ?) e", start, BATCH)
    rows = tx.rows(
        f"""SELECT {entries.COLUMNS}, (SELECT json_extract(origin, '$[1]') FROM imported i WHERE i.seq = entries.seq)
            FROM entries WHERE seq > ? AND seq <= ? AND kind || '' IN ('user', 'assistant', 'rewound')
            AND seq NOT IN (SELECT seq FROM search_hidden)
            AND (SELECT source FROM sessions WHERE id = session) <> 'review' ORDER BY seq""",
        *(start, end),
    )
    messages, texts, undone = [], [], []
    for *row, role in rows:
        entry = entries.decode(row)
        match entry.body:
            case Rewound():
                undone.append((entry.session, entry.parent or 0, entry.seq))
            case UserMessage(notice=True) if not role:
                pass
            case UserMessage(text=text) | AssistantMessage(text=text) if text:
                messages.append((entry.seq, entry.session, role or entries.kind_of(type(entry.body)), entry.at))
                texts.append((entry.seq, prepare(text)))
    tx.run_many("INSERT INTO search_messages VALUES (?, ?, ?, ?)", messages)
    tx.words.add(tx, texts)
    tx.run_many("DELETE FROM search_messages WHERE session = ? AND seq > ? AND seq < ?", undone)
    tx.run("UPDATE search_progress SET seq = ?", end or start)
