"""Approvals and other questions. An answer is a line ending in Enter, so that a stray key approves nothing."""

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from famulus.core.entries import Answer, Question
from famulus.engine.choices import choices_of
from famulus.ui.cli.output import verbatim
from famulus.ui.repl.blocks import plain


def presented(question: Question) -> RenderableType:
    first, _, rest = question.text.partition("\n")
    parts: list[RenderableType] = [plain(f"? {first}", "bold yellow")]
    if question.risk:
        parts.append(Padding(Text(verbatim(question.risk.subject), "bold", overflow="fold"), (0, 0, 0, 4)))
    if rest:
        parts.append(Padding.indent(plain(rest), 2))
    if question.kind == "clarify":
        parts += [plain(f"  {number}. {choice}") for number, choice in enumerate(question.choices, 1)]
    return Group(*parts)


def choices(question: Question) -> Text:
    if question.kind == "clarify":
        return Text("  Type a number, or your own answer." if question.choices else "  Type your answer.", "dim")
    options = [Text.assemble((f"  {c.keys[0]} ", "bold cyan"), plain(c.meaning)) for c in choices_of(question)]
    return Text("\n").join([*options, Text("  Then Enter. Anything else means no, and is passed on.", "dim")])


def answered(answer: Answer) -> str:
    return "  → no answer in time" if answer.value is None else f"  → {answer.value}"
