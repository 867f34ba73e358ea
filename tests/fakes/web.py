"""A web site, a stub resolver for it, and the search services."""

import json
import socket
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlsplit

from famulus.safety.network import addresses
from tests.fakes.chat import Loopback

INSIDE = "::ffff:127.0.0.1"
"""Another spelling of the site's own address, so that a guard which failed would reach nothing but the site."""


class Site(Loopback):
    """`pages` maps a path to HTML, or to `(body, status, headers)`."""

    def __init__(self):
        super().__init__()
        self.url, self.inside = (f"http://{name}.test:{self.server_port}" for name in ("site", "inside"))
        self.pages = {}
        self.logins = []

    def handle(self, exchange):
        self.logins.append(exchange)
        page = self.pages.get(urlsplit(exchange.path).path, ("Missing", 404, {}))
        page = page(exchange) if callable(page) else page
        body, status, headers = (page, 200, {}) if isinstance(page, str | bytes) else page
        data = body.encode() if isinstance(body, str) else body
        exchange.answer(data, status, {"Content-Type": "text/html; charset=utf-8", **headers})

    @property
    def paths(self):
        return [visit.path for visit in self.logins]


def stub_network(patch):
    """site.test passes for a public host, inside.test is private, and app.localhost is here. Returns what was asked."""
    asked, is_public = [], addresses.is_public

    async def resolve(host):
        asked.append(host)
        known = {"site.test": ["127.0.0.1"], "app.localhost": ["127.0.0.1"], "both.test": ["127.0.0.1", INSIDE]}
        if not (found := known.get(host)):
            if host != "inside.test" and not host.startswith("::ffff:"):
                raise socket.gaierror("Name or service not known")
            found = [INSIDE]
        return found

    patch(addresses, "resolve", resolve)
    patch(addresses, "is_public", lambda address: address == ip_address("127.0.0.1") or is_public(address))
    return asked


class FakeSearch(Loopback):
    KEY = "search-key-4f9a"

    def __init__(self, vendor):
        super().__init__()
        self.vendor = vendor

    def handle(self, exchange):
        url, bearer = urlsplit(exchange.path), ("Authorization", f"Bearer {self.KEY}")
        route, (header, value), fields = {
            "searxng": ("GET /search", ("Authorization", None), {"q", "format"}),
            "brave": ("GET /res/v1/web/search", ("X-Subscription-Token", self.KEY), {"q", "count"}),
            "tavily": ("POST /search", bearer, {"query", "max_results"}),
            "exa": ("POST /search", ("x-api-key", self.KEY), {"query", "numResults", "contents"}),
            "firecrawl": ("POST /v2/search", bearer, {"query", "limit"}),
        }[self.vendor]
        if f"{exchange.command} {url.path}" != route:
            return exchange.answer({"error": "Not found"}, 404)
        if exchange.headers.get(header) != value:
            return exchange.answer({"error": "Unauthorized"}, 401)
        given = json.loads(exchange.raw) if exchange.raw else dict(parse_qsl(url.query))
        count = int(
            next((given[name] for name in ("count", "max_results", "numResults", "limit") if name in given), 20)
        )
        if given.keys() != fields or not 1 <= count <= 20 or given.get("format", "json") != "json":
            return exchange.answer({"error": "Invalid request"}, 400)
        snippet = {"brave": "description", "firecrawl": "description", "exa": "text"}.get(self.vendor, "content")
        about = f"All on <strong>{given.get('q') or given['query']}</strong> &amp; more"
        hits = [{"url": f"https://example.org/{n}", "title": f"Hit {n}", snippet: about} for n in range(count)]
        shapes = {"brave": {"web": {"results": hits}}, "firecrawl": {"success": True, "data": {"web": hits}}}
        return exchange.answer(shapes.get(self.vendor, {"results": hits}))
