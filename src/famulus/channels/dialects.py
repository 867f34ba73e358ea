"""The usual ways of writing styled text. Derive another with `dataclasses.replace`."""

import re
from dataclasses import replace

from famulus.core.platforms import Dialect
from famulus.support.text import fenced


def quote_lines(text: str, _: str = "") -> str:
    return "\n".join(f"> {line}" for line in text.split("\n"))


def escape_html(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")  # importing html would cost memory


def _escape_markdown(text: str) -> str:
    """An underscore inside a word is no markup, and a URL must stay as it is."""
    pattern = r"(https?://[\w./?=&%#:~+-]+)|[\\*`~\[\]<|]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)"
    text = re.sub(pattern, lambda match: match[1] or f"\\{match[0]}", text)
    return re.sub(r"(\A|\n *)(?=>|(?:[+-]|-?#+|-+|=+)(?:\s|\Z))", r"\1\\", text)  # a quote, a list or a heading


def _verbatim_markdown(text: str) -> str:
    """A numbered list would be numbered afresh. Indentation has no escape, so only a code block keeps it."""
    if re.search(r"^[ \t]+\S", text, re.MULTILINE):
        return short_fence(text)
    return re.sub(r"^(\d+)(?=[.)]\s)", r"\1\\", _escape_markdown(text), flags=re.MULTILINE)


def literal(text: str) -> str:
    """Markdown that the gateway shows as exactly this text, for a name or a question among styled words."""
    return re.sub(
        r"[\\`*_\[\]<>~|&]|^[ \t#+=-]|^\d(?=\d*[.)])|[ \t]$",
        lambda sign: f"&#{ord(sign[0])};",
        text,
        flags=re.MULTILINE,
    )


def as_typed(words: str, surface: str) -> str:
    """A person's own words in the answer to a command, which only a chat reads as Markdown."""
    return literal(words) if surface == "chat" else words


def _inline_code(text: str, _: str) -> str:
    fence = "`" + max(re.findall("`+", text), key=len, default="")
    space = " " if "`" in text else ""
    return f"{fence}{space}{text}{space}{fence}"


PLAIN = Dialect()

MARKDOWN = Dialect(
    {
        "bold": "**{text}**",
        "italic": "*{text}*",
        "strike": "~~{text}~~",
        "code": _inline_code,
        "pre": fenced,
        "link": lambda text, url: f"[{text}]({url.replace('(', '%28').replace(')', '%29')})",
        "quote": quote_lines,
    },
    escape=_escape_markdown,
    escape_verbatim=_verbatim_markdown,
)

HTML = Dialect(
    {
        "bold": "<b>{text}</b>",
        "italic": "<i>{text}</i>",
        "strike": "<s>{text}</s>",
        "code": "<code>{text}</code>",
        "pre": lambda text, language: (
            f'<pre><code class="language-{language}">{text}</code></pre>' if language else f"<pre>{text}</pre>"
        ),
        "link": '<a href="{detail}">{text}</a>',
        "quote": "<blockquote>{text}</blockquote>",
    },
    escape=escape_html,
    escape_code=escape_html,
)
"""Line breaks stay line breaks."""

HTML_PAGE = replace(HTML, escape=lambda text: escape_html(text).replace("\n", "<br>"), has_plain_mode=True)


# Code blocks where a fence is always three backticks, so that three in the code would end it.


def short_fence(text: str, language: str = "") -> str:
    unbroken = re.sub("`(?=``)", "`\u200b", text)
    return f"```{language}\n{unbroken}\n```"


def bare_fence(text: str, _: str) -> str:
    """Where a language's name would be shown as code."""
    return short_fence(text)
