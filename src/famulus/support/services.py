"""One request to a service that the user configured, with failures in words that say what to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx2
import msgspec

from famulus.core.errors import BadInput, FamulusError, NotFound, OutcomeUnknown
from famulus.support.http import client_for
from famulus.support.text import one_line

T = TypeVar("T")

_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol)


@dataclass(frozen=True)
class ServiceClient:
    name: str
    base_url: str
    env: Mapping[str, str]
    headers: Mapping[str, str]
    when_refused: str
    """What the user should do about a 401 or 403."""
    seconds: float = 30

    async def request(self, method: str, path: str, *, acts: bool = False, **options: Any) -> bytes:
        """`options` go to httpx. A request that `acts` raises `OutcomeUnknown` if its answer is lost."""
        url = self.base_url.rstrip("/") + path
        try:
            timeout = httpx2.Timeout(self.seconds, connect=15)
            async with client_for(url, self.env, headers=self.headers, timeout=timeout) as client:
                response = await client.request(method, url, **options)
        except (httpx2.InvalidURL, httpx2.LocalProtocolError, ValueError):
            raise BadInput(f"The address or key that is set for {self.name} is malformed. Check both.") from None
        except httpx2.HTTPError as error:
            failure = OutcomeUnknown if acts and not isinstance(error, _NEVER_LEFT) else FamulusError
            raise failure(f"No answer from {self.name} at {self.base_url}: {str(error) or repr(error)}.") from None
        if response.is_success:
            return response.content
        status = response.status_code
        advice = self.when_refused if status in (401, 403) else "Try again later." * (status == 429 or status >= 500)
        if response.is_redirect:
            advice = f"It has moved to {response.headers.get('Location')}: change the address in the settings."
        message = f"{self.name} answered {status}: {one_line(response.text, 300)} {advice}".strip()
        raise (NotFound if status == 404 else FamulusError)(message)

    async def json(self, kind: type[T], method: str, path: str, **options: Any) -> T:
        body = await self.request(method, path, **options)
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.DecodeError as error:
            raise FamulusError(f"{self.base_url} did not answer as {self.name} does ({error}). Check it.") from error
