"""Getting a bot's token by having its owner scan a QR code."""

import asyncio
import io
from collections.abc import Callable

import segno

from famulus.channels.weixin import MANIFEST
from famulus.channels.weixin.api import Api
from famulus.core.channel import ChannelError
from famulus.core.config import Config
from famulus.support.api import Json

_CODES_SHOWN = 3
POLL_SECONDS = 1


async def sign_in(config: Config, show: Callable[[str], None], ask: Callable[[str], str]) -> dict[str, str]:
    origin = (MANIFEST.settings(config).base_url or "https://ilinkai.weixin.qq.com").rstrip("/")
    for _ in range(_CODES_SHOWN):
        api = Api(origin, config.env)
        async with api.client:
            outcome = await _scan(api, show, ask)
        if outcome["status"] == "binded_redirect":
            raise ChannelError("auth", "That Weixin account is bound already. Remove its bot in Weixin, and try again.")
        if outcome["status"] == "confirmed":
            variables = {
                "WEIXIN_ACCOUNT_ID": outcome["ilink_bot_id"],
                "WEIXIN_TOKEN": outcome["bot_token"],
                "WEIXIN_BASE_URL": outcome.get("baseurl") or origin,
            }
            if outcome.get("ilink_user_id") and not config.env.get("WEIXIN_ALLOWED_USERS"):
                variables["WEIXIN_ALLOWED_USERS"] = outcome["ilink_user_id"]
            return variables
    raise ChannelError("auth", f"None of {_CODES_SHOWN} QR codes was confirmed in time.")


async def _scan(api: Api, show: Callable[[str], None], ask: Callable[[str], str]) -> Json:
    code = await api.post("get_bot_qrcode?bot_type=3", local_token_list=[])
    segno.make_qr(code["qrcode_img_content"]).terminal(picture := io.StringIO(), compact=True)
    show(f"{picture.getvalue()}Or open {code['qrcode_img_content']}")
    proof: dict[str, str] = {}
    while True:
        try:
            outcome: Json = await api.call(
                "GET", "/ilink/bot/get_qrcode_status", params={"qrcode": code["qrcode"], **proof}
            )
        except ChannelError as error:
            if error.fault != "unsure":  # a long poll may just time out
                raise
            outcome = {"status": "wait"}
        match outcome["status"]:
            case "need_verifycode":
                proof = {"verify_code": ask("The number that your phone shows")}
            case "scaned_but_redirect" if outcome.get("redirect_host"):
                api.root = f"https://{outcome['redirect_host']}"
            case "scaned":
                proof = {}
            case "confirmed" | "binded_redirect" | "expired" | "verify_code_blocked":
                return outcome
        await asyncio.sleep(POLL_SECONDS)
