"""Feishu and Lark, through a long connection or a webhook."""

from famulus.core.platforms import Limits, Manifest, Variable

MANIFEST = Manifest(
    "feishu",
    "Feishu",
    "famulus.channels.feishu.channel:Feishu",
    variables=(
        Variable("FEISHU_APP_ID", "The App ID, which starts with cli_"),
        Variable("FEISHU_APP_SECRET", "The App Secret", secret=True),
        Variable("FEISHU_DOMAIN", "feishu, or lark for the international service", required=False, default="feishu"),
        Variable("FEISHU_CONNECTION_MODE", "websocket or webhook", required=False, default="websocket"),
        Variable("FEISHU_ENCRYPT_KEY", "For a webhook, its Encrypt Key", secret=True, required=False),
    ),
    steps=(
        "At https://open.feishu.cn/app (Lark: https://open.larksuite.com/app), create a custom app and add a bot.",
        "Grant im:message, im:message.p2p_msg:readonly, im:message.group_at_msg:readonly and im:resource.",
        "Copy the App ID and App Secret, finish here, and start the gateway.",
        "Choose the long connection for the event im.message.receive_v1 and the callback card.action.trigger.",
        "Publish a version of the app.",
    ),
    abilities=("groups", "threads", "files", "voice", "buttons", "edits", "catch_up", "standalone"),
    # A card holds 30 KB, and being JSON within JSON can make a byte four.
    limits=Limits(
        text=7000, unit="bytes", upload_bytes=30_000_000, download_bytes=100_000_000, buttons=12, metered=True
    ),
    chat_pattern=r"o[cu]_\w+",
    follows_threads=True,
    replayable=True,
    tested_against="A fake, checked with the maker's SDK",
)
