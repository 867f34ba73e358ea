"""Putting a server in the settings."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any

from famulus.config import set_secret, set_setting
from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.settings import Settings
from famulus.core.settings.mcp import McpServer
from famulus.engine.operation import WrongUsage
from famulus.safety.secrets import known_secrets

Entry = dict[str, Any]


def entry_of(
    url: str, command: Sequence[str], variables: Sequence[str], headers: Sequence[str], auth: str, transport: str
) -> Entry:
    """As config.yaml would hold it, but with any secrets still in it."""
    if bool(url) == bool(command) or (url and variables) or (command and (headers or auth)):
        raise WrongUsage("Give a URL with any headers, or a command with any variables.")
    if url and not re.match(r"https?://[^\s/]\S*$", url):
        raise WrongUsage("The URL must start with https:// or http://, and hold no spaces.")
    entry: Entry = {"command": "".join(command[:1]), "args": list(command[1:]), "url": url, "auth": auth}
    entry |= {"transport": transport, "env": _pairs(variables, "="), "headers": _pairs(headers, ":=")}
    return {key: value for key, value in entry.items() if value}


def check_new(config: Config, name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise WrongUsage("A server's name is made of letters, digits, hyphens and underscores.")
    if name in config.settings.mcp_servers:
        raise BadInput(f"There is a server '{name}' already. Choose another name, or `famulus mcp remove {name}`.")


def save(config: Config, name: str, entry: Entry) -> None:
    public = {key: _without_secrets(config, name, entry[key]) for key in ("env", "headers") if key in entry}
    set_setting(config.home, f"mcp_servers.{name}", entry | public)


def next_step(name: str, entry: Entry, *, in_conversation: bool = False) -> str:
    if entry.get("auth") == "oauth":
        return f"Added {name}. Next: famulus mcp login {name}"
    return f"Added {name}. Next: {'/' if in_conversation else 'famulus '}mcp test {name}"


def _pairs(given: Iterable[str], separators: str) -> dict[str, str]:
    matches = [re.fullmatch(rf"\s*([A-Za-z_][\w-]*)\s*[{separators}] *(.*)", pair, re.DOTALL) for pair in given]
    if not all(matches):
        raise WrongUsage(f"Write each as NAME{separators[0]}VALUE.")
    return {match[1]: match[2] for match in matches if match}


def _without_secrets(config: Config, server: str, values: dict[str, str]) -> dict[str, str]:
    """Each secret goes to `.env`, and a placeholder takes its place."""
    public = {}
    for name, value in values.items():
        alone = Settings(mcp_servers={server: McpServer(env={name: value})})
        if "${" not in value and known_secrets(dataclasses.replace(config, settings=alone, env={})):
            variable = re.sub(r"\W", "_", f"MCP_{server}_{name}").upper()
            set_secret(config.home, variable, value)
            value = f"${{{variable}}}"
        public[name] = value
    return public
