"""Feishu's HTTP API."""

from typing import Any

from famulus.channels.tokens import TokenApi, signing_in
from famulus.core.channel import ChannelError, ChannelSpec
from famulus.support.api import STALE_TOKEN, Faults, Json

_ORIGINS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}
_FAULTS = Faults(
    code=("code",),
    reason=("msg",),
    by_code={
        **dict.fromkeys((99991663, 99991664, 99991665, 99991668), STALE_TOKEN),
        230020: "rate",
        99991400: "rate",
        99991403: "quota",
        230099: "markup",
        230025: "markup",  # too long, once its styles are expanded
        230006: "auth",  # the app has no bot
        99991401: "auth",  # this IP address is not on the app's list
        99991672: "auth",  # a scope is missing, and the message names it
    },
)


class Api(TokenApi):
    def __init__(self, spec: ChannelSpec) -> None:
        domain = spec.variable("FEISHU_DOMAIN")
        if not (origin := domain if "://" in domain else _ORIGINS.get(domain.lower())):
            raise ChannelError("auth", f"FEISHU_DOMAIN is '{domain}'. It must be feishu, lark or a URL.")
        self._origin = spec.base_url(origin)
        super().__init__("Feishu", f"{self._origin}/open-apis", spec.config.env, _FAULTS)
        self._id, self._secret = spec.variable("FEISHU_APP_ID"), spec.variable("FEISHU_APP_SECRET")

    async def buy_token(self) -> tuple[str, float]:
        credentials = {"app_id": self._id, "app_secret": self._secret}
        with signing_in("Check FEISHU_APP_ID, FEISHU_APP_SECRET and FEISHU_DOMAIN."):
            answer = await self.call_unsigned("POST", "/auth/v3/tenant_access_token/internal", json=credentials)
        return answer["tenant_access_token"], answer["expire"]

    def signed(self, token: str, options: Json) -> Json:
        return options | {"headers": {"Authorization": f"Bearer {token}"}}

    async def call(self, method: str, target: str, **options: Any) -> Json:
        answer: Json = await super().call(method, target, **options)
        return answer.get("data") or answer

    async def endpoint(self) -> tuple[str, float]:
        """The long connection's URL, and the seconds between pings."""
        credentials = {"AppID": self._id, "AppSecret": self._secret}
        data = (await self.call_unsigned("POST", f"{self._origin}/callback/ws/endpoint", json=credentials))["data"]
        return data["URL"], (data.get("ClientConfig") or {}).get("PingInterval") or 120
