"""The files that a call names, for hooks that care what it reads."""

import re
import shlex
from contextlib import suppress

from famulus.engine.hooks import Action

_MOST = 100
_PATHS = ("path", "files", "attachments")
_SCRIPTS = ("command", "code")


async def named_paths(action: Action) -> list[str]:
    """Absolute. Any word of a command or script may be one, so most do not exist."""
    words: list[str] = []
    for name in _PATHS:
        value = action.arguments.get(name) or []
        values = value if isinstance(value, list | tuple) else [value]
        words += [each for each in values if isinstance(each, str)]
    folders = [str(action.arguments.get("workdir") or ".")]
    for name in _SCRIPTS:
        if isinstance(script := action.arguments.get(name), str):
            words += re.split(r"""[\s;&|<>()=`'",@]+""", script)
            with suppress(ValueError):
                words += shlex.split(script[:10_000])
            folders += re.findall(r"\bcd ([\w./~-]+)", script)[:3]
    words = [word for word in dict.fromkeys(words) if word and word.isprintable() and len(word) < 1000][:_MOST]
    spelt = (word if word[0] in "/~$" else f"{folder}/{word}" for folder in folders for word in words)
    return list(dict.fromkeys([await action.context.resolve(path) for path in spelt]))
