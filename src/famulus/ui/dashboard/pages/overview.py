"""Is it up, what did it do, what did it learn, and what did it cost."""

import time

from famulus.chat.gateway_status import is_paused
from famulus.chat.health import Part, read_health, state_of
from famulus.core.errors import FamulusError
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.features.jobs.jobs import Jobs
from famulus.features.skills import report
from famulus.features.status import operations
from famulus.journal.survey import failed_turns
from famulus.ui.dashboard.pages import usage
from famulus.ui.dashboard.web import ANYONE, Call, Data, Done, Routes

_DAYS, _SHOWN = 7, 5
routes, owners = Routes(ANYONE), Routes()


@routes.page("/", "overview.html", "overview")
async def overview(call: Call) -> Data:
    engine, jobs = call.engine, Jobs(call.engine, call.principal)
    coming = sorted((job for job in await jobs.all() if job.next_run_at), key=lambda job: job.next_run_at or 0)
    _, by_day = await usage.daily(call, 14)
    no_model = why_no_model(engine) if call.may("owner") else ""
    return {
        "go": "/start" if no_model and not engine.config.settings.model.default else "",
        "gateway": gateway(call),
        "no_model": no_model,
        "paused": await is_paused(engine.journal),
        "sandbox": await sandbox(engine) if call.may("owner") else None,
        "questions": call.waiting.questions,
        "work": await _work(call),
        "jobs": [{"id": job.id, "name": job.name, "at": job.next_run_at} for job in coming[:_SHOWN]],
        "failures": await _failures(call, jobs),
        "recent": await engine.journal.sessions.recent(person=call.principal.id, limit=_SHOWN),
        "learned": await report.report(engine, _DAYS) if call.config.is_owners else None,
        "by_day": by_day,
        "limits": await usage.limits(call),
    }


@owners.action("pause")
async def pause(call: Call) -> Done:
    await (operations.pause if call.number("paused") else operations.resume)(call.caller)
    return Done()


def gateway(call: Call) -> Data:
    """What a stopped or frozen gateway last said of its platforms is no longer true."""
    config = call.engine.config
    state = state_of(health := read_health(config.home))
    if health and state != "stuck":
        parts = [part for part in health.parts if part.kind == "platform" or part.state == "failing"]
    else:
        enabled = [id for id, manifest in call.engine.registry.all(Manifest).items() if manifest.enabled(config)]
        parts = [Part(id, "platform", "off") for id in enabled]
    return {"state": state, "since": health and health.started_at, "parts": parts if call.may("owner") else []}


def why_no_model(engine: Engine) -> str:
    try:
        engine.models.get("")
    except FamulusError as error:
        return engine.redactor.redact(str(error))
    return ""


async def sandbox(engine: Engine) -> Data:
    """Another back end is only named, since opening it could start a machine that costs money."""
    if (backend := engine.config.settings.terminal.backend) != "local":
        return {"name": backend, "state": "remote", "gaps": (), "network": ""}
    try:
        protection = (await engine.host()).protection
    except FamulusError as error:
        return {"name": backend, "state": "failing", "gaps": (str(error),), "network": ""}
    state = "off" if not protection.confined else "partial" if protection.gaps else "on"
    return {"name": protection.name, "state": state, "gaps": protection.gaps, "network": protection.network}


async def _work(call: Call) -> list[Data]:
    """Without the turns that wait for an answer, which have a card already."""
    asking = {asked.session for asked in call.waiting.questions}
    return [row for row in (await operations.list_work(call.caller)).data if row["session"] not in asking]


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
            title = call.language("Not delivered to {to}", to=call.name(str(delivery.message.to)))
            rows.append((delivery.at, title, delivery.error, ""))
    latest = sorted(rows, reverse=True)[:_SHOWN]
    return [dict(zip(("at", "title", "text", "link"), row, strict=True)) for row in latest]
