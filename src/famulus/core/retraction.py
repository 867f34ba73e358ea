"""Taking back streamed text that turned out to be reasoning."""

from famulus.core.model import Retrying

RETRACTION = Retrying("That was the model's reasoning, and its answer follows.")
"""The deltas so far are dropped as for any `Retrying`, but the same request goes on, so it is billed once."""
