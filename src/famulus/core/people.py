"""Who is speaking, and where a reply goes."""

from typing import Literal

from msgspec import Struct

Role = Literal["owner", "member", "guest"]


class Principal(Struct, frozen=True):
    id: str
    """A person: `owner`, a name from `famulus users`, or `platform:user` for anyone else."""
    name: str = ""
    role: Role = "member"
    forgeable: bool = False
    """Anyone could have sent their message, as with an SMS."""

    @property
    def has_owner_rights(self) -> bool:
        """True of the owner, and of anyone who was given that role, unless the sender may be forged.

        Ask this about what someone may do.
        """
        return self.role == "owner" and not self.forgeable


OWNER = Principal("owner", role="owner")
FORGEABLE = "Anyone could pose as you here, so each effect needs a code, and the owner's commands are off."
NO_PROOF = (
    "Anyone could pose as you here and read my answers, so a code would prove nothing. Here I only talk, without your "
    "memory or files. For more, write from an account that cannot be forged."
)


def is_the_owner(person: str) -> bool:
    """Whether this is the one person whose home it is. Ask this about data: whose memory, files or spending."""
    return person == OWNER.id


class Address(Struct, frozen=True, omit_defaults=True):
    platform: str
    chat: str
    thread: str = ""

    def __str__(self) -> str:
        return ":".join(filter(None, (self.platform, self.chat, self.thread)))


OWNER_HOME = Address("owner", "")
"""Wherever the owner reads notices. The gateway resolves it to a home channel."""
