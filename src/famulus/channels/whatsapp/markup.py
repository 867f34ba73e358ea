"""WhatsApp's markup, for both of its adapters. It has no way to escape a sign."""

import re

from famulus.channels.dialects import bare_fence, quote_lines
from famulus.core.platforms import Dialect

_MARKUP = re.compile(
    r"(?<![^\W_])([*_~])(?=\S)(?:(?!\1).)+(?<=\S)\1(?![^\W_])|`.*`|```|^\s*([*>-]|\d+\.) ", re.MULTILINE
)


def _verbatim(text: str) -> str:
    """Only a code block is safe from being styled."""
    return bare_fence(text, "") if _MARKUP.search(text) else text


WHATSAPP = Dialect(
    {
        "bold": "*{text}*",
        "italic": "_{text}_",
        "strike": "~{text}~",
        "code": "`{text}`",
        "pre": bare_fence,
        "quote": quote_lines,
    },
    escape_verbatim=_verbatim,
    mass_mentions="",  # only a list that goes beside the text pings anyone
)
