"""MCP servers."""

from typing import Literal

from msgspec import Struct

from famulus.core.settings.numbers import Positive, Seconds


class McpTools(Struct, frozen=True):
    include: tuple[str, ...] = ()
    """Globs of the server's own tool names. If there are any, only these are offered."""
    exclude: tuple[str, ...] = ()
    """Globs of tools that are never offered."""
    ask: tuple[str, ...] = ()
    """Globs of tools that need approval, whatever they declare."""
    allow: tuple[str, ...] = ()
    """Globs of tools that run without a question, even if they are destructive."""
    resources: bool = True
    """Offer the server's resources."""
    prompts: bool = True
    """Offer the server's prompts."""


class McpSampling(Struct, frozen=True):
    enabled: bool = True
    """The server may use the model during a call, at the cost of the session that made the call."""
    model: str = ""
    """By default `auxiliary.mcp`, else the session's."""
    max_tokens_cap: Positive = 4096
    """The longest reply."""
    max_rpm: Positive = 10
    """Requests a minute."""


class McpOAuth(Struct, frozen=True):
    client_id: str = ""
    """For a server that does not let clients register themselves."""
    client_secret: str = ""
    """The secret that goes with `client_id`. Write it as `${NAME}` and keep the value in `.env`."""
    private_key_file: str = ""
    """An RSA or P-256 key in PEM, relative to the home, that signs for `client_id` instead of a secret."""
    issuer: str = ""
    """The only authorization server that is given `client_secret` or a signature."""
    check_issuer: bool = True
    """Refuse an authorization server whose metadata names another issuer, as the standard says. Some old ones do."""
    client_metadata_url: str = ""
    """A Client ID Metadata Document of yours, used instead of registering."""
    redirect_uri: str = ""
    """The loopback address that the client was registered with. By default a free port."""
    scope: str = ""
    """Separated by spaces. By default what the server asks for."""
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    """`client_credentials` needs no person and no login."""


class McpServer(Struct, frozen=True):
    command: str = ""
    """A program that speaks MCP on stdin and stdout. It runs with your rights, outside the sandbox."""
    args: tuple[str, ...] = ()
    """The arguments for `command`."""
    env: dict[str, str] = {}
    """It gets these, and otherwise only basics such as `PATH` and `HOME`."""
    cwd: str = ""
    """By default the folder that Famulus works in."""
    url: str = ""
    """A remote server, instead of `command`."""
    headers: dict[str, str] = {}
    """HTTP headers for `url`, such as `Authorization: Bearer ${NAME}`. They are treated as secrets."""
    transport: Literal["auto", "stdio", "http", "streamable-http", "sse"] = "auto"
    """For a `url`, `auto` is Streamable HTTP, unless its path ends in `/sse`."""
    auth: Literal["none", "header", "oauth"] = "none"
    """With `oauth`, sign in with `famulus mcp login`."""
    oauth: McpOAuth = McpOAuth()
    enabled: bool = True
    """When false, the server stays in the file but is not used."""
    timeout: Seconds = 300
    """For one call, not counting the time that a person takes to answer."""
    connect_timeout: Seconds = 60
    """Seconds that the server may take to start or to connect."""
    trusted: bool = False
    """It returns no stranger's text. Otherwise results count as text from outside, unless a tool declares not."""
    tools: McpTools = McpTools()
    sampling: McpSampling = McpSampling()


class LentServer(McpServer, frozen=True):
    """One that is not from `config.yaml`, such as an editor's, and so stays when the file is read again."""
