"""Hides secrets in results, logs and replies. A heuristic: a secret that was encoded or cut up gets through."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from famulus.core.config import Config
from famulus.safety.secrets import PRIVATE_KEY, Span, find_tokens, known_secrets

_MASK = re.compile(r"\[secret hidden: [\w .-]{1,60}\]")
_TOKEN_CHARACTERS = "".join(map(chr, range(ord("!"), ord("~") + 1)))
_CONTEXT = 256
"""The most text before a secret that a shape depends on."""
_LONGEST_TOKEN = 4096
_KEY_LINE_GAP = 40


def contains_mask(text: str) -> bool:
    """Writing such text to a file would replace a real secret with our mask."""
    return _MASK.search(text) is not None


def mask(label: str) -> str:
    return f"[secret hidden: {label}]"


def masked(text: str, spans: Iterable[Span]) -> str:
    return _masked(text, _merged(spans), 0, len(text))


def occurrences(text: str, secrets: Mapping[str, str]) -> Iterator[Span]:
    """`secrets` has the name of each."""
    for secret, name in secrets.items():
        start = text.find(secret)
        while start >= 0:
            yield Span(start, start + len(secret), name)
            start = text.find(secret, start + len(secret))


class Redactor:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._enabled = config.settings.security.redact_secrets

    def redact(self, text: str) -> str:
        return _masked(text, self.find(text), 0, len(text))

    def stream(self) -> "RedactedStream":
        return RedactedStream(self)

    def find(self, text: str) -> list[Span]:
        """Where the secrets are, in order and without overlaps."""
        if not self._enabled or not text:
            return []
        return _merged([*occurrences(text, self._known), *find_tokens(text)])

    def settled(self, text: str) -> int:
        """The length of the part that no further text can turn into a secret."""
        if not self._enabled:
            return len(text)
        last_word = len(text.rstrip(_TOKEN_CHARACTERS))
        # A very long word is let go a block at a time, since it is scanned again with every delta.
        end = last_word if len(text) - last_word < 2 * _LONGEST_TOKEN else len(text) - _LONGEST_TOKEN
        for secret in self._known:
            start = text.find(secret[0], max(0, len(text) - len(secret)))
            while 0 <= start < end and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            if start >= 0:
                end = min(end, start)
        return end

    @cached_property
    def _known(self) -> dict[str, str]:
        return known_secrets(self._config)


class RedactedStream:
    """Redacts text that arrives in pieces. It holds back the last word, or a secret that may go on."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._context = ""
        self._held = ""

    def feed(self, text: str) -> str:
        self._held += text
        window, start = self._context + self._held, len(self._context)
        end = self._redactor.settled(window)
        if end <= start:
            return ""
        spans = self._redactor.find(window)
        for span in reversed(spans):
            if span.start < end < span.end + (_KEY_LINE_GAP if span.label == PRIVATE_KEY else 0):
                end = max(start, span.start)
        self._context, self._held = window[max(0, end - _CONTEXT) : end], window[end:]
        return _masked(window, spans, start, end)

    def flush(self) -> str:
        window, start = self._context + self._held, len(self._context)
        self._context = self._held = ""
        return _masked(window, self._redactor.find(window), start, len(window))


class RedactingFormatter(logging.Formatter):
    """Redacts the finished line, so arguments and tracebacks are covered too."""

    def __init__(self, redactor: Redactor, fmt: str | None = None) -> None:
        super().__init__(fmt)
        self._redactor = redactor

    def format(self, record: logging.LogRecord) -> str:
        return self._redactor.redact(super().format(record))


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged


def _masked(text: str, spans: Iterable[Span], start: int, end: int) -> str:
    pieces: list[str] = []
    for span in spans:
        if span.end > start and span.start < end:
            pieces += text[start : span.start], mask(span.label)
            start = span.end
    return "".join(pieces) + text[start:end]
