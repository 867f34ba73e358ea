"""Where the dashboard may listen, and the names by which it may be called."""

from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from famulus.core.errors import BadInput, Refused
from famulus.core.home import Home
from famulus.core.settings.gateway import DashboardSettings
from famulus.support.posix.locks import is_locked


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def secure_url(url: str, what: str) -> str:
    """It must be https, unless it stays on this machine."""
    with suppress(ValueError):
        parts = urlsplit(url)
        usable = parts.hostname and parts.port != 0 and not parts.username
        if usable and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))):
            return url
    raise BadInput(f"{what} is '{url}', but must be an https address, such as https://famulus.example.org.")


def public_origin(settings: DashboardSettings) -> str:
    """As a browser spells it. Empty if there is none."""
    if not settings.public_url:
        return ""
    parts = urlsplit(secure_url(settings.public_url, "dashboard.public_url"))
    if parts.path.strip("/") or parts.query:
        raise BadInput("dashboard.public_url cannot have a path. Give the dashboard a host name of its own.")
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def check(settings: DashboardSettings) -> None:
    public, oidc = public_origin(settings), settings.oidc
    if oidc.issuer or oidc.client_id:
        secure_url(oidc.issuer, "dashboard.oidc.issuer")
        if not oidc.client_id:
            raise BadInput("dashboard.oidc.client_id is missing. Your provider gives you one.")
    if not is_loopback(settings.host) and not (public and oidc.issuer):
        raise Refused(
            f"Other machines could reach the dashboard on {settings.host}, so it needs dashboard.public_url and "
            "dashboard.oidc. Or leave it on 127.0.0.1, and use an SSH tunnel."
        )


def local_origin(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def origin_called(settings: DashboardSettings, host: str) -> str | None:
    """The origin that a Host header stands for, or None for a name that is not ours.

    A loopback name may have any port, as through an SSH tunnel.
    """
    with suppress(BadInput):  # so that it can still be put right from this machine
        if (public := public_origin(settings)) and host.lower() == urlsplit(public).netloc:
            return public
    with suppress(ValueError):
        parts = urlsplit(f"//{host}")
        if parts.netloc == host and "@" not in host and parts.port != 0 and is_loopback(parts.hostname or ""):
            return f"http://{host.lower()}"
    return None


def signpost(home: Home) -> Path:
    """Locked by the process that serves the dashboard, and holding its origin."""
    return home.run / "dashboard.lock"


def running_at(home: Home) -> str:
    with suppress(OSError):
        return signpost(home).read_text() if is_locked(signpost(home)) else ""
    return ""
