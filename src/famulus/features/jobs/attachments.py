"""Files that a job's run hands over. They wait for its report, and go wherever and whenever that goes."""

import asyncio

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.jobs import MESSAGE_LIMIT, Run
from famulus.core.messages import Attachment
from famulus.core.people import Address
from famulus.engine.engine import Session
from famulus.engine.state import StateKey
from famulus.journal.jobs import JobStore
from famulus.support.files import write_atomically

_FILES = StateKey("enclosures", dict[str, Attachment])


async def recipients(session: Session) -> tuple[Address, ...]:
    """Empty unless the session is a run under way."""
    run = await JobStore(session.engine.journal.db).run(session.id) if session.info.job else None
    return run.targets if run and run.status == "model" else ()


async def add(session: Session, call_id: str, file: Attachment) -> bool:
    """False if it would reach nobody. A call that is run again encloses nothing twice."""
    if wanted := bool(await recipients(session)):
        await _FILES.of(session).update(lambda files: {**(files or {}), call_id: file})
    return wanted


async def with_whole_output(config: Config, run: Run) -> Run:
    """An output that is too long for a message goes along as a file."""
    if len(run.output) <= MESSAGE_LIMIT or not (run.targets and run.reports):
        return run
    path = config.for_person(run.job.principal.id).own.files / "reports" / f"{run.id}.txt"
    await asyncio.to_thread(write_atomically, path, run.output.encode(), mode=0o600)
    others = (file for file in run.files if file.path != str(path))
    return replace(run, files=(Attachment(str(path), "text/plain", "output.txt"), *others))


async def of(session: Session) -> tuple[Attachment, ...]:
    return tuple((await _FILES.of(session).get() or {}).values())
