"""Feishu's HTTP API."""

from collections.abc import AsyncIterator
from typing import Any

from famulus.channels import payloads, rest
from famulus.channels.tokens import StaleToken, Token, signing_in
from famulus.core.channel import ChannelError, ChannelSpec, Fault
from famulus.support.http import client_for

Json = dict[str, Any]

_ORIGINS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}
_STALE = (99991663, 99991664, 99991665, 99991668)
_FAULTS: dict[int, Fault] = {
    230020: "rate",
    99991400: "rate",
    99991403: "quota",
    230099: "markup",
    230025: "markup",  # too long, once its styles are expanded
    230006: "auth",  # the app has no bot
    99991401: "auth",  # this IP address is not on the app's list
    99991672: "auth",  # a scope is missing, and the message names it
}


class Api:
    def __init__(self, spec: ChannelSpec) -> None:
        domain = spec.variable("FEISHU_DOMAIN")
        if not (origin := domain if "://" in domain else _ORIGINS.get(domain.lower())):
            raise ChannelError("auth", f"FEISHU_DOMAIN is '{domain}'. It must be feishu, lark or a URL.")
        origin = spec.base_url(origin)
        self.client = client_for(origin, spec.config.env, base_url=origin)
        self._id, self._secret = spec.variable("FEISHU_APP_ID"), spec.variable("FEISHU_APP_SECRET")
        self._token = Token(self._buy_token)

    async def call(self, method: str, path: str, **options: Any) -> Json:
        async def attempt(token: str) -> Json:
            return await self._ask(method, f"/open-apis{path}", headers={"Authorization": f"Bearer {token}"}, **options)

        answer = await self._token.use(attempt)
        return answer.get("data") or answer

    async def download(self, path: str) -> AsyncIterator[bytes]:
        headers = {"Authorization": f"Bearer {await self._token.get()}"}
        async for chunk in rest.download(self.client, f"/open-apis{path}", headers=headers):
            yield chunk

    async def endpoint(self) -> tuple[str, float]:
        """The long connection's URL, and the seconds between pings."""
        answer = await self._ask("POST", "/callback/ws/endpoint", json={"AppID": self._id, "AppSecret": self._secret})
        return answer["data"]["URL"], (answer["data"].get("ClientConfig") or {}).get("PingInterval") or 120

    async def _buy_token(self) -> tuple[str, float]:
        credentials = {"app_id": self._id, "app_secret": self._secret}
        with signing_in("Check FEISHU_APP_ID, FEISHU_APP_SECRET and FEISHU_DOMAIN."):
            answer = await self._ask("POST", "/open-apis/auth/v3/tenant_access_token/internal", json=credentials)
        return answer["tenant_access_token"], answer["expire"]

    async def _ask(self, method: str, path: str, **options: Any) -> Json:
        response = await rest.request(self.client, method, path, **options)
        answer = payloads.json_object(response)
        if (code := answer.get("code")) == 0:
            return answer
        if code is None or (code not in _FAULTS and (response.is_server_error or response.status_code == 429)):
            raise rest.failure(response)
        reason = f"Feishu answered {code}: {answer.get('msg')}"
        raise StaleToken(reason) if code in _STALE else ChannelError(_FAULTS.get(code, "rejected"), reason)
