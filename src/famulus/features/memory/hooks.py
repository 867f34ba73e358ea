"""How other features take part in forgetting."""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec import Struct

from famulus.core.config import Config
from famulus.engine.engine import Engine


class Words(NamedTuple):
    pattern: str
    mark: str
    """What stands in their place."""

    def are_in(self, text: str) -> bool:
        return re.search(self.pattern, text, re.IGNORECASE | re.MULTILINE) is not None

    def removed_from(self, text: str) -> str:
        """The whole line goes, since to forget "my PIN" is to forget the number after it."""
        if not self.are_in(text):
            return text
        line = rf"(?<![^\r\n])[^\r\n]*(?:{self.pattern})[^\r\n]*"
        return re.sub(line, self.mark, text, flags=re.IGNORECASE | re.MULTILINE)


class Trace(NamedTuple):
    """Something that holds the words."""

    shown: str
    """What will happen to it, for the person who is asked."""
    remove: Callable[[], Awaitable[object]]


class SeekingTraces(Struct):
    """A handler adds what holds the words in its own stores. It changes nothing, since nobody has agreed yet."""

    engine: Engine
    config: Config
    """It serves the person or the group whose stores are meant."""
    words: Words
    traces: list[Trace] = []
    spaces: set[str] = set()
    """Of records that go whole or not at all, so that no line is taken out of them."""
