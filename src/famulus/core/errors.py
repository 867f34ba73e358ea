"""Failures that are expected. Each message names the cause and the fix, and is shown without a traceback."""

from typing import Literal, Self


class FamulusError(Exception):
    """Raised inside a tool, its message becomes the error result that the model reads."""


class BadInput(FamulusError):
    """A file or a value that cannot be used as it is."""


class NotFound(FamulusError):
    pass


class Refused(FamulusError):
    """A policy, a hook, a limit or a person said no."""


class OutcomeUnknown(FamulusError):
    """Contact was lost while an effect was under way, so it must not be repeated blindly."""


class StorageError(FamulusError):
    """The journal could not be read or written. Nothing of the failed write was saved."""


class LeaseLost(FamulusError):
    """Another process has taken over the session."""


ModelFault = Literal["auth", "quota", "rate", "overflow", "outage", "request", "truncated"]


class ModelError(FamulusError):
    """`truncated` means that the output limit cut a tool call short. `window` is the limit an overflow reported."""

    def __init__(
        self, fault: ModelFault, message: str, *, retry_after: float | None = None, window: int | None = None
    ) -> None:
        super().__init__(message)
        self.fault: ModelFault = fault
        self.retry_after = retry_after
        self.window = window
        self.passing = fault in ("rate", "outage")
        """Waiting may mend it."""

    def lasting(self) -> Self:
        """The same request would fail in the same way later, and may be billed each time."""
        self.passing = False
        return self
