"""`Session` is defined beside `Engine`."""

from famulus.engine.engine import Session

__all__ = ["Session"]
