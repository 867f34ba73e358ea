"""What an action could do."""

from typing import Literal, get_args

from msgspec import Struct

Kind = Literal["read", "write", "unknown", "destructive", "forbidden"]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""From harmless to worst."""


class Risk(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    subject: str = ""
    """The action as a person should see it: the command, or the tool and its target. Grants match it exactly."""
    reason: str = ""
    loss: str = ""
    """What could not be undone."""
    local: bool = True
    """Its harm stays on the host's own files and processes, unlike a push, an HTTP DELETE or a dropped table."""
    unconfined: bool = False
    """It asks to run outside the sandbox."""
    fetches: bool = False
    """It may bring in a stranger's text, so its result is untrusted."""
    contents: str = ""
    """A digest of the files that it names. A grant lapses when they change."""
    whole_tool: bool = False
    """A grant covers every call of the tool, whatever its subject."""
    targets: tuple[str, ...] = ()
    """What it acts on, such as devices. A grant covers every call of the tool on one of them."""
    recipients: tuple[str, ...] = ()
    """The mail addresses that it writes to. A grant covers these, whatever is written."""
    parts: tuple[str, ...] = ()
    """The simple commands inside a shell command, wrappers removed. Deny globs are tried on each."""
