"""Tencent's iLink API."""

import base64
import secrets
from collections.abc import Mapping
from typing import Any

from famulus.core.channel import ChannelError
from famulus.core.version import __version__
from famulus.support.api import ApiError, Faults, Json, JsonApi, Rule

_PROTOCOL = (2, 4, 9)  # the release of Tencent's client that this follows
_BASE_INFO = {"channel_version": ".".join(map(str, _PROTOCOL)), "bot_agent": f"Famulus/{__version__}"}
_HEADERS = {"iLink-App-Id": "bot", "iLink-App-ClientVersion": str(int.from_bytes(bytes(_PROTOCOL)))}
_SIGNED_OUT, _NOT_NOW = -14, -2
_FAULTS = Faults(
    code=("errcode", "ret"),
    reason=("errmsg",),
    by_code={_SIGNED_OUT: Rule("auth", "Weixin has signed this bot out. Run `famulus gateway setup weixin`.")},
)


class NotNow(ChannelError):
    def __init__(self) -> None:
        super().__init__("rate", "Weixin takes no more messages until the user writes again.", retry_after=20)


class Api(JsonApi):
    def __init__(self, origin: str, env: Mapping[str, str], token: str = "") -> None:
        super().__init__("Weixin", origin, env, _FAULTS, _HEADERS)
        self._login = {"AuthorizationType": "ilink_bot_token"}
        if token:
            self._login["Authorization"] = f"Bearer {token}"

    async def post(self, action: str, **fields: Any) -> Json:
        body = {name: value for name, value in fields.items() if value is not None} | {"base_info": _BASE_INFO}
        nonce = base64.b64encode(str(secrets.randbits(32)).encode()).decode()
        headers = self._login | {"X-WECHAT-UIN": nonce}
        try:
            answer: Json = await self.call("POST", f"/ilink/bot/{action}", json=body, headers=headers)
        except ApiError as error:
            if error.code == _NOT_NOW and action == "sendmessage":
                raise NotNow from None
            raise
        return answer
