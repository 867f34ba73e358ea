"""Is it up, what did it do, what did it learn, and what did it cost."""

import time
from contextlib import suppress

from starlette.responses import Response

from famulus.chat.gateway_status import is_paused, set_paused
from famulus.chat.health import read_health
from famulus.core.errors import FamulusError, NotFound
from famulus.engine.engine import Engine
from famulus.features.jobs.jobs import Jobs
from famulus.features.skills import report
from famulus.journal.survey import failed_turns
from famulus.ui.dashboard import live_updates
from famulus.ui.dashboard.pages import usage
from famulus.ui.dashboard.web import ANYONE, Call, Data, Done, Routes, event_stream

_DAYS, _SHOWN = 7, 5
_LATE_SECONDS = 30
routes, owners = Routes(ANYONE), Routes()


@routes.page("/", "overview.html", "overview")
async def overview(call: Call) -> Data:
    engine, jobs = call.engine, Jobs(call.engine, call.principal)
    coming = sorted((job for job in await jobs.all() if job.next_run_at), key=lambda job: job.next_run_at or 0)
    _, by_day = await usage.daily(call, 14)
    return {
        "gateway": _gateway(call),
        "no_model": _why_no_model(engine) if call.may("owner") else "",
        "paused": await is_paused(engine.journal),
        "sandbox": await _sandbox(engine) if call.may("owner") else None,
        "questions": await _questions(call),
        "jobs": [{"id": job.id, "name": job.name, "at": job.next_run_at} for job in coming[:_SHOWN]],
        "failures": await _failures(call, jobs),
        "recent": await engine.journal.sessions.recent(person=call.principal.id, limit=_SHOWN),
        "learned": await report.report(engine, _DAYS) if call.config.is_owners else None,
        "by_day": by_day,
        "limits": await usage.limits(call),
    }


@routes.get("/api/changes")
async def changes(call: Call) -> Response:
    return event_stream(live_updates.changes(call))


@owners.action("pause")
async def pause(call: Call) -> Done:
    await set_paused(call.engine.journal, bool(call.number("paused")))
    return Done()


def _gateway(call: Call) -> Data:
    if not (health := read_health(call.engine.config.home)):
        return {"state": "stopped", "since": None, "parts": []}
    state = (
        "stuck" if time.time() - health.heartbeat_at > _LATE_SECONDS else "stopping" if health.draining else "running"
    )
    parts = [part for part in health.parts if part.kind == "platform" or part.state == "failing"]
    return {"state": state, "since": health.started_at, "parts": parts if call.may("owner") else []}


def _why_no_model(engine: Engine) -> str:
    try:
        engine.models.get("")
    except FamulusError as error:
        return engine.redactor.redact(str(error))
    return ""


async def _sandbox(engine: Engine) -> Data:
    """Another back end is only named, since opening it could start a machine that costs money."""
    if (backend := engine.config.settings.terminal.backend) != "local":
        return {"name": backend, "state": "remote", "gaps": ()}
    try:
        protection = (await engine.host()).protection
    except FamulusError as error:
        return {"name": backend, "state": "failing", "gaps": (str(error),)}
    state = "off" if not protection.confined else "partial" if protection.gaps else "on"
    return {"name": protection.name, "state": state, "gaps": protection.gaps}


async def _questions(call: Call) -> list[Data]:
    """The owner may answer anyone's, but sees no more of their conversation."""
    found = []
    for id in await call.engine.journal.inbox.sessions_with_work():
        with suppress(NotFound):
            session = await call.engine.session(id)
            own, question = session.info.person == call.principal.id, await session.open_question()
            if question and (call.may("owner") or (own and question.asked_of == call.principal.id)):
                found.append({"session": id, "own": own, "person": session.info.person, "question": question})
    return found


async def _failures(call: Call, jobs: Jobs) -> list[Data]:
    journal, since = call.engine.journal, time.time() - _DAYS * 86400
    visible = {job.id for job in await jobs.all(completed=True)}
    rows = [
        (turn.at, turn.title or call.language("Untitled"), turn.text, f"/chat/{turn.session}")
        for turn in await failed_turns(journal.db, call.principal.id, since=since, limit=_SHOWN)
    ]
    for run in (await jobs.store.latest_runs()).values():
        if run.status in ("failed", "blocked") and run.ended_at > since and run.job.id in visible:
            rows.append((run.ended_at, run.job.name, run.error or run.refusals[0].what, f"/jobs/{run.job.id}"))
    for delivery in await journal.outbox.undelivered(since) if call.may("owner") else ():
        if delivery.error:
            rows.append(
                (delivery.at, call.language("Not delivered to {to}", to=delivery.message.to), delivery.error, "")
            )
    latest = sorted(rows, reverse=True)[:_SHOWN]
    return [dict(zip(("at", "title", "text", "link"), row, strict=True)) for row in latest]
