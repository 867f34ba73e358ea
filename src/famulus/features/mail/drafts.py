"""The drafts that the agent has written, for as long as they wait in the owner's Drafts folder."""

from msgspec import Struct

from famulus.core.people import OWNER
from famulus.engine.engine import Engine
from famulus.features.accounts.account import accounts
from famulus.journal.records import Space, Whose


class Draft(Struct, frozen=True):
    id: str
    """The mail's. IMAP gives an edited draft another, so this names its version too."""
    account: str
    shown: str
    at: float
    person: str = OWNER.id


DRAFTS = Space("mail-drafts", Draft, Whose(person="person"))


async def waiting(engine: Engine) -> list[Draft]:
    """As last known, the oldest first. It asks no server."""
    names = {account.name for account in accounts(engine.config, "mail")}
    drafts = (await engine.journal.space(DRAFTS).all()).values()
    return sorted((draft for draft in drafts if draft.account in names), key=lambda draft: draft.at)
