"""Past conversations, listed or searched."""

from famulus.features.memory.recall.questions import recall
from famulus.features.memory.recall.results import Page
from famulus.journal import browsing
from famulus.journal.browsing import Mention
from famulus.journal.search import Query, Scope
from famulus.ui.dashboard.web import ANYONE, Call, Data, Routes

_PAGE, _EXCERPT, _MOST_WORDS = 40, 280, 8
routes = Routes(ANYONE)


@routes.page("/history", "history.html", "sessions")
async def history(call: Call) -> Data:
    journal, person = call.engine.journal, call.principal.id
    if query := call.text("q").strip():
        if (version := await browsing.version(journal.db, person)) != call.memo.get("searched"):
            call.memo = {"searched": version} | await _search(call, query)
        return call.memo
    number = call.number("page")
    found = await journal.sessions.recent(person=person, limit=_PAGE + 1, offset=number * _PAGE)
    return {"query": "", "hits": [], "sessions": found[:_PAGE], "page": number, "more": len(found) > _PAGE}


async def _search(call: Call, query: str) -> Data:
    journal, page = call.engine.journal, Page(call.language.zone, query)
    hits = [
        {"session": await journal.sessions.get(hit.session), "seq": hit.seq, "at": hit.at, "role": hit.role}
        | {"text": page.excerpt(hit.text, _EXCERPT)}
        for hit in await _mentions(call, query)
    ]
    titled = await browsing.titled(journal.db, call.principal.id, query.split(), _PAGE)
    return {"query": query, "hits": hits, "sessions": titled, "more": False}


async def _mentions(call: Call, query: str) -> list[Mention]:
    """Files of that name, then the ranked messages, then those that only hold a part of a word."""
    db, person, words = call.engine.journal.db, call.principal.id, query.split()[:_MOST_WORDS]
    found = await browsing.attached(db, person, words, _PAGE)
    for hit in await recall(call.engine, Query(query, Scope(person=person), _PAGE)):
        found.append(Mention(hit.message.session, hit.seq, hit.at, hit.message.role, hit.message.content))
    if len(found) < _PAGE:
        listed = {mention.seq for mention in found}
        found += [each for each in await browsing.spelled(db, person, words, _PAGE) if each.seq not in listed]
    return found[:_PAGE]
