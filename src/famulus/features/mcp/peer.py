"""What is known of a configured server, whether or not it is connected."""

import asyncio

from famulus.core.errors import FamulusError
from famulus.core.settings.mcp import McpServer
from famulus.engine.engine import Engine
from famulus.features.mcp.listing import Cache, Listing


class Unreachable(FamulusError):
    """The request was not carried out, and a new connection may do better."""


class Peer:
    def __init__(self, engine: Engine, name: str, settings: McpServer) -> None:
        self.engine, self.name, self.settings = engine, name, settings
        self._cache = Cache(engine.config.home, name, settings, engine.workspace)
        self.listing = self._cache.load()
        self.samplings: list[float] = []
        """When it lately used the model."""

    async def update(self, listing: Listing) -> None:
        if listing != self.listing:
            self.listing = listing
            await asyncio.to_thread(self._cache.save, listing)
