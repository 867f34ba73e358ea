"""Jobs that new mail sets off, and jobs that it calls off. No model is asked until one has to run."""

import asyncio
import logging
import os
import time
from datetime import UTC, date, datetime, timedelta
from functools import partial
from hashlib import sha256

from msgspec import Struct

from famulus.channels.email import servers
from famulus.core.entries import Outgoing
from famulus.core.errors import FamulusError, StorageError
from famulus.core.jobs import Job, Run
from famulus.core.people import OWNER_HOME
from famulus.engine.engine import Engine
from famulus.features.accounts.account import Account, accounts, required
from famulus.features.jobs.hooks import RunStarting
from famulus.features.mail import ids, reading
from famulus.features.mail.content import Letter
from famulus.features.mail.mailbox import Mail, Mailbox, Place, within
from famulus.features.mail.query import Criteria
from famulus.journal.jobs import TOPIC, Backlog, JobStore
from famulus.journal.records import NOBODYS, Space

logger = logging.getLogger(__name__)

_SHOWN = 50
_REMEMBERED = 1000
_RETRY_SECONDS, _LONGEST_RETRY = 5, 600
_LOOK_SECONDS = 60  # for a change of the accounts, which the journal does not announce


class _Cursor(Struct, frozen=True):
    """How far one job has read in one account."""

    place: Place | None = None
    uid: int = 0
    at: float = 0
    seen: list[str] = []
    """Fingerprints. A mail that is moved away and back, or renumbered, is not new."""


_CURSORS = Space("mail-cursors", _Cursor, NOBODYS)


async def serve(engine: Engine) -> None:
    """Keep one waiting connection for each folder that a job watches."""
    store, cursors = JobStore(engine.journal.db), engine.journal.space(_CURSORS)
    tasks: dict[tuple[str, str, tuple[str, ...]], asyncio.Task[None]] = {}
    try:
        with engine.journal.watch(TOPIC) as changes:
            while True:
                jobs = [job for job in await store.all() if job.on_mail]
                for key in await cursors.all():
                    if key.partition(" ")[0] not in {job.id for job in jobs}:
                        await cursors.delete(key)
                wanted = {(*where, job_ids) for where, job_ids in _watched(engine, jobs).items()}
                for watch in tasks.keys() - wanted:
                    tasks.pop(watch).cancel()
                for watch in wanted - tasks.keys():
                    tasks[watch] = asyncio.create_task(_keep_watching(engine, *watch))
                await changes.wait(_LOOK_SECONDS if jobs else None)
    finally:
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)


def _watched(engine: Engine, jobs: list[Job]) -> dict[tuple[str, str], tuple[str, ...]]:
    """The jobs' ids, by account and folder."""
    watched: dict[tuple[str, str], tuple[str, ...]] = {}
    for job in jobs:
        wanted = reading.parsed(engine.config, job.on_mail)
        for account in accounts(engine.config, "mail") if job.state == "scheduled" else ():
            if wanted.account.lower() in ("", account.name.lower(), account.address):
                where = account.name, wanted.folder or "inbox"
                watched[where] = (*watched.get(where, ()), job.id)
    return watched


async def _keep_watching(engine: Engine, name: str, folder: str, job_ids: tuple[str, ...]) -> None:
    delay = _RETRY_SECONDS
    while True:
        try:
            (account,) = required(engine.config, "mail", name)
            # One connection only waits and another reads, so no mail can slip in between reading and waiting.
            async with servers.imap(await account.login("imap")) as client:
                (watched, _), *_ = await asyncio.to_thread(Mailbox(account, client).scope, folder)
                waiting = servers.Mailbox(client, await asyncio.to_thread(client.select_folder, watched, True))
                while True:
                    async with waiting.until_news():
                        await _set_off_all(engine, account, folder, job_ids)
                        delay = _RETRY_SECONDS
        except Exception as error:
            expected = isinstance(error, FamulusError)
            logger.warning("Watching the mail of '%s' failed: %s", name, error, exc_info=not expected)
            if delay == _LONGEST_RETRY:
                text = f"New mail in '{name}' sets off no jobs for now, and will be caught up on later. {error}"
                notice = Outgoing(OWNER_HOME, engine.redactor.redact(text), verbatim=True)
                await engine.journal.outbox.send(notice, f"mail-unwatched:{name}:{date.today()}")
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LONGEST_RETRY)


async def _set_off_all(engine: Engine, account: Account, folder: str, job_ids: tuple[str, ...]) -> None:
    for id in job_ids:
        if job := await JobStore(engine.journal.db).get(id):
            await _set_off(engine, account, folder, job)


async def _set_off(engine: Engine, account: Account, folder: str, job: Job) -> None:
    """All that has come makes one run. A job that is behind gets it later, with whatever has come by then."""
    cursors, key = engine.journal.space(_CURSORS), f"{job.id} {account.name}"
    old = await cursors.get(key) or _Cursor(at=job.created_at)
    new, fresh, mails = await within(account, partial(_news, job, folder, old))
    if fresh:
        await ids.remember(engine.journal, mails)
        lines = await asyncio.to_thread(lambda: [reading.line(mail, engine.config) for mail in mails])
        if len(fresh) > len(mails):
            lines.append(f"And {len(fresh) - len(mails)} more, which a search finds.")
        run = Run(f"mail_{job.id}_{os.urandom(4).hex()}", job, time.time(), "mail", "\n".join(lines))
        once = {f"mail:{job.id}:{sha256(ascii(fresh).encode()).hexdigest()[:16]}": 86400.0}
        try:
            await JobStore(engine.journal.db).queue(run, backlog=2, keys=once)
        except Backlog:
            return
    if (new.place, new.uid) != (old.place, old.uid):
        await cursors.put(key, new)


def _news(job: Job, folder: str, old: _Cursor, box: Mailbox) -> tuple[_Cursor, list[str], list[Mail]]:
    (name, more), *_ = box.scope(folder)
    place, criteria = box.open(name), reading.parsed(box.account.config, job.on_mail, gmail=box.gmail).criteria
    after = old.uid if place == old.place else 0
    unread: Criteria = ["UID", f"{after + 1}:*"] if after else ["SINCE", _day_before(old.at)]
    uids = [uid for uid in box.search([*unread, *more, *criteria]) if uid > after]
    recent = [uid for uid, when in box.arrivals(uids).items() if when.timestamp() >= int(job.created_at)]
    fresh = {uid: own for uid, own in box.fingerprints(recent).items() if own not in old.seen}
    new = _Cursor(place, max([after, *uids]), time.time(), [*old.seen, *fresh.values()][-_REMEMBERED:])
    return new, list(fresh.values()), box.previews(list(fresh)[-_SHOWN:])


async def call_off_if_answered(starting: RunStarting) -> None:
    """When the mail cannot be checked, a reminder too many is better than one that is lost."""
    config, job = starting.engine.config, starting.run.job
    try:
        for account in required(config, "mail", reading.parsed(config, job.unless_mail).account):
            starting.skip |= await within(account, partial(_is_answered, job))
    except StorageError:
        raise
    except FamulusError as error:
        starting.note = f"(The mail could not be checked, so there may be an answer after all: {error})"


def _is_answered(job: Job, box: Mailbox) -> bool:
    """An answer that was filed or deleted counts. An absence notice, the user's own mail and unseen junk do not."""
    wanted = reading.parsed(box.account.config, job.unless_mail, gmail=box.gmail)
    since = 0 if "In-Reply-To" in wanted.criteria else int(job.created_at)
    lately: Criteria = ["SINCE", _day_before(since)] if since else []
    for folder, more in box.scope(wanted.folder or "anywhere"):
        if box.role_of(folder) in ("sent", "drafts", "junk"):
            continue
        box.open(folder)
        uids = box.search([*lately, *more, *wanted.criteria])
        for mail in box.previews(uids[-_SHOWN:]):
            letter = Letter(mail.data)
            is_own = letter.is_from(box.account.address)
            if mail.received.timestamp() >= since and not (is_own or letter.is_automatic_reply):
                return True
    return False


def _day_before(moment: float) -> date:
    """IMAP searches by whole days, in a zone of the server's choosing."""
    return datetime.fromtimestamp(moment, UTC).date() - timedelta(days=1)
