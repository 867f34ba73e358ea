"""Finding conversations by what a ranked search does not know: titles, the names of files, and parts of words."""

from msgspec import Struct

from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.sessions import SessionInfo
from famulus.journal import entries, sessions
from famulus.journal.database import Database, Tx
from famulus.journal.search_words import prepare


class Mention(Struct, frozen=True):
    session: str
    seq: int
    at: float
    role: str
    text: str


async def titled(db: Database, person: str, words: list[str], limit: int) -> list[SessionInfo]:
    """Case is folded here, as SQLite only knows that of ASCII."""

    def work(tx: Tx) -> list[SessionInfo]:
        sql = "SELECT id, title FROM sessions WHERE person = ? AND parent = '' AND title <> '' ORDER BY updated_at DESC"
        ids = [id for id, title in tx.rows(sql, person) if _holds(title, words)]
        return [sessions.get(tx, id) for id in ids[:limit]]

    return await db.read(work)


async def attached(db: Database, person: str, words: list[str], limit: int) -> list[Mention]:
    """A mention's text is the file's name."""
    sql = f"""SELECT {entries.COLUMNS} FROM entries WHERE kind = 'user' AND INSTR(body, '"attachments":') > 0
              AND session IN (SELECT id FROM sessions WHERE person = ?)
              AND seq NOT IN (SELECT seq FROM search_hidden) ORDER BY seq DESC"""
    return [
        Mention(entry.session, entry.seq, entry.at, "user", name)
        for entry in await db.read(lambda tx: [entries.decode(row) for row in tx.rows(sql, person)])
        if isinstance(entry.body, UserMessage)
        for file in entry.body.attachments
        if _holds(name := file.name or file.path.rpartition("/")[2], words)
    ][:limit]


async def spelled(db: Database, person: str, words: list[str], limit: int) -> list[Mention]:
    """The latest messages that hold each of these, even inside a word. It reads the whole search index."""
    holds = " AND ".join(["INSTR(LOWER(words), ?) > 0"] * len(words))
    sql = f"""SELECT {entries.COLUMNS} FROM entries WHERE seq IN (
                  SELECT m.seq FROM search_text JOIN search_messages m ON m.seq = search_text.rowid
                  JOIN sessions s ON s.id = m.session WHERE {holds} AND s.person = ? ORDER BY m.seq DESC LIMIT ?
              ) ORDER BY seq DESC"""
    rows = await db.read(lambda tx: tx.rows(sql, *(prepare(word).lower() for word in words), person, limit))
    return [
        Mention(entry.session, entry.seq, entry.at, entries.kind_of(type(entry.body)), entry.body.text)
        for entry in map(entries.decode, rows)
        if isinstance(entry.body, UserMessage | AssistantMessage)
    ]


async def version(db: Database, person: str) -> int:
    """It changes with anything that a search of this person's conversations could find, and costs far less."""

    def work(tx: Tx) -> int:
        heads = tx.rows("SELECT id, title, head FROM sessions WHERE person = ? ORDER BY id", person)
        return hash((*map(tuple, heads), tx.value("SELECT COUNT(*) FROM search_hidden")))

    return await db.read(work)


async def job_titles(db: Database) -> dict[str, str]:
    """By job, the title of its latest run's conversation. That outlasts the job."""
    sql = "SELECT job, title FROM sessions WHERE job <> '' AND parent = '' ORDER BY created_at"
    return dict(await db.read(lambda tx: tx.rows(sql)))


def _holds(text: str, words: list[str]) -> bool:
    return all(word.casefold() in text.casefold() for word in words)
