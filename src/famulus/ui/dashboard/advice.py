"""Famulus's messages often advise a shell command. Where a page does the same, the reader is offered that page."""

import re
from collections.abc import Callable

from msgspec import Struct

from famulus.engine.operation import Caller, Operation

_COMMAND = re.compile(r"(?:`|: )famulus ([a-z][\w .-]*)")
_OWNERS_PAGES = {
    r"model|auth add|providers|setup": ("Connections", "/connections#step-model"),
    r"gateway setup (\w+)": ("Connections", r"/connections?platform=\1#step-platform"),
    r"gateway (?:setup|platforms)": ("Connections", "/connections#step-platform"),
    r"gateway (?:start|stop|status|install)": ("Connections", "/connections#step-gateway"),
    r"accounts": ("Connections", "/connections#step-accounts"),
    r"mcp (?:add|list|login|remove|test)": ("Connections", "/connections#step-mcp"),
    r"config (?:set|unset) [A-Z]\w*": ("Settings", "/settings?section=secrets"),
    r"config (?:set|unset) (\w+(?:\.\w+)*)": ("Settings", r"/settings?q=\1"),
    r"tools": ("Settings", "/settings?q=toolsets"),
    r"plugins (?:enable|disable)": ("Settings", "/settings?q=plugins"),
    r"config": ("Settings", "/settings"),
    r"fallback": ("Settings", "/settings?q=fallback"),
    r"secrets set": ("Access", "/access"),
    r"pairing": ("Pairing", "/pairing"),
    r"sessions (?:list|search)": ("History", "/history"),
    r"insights": ("Usage", "/usage"),
    r"logs": ("Logs", "/logs"),
    r"resume": ("Overview", "/"),
}


class Link(Struct, frozen=True):
    label: str
    path: str


def link_for(text: str, caller: Caller, _: Callable[..., str]) -> Link | None:
    """For the first command in the text that this person can carry out on a page."""
    for command in _COMMAND.findall(text):
        if found := _page_for(command, caller):
            return Link(_("Do it here: {page}", page=_(found[0])), found[1])
    return None


def _page_for(command: str, caller: Caller) -> tuple[str, str] | None:
    if caller.has("owner"):
        for pattern, (title, path) in _OWNERS_PAGES.items():
            if match := re.match(rf"(?:{pattern})\b", command):
                return title, match.expand(path)
    operations, words = caller.engine.registry.all(Operation), command.split()
    operation = operations.get(" ".join(words[:2])) or operations.get(words[0])
    if operation and not operation.refusal(caller, {}):
        return "Commands", f"/commands#command-{operation.name.replace(' ', '-')}"
    return None
