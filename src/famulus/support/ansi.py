"""The escape sequences that programs write to a terminal."""

import re

_SEQUENCES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours, and moves of the cursor
    r"|\x1b[\]PX^_][^\a\x1b\n]{0,2000}(?:\a|\x1b\\)"  # titles, links and the clipboard
    r"|\x1b[ -/]*[0-~]"
    r"|[\a\x0e\x0f]"
)


def strip_ansi(text: str) -> str:
    return _SEQUENCES.sub("", text)
