"""Downloading a URL that a model supplied."""

import asyncio
from typing import NamedTuple

import httpx2

from famulus.core.config import Config
from famulus.core.errors import FamulusError, Refused
from famulus.core.version import __version__
from famulus.support.http import client_for
from famulus.tools.web import guard

_REDIRECTS = 10
_SECONDS = 60
_HEADERS = {
    "User-Agent": f"Mozilla/5.0 (compatible; famulus/{__version__})",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
}


class Download(NamedTuple):
    url: str
    """After redirects."""
    data: bytes
    media_type: str
    charset: str


async def fetch(config: Config, address: str) -> Download:
    url = guard.web_url(config, address)
    cookies: dict[str, dict[str, str]] = {}  # by host, since some sites redirect until theirs comes back
    try:
        async with asyncio.timeout(_SECONDS):
            for _ in range(_REDIRECTS + 1):
                found = await _get(config, url, cookies.setdefault(url.host, {}))
                if isinstance(found, Download):
                    return found
                source, url = url, guard.web_url(config, str(url.join(found)))
                guard.led_to(str(url), str(source))
    except (TimeoutError, httpx2.TimeoutException):
        raise FamulusError(f"{url.host} took too long. Try later, or another source.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise FamulusError(f"{url.host} could not be read: {str(error) or type(error).__name__}.") from None
    raise FamulusError(f"It redirects more than {_REDIRECTS} times. Try the browser, or another source.")


async def _get(config: Config, url: httpx2.URL, cookies: dict[str, str]) -> Download | str:
    """The body, or where it redirects to."""
    headers = {**_HEADERS, "Host": url.netloc.decode()}
    if cookies:
        headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
    targets, named = await guard.route(config, url), {"sni_hostname": url.raw_host.decode()}
    async with client_for(str(url), config.env, headers=headers, timeout=httpx2.Timeout(30, connect=8)) as client:
        while True:
            try:
                async with client.stream("GET", targets.pop(0), extensions=named) as response:
                    if not response.has_redirect_location:
                        return await _body(config, url, response)
                    for line in response.headers.get_list("Set-Cookie"):
                        name, _, value = line.partition(";")[0].partition("=")
                        cookies[name] = value
                    return response.headers["Location"]
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                if not targets:
                    raise


async def _body(config: Config, url: httpx2.URL, response: httpx2.Response) -> Download:
    if not response.is_success:
        advice = "The browser may get in." if response.status_code in (401, 403, 429) else "Try another source."
        raise FamulusError(f"{url.host} answered {response.status_code} {response.reason_phrase[:60]}. {advice}")
    megabytes = config.settings.web.max_download_mb
    too_large = Refused(f"It is larger than {megabytes} MB (web.max_download_mb). Download it with a command.")
    if int(response.headers.get("Content-Length", 0)) > megabytes * 2**20:
        raise too_large
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > megabytes * 2**20:
            raise too_large
    media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    return Download(str(url), bytes(data), media_type, response.charset_encoding or "")
