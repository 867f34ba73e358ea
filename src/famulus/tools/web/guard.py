"""Where a URL from a model or a page may lead."""

from urllib.parse import unquote, unquote_plus

import httpx2

from famulus.core import reach
from famulus.core.config import Config
from famulus.core.errors import BadInput, Refused
from famulus.safety.network import addresses
from famulus.safety.secrets import known_secrets
from famulus.support.http import proxy_for
from famulus.support.text import one_line


def refuse_secrets(config: Config, text: str) -> None:
    spellings = (text, unquote(unquote(text)), unquote_plus(text))
    for secret, name in known_secrets(config).items():
        if any(secret in spelling for spelling in spellings):
            raise Refused(f"That holds the secret {name}, which must not be sent to the web. Leave it out.")


def web_url(config: Config, text: str) -> httpx2.URL:
    """A bare `example.org/page` means https. Where its host leads is for `route` to check."""
    refuse_secrets(config, text := text.strip())
    scheme, colon, rest = text.partition(":")
    has_scheme = colon and scheme.replace("-", "").isalpha() and not rest.partition("/")[0].isdecimal()
    try:
        url = httpx2.URL(text if has_scheme else f"https://{text}")
        is_web = url.scheme in ("http", "https") and url.host and "%" not in url.host and 0 <= (url.port or 0) < 2**16
    except (httpx2.InvalidURL, ValueError) as error:
        raise BadInput(f"'{one_line(text)}' is not a URL: {error}") from error
    if not is_web:
        raise BadInput(f"'{one_line(text)}' is not an http or https URL. For a local file, use read_file.")
    return url


def place_of(url: httpx2.URL) -> addresses.Place:
    return addresses.Place(url.raw_host.decode().lower().rstrip("."), url.port or addresses.PORTS.get(url.scheme, 443))


async def route(config: Config, url: httpx2.URL) -> list[httpx2.URL]:
    """The URL with each checked address as its host. A proxy of the user's gets the name, and looks it up itself."""
    if asker := reach.current.get():
        found = (await asker.route(reach.Request(*place_of(url), str(url).partition("#")[0]))).addresses
    else:
        found = await public_addresses(config, url)
    return [url] if proxy_for(str(url), config.env) else [url.copy_with(host=address) for address in found]


def led_to(url: str, source: str = "") -> None:
    """The URL came from the page at `source`, or from a service, and not from the model."""
    if asker := reach.current.get():
        asker.was_sent_to(url, source)


async def public_addresses(config: Config, url: httpx2.URL) -> tuple[str, ...]:
    """For a URL that no model chose, such as one that a page loads. Empty if only the user's proxy can look it up."""
    host = place_of(url).host
    addresses.refuse_blocked(config, host)
    found = await addresses.look_up(config, place_of(url))
    if not (addresses.are_public(found) or (config.is_owners and config.settings.security.allow_private_urls)):
        raise Refused(f"{host} is a private or local address that was not granted. Ask for it with request_access.")
    return found
