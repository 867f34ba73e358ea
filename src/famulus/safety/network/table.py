"""Which hosts may be reached without a question."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from famulus.core.config import Config
from famulus.core.errors import BadInput, Refused
from famulus.core.reach import Request, Route
from famulus.safety.grants import Grant
from famulus.safety.network import addresses
from famulus.safety.network.addresses import Place

LONGEST_URL = 2048
"""A read with a longer one counts as sending."""
_CODE_HOSTS = {
    "github.com",
    "codeload.github.com",
    "raw.githubusercontent.com",
    "gitlab.com",
    "codeberg.org",
    "bitbucket.org",
}
_URL = re.compile(r"""https?://[^\s<>"'`\[\]\\]+""")
_HOST = re.compile(
    r"(?<![\w.@/-])(?:[a-z]+://(?:[^\s/@]{1,200}@)?(?:\[[\da-f:.]+\]|[\w.-]+)"
    r"|localhost|[\w-]{1,63}(?:\.[\w-]{1,63})+)(?::\d+)?",
    re.IGNORECASE,
)
# Anyone can register `readme.md` or `install.sh`, and the system reads `3.11` as an address.
_FILE_OR_NUMBER = re.compile(r"(?!www\.)[^:]+\.(md|sh|py|rs|cc|so|ml|mk|pm|ps|tf|zip|mov|pub|java|\d+)(:\d+)?", re.I)


@dataclass
class Words:
    """What a conversation holds that bears on where it may read."""

    typed: set[Place] = field(default_factory=set)
    links: set[str] = field(default_factory=set)
    """As `plain_url` spells them."""
    typed_urls: set[str] = field(default_factory=set)
    tainted: bool = False

    def add_typed(self, text: str) -> None:
        self.typed_urls |= {plain_url(found.rstrip(".,;:!?)")) for found in _URL.findall(text)}
        for found in _HOST.finditer(text):
            with suppress(BadInput):
                place, has_path = Place.parse(found[0]), text.startswith("/", found.end())
                if has_path or addresses.is_address(place.host) or not _FILE_OR_NUMBER.fullmatch(found[0]):
                    self.typed |= _meant_by(place, found[0].partition("://")[0].lower())

    def add_links(self, text: str, *, unless_in: str) -> None:
        """A URL that the model wrote does not become harmless by being echoed."""
        for found in _URL.findall(text):
            spellings = {found, found.rstrip(".,;:!?"), found.partition(")")[0], found.rpartition(")")[0]} - {""}
            if min(spellings, key=len).partition("://")[2] not in unless_in:
                self.links |= {plain_url(url) for each in spellings for url in (each, each.partition("#")[0])}

    def add_redirect(self, url: str, source: str) -> None:
        """Not where the model could have chosen it: by a server of its own, or by naming it to a redirector."""
        with suppress(ValueError):
            host, origin = urlsplit(url).hostname or "", urlsplit(source)
            is_named = host in unquote(unquote(origin.path + origin.query)).lower()
            is_chosen = is_named and plain_url(source.partition("#")[0]) not in self.links
            if not (is_chosen or Place(origin.hostname or "").is_this_machine):
                self.links.add(plain_url(url.partition("#")[0]))

    def is_composed(self, url: str) -> bool:
        """Outside text may have had the model write it."""
        return self.tainted and plain_url(url) not in self.links | self.typed_urls


def _meant_by(typed: Place, scheme: str) -> set[Place]:
    if not typed.looks_local:
        bare = typed.host.removeprefix("www.")
        return {Place(bare, typed.port), Place(f"www.{bare}", typed.port)}
    if typed.port:
        return {typed}
    # One port of a private machine says nothing about its others.
    usual = [addresses.PORTS[scheme]] if scheme in addresses.PORTS else addresses.PORTS.values()
    return {Place(typed.host, port) for port in usual}


def plain_url(url: str) -> str:
    """With its fragment, which a page in the browser can read."""
    return "#".join(unquote(part).rstrip("/").removesuffix(".git") for part in url.split("#", 1) if part)


@dataclass(frozen=True)
class Table:
    """For one request. What is costly to find out is only asked for when it could decide."""

    config: Config
    grants: Sequence[Grant]
    public_only: bool
    words: Callable[[], Awaitable[Words]]
    is_registry: Callable[[str, int], Awaitable[bool]]

    async def route(self, request: Request, ask: Callable[[Place], Awaitable[str]]) -> tuple[Route, str]:
        """And who or what allowed it. `ask` returns that, or raises `Refused`."""
        host, port = request.host, request.port
        addresses.refuse_blocked(self.config, host)
        exact = Place(host, port)
        usual = exact if exact.looks_local or port not in addresses.PORTS.values() else Place(host)
        if self.public_only and (exact.is_loopback or addresses.is_address(host)):
            await self._look_up(request)  # Refuses before anyone is asked in vain.
        # The name is not looked up before this, since a look-up can carry data too.
        rule, covers_private = await self._rule(request)
        if not rule:
            rule, covers_private = await _asking(ask, usual, f"{host} was not reached."), usual == exact
        found, is_public = await self._look_up(request)
        if not (is_public or covers_private):
            is_known, why = await self.is_registry(host, port), f"{host} is a private or local address."
            rule = "package registry" if is_known else await _asking(ask, exact, why)
        return Route(found, bare=rule == "link"), rule

    async def allows_anything(self, host: str, port: int) -> bool:
        return self._is_open or bool(self._grants_for(host, port)) or await self.is_registry(host, port)

    @property
    def _is_open(self) -> bool:
        return self.config.settings.terminal.network is True

    def _grants_for(self, host: str, port: int) -> list[tuple[Grant, Place]]:
        return [(grant, place) for grant, place in granted_places(self.grants) if place.covers(host, port)]

    async def _rule(self, request: Request) -> tuple[str, bool]:
        """The one that allows it, if any, and whether that holds for a private address too."""
        host, port = request.host, request.port
        if granted := self._grants_for(host, port):
            return f"grant {granted[0][0].id}", any(place.port or place.looks_local for _, place in granted)
        if 0 < len(request.reading) <= LONGEST_URL:
            words = await self.words()
            typed = [place for place in words.typed if place.covers(host, port)]
            # After outside text, git's body may only go where the person named a repository.
            url = plain_url(request.reading.removesuffix("/git-upload-pack") if request.cloning else request.reading)
            if typed and not (request.cloning and words.tainted and url not in words.typed_urls):
                return "typed", any(place.looks_local for place in typed)
            if not words.tainted:
                return "no outside text", False
            if host in _CODE_HOSTS:
                return "code host", False
            if url in words.links and not request.cloning and not self._is_open:
                return "link", False
        if self._is_open:
            return "terminal.network", False
        return ("package registry", True) if await self.is_registry(host, port) else ("", False)

    async def _look_up(self, request: Request) -> tuple[tuple[str, ...], bool]:
        found = await addresses.look_up(self.config, Place(request.host, request.port))
        is_public = addresses.are_public(found)
        if self.public_only and not is_public:
            raise Refused(f"{request.host} is a private or local address, which only the owner can reach.")
        return found, is_public or self.config.settings.security.allow_private_urls


async def _asking(ask: Callable[[Place], Awaitable[str]], place: Place, otherwise: str) -> str:
    try:
        return await ask(place)
    except Refused as error:
        raise Refused(f"{otherwise} {error}") from None


def granted_places(grants: Iterable[Grant]) -> list[tuple[Grant, Place]]:
    """A secret's hosts are granted with it."""
    return [(grant, Place.parse(grant.host or grant.subject)) for grant in grants if grant.kind in ("host", "secret")]
