"""HTTP clients, keys and the embedded server: what it takes to turn a route into an endpoint."""

import asyncio
import os
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import ModelError
from famulus.models.provider import Endpoint, Route
from famulus.models.vault import RENEWED

if TYPE_CHECKING:
    from httpx2 import AsyncClient

    from famulus.models.clouds import GoogleAccount
    from famulus.models.embedded.server import EmbeddedServer

_BENCH_SECONDS = {"auth": 3600, "quota": 3600, "rate": 60}
_DOWN_SECONDS = 120


class Connections:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._google: GoogleAccount | None = None
        self._embedded: dict[str, EmbeddedServer] = {}
        self._clients: dict[str, AsyncClient] = {}
        self._benched: dict[str, float] = {}
        self._down: dict[str, float] = {}
        self._conversation = os.urandom(16).hex()
        """For requests that belong to none."""

    def mark_down(self, route: Route, error: ModelError) -> None:
        self._down[route.address] = time.monotonic() + (error.retry_after or _DOWN_SECONDS)

    def is_down(self, route: Route) -> bool:
        return self._down.get(route.address, 0) > time.monotonic()

    def best_key(self, route: Route) -> str:
        """The first key that is not resting. Staying with one key keeps the provider's prompt cache warm."""
        now = time.monotonic()
        return min(route.keys, key=lambda key: max(self._benched.get(key, 0), now), default="")

    def bench(self, route: Route, key: str, error: ModelError) -> bool:
        """Rests the key if the error is its fault, and tells whether another is ready."""
        if error.fault not in _BENCH_SECONDS:
            return False
        self._benched[key] = time.monotonic() + max(error.retry_after or _BENCH_SECONDS[error.fault], 1)
        return any(self._benched.get(other, 0) <= time.monotonic() for other in route.keys)

    async def endpoint(self, route: Route, key: str) -> Endpoint:
        provider = route.provider
        if route.lacks_key and not provider.takes_keys:
            raise ModelError("auth", f"You are not signed in to {provider.name}. {provider.note}")
        if route.lacks_key:
            place = next(iter(provider.key_env), "api_key")
            fix = f"Set {place} in {self._config.home.env}, or run `famulus auth add {route.provider_id}`."
            raise ModelError("auth", f"{provider.name} needs a key. {fix} {provider.note}".strip())
        if key.startswith(RENEWED):
            from famulus.models.sign_in import fresh_token

            key = await asyncio.shield(fresh_token(self._config, route, key))  # a renewal, once made, must be saved
        elif provider.auth == "google":
            from famulus.models.clouds import GoogleAccount

            self._google = self._google or GoogleAccount(self._config.env)
            url, key, headers = await asyncio.to_thread(self._google.access)
            route = replace(route, base_url=route.base_url or url, headers={**headers, **route.headers})
        elif provider.auth == "aws" and not route.base_url:
            from famulus.models.clouds import aws_region

            region = await asyncio.to_thread(aws_region, self._config.env)
            route = replace(route, base_url=f"https://bedrock-runtime.{region}.amazonaws.com")
        elif route.is_embedded:
            url, key = await self.embedded(route).start()
            route = replace(route, base_url=url)
        if not (key.isascii() and key.isprintable()):
            raise ModelError("auth", f"The key for {provider.name} has characters that no key has. Paste it again.")
        client, quirks = self._client(route.base_url), frozenset(provider.quirks)
        return Endpoint(route, client, key, self._config.env, quirks, conversation=self._conversation)

    def embedded(self, route: Route) -> "EmbeddedServer":
        from famulus.models.embedded.server import EmbeddedServer

        return self._embedded.setdefault(route.model, EmbeddedServer(self._config, route.model))

    def _client(self, url: str) -> "AsyncClient":
        from famulus.support.http import client_for

        origin = "/".join(url.split("/")[:3])
        if origin not in self._clients:
            self._clients[origin] = client_for(url, self._config.env)
        return self._clients[origin]

    async def aclose(self) -> None:
        while self._embedded:
            self._embedded.popitem()[1].leave()
        while self._clients:
            await self._clients.popitem()[1].aclose()
