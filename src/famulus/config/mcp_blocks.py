"""An MCP server's block as other programs write it, so that one pasted from a README means the same here."""

from msgspec.structs import replace

from famulus.config.schema import spelling
from famulus.support.yaml import Node

_RENAMED = {
    **dict.fromkeys(("type", "transport_type"), "transport"),
    **dict.fromkeys(("server_url", "http_url", "base_url", "uri"), "url"),
    **dict.fromkeys(("environment", "envs"), "env"),
    **dict.fromkeys(("working_directory", "working_dir"), "cwd"),
    **dict.fromkeys(("enabled", "is_active"), "enabled"),
    "cmd": "command",
    "http_headers": "headers",
    "startup_timeout_sec": "connect_timeout",
    "tool_timeout_sec": "timeout",
}
_TOOL_LISTS = {
    **dict.fromkeys(("include_tools", "enabled_tools"), "include"),
    **dict.fromkeys(("exclude_tools", "disabled_tools"), "exclude"),
    **dict.fromkeys(("always_allow", "auto_approve"), "allow"),
}
_TRANSPORTS = {"local": "stdio", "remote": "auto", "streamablehttp": "streamable-http"}
_LABELS = ("name", "description", "gallery", "version", "source")
_NO = ("false", "no", "off", "n", "0")


def server_blocks(node: Node) -> Node:
    """The servers, also where a whole file of another program's was pasted under `mcp_servers`."""
    if not isinstance(node.value, dict):
        return node
    servers: dict[str, Node] = {}
    for name, block in node.value.items():
        inner = list(block.value.values()) if isinstance(block.value, dict) else []
        if spelling(name) in ("mcp_servers", "servers") and all(isinstance(each.value, dict) for each in inner):
            servers |= server_blocks(block).value or {}
        else:
            servers[name] = _block(block) if inner else block
    return replace(node, value=servers)


def _block(node: Node) -> Node:
    given = {spelling(key): value for key, value in node.value.items()}
    # Famulus's own spelling wins over another for the same thing.
    block = {_RENAMED[key]: value for key, value in given.items() if key in _RENAMED}
    handled = (*_RENAMED, *_TOOL_LISTS, *_LABELS, "disabled")
    block |= {key: value for key, value in node.value.items() if spelling(key) not in handled}
    if (disabled := given.get("disabled")) and disabled.value is not None and disabled.text.lower() not in _NO:
        block["enabled"] = replace(disabled, value=False, text="false")
    if (transport := block.get("transport")) and (ours := _TRANSPORTS.get(transport.text.lower())):
        block["transport"] = replace(transport, value=ours, text=ours)
    if (command := block.get("command")) and isinstance(command.value, list) and command.value:
        more = block["args"].value if "args" in block and isinstance(block["args"].value, list) else []
        block["command"], block["args"] = command.value[0], replace(command, value=[*command.value[1:], *more])
    tools = block.get("tools", replace(node, value={}, keys={}))
    lists = {ours: given[key] for key, ours in _TOOL_LISTS.items() if key in given}
    if isinstance(tools.value, list):
        block["tools"] = replace(tools, value=lists | {"include": tools})
    elif lists and isinstance(tools.value, dict):
        block["tools"] = replace(tools, value=lists | tools.value)
    return replace(node, value=block)
