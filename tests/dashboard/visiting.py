"""Using the dashboard without a browser."""

import html
import re

import httpx2

from tests.helpers import eventually

_NAMES = "chat inbox history activity memory skills jobs usage start connections access pairing settings logs commands"
PAGES = ["/", *(f"/{name}" for name in _NAMES.split())]


class Visitor(httpx2.AsyncClient):
    def __init__(self, origin):
        super().__init__(base_url=origin, trust_env=False, verify=False, timeout=60)  # no TLS, so no certificates

    async def sign_in(self, url):
        response = await self.get(url, follow_redirects=True)
        if key := re.search('data-key="(.+?)"', response.text):
            self.headers["X-Famulus-Key"] = key[1]
        return response

    async def data(self, name, **query):
        response = await self.get(f"/api/{name}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    async def shows(self, words, path="/connections"):
        """Waits for them, and gives the page."""

        async def look():
            return page if words in (page := (await self.get(path)).text) else None

        return await eventually(look)

    async def link_to(self, origin):
        """The address that a sign-in on the Connections page wants opened."""
        page = await self.shows(f'<a href="{origin}')
        return html.unescape(re.search(f'<a href="({origin}.*?)"', page)[1])

    async def do(self, name, /, status=200, **form):
        response = await self.post(f"/api/{name}", data=form)
        assert response.status_code == status, response.text
        return response.json()
