"""What commands see in place of a secret, and the exchange of one for the other."""

import base64
import binascii
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import quote

Headers = list[tuple[bytes, bytes]]

_STAND_IN = re.compile(rb"famulus\.(\w+)\.stand-in")


def stand_in(name: str) -> str:
    return f"famulus.{name}.stand-in"


def names_in(target: bytes, headers: Headers) -> set[str]:
    texts = (target, *(login_in(value) or value for _, value in headers))
    return {name.decode() for text in texts for name in _STAND_IN.findall(text)}


class Exchange:
    """For one request and its answer. Bodies are sent as they are, so a secret cannot be posted for others to read."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._spellings = {
            spelling.encode()
            for value in filter(None, secrets.values())
            for spelling in (value, quote(value, safe=""), quote(value, safe=":"), json.dumps(value)[1:-1])
        }
        self._seen, self._passed = b"", 0
        """The end of the body so far, and how much of that has been passed on."""

    def target(self, target: bytes) -> bytes:
        return self._filled(target, in_url=True)

    def headers(self, headers: Headers) -> Headers:
        filled = []
        for name, value in headers:
            if (login := login_in(value)) and (real := self._filled(login)) != login:
                self._spellings.add(encoded := base64.b64encode(real))
                filled.append((name, b"Basic " + encoded))
            else:
                filled.append((name, self._filled(value)))
        return filled

    def masked(self, data: bytes) -> bytes:
        """Its length stays the same."""
        return self._starred(data, 0, len(data))

    @property
    def holds_back(self) -> bool:
        return len(self._seen) > self._passed

    def feed(self, data: bytes) -> bytes:
        """Masks a body that comes in pieces. An end that may begin a secret is held back, until b"" is fed."""
        text = self._seen + data
        open_end = max(_overlaps(text, self._spellings), default=0)
        end = max(len(text) - open_end if data else len(text), self._passed)
        # What was passed on is remembered, since one secret may overlap another.
        kept = max(min(end, len(text) - open_end) - max(map(len, self._spellings), default=0), 0)
        start, self._seen, self._passed = self._passed, text[kept:], end - kept
        return self._starred(text, start, end)

    def _starred(self, text: bytes, start: int, end: int) -> bytes:
        if not (found := [spelling for spelling in self._spellings if spelling in text]):
            return text[start:end]
        starred = bytearray(text)
        for spelling in found:
            at = -1
            while (at := text.find(spelling, at + 1)) >= 0:
                starred[at : at + len(spelling)] = b"*" * len(spelling)
        return bytes(starred[start:end])

    def _filled(self, text: bytes, *, in_url: bool = False) -> bytes:
        def value(match: re.Match[bytes]) -> bytes:
            if (secret := self._secrets.get(match[1].decode())) is None:
                return match[0]
            return (quote(secret, safe=":") if in_url else secret).encode()

        return _STAND_IN.sub(value, text)


def login_in(header: bytes) -> bytes:
    with suppress(binascii.Error):
        if header[:6].lower() == b"basic ":
            return base64.b64decode(header[6:])
    return b""


def _overlaps(text: bytes, spellings: Iterable[bytes]) -> Iterable[int]:
    return (size for each in spellings for size in range(1, len(each)) if text.endswith(each[:size]))
