"""OpenClaw's jobs and its heartbeat."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from famulus.core.errors import BadInput
from famulus.core.jobs import Job
from famulus.features.jobs import times
from famulus.migrate import reading
from famulus.migrate.model import ForeignJob, Imported
from famulus.migrate.openclaw.channels import bare_id, platform_of
from famulus.migrate.openclaw.config import Settings, model_choice
from famulus.migrate.openclaw.databases import Database
from famulus.migrate.openclaw.restrictions import tools_here
from famulus.migrate.reading import dig, moment, section
from famulus.migrate.report import Report

_HEARTBEAT = (
    "Go through the checklist below. Report only what needs the user's attention. If nothing does, answer [SILENT]."
)
_NO_TASK = re.compile(r"<!--.*?-->|^\s*(#.*?|```\w*|[-*+]\s*(\[.\])?|-{3,})[ \t]*$", re.DOTALL | re.MULTILINE)


class _Schedule(Struct, rename="camel"):
    kind: str = ""
    at: str | float = ""
    at_ms: float = 0
    every_ms: float = 0
    expr: str = ""
    cron: str = ""
    tz: str = ""


class _Delivery(Struct, rename="camel"):
    mode: str = ""
    channel: str = ""
    to: str | int = ""
    thread_id: str | int = ""


class _Payload(_Delivery):
    """Older versions kept the delivery here."""

    kind: str = ""
    message: str = ""
    text: str = ""
    model: str = ""
    deliver: bool = True
    tools_allow: list[str] | None = None


class _Job(Struct, rename="camel"):
    id: str | int = ""
    job_id: str = ""
    name: str = ""
    enabled: bool = True
    created_at_ms: float = 0
    schedule: _Schedule | str = ""
    payload: _Payload = field(default_factory=_Payload)
    delivery: _Delivery | None = None
    state: dict[str, Any] = {}


def stored(root: Path, report: Report, state: Database) -> list[tuple[str, Any]]:
    """Newer versions keep them in a database, and may leave an outdated file behind."""
    jobs = state.documents("cron_jobs", "job_json")
    return reading.job_list(jobs or reading.json_in(root / "cron" / "jobs.json", report, "jobs"), report)


def read(found: Imported, config: Settings, entry: Any) -> None:
    old = reading.shaped(entry, _Job)
    if not (prompt := old.payload.message or old.payload.text):
        raise BadInput(f"It has no message to act on. Its kind is '{old.payload.kind}'.")
    schedule = old.schedule if isinstance(old.schedule, _Schedule) else _Schedule(expr=old.schedule)
    delivery, at = old.delivery or old.payload, moment(schedule.at_ms / 1000 or schedule.at)
    over = bool(at) and moment(old.state.get("lastRunAtMs")) >= at
    is_on, allowed = old.enabled and config.get("cron.enabled") is not False, old.payload.tools_allow
    if delivery.mode == "webhook":
        found.report.add("check", "jobs", old.name, "It posted its result to a URL. Here the result is only saved.")
    job = Job(
        reading.job_id(str(old.id or old.job_id), old.name, prompt),
        old.name,
        prompt=_silenced(prompt),
        model=":".join(model_choice(old.payload.model, config).values()),
        deliver=_target(delivery) if old.delivery or old.payload.deliver else "local",
        toolsets=None if allowed is None or "*" in allowed else tuple(sorted(tools_here(allowed))),
        state="completed" if over else "scheduled" if is_on else "paused",
        created_at=moment(old.created_at_ms),
    )
    when = datetime.fromtimestamp(at, UTC).isoformat() if at else schedule.expr or schedule.cron
    when = when or (_every(schedule.every_ms / 1000) if schedule.every_ms else schedule.kind)
    found.jobs.append(ForeignJob(job, when, schedule.tz or str(found.settings.get("timezone", ""))))


def read_heartbeat(found: Imported, config: Settings, checklist: str) -> None:
    own = section(config.get("agents.defaults.heartbeat"))
    if not _NO_TASK.sub("", checklist).strip():
        checklist = ""
    if not (checklist or own.get("prompt")):
        if own:
            found.report.add("left", "jobs", "Heartbeat", "HEARTBEAT.md lists nothing to do.")
        return
    every = str(own.get("every", "30m")).strip().lower()
    off = bool(re.fullmatch(r"0+[a-z]*", every))
    seconds = 1800 if off else times.duration(f"{every}m" if every.isdecimal() else every)
    hours = section(own, "activeHours")
    zone = hours.get("timezone") if "/" in str(hours.get("timezone")) else found.settings.get("timezone")
    target = "none" if own.get("directPolicy") == "block" else str(own.get("target") or "last")
    job = Job(
        "heartbeat",
        "Heartbeat",
        prompt=_silenced(f"{own.get('prompt') or _HEARTBEAT}\n\n{checklist}").strip(),
        model=":".join(model_choice(own.get("model"), config).values()),
        deliver=_target(_Delivery("none" if target == "none" else "", target, str(own.get("to") or ""))),
        state="paused" if off else "scheduled",
    )
    when = every if not seconds else _during(hours, seconds) if hours else _every(seconds)
    found.jobs.append(ForeignJob(job, when, str(zone or "")))


def _every(seconds: float) -> str:
    return f"every {max(seconds / 60, 1):.10g}m"


def _during(hours: dict[str, Any], seconds: float) -> str:
    """The nearest cron expression, in whole hours."""
    start, end = (int(str(dig(hours, key) or usual).partition(":")[0]) for key, usual in (("start", 0), ("end", 24)))
    awake = [hour % 24 for hour in range(start, end if end > start else end + 24, max(round(seconds / 3600), 1))]
    minutes = f"*/{max(round(seconds / 60), 1)}" if seconds < 3600 else "0"
    return f"{minutes} {','.join(map(str, sorted(awake)))} * * *"


def _target(delivery: _Delivery) -> str:
    """The chat that was last used is, here, the home channel."""
    if delivery.mode in ("none", "webhook"):
        return "local"
    if delivery.channel in ("", "last", "owner", "webchat"):
        return "origin"
    chat = bare_id(delivery.channel, str(delivery.to)).replace(":topic:", ":")
    return ":".join(filter(None, (platform_of(delivery.channel), chat, chat and str(delivery.thread_id))))


def _silenced(prompt: str) -> str:
    return prompt.replace("HEARTBEAT_OK", "[SILENT]")
