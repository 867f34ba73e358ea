"""WhatsApp's markup, for both of its adapters. It has no way to escape a sign."""

from famulus.channels.dialects import bare_fence, quote_lines
from famulus.core.platforms import Dialect

WHATSAPP = Dialect(
    {
        "bold": "*{text}*",
        "italic": "_{text}_",
        "strike": "~{text}~",
        "code": "`{text}`",
        "pre": bare_fence,
        "quote": quote_lines,
    },
    mass_mentions="",  # only a list that goes beside the text pings anyone
)
