"""MCP blocks as they are pasted from other programs' files."""

import json

import pytest

from famulus.core.settings.mcp import McpServer, McpTools

URL = "https://example.com/mcp"
BLOCKS = [
    ({"command": "a", "disabled": True}, McpServer("a", enabled=False)),
    ({"command": "a", "disabled": "yes", "enabled": True}, McpServer("a", enabled=False)),
    ({"command": "a", "disabled": False, "type": "stdio", "description": "A"}, McpServer("a", transport="stdio")),
    ({"command": "a", "isActive": False}, McpServer("a", enabled=False)),
    ({"type": "sse", "serverUrl": URL}, McpServer(url=URL, transport="sse")),
    ({"type": "streamableHttp", "httpUrl": URL, "url": URL}, McpServer(url=URL, transport="streamable-http")),
    (
        {"type": "local", "command": ["a", "-b"], "environment": {"c": "d"}},
        McpServer("a", ("-b",), {"c": "d"}, transport="stdio"),
    ),
    (
        {"command": "a", "disabledTools": ["b"], "autoApprove": ["c"]},
        McpServer("a", tools=McpTools(exclude=("b",), allow=("c",))),
    ),
    ({"command": "a", "tools": ["b"]}, McpServer("a", tools=McpTools(include=("b",)))),
]


@pytest.mark.parametrize(("block", "meant"), BLOCKS)
def test_a_block_is_honoured_in_full(setup, block, meant):
    for pasted in ({"mcpServers": {"x": block}}, {"mcp_servers": {"mcpServers": {"x": block}}}):
        (setup.home / "config.yaml").write_text(json.dumps(pasted))
        config = setup.config()
        assert (config.settings.mcp_servers, config.warnings) == ({"x": meant}, ())
