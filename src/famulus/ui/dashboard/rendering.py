"""Templates, and the only ways in which text becomes markup."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup

from famulus.channels import literal_signs
from famulus.core.version import __version__
from famulus.engine.budget import dollars
from famulus.engine.choices import choices_of
from famulus.journal.database import to_json
from famulus.journal.ledger import Total
from famulus.support.text import one_line
from famulus.ui.cli.output import printable, verbatim
from famulus.ui.dashboard.language import Language

# Charts as SVG. Places are percentages, so that a chart fits any width while its text keeps its size.


_HEIGHT, _TOP, _FOOT = 170, 10, 22


def columns(
    title: str, labels: Sequence[str], values: Sequence[float], words: Callable[[float], str], top: float = 0
) -> Markup:
    """`top` is the end of the scale, where it has a natural one."""
    top, span, floor = top or _round_up(max(values, default=0)), _HEIGHT - _TOP - _FOOT, _HEIGHT - _FOOT
    slot, bars, frame = 100 / max(len(values), 1), [], []
    for index, (label, value) in enumerate(zip(labels, values, strict=True)):
        height = max(span * value / top, 1.5) if value else 0
        bar = Markup('<rect x="{:.2f}%" y="{:.1f}" width="{:.2f}%" height="{:.1f}" rx="2"><title>{}: {}</title></rect>')
        bars.append(bar.format((index + 0.15) * slot, floor - height, 0.7 * slot, height, label, words(value)))
    lines = [Markup('<line x2="100%" y1="{0}" y2="{0}"/>').format(floor - span * share) for share in (0, 0.5, 1)]
    for share in (0.5, 1):
        text = Markup('<text x="-8" y="{}" text-anchor="end">{}</text>')
        frame.append(text.format(floor - span * share + 4, words(top * share)))
    middle = len(labels) // 2
    for index, x, anchor in ((0, 0, "start"), (middle, (middle + 0.5) * slot, "middle"), (-1, 100, "end")):
        text = Markup('<text x="{:.1f}%" y="{}" text-anchor="{}">{}</text>')
        frame.append(text.format(x, _HEIGHT - 5, anchor, labels[index]))
    svg = Markup('<svg class="chart" height="{}" role="img" aria-label="{}">{}</svg>')
    return svg.format(_HEIGHT, title, Markup("").join([*lines, *bars, *frame]))


def bar(value: float, whole: float, kind: str = "") -> Markup:
    """One horizontal bar, to stand beside its figure."""
    share = min(value / whole, 1) if whole else 1 if value else 0
    return Markup(
        '<svg class="bar {}" height="6" aria-hidden="true"><rect class="track" width="100%" height="6" rx="3"/>'
        '<rect width="{:.1f}%" height="6" rx="3"/></svg>'
    ).format(kind, 100 * share)


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    power: float = 10 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value)


PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONGEST_PARSED = 100_000  # a gateway waits while its dashboard parses
TEMPLATES = Path(__file__).with_name("templates")
STATIC = Path(__file__).with_name("static")


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return re.match(r"(?i)https?://|mailto:", url) is not None


def _tame(state: StateCore) -> None:
    """Images become links, since loading one would tell its host what the model put in the address."""
    for token in state.tokens:
        if style := token.attrs.pop("style", ""):  # a table's alignment, which the CSP would refuse
            token.attrs["class"] = str(style).partition(":")[2]
        if token.children:
            token.children = [part for child in token.children for part in _without_image(child)]
            for link in (child for child in token.children if child.type == "link_open"):
                link.attrs |= {"rel": "noopener noreferrer", "target": "_blank", "title": link.attrs["href"]}


def _without_image(token: Token) -> list[Token]:
    if token.type != "image":
        return [token]
    link = Token("link_open", "a", 1, attrs={"href": token.attrs["src"], "class": "image"})
    return [link, Token("text", "", 0, content=token.content or str(token.attrs["src"])), Token("link_close", "a", -1)]


_markdown = _Markdown("js-default", {"html": False, "breaks": True, "maxNesting": 20}).use(literal_signs.plugin)
_markdown.core.ruler.push("tame", _tame)


def markdown(text: str) -> Markup:
    if len(text) > _LONGEST_PARSED:
        return Markup('<p class="plain">{}</p>').format(text)
    return Markup(_markdown.render(text))


def coded(text: str) -> Markup:
    """Plain text in which only backticks count, as in Famulus's own messages."""
    return _wrapped("code", re.split("`([^`\\n]+)`", text))


@pass_context
def advice(context: Context, text: str) -> Markup:
    """To follow a message that may name a shell command."""
    link = context["call"].link_for(text)
    return Markup(' <a class="advice" href="{}">{}</a>').format(link.path, link.label) if link else Markup()


def marked(text: str, query: str) -> Markup:
    words = sorted((re.escape(word) for word in query.split() if len(word) > 2 or not word.isascii()), key=len)
    parts = re.split(f"(?i)({'|'.join(reversed(words))})", text) if words else [text]
    return _wrapped("mark", parts)


def _wrapped(tag: str, parts: list[str]) -> Markup:
    """Every second part goes in the tag."""
    return Markup("").join(
        Markup("<{0}>{1}</{0}>").format(tag, part) if n % 2 else part for n, part in enumerate(parts)
    )


def cost(total: Total) -> str:
    """As the limits count it, so that the figures on a page add up. A model without a price makes it an estimate."""
    return f"≈ {dollars(total.charge)}" if total.unpriced_tokens else dollars(total.charge)


def version_of(*shown: object) -> str:
    """For an action's `seen`, which `Call.must_be_as_seen` checks."""
    return sha256(to_json(shown).encode()).hexdigest()[:16]


def drawn(text: str) -> Markup:
    """Words for a terminal. A QR code among them, whose light modules are half blocks, becomes a picture."""
    lines = text.splitlines()
    rows = [line for line in lines if line and set(line) <= set(" ▀▄█")]
    words = Markup('<p class="plain">{}</p>').format("\n".join(line for line in lines if line not in rows))
    if not rows:
        return words
    light = (
        f"M{x} {2 * y + half}h1v1h-1z"
        for y, row in enumerate(rows)
        for x, block in enumerate(row)
        for half, lit in enumerate(("▀█", "▄█"))
        if block in lit
    )
    svg = Markup('<svg class="qr" viewBox="0 0 {0} {0}" role="img" aria-label="QR code"><path d="{1}"/></svg>')
    return svg.format(len(rows[0]), "".join(light)) + words


def tokens(total: Total) -> int:
    return total.usage.input + total.usage.output


def hits(total: Total) -> float:
    return total.usage.cache_read / (total.usage.input or 1)


def diff(text: str) -> Markup:
    kinds = (("+++ ", "head"), ("--- ", "head"), ("@@", "head"), ("+", "added"), ("-", "removed"), ("", ""))
    lines = (
        Markup('<span class="{}">{}</span>').format(next(kind for mark, kind in kinds if line.startswith(mark)), line)
        for line in verbatim(text.replace("\r\n", "\n")).removesuffix("\n").split("\n")
    )
    return Markup('<pre class="diff" tabindex="0">{}</pre>').format(Markup("").join(lines))


@cache
def assets() -> str:
    """Where scripts and styles are served. It changes with them, so a browser may keep them for good."""
    contents = b"".join(path.read_bytes() for path in sorted(STATIC.rglob("*")) if path.is_file())
    return f"/assets/{sha256(contents).hexdigest()[:12]}"


def icon(name: str) -> Markup:
    svg = Markup('<svg class="icon" aria-hidden="true"><use href="{}/vendor/lucide.svg#{}"/></svg>')
    return svg.format(assets(), name)


_environment = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_FILTERS = (markdown, coded, advice, marked, drawn, diff, cost, tokens, hits, dollars, one_line, printable, verbatim)
_environment.filters |= {each.__name__: each for each in _FILTERS} | {"day": lambda day, language: language.day(day)}
_environment.filters["named"] = pass_context(lambda context, id: context["call"].name(id))
_environment.globals |= {
    "assets": assets,
    "icon": icon,
    "charts": {"bar": bar, "columns": columns},
    "dollars": dollars,
    "percent": "{:.0%}".format,
    "choices_of": choices_of,
    "pictures": PICTURES,
    "version": __version__,
    "version_of": version_of,
}


def render(template: str, language: Language, **data: Any) -> str:
    return _environment.get_template(template).render(_=language, **data)
