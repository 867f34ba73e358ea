"""Words, times and numbers as the reader expects them. `zh.json` has a translation for each English text."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from pathlib import Path
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from starlette.requests import Request

from famulus.core.config import Config
from famulus.support.clock import user_zone

CODES = ("en", "zh")
PLAIN = {
    "stuck": "not responding",
    "offline": "not connected",
    "ok": "done",
    "error": "failed",
    "partial": "partly on",
    "cli": "terminal",
    "tui": "terminal",
    "acp": "editor",
    "cron": "job",
    "api": "API",
    "library": "program",
    "manual": "started by hand",
    "schedule": "on schedule",
    "stale": "long unused",
    "bundled": "built in",
    "user": "you",
    "agent": "Famulus",
    "memory.write_approval is on": "you chose to review changes to memory",
    "skills.write_approval is on": "you chose to review changes to skills",
}
"""For the states and sources whose stored names would not tell a reader what they mean."""


@dataclass(frozen=True)
class Language:
    code: str
    zone: ZoneInfo

    def __call__(self, text: str, /, **values: object) -> str:
        text = PLAIN.get(text, text)
        text = chinese().get(text, text) if self.code == "zh" else text
        return text.format(**values) if values else text

    def day(self, day: date) -> str:
        is_this_year = day.year == datetime.now(self.zone).year
        if self.code == "zh":
            return f"{day.month}月{day.day}日" if is_this_year else f"{day.year}年{day.month}月{day.day}日"
        return f"{day.day} {day:%b}" if is_this_year else f"{day.day} {day:%b %Y}"

    def when(self, at: float | str | datetime, *, seconds: bool = False) -> str:
        at = datetime.fromisoformat(at) if isinstance(at, str) else at
        moment = at.astimezone(self.zone) if isinstance(at, datetime) else datetime.fromtimestamp(at, self.zone)
        near = {-1: self("Yesterday"), 0: self("Today"), 1: self("Tomorrow")}
        day = near.get((moment.date() - datetime.now(self.zone).date()).days) or self.day(moment.date())
        return f"{day} {moment:%H:%M:%S}" if seconds else f"{day} {moment:%H:%M}"

    def count(self, number: float) -> str:
        units = ((1e8, "亿"), (1e4, "万")) if self.code == "zh" else ((1e9, "B"), (1e6, "M"), (1e3, "k"))
        size, unit = next(((size, unit) for size, unit in units if number >= size), (1, ""))
        return f"{round(number / size, 1):g}{unit}"


def language_for(config: Config, request: Request) -> Language:
    """The reader's choice, else the setting, else the browser's first that we have."""
    accepted = [part.strip()[:2].lower() for part in request.headers.get("accept-language", "").split(",")]
    wishes = (request.cookies.get("language"), config.settings.dashboard.language, *accepted)
    return Language(next((wish for wish in wishes if wish in CODES), None) or "en", _zone_for(config, request))


def _zone_for(config: Config, request: Request) -> ZoneInfo:
    """The browser's. A script names none, and gets the user's."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(unquote(request.cookies.get("zone", "")))
    return user_zone(config)


@cache
def chinese() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("zh.json").read_bytes()))
