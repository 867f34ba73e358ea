"""Finding an address's servers: from what is known of the big providers, else by asking the address's own domain."""

from contextlib import suppress
from typing import Literal, NamedTuple
from xml.etree import ElementTree

import httpx2
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.settings.accounts import AccountSettings
from famulus.support.http import client_for

_AUTOCONFIG = (
    "https://autoconfig.{domain}/mail/config-v1.1.xml",
    "https://{domain}/.well-known/autoconfig/mail/config-v1.1.xml",
)
_WELL_KNOWN = "https://{domain}/.well-known/{service}"
_MOST_BYTES = 2**18
USUAL_ADVICE = "If the account has two-step sign-in, make an app password in its security settings, and use that."


class Provider(NamedTuple):
    domains: tuple[str, ...]
    servers: AccountSettings
    advice: str
    issuer: Literal["", "google", "microsoft"] = ""
    with_oauth: dict[str, str] = {}
    """The servers that take no password."""


PROVIDERS = {
    "gmail": Provider(
        ("gmail.com", "googlemail.com"),
        AccountSettings(imap="imaps://imap.gmail.com", smtp="smtps://smtp.gmail.com"),
        "Google does not take your usual password. Turn on 2-Step Verification, and make an app password at "
        "https://myaccount.google.com/apppasswords. That opens the mail only: the calendar and the contacts "
        "need a sign-in with your own OAuth client.",
        "google",
        {
            "calendar": "https://apidata.googleusercontent.com/caldav/v2/{address}/user",
            "contacts": "https://www.googleapis.com/.well-known/carddav",
        },
    ),
    "outlook": Provider(
        ("outlook.com", "hotmail.com", "live.com", "msn.com"),
        AccountSettings(imap="imaps://outlook.office365.com", smtp="smtp://smtp.office365.com"),
        "Microsoft takes no passwords from mail programs. Sign in with your own OAuth client.",
        "microsoft",
    ),
    "icloud": Provider(
        ("icloud.com", "me.com", "mac.com"),
        AccountSettings(
            imap="imaps://imap.mail.me.com",
            smtp="smtp://smtp.mail.me.com",
            calendar="https://caldav.icloud.com/",
            contacts="https://contacts.icloud.com/",
        ),
        "Apple does not take your usual password. Make an app-specific password at https://account.apple.com.",
    ),
    "fastmail": Provider(
        ("fastmail.com", "fastmail.fm"),
        AccountSettings(
            imap="imaps://imap.fastmail.com",
            smtp="smtps://smtp.fastmail.com",
            calendar="https://caldav.fastmail.com/",
            contacts="https://carddav.fastmail.com/",
        ),
        "Fastmail does not take your usual password. Make an app password under Settings, Privacy & Security.",
    ),
    "yahoo": Provider(
        ("yahoo.com", "ymail.com"),
        AccountSettings(imap="imaps://imap.mail.yahoo.com", smtp="smtps://smtp.mail.yahoo.com"),
        "Yahoo does not take your usual password. Make an app password on your account's Security page.",
    ),
}


def provider_of(address: str) -> Provider | None:
    domain = address.rpartition("@")[2].lower()
    return next((provider for provider in PROVIDERS.values() if domain in provider.domains), None)


async def announced(config: Config, address: str) -> AccountSettings:
    """What the domain publishes, as Mozilla's autoconfig and by RFC 6764. No third party is asked."""
    domain, found = address.rpartition("@")[2], AccountSettings()
    for pattern in _AUTOCONFIG:
        if not found.imap and (reply := await _get(config, pattern.format(domain=domain), follow=True)):
            with suppress(ElementTree.ParseError):
                found = _autoconfig(ElementTree.fromstring(reply.content), address)
    for use, service in (("calendar", "caldav"), ("contacts", "carddav")):
        reply = await _get(config, _WELL_KNOWN.format(domain=domain, service=service), follow=False)
        # Many web sites redirect every path, to the same one under another name.
        if reply and reply.next_request and reply.next_request.url.path != reply.url.path:
            found = replace(found, **{use: str(reply.next_request.url)})
    return found


async def _get(config: Config, url: str, *, follow: bool) -> httpx2.Response | None:
    with suppress(httpx2.HTTPError, httpx2.InvalidURL):
        async with client_for(url, config.env, timeout=8, follow_redirects=follow) as client:
            reply = await client.get(url)
        # Whoever could forge a plain answer would be sent the password.
        if len(reply.content) <= _MOST_BYTES and all(
            url.startswith(f"{r.url.scheme}:") for r in (*reply.history, reply)
        ):
            return reply
    return None


def _autoconfig(root: ElementTree.Element, address: str) -> AccountSettings:
    local, _, domain = address.rpartition("@")

    def text(server: ElementTree.Element, tag: str) -> str:
        value = server.findtext(tag, "").strip()
        return (
            value.replace("%EMAILADDRESS%", address).replace("%EMAILLOCALPART%", local).replace("%EMAILDOMAIN%", domain)
        )

    found: dict[str, str] = {}
    for server in (*root.iter("incomingServer"), *root.iter("outgoingServer")):
        if (protocol := server.get("type", "")) in ("imap", "smtp"):
            scheme = f"{protocol}s" if text(server, "socketType") == "SSL" else protocol
            found.setdefault(protocol, f"{scheme}://{text(server, 'hostname')}:{text(server, 'port')}")
            found.setdefault("user", text(server, "username"))
    return replace(AccountSettings(), **found)
