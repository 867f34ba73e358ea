"""Past conversations, listed or searched."""

from famulus.features.memory.recall.questions import recall
from famulus.features.memory.recall.results import Page
from famulus.journal.search import Query, Scope
from famulus.ui.dashboard.web import ANYONE, Call, Data, Routes

_PAGE, _EXCERPT = 40, 280
routes = Routes(ANYONE)


@routes.page("/history", "history.html", "sessions")
async def history(call: Call) -> Data:
    sessions, person = call.engine.journal.sessions, call.principal.id
    if query := call.text("q").strip():
        page = Page(call.language.zone, query)
        hits = [
            {"session": await sessions.get(hit.message.session), "seq": hit.seq, "at": hit.at, "role": hit.message.role}
            | {"text": page.excerpt(hit.message.content, _EXCERPT)}
            for hit in await recall(call.engine, Query(query, Scope(person=person), _PAGE))
        ]
        return {"query": query, "hits": hits, "sessions": [], "more": False}
    number = call.number("page")
    found = await sessions.recent(person=person, limit=_PAGE + 1, offset=number * _PAGE)
    return {"query": "", "hits": [], "sessions": found[:_PAGE], "page": number, "more": len(found) > _PAGE}
