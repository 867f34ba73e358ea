"""One account: its servers, and what proves who we are to them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound
from famulus.core.settings.accounts import AccountSettings
from famulus.engine.engine import Session
from famulus.support.extras import provide
from famulus.support.text import one_line

if TYPE_CHECKING:
    from famulus.channels.email.servers import Login

Use = Literal["mail", "calendar", "contacts"]
_PORTS = {"imaps": 993, "imap": 143, "smtps": 465, "smtp": 587}


@dataclass(frozen=True)
class Account:
    name: str
    settings: AccountSettings
    config: Config
    unsaved: dict[str, str] = field(default_factory=dict, repr=False)
    """While it is being added: its secrets, by their kind."""

    @property
    def user(self) -> str:
        return self.settings.user or self.settings.address

    @property
    def address(self) -> str:
        return (self.settings.address or (self.user if "@" in self.user else "")).lower()

    @property
    def when_refused(self) -> str:
        if self.unsaved:
            return "Check the user name and the password. Many providers take only an app password."
        return f"To renew it, run: famulus accounts add {self.name}"

    def variable(self, kind: str) -> str:
        return f"ACCOUNT_{self.name.upper().replace('-', '_')}_{kind}"

    def stored(self, kind: str) -> str:
        return self.unsaved.get(kind, self.config.env.get(self.variable(kind), ""))

    async def secret(self) -> str:
        """The password, or a token that is still good."""
        if not self.settings.sign_in:
            return self.stored("PASSWORD")
        from famulus.features.accounts import oauth

        return self.unsaved.get("TOKEN") or await oauth.token(self.config, self.name, self.stored("CLIENT_SECRET"))

    async def login(self, protocol: Literal["imap", "smtp"]) -> Login:
        from famulus.channels.email.servers import Login

        if not (url := getattr(self.settings, protocol)):
            raise BadInput(
                f"The account '{self.name}' has no {protocol.upper()} server. Add it again with --{protocol}."
            )
        host, port, tls = mail_server(url, protocol)
        secret, is_token = await self.secret(), bool(self.settings.sign_in)
        return Login(host, port, tls, self.user, secret, self.config.env, self.when_refused, is_token)

    def serves(self, use: Use) -> bool:
        own = self.settings
        return bool({"mail": own.imap, "calendar": own.calendar or own.feed, "contacts": own.contacts}[use])


def mail_server(url: str, protocol: str) -> tuple[str, int, bool]:
    """Its host, its port, and whether TLS starts at once. A bare host gets the usual port for TLS."""
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        host, port, scheme = parts.hostname, parts.port, parts.scheme
    except ValueError:
        host = None
    if not host or scheme not in ("", protocol, f"{protocol}s") or parts.password:
        raise BadInput(f"Write the {protocol.upper()} server as {protocol}s://HOST[:PORT], without a password in it.")
    tls_port = _PORTS[f"{protocol}s"]
    port = port or _PORTS.get(scheme, tls_port)
    return host, port, scheme == f"{protocol}s" or port == tls_port


def accounts(config: Config, use: Use | None = None, name: str = "") -> list[Account]:
    """All that serve this use, or only the one with this name or address."""
    every = (Account(key, settings, config) for key, settings in config.settings.accounts.items())
    fitting = [account for account in every if not use or account.serves(use)]
    if not name:
        return fitting
    if named := [account for account in fitting if name.lower() in (account.name.lower(), account.address)]:
        return named[:1]
    known = ", ".join(account.name for account in fitting) or "none"
    raise NotFound(f"There is no account '{one_line(name, 60)}'{f' with {use}' if use else ''}. There are: {known}.")


def required(config: Config, use: Use, name: str = "") -> list[Account]:
    if found := accounts(config, use, name):
        return found
    raise NotFound(lacking(use)(config))


def lacking(use: Use) -> Callable[[Config], str]:
    """A tool's `missing`."""
    return lambda config: "" if accounts(config, use) else f"It needs an account with {use}: famulus accounts add NAME"


def is_private(session: Session) -> bool:
    """A tool's `offered`. What an account holds is not for other people, a group or whoever calls a webhook."""
    return session.info.private_to_owner


async def provide_mail() -> None:
    await provide("email", "imapclient", "aiosmtplib", "markdownify", "lxml")


async def provide_calendar() -> None:
    await provide("calendar", "icalendar", "recurring_ical_events", "vobject")
