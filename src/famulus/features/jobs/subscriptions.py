"""What each webhook sets off. Either way it is a run in the scheduler's queue, and so survives a crash."""

import json
import os
import re
import secrets
import time
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.jobs import Job, Run
from famulus.engine.engine import Engine
from famulus.features.jobs import checks
from famulus.features.jobs.jobs import Jobs
from famulus.journal.records import NOBODYS, Space
from famulus.support.text import did_you_mean

BACKLOG = 100
_FIELD_LIMIT = 2000
_FIELD = re.compile(r"\{([A-Za-z_][\w.-]*)\}")
_USUAL_PROMPT = "Tell the user briefly what this webhook reports."


class Subscription(Struct, frozen=True, omit_defaults=True):
    name: str
    secret: str = ""
    """Empty for `WEBHOOK_SECRET`."""
    events: tuple[str, ...] = ()
    """Empty for all."""
    description: str = ""
    job: str = ""
    """The id of the stored job that it runs."""
    task: Job = Job()
    """What it does otherwise. `{a.b}` in the prompt stands for that field of the payload."""


_WEBHOOKS = Space("webhooks", Subscription, NOBODYS)


class Subscriptions:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._jobs = engine, Jobs(engine)
        self._records = engine.journal.space(_WEBHOOKS)

    async def all(self) -> list[Subscription]:
        return list((await self._records.all()).values())

    async def get(self, name: str) -> Subscription | None:
        return await self._records.get(name.lower())

    async def find(self, name: str) -> Subscription:
        if found := await self.get(name):
            return found
        hint = did_you_mean(name, await self._records.all())
        raise NotFound(f"There is no webhook '{name}'.{hint} `famulus webhook list` shows them.")

    async def add(self, wanted: Subscription) -> Subscription:
        """It replaces a namesake, whose secret it keeps unless it has its own."""
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name := wanted.name.lower()):
            raise BadInput("A webhook's name is part of its URL: up to 64 letters, digits, '-' and '_'.")
        if wanted.job:
            wanted = replace(wanted, job=(await self._jobs.find(wanted.job)).id)
        else:
            task = replace(wanted.task, id=_task_id(name), name=name, prompt=wanted.task.prompt or _USUAL_PROMPT)
            wanted = replace(wanted, task=await checks.checked(self._engine, task))
        earlier = await self.get(name)
        wanted = replace(wanted, name=name, secret=wanted.secret or (earlier.secret if earlier else ""))
        if not self.secret(wanted):
            wanted = replace(wanted, secret=secrets.token_urlsafe(32))
        await self._records.put(name, wanted)
        return wanted

    async def remove(self, name: str) -> None:
        name = (await self.find(name)).name
        await self._records.delete(name)
        await self._jobs.drop(_task_id(name))

    def secret(self, subscription: Subscription) -> str:
        return subscription.secret or self._engine.config.env.get("WEBHOOK_SECRET", "").strip()

    async def set_off(
        self, subscription: Subscription, event: str, text: str, payload: Any, keys: Mapping[str, float]
    ) -> Run | None:
        """Commit a run, unless one of the keys was seen within its seconds."""
        if not subscription.job:
            job = replace(subscription.task, prompt=_filled(subscription.task, payload, text))
        elif not (stored := await self._jobs.store.get(subscription.job)):
            raise NotFound("This webhook's job has been removed.")
        elif (job := stored).state == "paused":
            raise Refused("This webhook's job is paused.")
        id = f"webhook_{subscription.name}_{time.strftime('%Y%m%d_%H%M%S')}_{os.urandom(3).hex()}"
        run = Run(id, job, time.time(), "webhook", f"Event: {event}\n{text}" if event else text)
        seen_as = {f"{subscription.name}:{key}": seconds for key, seconds in keys.items()}
        return run if await self._jobs.store.queue(run, backlog=BACKLOG, keys=seen_as) else None


def _task_id(name: str) -> str:
    return f"webhook:{name}"


def _filled(task: Job, payload: Any, text: str) -> str:
    def field(match: re.Match[str]) -> str:
        value = text if match[1] == "__raw__" else payload
        for key in () if match[1] == "__raw__" else match[1].split("."):
            fields = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
            if not isinstance(fields, dict) or key not in fields:
                return match[0]
            value = fields[key]
        whole = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        # A model gets the whole body besides. A person gets only this.
        return whole if task.no_agent or len(whole) <= _FIELD_LIMIT else f"{whole[:_FIELD_LIMIT]}…"

    return _FIELD.sub(field, task.prompt)
