"""Files that a job's run hands over. They wait for its report, and go wherever and whenever that goes."""

from famulus.core.messages import Attachment
from famulus.core.people import Address
from famulus.engine.session import Session
from famulus.journal.jobs import JobStore

_KEY = "enclosures"


async def recipients(session: Session) -> tuple[Address, ...]:
    """Empty unless the session is a run under way."""
    run = await JobStore(session.engine.journal.db).run(session.id) if session.info.job else None
    return run.targets if run and run.status == "model" else ()


async def add(session: Session, call_id: str, file: Attachment) -> bool:
    """False if it would reach nobody. A call that is run again encloses nothing twice."""
    if wanted := bool(await recipients(session)):
        await session.state(dict[str, Attachment]).update(_KEY, lambda files: {**(files or {}), call_id: file})
    return wanted


async def of(session: Session) -> tuple[Attachment, ...]:
    return tuple((await session.state(dict[str, Attachment]).get(_KEY) or {}).values())
