"""The part of WebDAV that calendars (RFC 4791) and address books (RFC 6352) share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import httpx2

from famulus.core.errors import BadInput, FamulusError, NotFound, OutcomeUnknown, Refused
from famulus.features.accounts.account import Account
from famulus.support.http import client_for
from famulus.support.text import decode_labelled, one_line

Kind = Literal["calendar", "contacts"]
_NAMESPACES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav", "a": "urn:ietf:params:xml:ns:carddav"}
_XMLNS = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMESPACES.items())
_MOST_BYTES = 50 * 2**20
_MOST_REDIRECTS = 5
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


class _Terms(NamedTuple):
    service: str
    collection: str
    home: str
    media_type: str


_TERMS = {
    "calendar": _Terms("caldav", "c:calendar", "c:calendar-home-set", "text/calendar"),
    "contacts": _Terms("carddav", "a:addressbook", "a:addressbook-home-set", "text/vcard"),
}


class NotDav(FamulusError):
    """The address answers, but not as a DAV server."""


class Resource(NamedTuple):
    url: str
    properties: Element

    def text(self, path: str) -> str:
        return self.properties.findtext(path, "", _NAMESPACES).strip()

    def all(self, path: str) -> list[Element]:
        return self.properties.findall(path, _NAMESPACES)

    def link(self, path: str) -> str:
        return urljoin(self.url, href) if (href := self.text(f"{path}/d:href")) else ""


class Collection(NamedTuple):
    name: str
    url: str
    writable: bool


class Stored(NamedTuple):
    text: str
    etag: str


class Dav:
    def __init__(self, account: Account, kind: Kind, url: str, client: httpx2.AsyncClient, secret: str) -> None:
        self.account, self.kind, self._url, self._client, self._secret = account, kind, url, client, secret
        self._terms = _TERMS[kind]
        self._auth: httpx2.Auth | None = None
        if secret and not account.settings.sign_in:
            self._auth = httpx2.BasicAuth(account.user, secret)

    async def collections(self) -> list[Collection]:
        """The one that the account's address names, or else all of the user's."""
        wanted = "<d:resourcetype/><d:displayname/><d:current-user-privilege-set/><c:supported-calendar-component-set/>"
        start = await self._start(wanted)
        found = [start]
        if not start.all(f"d:resourcetype/{self._terms.collection}"):
            principal = await self._principal(start, f"<{self._terms.home}/>")
            found = await self._properties(principal.link(self._terms.home) or start.url, wanted, depth=1)
        return [_collection(each) for each in found if self._is_wanted(each)]

    async def identity(self) -> tuple[set[str], bool]:
        """The user's addresses, and whether the server sends invitations (RFC 6638)."""
        me = await self._principal(await self._start(""), "<c:calendar-user-address-set/><c:schedule-outbox-URL/>")
        hrefs = ((href.text or "").strip().lower() for href in me.all("c:calendar-user-address-set/d:href"))
        addresses = {href.removeprefix("mailto:") for href in hrefs} | {self.account.address}
        return addresses, bool(me.link("c:schedule-outbox-URL"))

    async def members(self, collection: Collection) -> list[str]:
        return [each.url for each in await self._properties(collection.url, "<d:getetag/>", depth=1)]

    async def report(self, collection: Collection, name: str, body: str) -> list[Resource]:
        return await self._multistatus("REPORT", collection.url, f"<{name} {_XMLNS}>{body}</{name}>", depth=1)

    async def get(self, url: str) -> Stored | None:
        # Compression makes some servers change the ETag.
        with suppress(NotFound):
            reply = await self._request("GET", url, {"Accept-Encoding": "identity"})
            return Stored(decode_labelled(reply.content, reply.charset_encoding), reply.headers.get("ETag", ""))
        return None

    async def replace(self, url: str, old: Stored | None, new: str | None) -> None:
        """None stands for nothing there. It fails if someone else was quicker."""
        condition = {"If-Match": old.etag or "*"} if old else {"If-None-Match": "*"}
        if new is None:
            await self._request("DELETE", url, condition)
        else:
            await self._request(
                "PUT", url, condition | {"Content-Type": f"{self._terms.media_type}; charset=utf-8"}, new
            )

    def _is_wanted(self, resource: Resource) -> bool:
        """Lists of tasks are calendars too."""
        holds = [each.get("name") for each in resource.all("c:supported-calendar-component-set/c:comp")]
        fits = self.kind == "contacts" or not holds or "VEVENT" in holds
        return fits and bool(resource.all(f"d:resourcetype/{self._terms.collection}"))

    async def _start(self, wanted: str) -> Resource:
        wanted += "<d:current-user-principal/>"
        try:
            return (await self._properties(self._url, wanted))[0]
        except (NotDav, NotFound):
            if urlsplit(self._url).path.strip("/"):
                raise
        return (await self._properties(urljoin(self._url, f"/.well-known/{self._terms.service}"), wanted))[0]

    async def _principal(self, start: Resource, wanted: str) -> Resource:
        return (await self._properties(start.link("d:current-user-principal") or start.url, wanted))[0]

    async def _properties(self, url: str, wanted: str, *, depth: int = 0) -> list[Resource]:
        body = f"<d:propfind {_XMLNS}><d:prop>{wanted}</d:prop></d:propfind>"
        return await self._multistatus("PROPFIND", url, body, depth=depth) or [Resource(url, Element("prop"))]

    async def _multistatus(self, method: str, url: str, body: str, *, depth: int) -> list[Resource]:
        headers = {"Depth": str(depth), "Content-Type": "application/xml; charset=utf-8"}
        reply = await self._request(method, url, headers, f'<?xml version="1.0" encoding="utf-8"?>{body}')
        with suppress(ElementTree.ParseError):
            if reply.status_code == 207:
                responses = ElementTree.fromstring(reply.content).findall("d:response", _NAMESPACES)
                return [_resource(str(reply.url), response) for response in responses]
        raise NotDav(f"{reply.url.host} does not answer as a {self._terms.service} server. Check the address.")

    async def _request(self, method: str, url: str, headers: dict[str, str], body: str = "") -> httpx2.Response:
        if self.account.settings.sign_in and self._secret:
            headers = headers | {"Authorization": f"Bearer {self._secret}"}
        for _ in range(_MOST_REDIRECTS):
            self._check_destination(url)
            reply = await self._exchange(self._client.build_request(method, url, headers=headers, content=body))
            wants_digest = reply.headers.get("WWW-Authenticate", "").lower().startswith("digest")
            if reply.status_code == 401 and wants_digest and isinstance(self._auth, httpx2.BasicAuth):
                self._auth = httpx2.DigestAuth(self.account.user, self._secret)
            elif reply.has_redirect_location:
                url = urljoin(url, reply.headers["Location"])
            elif reply.is_success:
                return reply
            else:
                raise self._failure(reply)
        raise FamulusError(f"{urlsplit(url).hostname} keeps redirecting. Check the address.")

    async def _exchange(self, request: httpx2.Request) -> httpx2.Response:
        try:
            reply = await self._client.send(request, auth=self._auth, stream=True)
            try:
                body = bytearray()
                async for piece in reply.aiter_bytes():
                    body += piece
                    if len(body) > _MOST_BYTES:
                        raise BadInput(f"{request.url.host} answers with over {_MOST_BYTES // 2**20} MB.")
            finally:
                await reply.aclose()
        except httpx2.HTTPError as error:
            may_have_acted = request.method in ("PUT", "DELETE") and not isinstance(error, httpx2.ConnectError)
            problem = f"Contact with {request.url.host} failed: {str(error) or type(error).__name__}."
            raise (OutcomeUnknown if may_have_acted else FamulusError)(problem) from None
        headers = [pair for pair in reply.headers.raw if pair[0].lower() != b"content-encoding"]
        return httpx2.Response(reply.status_code, headers=headers, content=bytes(body), request=request)

    def _check_destination(self, url: str) -> None:
        """iCloud hands each user on to a host of its own, beside the first."""
        if not self._secret:
            return
        to, first = urlsplit(url), urlsplit(self._url).hostname or ""
        parent = first.partition(".")[2] if first.count(".") > 1 and not first[-1].isdigit() else first
        if to.hostname != first and not f".{to.hostname}".endswith(f".{parent}"):
            raise Refused(f"{first} points to {to.hostname}. If you trust that with the password, give its address.")
        if to.scheme != "https" and to.hostname not in _THIS_MACHINE:
            raise Refused(f"The password would go to {to.hostname} unencrypted. Use an https:// address.")

    def _failure(self, reply: httpx2.Response) -> FamulusError:
        host, status, method = reply.url.host, reply.status_code, reply.request.method
        if status == 401:
            return Refused(f"{host} refuses the login. {self.account.when_refused}")
        if status in (404, 410):
            return NotFound(f"{host} has nothing at that address. Check it.")
        if status == 412:
            return Refused("Someone else changed it just now, so nothing was done. Look at it again.")
        problem = f"{host} answers {status} {reply.reason_phrase}."
        if method == "PROPFIND":
            return NotDav(f"{problem} Check the address and the login.")
        return FamulusError(f"{problem} {one_line(reply.text, 300) if method != 'GET' else ''}".strip())


@asynccontextmanager
async def connected(account: Account, kind: Kind) -> AsyncIterator[Dav]:
    is_feed = kind == "calendar" and account.settings.feed
    url = account.stored("FEED") if is_feed else getattr(account.settings, kind)
    if not url:
        raise BadInput(f"{account.variable('FEED')} is not set. {account.when_refused}")
    secret = "" if is_feed and not account.stored("FEED_LOGIN") else await account.secret()
    async with client_for(url, account.config.env) as client:
        yield Dav(account, kind, url, client, secret)


async def feed(account: Account) -> str:
    async with connected(account, "calendar") as server:
        found = await server.get(account.stored("FEED"))
    if not found or "BEGIN:VCALENDAR" not in found.text[:1000].upper():
        raise NotDav(f"The address of '{account.name}' gives no calendar. It may have been withdrawn.")
    return found.text


def _resource(base: str, response: Element) -> Resource:
    properties = Element("prop")
    for group in response.findall("d:propstat", _NAMESPACES):
        if " 200" in group.findtext("d:status", "", _NAMESPACES):
            properties.extend(group.findall("d:prop/*", _NAMESPACES))
    return Resource(urljoin(base, response.findtext("d:href", "", _NAMESPACES).strip()), properties)


def _collection(resource: Resource) -> Collection:
    url = resource.url.rstrip("/")
    rights = {each.tag.partition("}")[2] for each in resource.all("d:current-user-privilege-set/d:privilege/*")}
    writable = not rights or bool(rights & {"all", "write", "write-content", "bind"})
    path, name = unquote(url), resource.text("d:displayname")
    is_unnamed = not name or path.endswith(f"/{name}")  # Radicale then gives the path
    return Collection(one_line(path.rpartition("/")[2] if is_unnamed else name, 60), f"{url}/", writable)
