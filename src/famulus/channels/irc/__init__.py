"""IRC, with IRCv3 accounts where the network has them."""

from famulus.core.platforms import Limits, Manifest, Variable

MANIFEST = Manifest(
    "irc",
    "IRC",
    "famulus.channels.irc.channel:Irc",
    variables=(
        Variable("IRC_SERVER", "The server's host name, such as irc.libera.chat"),
        Variable("IRC_NICKNAME", "The bot's nickname"),
        Variable("IRC_CHANNEL", "Channels to join, separated by commas", required=False),
        Variable("IRC_USE_TLS", "false for a server without TLS", required=False, default="true"),
        Variable("IRC_PORT", "If it is not 6697, or 6667 without TLS", required=False),
        Variable("IRC_NICKSERV_PASSWORD", "The nickname's password, for SASL", secret=True, required=False),
        Variable("IRC_SERVER_PASSWORD", "The server's password, if it has one", secret=True, required=False),
    ),
    steps=(
        "Choose a nickname for the bot, and register it if the network has accounts.",
        "Log in to your own account before you write to it. Without one you are known by nick!user@host.",
    ),
    abilities=("groups",),
    # A line has 512 bytes, of which the server needs some for our name and the recipient's.
    limits=Limits(text=340, unit="bytes", one_line=True, per_second=1, chat_interval=2, messages_per_hour=120),
    chat_pattern=r"[^\s,]+",
    hint="This is IRC: every line is a message, and they go out slowly. Answer in a few short lines.",
    user_id=str.lower,
    command_sign="!",
    forgeable=True,
    public_dms=".*!.*",
    tested_against="Real ngIRCd; accounts and SASL against a fake",
)
