"""Honcho as a memory provider. Each person is a peer, and each conversation a session."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import LRUCache

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.support.extras import needs_extra

with needs_extra("honcho"):
    import honcho  # type: ignore[import-untyped]

AGENT = "famulus"
MAX_MESSAGE, MAX_QUERY = 25_000, 1000


class HonchoMemory:
    def __init__(self, config: Config) -> None:
        key, url = config.env.get("HONCHO_API_KEY"), config.env.get("HONCHO_BASE_URL") or config.env.get("HONCHO_URL")
        if not key and not url:
            raise BadInput(
                f"Honcho needs HONCHO_API_KEY, or HONCHO_BASE_URL for your own server, in {config.home.env}."
            )
        workspace = config.env.get("HONCHO_WORKSPACE_ID") or _id(f"famulus-{config.home.root.name.lstrip('.')}")
        self._client = honcho.Honcho(api_key=key, base_url=url, workspace_id=workspace, timeout=10, max_retries=1)
        self._peers: LRUCache[str, honcho.Peer] = LRUCache(1000)

    async def recall(self, person: str, message: str) -> str:
        with _explained():
            peer = await self._peer(person)
            context = await peer.aio.context(search_query=message[:MAX_QUERY].strip() or None, max_conclusions=12)
        return "\n".join([*(context.peer_card or ()), context.representation or ""]).strip()

    async def record(self, person: str, session: str, said: str, answered: str) -> None:
        with _explained():
            speakers = ((await self._peer(person), said), (await self._peer(AGENT), answered))
            conversation = await self._client.aio.session(_id(session))
            await conversation.aio.add_messages(
                [peer.message(text[:MAX_MESSAGE]) for peer, text in speakers if text.strip()]
            )

    async def aclose(self) -> None:
        await self._client._async_http_client.close()  # the SDK has no public way to do this

    async def _peer(self, name: str) -> honcho.Peer:
        if name not in self._peers:
            self._peers[name] = await self._client.aio.peer(_id(name))
        return self._peers[name]


def _id(name: str) -> str:
    """Honcho allows letters, digits, `-` and `_`. Two names never share an id."""
    return re.sub(r"[^A-Za-z0-9-]", lambda match: "__" if match[0] == "_" else f"_{ord(match[0]):x}_", name)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (honcho.HonchoError, ValueError) as error:
        raise FamulusError(f"Honcho failed: {error}. Check HONCHO_API_KEY and HONCHO_BASE_URL.") from error
