"""Whether a model is small: one that does better with a short prompt and a few plain tools."""

import re

SMALL_BELOW = 8.5e9
"""Parameters. It lies above the 8B class, whose true counts run a little over their names."""
CRAMPED_WINDOW = 8_192
"""The full prompt would take a third of this."""
HOME_WINDOW = 100_000
"""Hosted models have at least this, so a free one nearby with less runs on modest hardware."""

# 3B, 350m, 1.5b, 8x7b and Gemma's E4B, but not the A3B that counts a mixture's active part, nor the 1M of a window.
_COUNT = re.compile(r"(?<![a-z\d.])e?(?:(\d+)x)?(?:(\d+(?:\.\d+)?)b|(\d{2,3}(?:\.\d+)?)m)(?![a-z\d])", re.IGNORECASE)


def parameters_in(name: str) -> int | None:
    """The count that a model's name, its file's name or a label such as `8.0B` gives."""
    if not (match := _COUNT.search(name.rpartition("/")[2])):
        return None
    experts, billions, millions = match.groups()
    return int(int(experts or 1) * (float(billions) * 1e9 if billions else float(millions) * 1e6))


def is_small(parameters: int | None, window: int, *, at_home: bool) -> bool:
    """`at_home` is for a model on the user's own machines, as opposed to a proxy there for a hosted one."""
    if window <= CRAMPED_WINDOW:
        return True
    if parameters:
        return parameters < SMALL_BELOW
    return at_home and window < HOME_WINDOW
