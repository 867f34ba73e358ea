"""A checkpoint's changes as a diff."""

import stat
from collections.abc import Callable, Sequence

from famulus.core.errors import BadInput
from famulus.safety.checkpoints.model import Change, Node, shown
from famulus.support.diffs import unified
from famulus.support.text import decode

_MAX_FILE = 2**20
_MAX_LENGTH = 100_000

Load = Callable[[str], bytes]


def render(changes: Sequence[Change], load: Load) -> str:
    text = ""
    for count, change in enumerate(changes):
        if len(text) > _MAX_LENGTH:
            return f"{text}(and {len(changes) - count:,} more paths)\n"
        try:
            text += _render(change, load)
        except BadInput:  # Of many new files, only the first are kept.
            text += f"{change.verb} {change.name}\n"
    return text


def _render(change: Change, load: Load) -> str:
    if change.source:
        return f"moved {shown(change.source)}/ to {change.name}\n"
    before, after = change.before, change.after
    old, new = _text(before, load), _text(after, load)
    both_text = (old is not None or before is None) and (new is not None or after is None)
    body = unified(change.name, old, new) if both_text else ""
    if body and not (before and after and before.mode != after.mode):
        return body
    sides = " -> ".join(_describe(node, load) for node in (before, after) if node)
    return f"{change.verb} {change.name}: {sides}\n{body}"


def _text(node: Node | None, load: Load) -> str | None:
    if not node or not node.is_hashed or node.is_link or node.size > _MAX_FILE:
        return None
    decoded = decode(load(node.digest))
    return decoded.text if decoded else None


def _describe(node: Node, load: Load) -> str:
    if node.is_link and node.digest:
        return f"link to {shown(load(node.digest))}"
    what = "folder" if node.is_dir else f"{node.size:,} bytes"
    return f"{what}, mode {stat.S_IMODE(node.mode):o}" + (", no copy kept" if node.mark else "")
