"""Making and managing jobs: what the operations and the importers are built on."""

import os
import re
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from famulus.chat import targets
from famulus.chat.gateway_status import is_paused
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.jobs import Job, Run, Schedule
from famulus.core.people import OWNER, Address, Principal
from famulus.engine import waiting
from famulus.engine.engine import Engine
from famulus.features.jobs import attachments, checks, needs, progress, reminders, times, watching
from famulus.features.jobs.scheduler import Scheduler
from famulus.journal.jobs import JobStore
from famulus.safety.grants import Grants
from famulus.support.clock import named_zone, user_zone
from famulus.support.text import did_you_mean, one_line

_JUST_PAST_SECONDS = 60


class Jobs:
    """The jobs as one person sees them from one chat. The owner sees everyone's, but in a group only that group's."""

    def __init__(
        self, engine: Engine, principal: Principal = OWNER, chat: Address | None = None, *, shared: bool = False
    ) -> None:
        self.engine, self.store = engine, JobStore(engine.journal.db)
        self._principal, self._chat, self._shared = principal, chat, shared
        self._now = engine.shared(Scheduler).clock

    async def all(self, *, completed: bool = False) -> list[Job]:
        return [job for job in await self.store.all() if self._sees(job) and (completed or job.state != "completed")]

    async def find(self, reference: str) -> Job:
        """By id, by name, or by the start of an id."""
        if (job := await self.store.get(reference)) and self._sees(job):
            return job
        jobs, wanted = await self.all(completed=True), reference.strip().casefold()
        found = [job for job in jobs if job.name.casefold() == wanted]
        found = found or [job for job in jobs if len(wanted) >= 3 and job.id.startswith(wanted)]
        found = [job for job in found if job.state != "completed"] or found
        if len(found) > 1:
            raise BadInput(f"'{reference}' fits several jobs. Give one id: {', '.join(job.id for job in found[:10])}.")
        if not found:
            hint = did_you_mean(reference, (job.name for job in jobs))
            raise NotFound(f"There is no job '{one_line(reference)}'.{hint} List the jobs to see their ids.")
        return found[0]

    def schedule(self, text: str, zone: str = "") -> Schedule:
        """Any schedule that can be read, even one in the past. The zone defaults to the user's."""
        return times.parse(text, named_zone(zone) if zone else user_zone(self.engine.config), self._now())

    async def create(self, schedule: str, *, zone: str = "", **fields: Any) -> Job:
        """`fields` are those of `Job`."""
        job = Job(
            **{"id": os.urandom(6).hex(), "deliver": "origin" if self._chat else "local", **fields},
            schedule=None if fields.get("on_mail") and not schedule else self._future(schedule, zone),
            principal=self._principal,
            origin=self._chat,
            origin_is_private=bool(self._chat) and not self._shared,
            created_at=self._now(),
            needs_grants=True,
        )
        if job.is_reminder and "deliver" not in fields:
            job = replace(job, deliver="origin")
        await self._check_room()
        job = progress.planned(await self._checked(job), self._now())
        if job.watch:
            job = await watching.begin(self.engine, job)
        await self.store.add(job)
        return job

    async def adopt(self, job: Job) -> Job:
        """Store a job from elsewhere, with its own id, state, counts and, if it has one, next time.

        One that could not run here is stored too, but paused, with the cause in `paused_reason`. A platform or a
        toolset that is not set up yet is no such cause.
        Raises `BadInput` if the id is taken.
        """
        if not re.fullmatch(r"[\w-]{1,64}", job.id, re.ASCII):
            raise BadInput(f"'{one_line(job.id)}' cannot be a job's id: use letters, digits, '-' and '_'.")
        job = replace(job, name=_name(job), created_at=job.created_at or self._now())
        try:
            probe = replace(job, toolsets=None, deliver="local" if job.principal.has_owner_rights else job.deliver)
            job = replace(await checks.checked(self.engine, probe), toolsets=job.toolsets, deliver=job.deliver)
        except (BadInput, NotFound, Refused) as error:
            job = replace(job, state="paused", paused_reason=str(error)) if job.state == "scheduled" else job
        if job.state != "completed":
            given, job = job.next_run_at, progress.planned(job, self._now())
            job = replace(job, next_run_at=given) if given and job.next_run_at else job
        await self.store.add(job)
        return await needs.grant_named_hosts(self.engine, job)

    async def edit(self, reference: str, *, schedule: str = "", zone: str = "", **fields: Any) -> Job:
        """A new schedule or count sets a completed job going again."""
        old = await self.find(reference)
        if not old.needs_grants:  # now, or the new prompt's hosts would be granted unasked
            old = await needs.grant_named_hosts(self.engine, old)
        if schedule or zone:
            fields["schedule"] = self._rescheduled(old, schedule, zone)
            if fields["schedule"].at or old.state == "completed":
                fields["completed"] = 0
        wanted = await self._checked(replace(old, **{"context_from": (), **fields}))
        changes = {field: getattr(wanted, field) for field in (*fields, "name")}
        if fields.keys() & {"script", "on_change"}:
            changes["seen"] = ""
        if old.state == "completed":
            await self._check_room()
        if wanted.watch and (wanted.watch, wanted.watch_part) != (old.watch, old.watch_part):
            changes |= {"seen": (await watching.begin(self.engine, wanted)).seen, "misses": 0}
        elif wanted.watch:
            changes.pop("seen", None)

        def change(job: Job) -> Job:
            edited = replace(job, **changes)
            replanned = progress.planned(edited, self._now())
            if "schedule" in fields or ("repeat" in fields and replanned.state != job.state):
                return replanned
            return edited

        return await self.store.change(old.id, change)

    async def pause(self, reference: str) -> Job:
        """A run that has begun goes on."""
        if (job := await self.find(reference)).state == "completed":
            raise _used_up(job)
        return await self.store.change(job.id, lambda job: replace(job, state="paused", next_run_at=None))

    async def resume(self, reference: str) -> Job:
        """The times that passed during the pause are not made up for, unless it was to run only once."""

        def change(job: Job) -> Job:
            if job.state == "scheduled":
                return job
            return progress.planned(replace(job, state="scheduled", paused_reason="", failures=0), self._now())

        job = await self.find(reference)
        if job.state == "completed":
            if change(job).state == "completed":
                raise _used_up(job)
            await self._check_room()
        await checks.checked(self.engine, job)
        return await self.store.change(job.id, change)

    async def remove(self, reference: str) -> Job:
        """A turn that it is in the middle of is stopped. Its past sessions stay."""
        job = await self.find(reference)
        await self.drop(job.id)
        return job

    async def snooze(self, reference: str, when: str) -> Job:
        """One that repeats keeps its times, and gets a single one beside it, which snoozing again only moves."""
        job = await self._reminder(reference)
        schedule = self._future(when.removeprefix("for ").removeprefix("until "), _zone(job))
        if not schedule.at:
            raise BadInput(f"'{one_line(when)}' is not a single time. Try '20m', '18:00' or 'tomorrow at 9'.")
        fresh = replace(job, id=_snoozed_id(job), state="scheduled", completed=0, repeat=0, last_due=0)
        later = progress.planned(replace(fresh, schedule=schedule), self._now())
        if await self.store.get(later.id):
            return await self.store.change(later.id, lambda _: later)
        await self.store.add(later)
        return later

    async def tick_off(self, reference: str) -> Job:
        """A snooze is called off. One that repeats still comes at its next time."""
        job = await self._reminder(reference)
        await self.engine.journal.space(reminders.FIRED).delete(job.id)
        with suppress(NotFound):
            await self.store.change(_snoozed_id(job), lambda once: progress.completed(replace(once, completed=1)))
        return await self.find(job.id)

    async def _reminder(self, reference: str) -> Job:
        if not (job := await self.find(reference)).is_reminder:
            raise BadInput(f"'{job.name}' is not a plain reminder. Pause it, or give it another schedule.")
        return job

    async def stop(self, reference: str) -> Run:
        """End the turn of the job's current run, be it working or waiting. The job stays as it is."""
        run = await self._under_way(reference)
        await (await self.engine.session(run.id)).cancel()
        return run

    async def allow_more(self, reference: str) -> Run:
        """Go beyond the spending limit that a run waits for, until the end of its day or month."""
        run = await self._under_way(reference)
        if not await waiting.allow_more(await self.engine.session(run.id)):
            raise NotFound(f"'{run.job.name}' is not waiting for a spending limit.")
        return run

    async def _under_way(self, reference: str) -> Run:
        """By its own id, or by its job, which may be a webhook's own."""
        runs = [run for run in await self.store.asking_model() if self._sees(run.job)]
        found = [run for run in runs if reference in (run.id, run.job.id)]
        if not found and not await self.store.run(reference):
            job = await self.find(reference)
            found = [run for run in runs if run.job.id == job.id]
        if not found:
            raise NotFound("No such run is working or waiting now.")
        return found[0]

    async def drop(self, id: str) -> None:
        grants = Grants(self.engine.journal)
        for grant in await grants.all():
            if grant.job == id:
                await grants.revoke(grant.id)
        await self.engine.journal.space(watching.LOOKS).delete(id)
        await self.engine.journal.space(reminders.FIRED).delete(id)
        for run in await self.store.remove(id):
            with suppress(NotFound):
                await (await self.engine.session(run.id)).cancel()

    async def run_now(self, reference: str) -> Run:
        """Queue an extra run, which leaves the schedule as it is. `Scheduler.see_through` waits for it."""
        job, now = await self.find(reference), self._now()
        if await is_paused(self.engine.journal):
            raise Refused("Famulus is paused, so nothing new starts. Run `famulus resume` first.")
        run = Run(f"{progress.run_id(job, now)}_{os.urandom(3).hex()}", job, now, "manual")
        await self.store.queue(run, backlog=1)
        return run

    async def runs(self, reference: str, limit: int) -> list[Run]:
        """The latest of one job, or without a reference of all."""
        if reference:
            return await self.store.runs((await self.find(reference)).id, limit=limit)
        return [run for run in await self.store.runs("", limit=limit) if self._sees(run.job)]

    async def output(self, reference: str) -> Run:
        """A run by its id, or a job's latest run that had something to say."""
        if (run := await self.store.run(reference)) and self._sees(run.job):
            return run
        job = await self.find(reference)
        if run := await self.store.latest_output(job.id):
            return run
        raise NotFound(f"'{job.name}' has no saved output yet.")

    async def resend(self, reference: str) -> Run:
        """Deliver a saved output again, to where its job delivers now, without running anything."""
        run = await self.output(reference)
        job = await self.store.get(run.job.id) or run.job
        to = await targets.resolve(self.engine, job.deliver, job.origin)
        if not to or not run.output:
            raise BadInput(f"There is nothing to send: '{job.name}' delivers nowhere, or that run had no output.")
        run = replace(run, targets=tuple(to), delivery_error="", resent=run.resent + 1)
        run = await attachments.with_whole_output(self.engine.config, run)
        await self.store.resend(run, progress.deliveries(run, to, self.engine.config.settings.cron))
        return run

    def _sees(self, job: Job) -> bool:
        if self._shared and not (job.origin and self._chat and progress.same_chat(job.origin, self._chat)):
            return False
        return self._principal.has_owner_rights or job.principal.id == self._principal.id

    def _future(self, text: str, zone: str) -> Schedule:
        schedule = self.schedule(text, zone)
        if schedule.at and schedule.at < self._now() - _JUST_PAST_SECONDS:
            then, now = times.spoken(schedule.at, schedule), times.spoken(self._now(), schedule)
            raise BadInput(f"{then} has passed: in {schedule.zone} it is now {now}. Give a later time.")
        return schedule

    def _rescheduled(self, job: Job, text: str, zone: str) -> Schedule:
        """A stored schedule is not read again from its words, which may mean other times by now."""
        old = job.schedule
        if old and not old.at and text in ("", old.text) and not (text and job.state == "completed"):
            return times.in_zone(old, named_zone(zone), self._now()) if zone not in ("", old.zone) else old
        if not text:
            raise BadInput("Give the job's schedule again, along with the new time zone.")
        return self._future(text, zone or (old.zone if old else ""))

    async def _checked(self, job: Job) -> Job:
        sources = [await self.find(reference) for reference in job.context_from]
        if not job.principal.has_owner_rights and any(source.principal.id != job.principal.id for source in sources):
            raise Refused("That job is someone else's, so it can only read the output of their own jobs.")
        job = replace(job, name=_name(job), context_from=tuple(source.id for source in sources))
        if self._shared and self._chat:
            job = replace(job, group=str(self._chat))
        if self._principal.forgeable:
            job = replace(job, principal=replace(job.principal, forgeable=True))
        return await checks.checked(self.engine, job)

    async def _check_room(self) -> None:
        if not self._principal.has_owner_rights:
            own = [j for j in await self.store.all() if j.principal.id == self._principal.id and j.state != "completed"]
            if len(own) >= self.engine.config.settings.cron.max_jobs_per_member:
                raise Refused(f"You have {len(own)} jobs, which is as many as you may. Remove one first.")


def _used_up(job: Job) -> BadInput:
    return BadInput(f"'{job.name}' has had all its runs. Give it a new schedule to set it going again.")


def _name(job: Job) -> str:
    return one_line(job.name, 100) or one_line(job.prompt or job.script or job.watch or " ".join(job.skills), 50)


def _zone(job: Job) -> str:
    return job.schedule.zone if job.schedule else ""


def _snoozed_id(job: Job) -> str:
    return job.id if job.schedule and job.schedule.at else f"{job.id}-later"
