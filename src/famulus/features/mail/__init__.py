"""The owner's own mailboxes. The email platform, by which people write to Famulus, is in `channels/email`."""

from famulus.engine.engine import Engine
from famulus.engine.registry import Registry, Service
from famulus.features.accounts.account import accounts, provide_mail
from famulus.features.jobs.hooks import RunStarting


async def _watch(engine: Engine) -> None:
    if accounts(engine.config, "mail"):
        await provide_mail()
        from famulus.features.mail.watching import serve

        await serve(engine)


async def _unless_answered(starting: RunStarting) -> None:
    if starting.run.job.unless_mail:
        await provide_mail()
        from famulus.features.mail.watching import call_off_if_answered

        await call_off_if_answered(starting)


def register(registry: Registry) -> None:
    registry.add(Service("mail", _watch))
    registry.on(RunStarting, _unless_answered)
