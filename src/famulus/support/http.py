"""HTTP clients that start quickly and honour the usual proxy variables."""

import ssl
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any, cast
from urllib.parse import SplitResult, urlsplit

import httpx2

from famulus.core.version import __version__

# A connection outlasts a slow command or a pause for typing, but not the minute after which many servers drop it.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=10, keepalive_expiry=50)


def client_for(url: str, env: Mapping[str, str], **options: Any) -> httpx2.AsyncClient:
    """A client for one service. `options` go to `httpx2.AsyncClient`."""
    proxy = proxy_for(url, env)
    headers = {"User-Agent": f"famulus/{__version__}", **options.pop("headers", {})}
    options.setdefault("timeout", httpx2.Timeout(60, connect=15))
    options.setdefault("limits", _LIMITS)
    tls = cast(ssl.SSLContext, _TlsOnDemand(env)) if url.startswith("http:") else tls_context(env)
    return httpx2.AsyncClient(headers=headers, proxy=proxy, verify=tls, trust_env=False, **options)


def tls_context(env: Mapping[str, str]) -> ssl.SSLContext:
    return _trust(env.get("SSL_CERT_FILE") or env.get("REQUESTS_CA_BUNDLE"))


class _TlsOnDemand:
    """Setting OpenSSL up costs time and memory. A plain address needs it only for a link that has TLS."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(tls_context(self._env), name)


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    def variable(name: str) -> str:
        return env.get(name) or env.get(name.upper(), "")

    parts = urlsplit(url)
    exempt = variable("no_proxy").replace("*.", ".")
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or _is_exempt(parts, exempt):
        return None
    proxy = variable("https_proxy" if parts.scheme in ("https", "wss") else "http_proxy") or variable("all_proxy")
    return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def _is_exempt(url: SplitResult, no_proxy: str) -> bool:
    if not no_proxy:
        return False
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]  # slow to import

    host = f"{url.hostname}:{url.port or ''}"
    return any(proxy_bypass_environment(host, {"no": name.strip()}) for name in no_proxy.split(","))


@cache
def _trust(bundle: str | None) -> ssl.SSLContext:
    """The system's certificates, plus `bundle`."""
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        # truststore would use the same file, but read all of it again for each connection.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_default_verify_paths()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if bundle:
        context.load_verify_locations(bundle)
    return context
