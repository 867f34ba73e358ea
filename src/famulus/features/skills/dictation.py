"""Whether a change to a skill holds nothing but what its owner typed."""

from difflib import SequenceMatcher

from famulus.features.skills.catalog import MAIN
from famulus.features.skills.document import Document, parse
from famulus.features.skills.files import Files, changed, text_of
from famulus.features.skills.review.signals import is_correction
from famulus.features.trust.words import OwnWords, asks_to_keep, is_about, negates, topic, unlisted, wording

_SCAFFOLDING = topic("use when the user asks wants needs skill steps notes instructions")


def is_dictated(own: OwnWords, old: Files, new: Files, category: str = "") -> bool:
    # An order that was meant for one occasion must not become a standing one.
    meant = (text for text in own.messages if "skill" in text.lower() or asks_to_keep(text) or is_correction(text))
    own = OwnWords(tuple(meant))
    if not own.messages:
        return False
    for path in changed(old, new):
        before, after = (text_of(files.get(path, b"")) for files in (old, new))
        if before is None or not after:
            return False
        if path == MAIN:
            dictated = _main(own, parse(before), parse(after), category)
        else:
            dictated = any(f"\n{after.strip()}\n" in f"\n{message}\n" for message in own.messages)
        if not dictated:
            return False
    return True


def _main(own: OwnWords, old: Document, new: Document, category: str) -> bool:
    if old.fields != new.fields:
        named = _is_label(own, f"{category} {new.name} {new.description}")
        if old.fields or new.fields.keys() - {"name", "description"} or not named:
            return False
    before, after = ([unlisted(line) for line in text.body.splitlines() if line.strip()] for text in (old, new))
    for kind, first, last, start, end in SequenceMatcher(None, before, after, False).get_opcodes():
        if kind == "equal":
            continue
        gone, added = before[first:last], after[start:end]
        if len(gone) == len(added) == 1 and _is_amended(own, gone[0], added[0]):
            continue
        if not all(_is_label(own, line) if line.startswith("#") else own.dictate(line) for line in added):
            return False
        if not all(own.retract(line) or any(is_about(other, line) for other in added) for line in gone):
            return False
    return True


def _is_label(own: OwnWords, text: str) -> bool:
    """A name, description or heading has to be made up, but only from their words."""
    return topic(text) <= topic(" ".join(own.statements)) | _SCAFFOLDING


def _is_amended(own: OwnWords, old: str, new: str) -> bool:
    """A sentence of theirs was added to the line, or "use vinegar, not citric acid" was carried out in it."""
    if new.startswith(f"{old} "):
        return own.dictate(new.removeprefix(old))
    before, after = wording(old), wording(new)
    changes = [code for code in SequenceMatcher(None, before, after, False).get_opcodes() if code[0] != "equal"]
    if len(changes) != 1 or changes[0][0] != "replace":
        return False
    _, first, last, start, end = changes[0]
    gone, added = " ".join(before[first:last]), " ".join(after[start:end])
    for statement in own.statements:
        for link in ("not", "instead of", "rather than"):
            lead, swap, _ = f" {' '.join(wording(statement))} ".partition(f" {added} {link} {gone} ")
            if swap and not negates(lead.removeprefix(" no")):
                return True
    return False
