"""What a question's choices are called, and which of them some typed words mean."""

from msgspec import Struct

from famulus.core.entries import Question


class Choice(Struct, frozen=True):
    value: str
    """What the question lists, and its answer holds."""
    label: str
    """On a button. Some platforms cut it at 20 characters."""
    meaning: str
    """Where there is room for more."""
    keys: tuple[str, ...] = ()
    """A terminal shows the first. They count only there, since elsewhere a stray letter must not allow anything."""
    words: tuple[str, ...] = ()
    """What else people type for it, besides its value and its label."""


_YES = ("yes", "y", "approve", "allow")
_KNOWN = {
    choice.value: choice
    for choice in (
        Choice("once", "Allow once", "yes, this once", ("y", "o", "ok"), _YES),
        Choice("session", "This conversation", "yes, for this conversation", ("s",)),
        Choice("always", "Always", "always allow exactly this", ("a",)),
        Choice("job", "Allow for this job", "yes, whenever this job runs", ("y", "ok"), _YES),
        Choice("yes", "Go on", "yes", ("y", "ok"), _YES),
        Choice("no", "Deny", "no", ("n",), ("n",)),
    )
}


def choices_of(question: Question) -> list[Choice]:
    """The model's own choices, and any that are not known here, are shown as they are and go by their number."""
    known = {} if question.kind == "clarify" else _KNOWN
    return [
        known.get(value) or Choice(value, value, value, (str(number),))
        for number, value in enumerate(question.choices, 1)
    ]


def understood(question: Question, typed: str, *, by_key: bool = False) -> str | None:
    """The answer that the words give, if they give one. A question from the model takes any words."""
    typed = typed.strip()
    if typed in question.choices:
        return typed
    word = typed.rstrip(".!。！").lower()
    for number, choice in enumerate(choices_of(question), 1):
        names = [choice.value.lower(), choice.label.lower(), *choice.words]
        if by_key:
            names += choice.keys
        if question.kind != "approval":
            names.append(str(number))
        if word in names:
            return choice.value
    return typed if typed and question.kind == "clarify" else None
