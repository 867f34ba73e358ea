"""Using the dashboard without a browser."""

import re

import httpx2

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

    async def do(self, name, /, status=200, **form):
        response = await self.post(f"/api/{name}", data=form)
        assert response.status_code == status, response.text
        return response.json()
