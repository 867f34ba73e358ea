"""The jobs and webhooks that hold words which are to be forgotten. They go whole: one line less is another job."""

from functools import partial

from famulus.core.jobs import Job
from famulus.features.jobs import scripts
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.subscriptions import Subscriptions
from famulus.features.memory.hooks import SeekingTraces, Trace


async def seek(hook: SeekingTraces) -> None:
    def holds(job: Job) -> bool:
        texts = (job.name, job.prompt, job.watch, job.watch_part, job.on_mail, job.unless_mail, job.script)
        return any(map(hook.words.are_in, (*texts, scripts.source(hook.config, job.script))))

    jobs, webhooks = Jobs(hook.engine), Subscriptions(hook.engine)
    for job in await jobs.all(completed=True):
        if job.principal.id == hook.config.person and holds(job):
            hook.traces.append(Trace(f"Remove the job {job.id} ({job.name})", partial(jobs.drop, job.id)))
    for webhook in await webhooks.all() if hook.config.is_owners else ():
        if holds(webhook.task) or hook.words.are_in(webhook.description):
            hook.traces.append(Trace(f"Remove the webhook {webhook.name}", partial(webhooks.remove, webhook.name)))
