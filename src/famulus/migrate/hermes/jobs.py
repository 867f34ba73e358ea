"""Hermes's jobs, from `cron/jobs.json`, and its webhooks."""

import re
from typing import Any

from msgspec import Struct

from famulus.config.secrets import expand
from famulus.core.errors import BadInput
from famulus.core.jobs import Job
from famulus.core.people import Address
from famulus.core.platforms import is_true
from famulus.features.jobs.subscriptions import Subscription
from famulus.migrate.hermes.restrictions import toolsets_here
from famulus.migrate.model import ForeignJob, Imported
from famulus.migrate.reading import children, dig, job_id, job_list, json_in, moment, section, shaped, words

_Words = str | list[str]


class _Schedule(Struct):
    kind: str = ""
    run_at: str = ""
    minutes: float = 0
    expr: str = ""
    display: str = ""


class _Repeat(Struct):
    times: int = 0
    completed: int = 0


class _Origin(Struct):
    platform: str = ""
    chat_id: str | int = ""
    thread_id: str | int = ""
    user_id: str | int = ""
    chat_type: str = ""


class _Job(Struct):
    id: str | int = ""
    name: str = ""
    prompt: str = ""
    schedule: _Schedule | str = ""
    repeat: _Repeat | int = 0
    skills: _Words = ""
    skill: str = ""
    script: str = ""
    no_agent: bool = False
    attach_to_session: bool | None = None
    context_from: _Words = ""
    model: str = ""
    provider: str = ""
    base_url: str = ""
    enabled_toolsets: _Words = ""
    workdir: str = ""
    enabled: bool = True
    state: str = "scheduled"
    paused_reason: str = ""
    deliver: _Words = "local"
    origin: _Origin | str = ""
    created_at: str | float = 0
    next_run_at: str | float = 0
    last_run_at: str | float = 0


def read(found: Imported) -> None:
    folder, report = found.root / "cron", found.report
    for name, entry in job_list(json_in(folder / "jobs.json", report, "jobs"), report):
        with report.attempt("jobs", name):
            found.jobs.append(_converted(found, shaped(entry, _Job)))
    if children(folder / "output", report, "jobs"):
        report.add("left", "files", "cron/output", "The conversations of past runs are in the history.")


def _converted(found: Imported, old: _Job) -> ForeignJob:
    id, schedule = job_id(str(old.id), old.name, old.prompt), _schedule(old.schedule)
    repeat = old.repeat if isinstance(old.repeat, _Repeat) else _Repeat(old.repeat)
    origin = old.origin if isinstance(old.origin, _Origin) and old.origin.chat_id != "" else None
    once = isinstance(old.schedule, _Schedule) and old.schedule.kind == "once"
    over = old.state == "completed" or (once and bool(old.last_run_at) and not old.next_run_at)
    running = old.enabled and old.state != "paused"
    job = Job(
        id,
        old.name,
        repeat=0 if once else max(repeat.times, 0),
        prompt=old.prompt,
        skills=() if old.no_agent else tuple(words(old.skills or old.skill)),
        script=re.sub(r"^[/~].*?/scripts/|^\./", "", old.script.replace("\\", "/")),
        no_agent=old.no_agent,
        attach_to_session=bool(old.attach_to_session),
        context_from=() if old.no_agent else tuple(words(old.context_from)),
        model="" if old.no_agent else _model(found, old, id),
        toolsets=tuple(toolsets_here(found, words(old.enabled_toolsets))) or None,
        workdir=old.workdir,
        deliver=",".join(words(old.deliver)) or "local",
        origin=Address(origin.platform, str(origin.chat_id), str(origin.thread_id)) if origin else None,
        origin_is_private=bool(origin and (origin.chat_type == "dm" or str(origin.chat_id) == str(origin.user_id))),
        state="completed" if over else "scheduled" if running else "paused",
        paused_reason="" if running else old.paused_reason,
        created_at=moment(old.created_at),
        next_run_at=(moment(old.next_run_at) or None) if running and not over and not once else None,
        completed=repeat.completed,
    )
    zone = expand(str(found.settings.get("timezone") or ""), found.variables)[0]
    return ForeignJob(job, schedule, zone, str(origin.user_id) if origin else "")


def _schedule(old: _Schedule | str) -> str:
    if isinstance(old, str):
        return old
    fields = old.expr.split()
    cron = " ".join(fields[:5] if len(fields) == 6 else fields)  # Hermes's sixth field is the second
    return {"once": old.run_at, "interval": f"every {old.minutes:.10g}m", "cron": cron}.get(old.kind, old.display)


def _model(found: Imported, old: _Job, id: str) -> str:
    main: dict[str, Any] = section(found.settings, "model")
    provider, model = old.provider.removeprefix("custom:"), old.model or str(main.get("default", ""))
    if old.base_url and old.base_url != main.get("base_url"):
        entry = {
            "base_url": old.base_url,
            "api_key": dig(section(found.settings, "providers").get(provider), "api_key"),
        }
        found.settings["providers"] = section(found.settings, "providers") | {(provider := f"job-{id}"): entry}
    return f"{provider}:{model}" if provider not in ("", "auto") and model else old.model


_AS_VARIABLES = {
    "webhook": ("enabled", "host", "port", "secret", "rate_limit"),
    "api_server": ("enabled", "host", "port", "key"),
}


class _Route(Struct):
    enabled: bool = True
    description: str = ""
    secret: str | int = ""
    events: str | list[str] = ""
    prompt: str = ""
    skills: str | list[str] = ""
    deliver: str = "log"
    deliver_extra: dict[str, Any] = {}
    deliver_only: bool = False
    script: str = ""
    filters: Any = None


def read_webhooks(found: Imported) -> None:
    platforms = section(found.settings, "platforms")
    routes = section(json_in(found.root / "webhook_subscriptions.json", found.report, "webhooks"))
    routes |= section(section(platforms, "webhook").pop("routes", None))
    for server, keys in _AS_VARIABLES.items():
        for key in keys:
            if (value := section(platforms, server).pop(key, None)) not in (None, ""):
                text = str(value).lower() if isinstance(value, bool) else expand(str(value), found.variables)[0]
                found.variables.setdefault(f"{server}_{key}".upper(), text)
    if routes and is_true(found.variables.get("WEBHOOK_ENABLED", "")):
        why = "They listen on 127.0.0.1 unless WEBHOOK_HOST is set. docs/http.md lists the signatures accepted."
        found.report.add("check", "webhooks", "their senders", why)
    for name, route in routes.items():
        with found.report.attempt("webhooks", name):
            found.webhooks.append(_converted_webhook(found, name, shaped(route, _Route)))


def _converted_webhook(found: Imported, name: str, old: _Route) -> Subscription:
    secret = expand(str(old.secret), found.variables)[0]
    extra = old.deliver_extra
    chat = words([extra.get("chat_id"), extra.get("message_thread_id") or extra.get("thread_id")])
    if not old.enabled:
        raise BadInput("It was switched off.")
    if old.script or old.filters or "{" in "".join(chat):
        raise BadInput("It has a script, filters or a chat taken from the payload. See `famulus webhook subscribe`.")
    if (secret or found.variables.get("WEBHOOK_SECRET", "")) in ("", "INSECURE_NO_AUTH") or "${" in secret:
        raise BadInput("It has no secret, and here every request is signed. See `famulus webhook subscribe`.")
    task = Job(
        prompt=old.prompt,
        no_agent=old.deliver_only,
        skills=() if old.deliver_only else tuple(words(old.skills)),
        deliver="local" if old.deliver in ("", "log") else ":".join((old.deliver, *chat)),
    )
    return Subscription(name, secret, tuple(words(old.events)), old.description, task=task)
