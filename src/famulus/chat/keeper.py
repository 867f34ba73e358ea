"""Which profile's gateway serves this one."""

from dataclasses import dataclass

from famulus.engine.engine import Engine


@dataclass(frozen=True)
class BorrowedAccess:
    """In the registry of a profile that another's gateway serves: that one's rules say who gets in."""

    keeper: Engine
    name: str = "host"


def keeper_of(engine: Engine) -> Engine:
    return next((borrowed.keeper for borrowed in engine.registry.all(BorrowedAccess).values()), engine)
