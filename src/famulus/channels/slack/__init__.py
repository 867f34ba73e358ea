"""Slack, in Socket Mode."""

import json
from urllib.parse import quote

from famulus.core.platforms import Limits, Manifest, Variable

SCOPES = (
    *(f"{kind}:{right}" for kind in ("channels", "groups", "im", "mpim") for right in ("history", "read")),
    *("chat:write", "commands", "files:read", "files:write", "im:write", "users:read"),
)
APP = {
    "display_information": {"name": "Famulus"},
    "features": {
        "bot_user": {"display_name": "Famulus"},
        "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        "slash_commands": [{"command": "/famulus", "description": "Run a command", "usage_hint": "new, stop, help"}],
    },
    "oauth_config": {"scopes": {"bot": SCOPES}},
    "settings": {
        "socket_mode_enabled": True,
        "interactivity": {"is_enabled": True},
        "event_subscriptions": {"bot_events": ["message.channels", "message.groups", "message.im", "message.mpim"]},
    },
}
_NEW_APP = "https://api.slack.com/apps?new_app=1&manifest_json=" + quote(json.dumps(APP, separators=(",", ":")))

MANIFEST = Manifest(
    "slack",
    "Slack",
    "famulus.channels.slack.channel:Slack",
    variables=(
        Variable("SLACK_BOT_TOKEN", "The Bot User OAuth Token, xoxb-…", secret=True),
        Variable("SLACK_APP_TOKEN", "The app-level token, xapp-…", secret=True),
    ),
    steps=(
        f"Create the app from its ready manifest: {_NEW_APP}",
        "Under Basic Information, generate an app-level token with the scope connections:write, and copy it.",
        "Under Install App, install it to your workspace, and copy the Bot User OAuth Token.",
        "In each channel that it should hear, send /invite @Famulus.",
    ),
    extra="slack",
    abilities=("groups", "threads", "files", "buttons", "edits", "catch_up", "standalone"),
    # A section, which a message with buttons needs, holds 3,000 characters, and an edit 4,000 bytes.
    # About 50 edits a minute are allowed.
    limits=Limits(
        text=3000, unit="bytes", upload_bytes=100 * 2**20, download_bytes=50 * 2**20, buttons=25, per_second=5
    ),
    chat_pattern=r"[CDGUW][A-Z0-9]+|#[^:\s]+",
    hint="People type commands here as !new or !stop.",
    command_sign="!",
    follows_threads=True,
    tested_against="Slack's SDK and a fake, checked against Slack's specifications",
)
