"""Telegram, through the Bot API."""

from famulus.core.platforms import Limits, Manifest, Variable

MANIFEST = Manifest(
    "telegram",
    "Telegram",
    "famulus.channels.telegram.channel:Telegram",
    variables=(
        Variable("TELEGRAM_BOT_TOKEN", "The token from @BotFather", secret=True),
        Variable("TELEGRAM_WEBHOOK_URL", "A public HTTPS address for updates, in place of polling", required=False),
    ),
    steps=(
        "In Telegram, send /newbot to @BotFather and copy the token.",
        "For groups, also send it /setprivacy and choose Disable, or the bot sees only commands and replies.",
    ),
    abilities=("groups", "threads", "files", "voice", "buttons", "edits", "typing", "catch_up", "standalone"),
    limits=Limits(
        text=4096, unit="utf16", caption=1024, upload_bytes=50_000_000, buttons=12, per_second=30, replies_exempt=True
    ),
    chat_pattern=r"-?\d+|@\w{4,}",
    tested_against="A fake, checked against the Bot API specification",
)
