"""Skills with their revisions and outcomes, and the changes that wait for the owner."""

import asyncio

from starlette.responses import HTMLResponse, Response

from famulus.core.errors import NotFound, Refused
from famulus.features.skills import edits, report
from famulus.features.skills.catalog import MAIN
from famulus.features.skills.files import digest, text_of
from famulus.features.skills.library import Library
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
        "waiting": [item for item in await report.waiting(call.engine, call.principal.id) if item.kind == "skill"],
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
    return await asyncio.to_thread(_change, call, Library(call.config), call.text("name"))


@routes.action("review/{id}")
async def decide(call: Call) -> Done:
    return Done(
        await report.decide(call.engine, call.text("id"), call.principal.id, approve=bool(call.number("approve")))
    )


def _change(call: Call, library: Library, name: str) -> Done:
    _ = call.language
    match call.text("verb"):
        case "save":
            with library.lock():
                files = library.observe(skill := library.get(name))[0]
                if digest(files) != call.text("digest"):
                    raise Refused(_("Not saved: the skill has changed since you opened it. Copy your text and reload."))
                edited = edits.apply(edits.Edit("edit", skill.name, call.text("text")), skill.name, files)
                if edited != files:
                    library.save(skill.name, edited, by="user", note="edited in the dashboard")
            return Done(_("Saved."))
        case "revert":
            library.revert(name, call.number("number"))
            return Done(_("Reverted."))
        case "pin" | "unpin" as verb:
            library.mark(library.get(name).name, pinned=verb == "pin")
            return Done()
        case "archive":
            library.archive(name)
            return Done(_("Archived."), go="/skills")
        case "restore":
            library.restore(name)
            return Done()
    raise NotFound("That cannot be done to a skill.")
