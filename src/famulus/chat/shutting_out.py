"""Out means out: against allowlists, links, keys, dashboard sessions and jobs, until the owner lets them in again."""

from contextlib import suppress

from famulus.chat.owners import Owners
from famulus.chat.pairing import Pairing
from famulus.core.entries import Input, Taken
from famulus.core.errors import NotFound
from famulus.core.people import is_the_owner
from famulus.engine.engine import Engine, Session
from famulus.journal import arrivals, personal
from famulus.journal.database import Tx
from famulus.safety.people import People


async def shut_out(engine: Engine, who: str) -> str:
    """`who` is a person, or an account, which stands for its whole person unless that is the owner.

    Returns who went.
    """
    people, owners = People(engine.journal), Owners(engine)
    if who in await owners.accounts():
        await owners.remove(who)
    if (person := (await people.identities()).get(who, who)) != who and is_the_owner(person):
        person = who
    await (people.shut_out_account(person) if ":" in person else people.remove(person))
    accounts = await people.shut_out_accounts(person)
    for account in accounts:
        with suppress(NotFound):
            await Pairing(engine.journal).revoke(*account.split(":", 1))

    def end_work(tx: Tx) -> None:
        personal.pause_jobs(tx, lambda job: job.principal.id == person, "Its person was shut out.")
        arrivals.erase(tx, person, accounts)

    await engine.journal.db.write(end_work)
    await stop_turns(engine, person)
    return person


async def stop_turns(engine: Engine, person: str) -> None:
    """Also those that they have begun in a group."""
    for id in await engine.journal.inbox.sessions_with_work():
        session = await engine.session(id)
        if session.info.person == person or await _works_for(session, person):
            await session.cancel()


async def _works_for(session: Session, person: str) -> bool:
    waiting = [body for _, body in await session.engine.journal.inbox.pending(session.id) if isinstance(body, Input)]
    running = [taken.input for taken in (await session.transcript()).in_turn(Taken)]
    return any(input.principal.id == person for input in (*running, *waiting))
