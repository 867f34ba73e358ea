"""ntfy, where a topic is the chat."""

from famulus.core.platforms import Limits, Manifest, Variable

TOPIC = r"[A-Za-z0-9_-]{1,64}"

MANIFEST = Manifest(
    "ntfy",
    "ntfy",
    "famulus.channels.ntfy.channel:Ntfy",
    variables=(
        Variable("NTFY_TOPIC", "The topic to listen on"),
        Variable("NTFY_SERVER_URL", "The server", required=False, default="https://ntfy.sh"),
        Variable("NTFY_TOKEN", "An access token, or USER:PASSWORD", secret=True, required=False),
        Variable("NTFY_PUBLISH_TOPIC", "Another topic for the answers", required=False),
    ),
    steps=(
        "ntfy does not say who wrote a message: whoever can publish to the topic is you.",
        "So use a topic that needs a token, or a random name of 20 characters or more, and subscribe to it in the app.",
    ),
    abilities=("files", "catch_up", "standalone"),
    limits=Limits(text=3900, unit="bytes", upload_bytes=15 * 2**20, per_second=2, messages_per_hour=120),
    chat_pattern=TOPIC,
    forgeable=True,
    public_dms=TOPIC,
    hint="Your answers are push notifications in plain text. Keep them short.",
    tested_against="A real ntfy server",
)
