"""What is not plain text, put into words for the model in the same way on every platform.

Reactions, deletions and a chat's own housekeeping, such as joins and pins, are no messages and get no note.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from famulus.core.channel import Incoming


def lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)


def describe(kind: str, *details: object) -> str:
    given = "; ".join(str(detail) for detail in details if detail)
    return f"[{kind}: {given}]" if given else f"[{kind}]"


def location(latitude: object, longitude: object, *names: object) -> str:
    return describe("Location", *names, f"{latitude}, {longitude}")


def poll(question: str, options: Iterable[str], *details: str) -> str:
    return describe("Poll", question, " / ".join(options), *details)


def forwarded(text: str, author: str = "") -> str:
    """Mark its message as `untrusted` too."""
    return f"Forwarded message from {author}:\n{text}" if author else f"Forwarded message:\n{text}"


def edit_of(message: Incoming, version: object = "") -> Incoming | None:
    """An edit as a message of its own. Give `version` where it comes under the id of the original.

    The heading keeps a corrected command from running again. Other bots edit with every few words, and are left out.
    """
    id = f"{message.id}-edit-{version}" if version else message.id
    text = f"[Edited an earlier message. It now reads:]\n{message.text}"
    return None if message.from_bot else replace(message, id=id, text=text, edited="")


def unreadable(kind: object = "") -> str:
    what = f"A message of the type {kind}" if kind else "A kind of message"
    return f"[{what}, which cannot be read. Tell the user.]"
