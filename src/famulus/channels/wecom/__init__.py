"""WeCom's AI bot, through its long connection."""

from famulus.core.platforms import Limits, Manifest, Variable

MANIFEST = Manifest(
    "wecom",
    "WeCom",
    "famulus.channels.wecom.channel:WeCom",
    variables=(Variable("WECOM_BOT_ID", "The Bot ID"), Variable("WECOM_SECRET", "The bot's Secret", secret=True)),
    steps=(
        "In WeCom's Workspace, create an AI bot (智能机器人) in API mode, with a long connection (长连接).",
        "Copy its Bot ID and Secret.",
    ),
    abilities=("groups", "files", "buttons"),
    limits=Limits(text=4000, unit="bytes", buttons=6, chat_interval=2.3),
    buttons_may_fail=True,
    tested_against="A fake, checked with the maker's SDK",
)
