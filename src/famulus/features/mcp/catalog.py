"""A few well-kept servers that add what Famulus lacks. `famulus mcp install` writes one into the settings."""

from typing import Any

from msgspec import Struct


class Offering(Struct, frozen=True):
    name: str
    description: str
    settings: dict[str, Any]
    """Its entry under `mcp_servers`. Versions are pinned, so that no new code runs unasked."""
    secret: str = ""
    """The variable that it needs in `.env`."""


CATALOG = (
    Offering(
        "desktop",
        "Control the desktop: screenshots, mouse and keyboard. Every action asks first",
        {"command": "npx", "args": ["-y", "computer-use-mcp@1.8.0"], "tools": {"ask": ["*"]}},
    ),
    Offering(
        "github",
        "Issues, pull requests and code on GitHub",
        {"url": "https://api.githubcopilot.com/mcp/", "headers": {"Authorization": "Bearer ${GITHUB_TOKEN}"}},
        secret="GITHUB_TOKEN",
    ),
    Offering("linear", "Issues and projects in Linear", {"url": "https://mcp.linear.app/mcp", "auth": "oauth"}),
    Offering("notion", "Pages and databases in Notion", {"url": "https://mcp.notion.com/mcp", "auth": "oauth"}),
    Offering("context7", "Current documentation of software libraries", {"url": "https://mcp.context7.com/mcp"}),
)
