"""What a conversation that holds outside text may save at once, and asking about the rest."""

from collections.abc import Sequence

from famulus.core.people import OWNER, is_the_owner
from famulus.engine.engine import Session
from famulus.features.memory.edits import Edit
from famulus.features.memory.history import Change
from famulus.features.trust import asking
from famulus.features.trust.words import OwnWords, sentences, supersedes


def divide(edits: Sequence[Edit], own: OwnWords, entries: Sequence[str]) -> tuple[list[Edit], list[Edit]]:
    """The edits that rest on the person's words, put in those words, and the edits that do not."""
    vouched, doubted = list[Edit](), list[Edit]()
    for edit in edits:
        named = [entry for entry in entries if edit.old_text and _folded(edit.old_text) in _folded(entry)]
        if edit.action == "remove":
            (vouched if named and all(map(own.retract, named)) else doubted).append(edit)
            continue
        sources = {claim: own.behind(claim) for claim in sentences(edit.content)}
        if not (said := " ".join(dict.fromkeys(filter(None, sources.values())))):
            doubted.append(edit)
            continue
        quote = f'The user said: "{said}"'
        if edit.action == "replace" and all(supersedes(said, entry) for entry in named):
            vouched.append(Edit("replace", quote, edit.old_text))
        else:
            vouched.append(Edit("add", quote))
            doubted += [Edit("remove", old_text=edit.old_text)] if edit.action == "replace" else []
        if rest := " ".join(claim for claim, source in sources.items() if not source):
            doubted.append(Edit("add", rest))
    return vouched, doubted


async def ask(session: Session, change: Change, *, in_turn: bool = True) -> None:
    subject = "memory" if is_the_owner(change.person) else f"the memory of {change.person}"
    commands = (f"/memory {verb} {change.id}" for verb in ("approve", "reject", "diff"))
    await asking.ask(session, asking.Held(subject, change.reason, change.diff, OWNER.id, *commands), in_turn=in_turn)


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
