"""Moving and labelling mail, and taking that back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from famulus.core.errors import BadInput, NotFound
from famulus.engine.engine import Engine
from famulus.features.accounts.account import required
from famulus.features.accounts.acting import Change, Changes
from famulus.features.mail.mailbox import BINS, GMAIL_INBOX, Mailbox, Place, within
from famulus.features.mail.query import keyword
from famulus.features.mail.reading import account_of
from famulus.journal.records import Space, Whose
from famulus.support.text import counted, one_line

_FLAGS = {"read": ("\\Seen", True), "unread": ("\\Seen", False), "flagged": ("\\Flagged", True)}
_FLAGS |= {"starred": _FLAGS["flagged"], "seen": _FLAGS["read"]}


class Step(Struct, frozen=True, omit_defaults=True):
    """What is done to some mails of one folder: their labels change, or they move."""

    folder: str
    mails: dict[int, str]
    """Their fingerprints, by their numbers in that folder."""
    target: str = ""
    added: dict[str, list[str]] = {}
    """By label, the fingerprints of those that lacked it."""
    removed: dict[str, list[str]] = {}
    """For a move, Gmail's labels, which it drops in the trash."""


class Tidied(Change, frozen=True, kw_only=True):
    steps: list[Step]


class Wish(NamedTuple):
    words: str
    """With `{}` for the mails."""
    plan: Callable[[Mailbox, dict[int, str]], Step]


_CHANGES = Space("mail-changes", Tidied, Whose(person="person"))


def changes(engine: Engine) -> Changes[Tidied]:
    return Changes(engine.journal.space(_CHANGES))


def moving(folder: str) -> Wish:
    if not folder.strip():
        raise BadInput("Give the folder: inbox, archive, trash, junk or any name.")
    return Wish(f"Moved {{}} to {one_line(folder, 80)}", partial(_move, folder.strip()))


def labelling(labels: Sequence[str]) -> Wish:
    wanted = {label.strip().removeprefix("-"): not label.strip().startswith("-") for label in labels}
    if not wanted or any(not 0 < len(name) < 100 or not name.isprintable() or "\\" in name for name in wanted):
        raise BadInput("Give labels: read, unread, flagged or any name. A '-' before one takes it off.")
    return Wish(f"Marked {{}}: {', '.join(labels)}", partial(_label, wanted))


def _move(folder: str, box: Mailbox, mails: dict[int, str]) -> Step:
    source, target = box.place.folder, box.named(folder, create=True)
    if box.gmail and box.role_of(source) == "all":
        role = box.role_of(target)
        if role in BINS:
            labels = {label for own in box.labels(list(mails)).values() for label in own if not label.startswith("\\")}
            lost = _relabelling(box, mails, dict.fromkeys([GMAIL_INBOX, *labels], False)).removed
            return Step(source, mails, target, removed=lost)
        if role not in ("inbox", "all", ""):
            raise BadInput(f"Gmail fills {target} by itself, so mail cannot be moved there.")
        return _relabelling(box, mails, {GMAIL_INBOX: role == "inbox"} | ({} if role else {target: True}))
    return Step(source, mails, "" if target == source else target)


def _label(wanted: dict[str, bool], box: Mailbox, mails: dict[int, str]) -> Step:
    labels = {}
    for name, on in wanted.items():
        label, meaning = _FLAGS.get(name.lower(), (name if box.gmail else keyword(name), True))
        box.check_label(label)
        labels[label] = on == meaning
    return _relabelling(box, mails, labels)


def _relabelling(box: Mailbox, mails: dict[int, str], labels: dict[str, bool]) -> Step:
    present = {uid: {label.lower() for label in own} for uid, own in box.labels(list(mails)).items()}
    step = Step(box.place.folder, mails)
    for label, on in labels.items():
        if changed := [mails[uid] for uid, own in present.items() if (label.lower() in own) != on]:
            (step.added if on else step.removed)[label] = changed
    return step


async def carry_out(engine: Engine, wish: Wish, chosen: dict[Place, list[int]], person: str) -> str:
    lines = []
    for name in dict.fromkeys(place.account for place in chosen):
        own = {place: uids for place, uids in chosen.items() if place.account == name}
        account = account_of(engine.config, next(iter(own)))
        steps = await within(account, partial(_plan, wish, own))
        count = sum(len(step.mails) for step in steps.values())
        summary = wish.words.replace("{}", _mails(count), 1)
        if gone := sum(map(len, own.values())) - count:
            lines.append(f"{_mails(gone)} had been moved or deleted meanwhile. Search again for the new ids.")
        if count:
            id = await changes(engine).add(
                Tidied(account=name, summary=summary, person=person, steps=[*steps.values()])
            )
            lines += [f"{summary}. To take it back: undo {id}.", *await within(account, partial(_apply, steps))]
    return "\n".join(lines)


def _plan(wish: Wish, chosen: dict[Place, list[int]], box: Mailbox) -> dict[Place, Step]:
    steps = {}
    for place, uids in chosen.items():
        box.return_to(place, writing=True)
        if mails := box.fingerprints(uids):
            steps[place] = wish.plan(box, mails)
    return steps


def _apply(steps: dict[Place, Step], box: Mailbox) -> set[str]:
    notes = set()
    for place, step in steps.items():
        box.return_to(place, writing=True)
        if not step.target:
            _set_labels(box, step.mails, on=step.added, off=step.removed)
        elif not box.move(list(step.mails), step.target):
            notes.add("This server cannot move mail, so it was copied, and the originals are marked as deleted.")
    return notes


def _set_labels(box: Mailbox, mails: dict[int, str], *, on: dict[str, list[str]], off: dict[str, list[str]]) -> None:
    for labels, state in ((on, True), (off, False)):
        for label, fingerprints in labels.items():
            box.relabel([uid for uid, own in mails.items() if own in fingerprints], label, on=state)


async def undo(engine: Engine, id: str) -> str:
    id, change = await changes(engine).find(id)
    (account,) = required(engine.config, "mail", change.account)
    found = await within(account, lambda box: sum(_take_back(box, step) for step in change.steps))
    if not found:
        raise NotFound(f"The mails of '{change.summary}' are not where that left them. Undo later changes first.")
    await changes(engine).drop(id)
    gone = sum(len(step.mails) for step in change.steps) - found
    return f"Undone: {change.summary}." + (f" {_mails(gone)} had been moved or deleted since." if gone else "")


def _take_back(box: Mailbox, step: Step) -> int:
    box.open(step.target or step.folder, writing=True)
    mails = box.locate(step.mails.values(), () if step.target else list(step.mails))
    count = len(mails)
    if step.target and mails:
        box.move(list(mails), box.named(step.folder, create=True))
        if step.removed:
            box.open(step.folder, writing=True)
            mails = box.locate(mails.values())
    _set_labels(box, mails, on=step.removed, off=step.added)
    return count


def _mails(count: int) -> str:
    return counted(count, "mail")
