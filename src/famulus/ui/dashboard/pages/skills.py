"""Skills with their revisions and outcomes, and the changes that wait for the owner."""

import asyncio

from starlette.responses import HTMLResponse, Response

from famulus.core.errors import NotFound
from famulus.features.skills import operations, report
from famulus.features.skills.catalog import MAIN
from famulus.features.skills.files import digest, read_files, text_of
from famulus.features.skills.library import Library, archived_name
from famulus.features.skills.listing import revision_rows, skill_rows
from famulus.ui.dashboard.rendering import diff
from famulus.ui.dashboard.web import Call, Data, Done, Routes

_USES_SHOWN = 10
routes = Routes("skills")


@routes.page("/skills", "skills.html", "skills")
async def skills(call: Call) -> Data:
    library, words = Library(call.config), call.text("q").casefold().split()
    rows = await asyncio.to_thread(skill_rows, library)
    found = [row for row in rows if all(word in f"{row.name} {row.description}".casefold() for word in words)]
    return {
        "query": call.text("q"),
        "skills": sorted(found, key=lambda row: (row.source == "bundled", not row.pinned)),
        "archived": await asyncio.to_thread(library.archived),
        "archived_name": archived_name,
        "waiting": [item for item in call.waiting.changes if item.kind == "skill"],
    }


@routes.page("/skills/{name}", "skill.html", "skills/{name}")
async def skill(call: Call) -> Data:
    def work() -> Data:
        library = Library(call.config)
        files, history = library.observe(found := library.get(call.text("name")))
        return {
            "skill": next(row for row in skill_rows(library) if row.name == found.name),
            "text": text_of(files.get(MAIN, b"")) or "",
            "digest": digest(files),
            "files": sorted(files),
            "revisions": revision_rows(library, found.name)[::-1],
            "uses": history.uses[-_USES_SHOWN:][::-1],
        }

    return await asyncio.to_thread(work)


@routes.get("/api/skills/{name}/revisions/{number}")
async def revision(call: Call) -> Response:
    text = await asyncio.to_thread(Library(call.config).diff, call.text("name"), None, call.number("number"))
    return HTMLResponse(diff(text))


@routes.action("skills/{name}/{verb}")
async def change(call: Call) -> Done:
    caller, name, _ = call.caller, call.text("name"), call.language
    if call.text("seen"):
        call.must_be_as_seen(await asyncio.to_thread(_digest, call))
    match call.text("verb"):
        case "save":
            await operations.save(caller, name, call.text("text"), replacing=call.text("digest"))
            return Done(_("Saved."))
        case "revert":
            await operations.revert(caller, name, call.number("number"))
            return Done(_("Reverted."))
        case "pin":
            await operations.pin(caller, name)
        case "unpin":
            await operations.unpin(caller, name)
        case "archive":
            await operations.archive(caller, name)
            return Done(_("Archived."), go="/skills")
        case "restore":
            await operations.restore(caller, name)
        case _:
            raise NotFound("That cannot be done to a skill.")
    return Done()


def _digest(call: Call) -> str:
    return digest(read_files(Library(call.config).get(call.text("name")).folder))


@routes.action("review/{id}")
async def decide(call: Call) -> Done:
    call.must_be_as_seen((await report.find_waiting(call.engine, call.text("id"), call.principal.id)).diff)
    verdict = operations.approve if call.number("approve") else operations.reject
    return Done(await verdict(call.caller, (call.text("id"),)))
