"""One request to a service that the user configured, with failures in words that say what to do."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx2
import msgspec

from famulus.core.errors import BadInput, FamulusError, NotFound, OutcomeUnknown
from famulus.support.api import ApiError, Faults, JsonApi, Rule

T = TypeVar("T")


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
        """`options` go to httpx. A request that `acts` raises `OutcomeUnknown` if it may have had its effect."""
        refused = Rule("auth", self.when_refused)
        faults = Faults(reason=(), by_status={401: refused, 403: refused})
        timeout = httpx2.Timeout(self.seconds, connect=15)
        try:
            api = JsonApi(self.name, self.base_url.rstrip("/"), self.env, faults, self.headers, timeout=timeout)
            async with aclosing(api):
                response = await api.request(method, path, **options)
                if not response.is_success:
                    raise api.failure(response)
                return response.content
        except ValueError:
            raise BadInput(f"The address that is set for {self.name} is malformed. Check it.") from None
        except ApiError as error:
            if error.fault == "unsure" and acts:
                raise OutcomeUnknown(str(error)) from None
            if not error.status:
                raise (BadInput if error.fault == "auth" else FamulusError)(str(error)) from None
            raise (NotFound if error.status == 404 else FamulusError)(f"{error} {_advice(response)}".strip()) from None

    async def json(self, kind: type[T], method: str, path: str, **options: Any) -> T:
        body = await self.request(method, path, **options)
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.DecodeError as error:
            raise FamulusError(f"{self.base_url} did not answer as {self.name} does ({error}). Check it.") from error


def _advice(response: httpx2.Response) -> str:
    if response.is_redirect:
        return f"It has moved to {response.headers.get('Location')}: change the address in the settings."
    return "Try again later." if response.status_code == 429 or response.is_server_error else ""
