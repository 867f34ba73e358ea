"""Access tokens that are bought with an app's secret and last a while."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from famulus.core.channel import ChannelError
from famulus.support.api import ApiError, Faults, Json, JsonApi


@contextmanager
def signing_in(advice: str) -> Iterator[None]:
    """Inside, a refusal means that the credentials are wrong."""
    try:
        yield
    except ChannelError as error:
        if error.fault in ("rejected", "auth"):
            raise ChannelError("auth", f"{advice} {error}") from None
        raise


class TokenApi(JsonApi, ABC):
    """`call` carries a token, and `call_unsigned` is for buying one."""

    def __init__(self, name: str, root: str, env: Mapping[str, str], faults: Faults) -> None:
        super().__init__(name, root, env, faults)
        self._buying = asyncio.Lock()
        self._token, self._good_until = "", 0.0

    @abstractmethod
    async def buy_token(self) -> tuple[str, float]:
        """A token, and the seconds that it lasts."""

    @abstractmethod
    def signed(self, token: str, options: Json) -> Json:
        """A request's options, with the token where the platform wants it."""

    async def token(self) -> str:
        async with self._buying:
            if time.time() >= self._good_until:
                try:
                    self._token, seconds = await self.buy_token()
                except ChannelError as error:
                    if error.fault == "unsure":  # whatever needed the token was certainly not sent
                        raise ChannelError("outage", str(error)) from None
                    raise
                self._good_until = time.time() + seconds - 50
            return self._token

    async def call(self, method: str, target: str, **options: Any) -> Any:
        """Platforms revoke tokens early, so a call that meets `STALE_TOKEN` is made once more with a new one."""
        token = await self.token()
        try:
            return await self.call_unsigned(method, target, **self.signed(token, options))
        except ApiError as error:
            if not error.stale_token:
                raise
        if token == self._token:
            self._good_until = 0
        return await self.call_unsigned(method, target, **self.signed(await self.token(), options))

    async def call_unsigned(self, method: str, target: str, **options: Any) -> Any:
        return await super().call(method, target, **options)
