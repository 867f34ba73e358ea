"""Working out an account from what its owner says, trying it, and only then saving it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as changed
from typing import Annotated, Literal, TypedDict
from urllib.parse import urlsplit

from msgspec.structs import replace

from famulus.channels.email import ADDRESS
from famulus.config.editing import set_secret, set_setting, unset_secret, unset_setting
from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.core.settings.accounts import AccountSettings
from famulus.engine.engine import Engine
from famulus.engine.operation import Option, Result
from famulus.features.accounts import dav, oauth, providers
from famulus.features.accounts.account import Account, mail_server, provide_calendar, provide_mail
from famulus.features.settings.following import ConfigFollower
from famulus.models.sign_in import Paste, Show
from famulus.models.vault import Credential
from famulus.support.text import one_line

SERVERS = ("imap", "smtp", "calendar", "contacts")
_SECRETS = ("PASSWORD", "FEED", "FEED_LOGIN", "CLIENT_SECRET")


class Wishes(TypedDict, total=False):
    address: Annotated[str, "Your mail address. With no server given, they are found from it."]
    provider: Annotated[
        Literal["gmail", "outlook", "icloud", "fastmail", "yahoo"], "Who hosts it, if the address does not say."
    ]
    imap: Annotated[str, "Such as imaps://imap.example.org.", Option(metavar="URL")]
    smtp: Annotated[str, "Such as smtps://smtp.example.org.", Option(metavar="URL")]
    calendar: Annotated[str, "A CalDAV server, one calendar on it, or an ICS feed.", Option(metavar="URL")]
    contacts: Annotated[str, "A CardDAV server, or one address book on it.", Option(metavar="URL")]
    user: Annotated[str, "The login, if it is not the address."]
    full_name: Annotated[str, "Shown beside the address in mail that is sent."]


@dataclass(frozen=True)
class Plan:
    name: str
    settings: AccountSettings
    advice: str = providers.USUAL_ADVICE
    """Which password to give."""
    provider: providers.Provider | None = None
    found: bool = False
    """The owner did not name the servers, so a calendar or an address book that fails is only left out."""

    def with_oauth(self) -> "Plan":
        if self.settings.sign_in:
            return self
        if not (self.provider and self.provider.issuer):
            raise BadInput(
                "OAuth is for Gmail and Outlook. For your own domain there, give gmail or outlook as the provider."
            )
        more = {use: url.format(address=self.settings.address) for use, url in self.provider.with_oauth.items()}
        return changed(
            self, settings=replace(self.settings, sign_in=self.provider.issuer, **(more if self.found else {}))
        )


async def plan(config: Config, name: str, wishes: Wishes) -> Plan:
    """What an account of this name already has stays, unless it is given anew."""
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,31}", name := name.lower()):
        raise BadInput("An account's name is a short word such as 'work': up to 32 letters, digits and '-'.")
    given = {key: str(value).strip() for key, value in wishes.items() if value and key != "provider"}
    settings = replace(config.settings.accounts.get(name, AccountSettings()), **given)
    address = settings.address or (settings.user if "@" in settings.user else "")
    if address and not re.fullmatch(ADDRESS, address):
        raise BadInput(f"'{one_line(address, 60)}' is not a mail address. Write it like ann@example.org.")
    settings = replace(settings, address=address, feed=settings.feed and "calendar" not in given)
    provider = providers.PROVIDERS.get(wishes.get("provider", "")) or providers.provider_of(address)
    found = not settings.feed and not any(getattr(settings, use) for use in SERVERS)
    if found:
        if not address:
            raise BadInput("Give your mail address, or that of an IMAP, SMTP, calendar or contacts server.")
        servers = provider.servers if provider else await providers.announced(config, address)
        if not any(getattr(servers, use) for use in SERVERS):
            raise ServersUnknown(
                f"{address.partition('@')[2]} does not say which servers it has. Give its IMAP and SMTP servers."
            )
        settings = replace(servers, address=address, user=settings.user or servers.user, full_name=settings.full_name)
    advice = provider.advice if provider else providers.USUAL_ADVICE
    return Plan(name, _checked(settings), advice, provider, found)


class ServersUnknown(BadInput):
    pass


def _checked(settings: AccountSettings) -> AccountSettings:
    for protocol in ("imap", "smtp"):
        if url := getattr(settings, protocol):
            mail_server(url, protocol)
            if not (settings.user or settings.address):
                raise BadInput("Mail needs a login. Give your mail address or a user name.")
    if settings.smtp and not settings.imap:
        raise BadInput("Give the IMAP server too: drafts and sent mail are kept there.")
    user = "" if settings.user == settings.address else settings.user
    return replace(settings, user=user, calendar=_web(settings.calendar), contacts=_web(settings.contacts))


def _web(url: str) -> str:
    url = re.sub(r"^webcals?://", "https://", url if not url or "://" in url else f"https://{url}", flags=re.IGNORECASE)
    with suppress(ValueError):
        parts = urlsplit(url)
        if not url or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.password):
            return url
    raise BadInput("Write a calendar's or an address book's address as https://HOST/PATH, without a password in it.")


async def save(
    engine: Engine, plan: Plan, *, password: str = "", signed_in: Credential | None = None, client_secret: str = ""
) -> Result:
    """Nothing is saved unless the servers let us in."""
    config, settings = engine.config, plan.settings
    if not password.isprintable():
        raise BadInput("A password is one line of text.")
    if password and not (settings.user or settings.address):
        raise BadInput("A password needs a login. Give your mail address or a user name.")
    secrets = {"PASSWORD": password} if password else {}
    if signed_in:
        secrets = {"TOKEN": signed_in.key, "CLIENT_SECRET": client_secret, "PASSWORD": ""}
    account = Account(plan.name, replace(settings, sign_in="") if password else settings, config, secrets)
    if settings.imap and not await account.secret():
        raise BadInput(f"Mail needs a password. {plan.advice}")
    if settings.calendar and not plan.found:
        account = await _as_feed(account) or account
    outcomes = await tried(account)
    failed = {use: error for use, error in outcomes.items() if isinstance(error, FamulusError)}
    if fatal := [
        error for use, error in failed.items() if not plan.found or use in ("imap", "smtp") or failed == outcomes
    ]:
        raise BadInput(f"Nothing was saved. {fatal[0]}")
    for kind in account.unsaved.keys() & _SECRETS:
        if value := account.unsaved[kind]:
            set_secret(config.home, account.variable(kind), value)
        else:
            unset_secret(config.home, account.variable(kind))
    if signed_in or password:
        oauth.keep(config, plan.name, signed_in)
    set_setting(config.home, f"accounts.{plan.name}", replace(account.settings, **dict.fromkeys(failed, "")))
    await engine.shared(ConfigFollower).follow()
    lines = [f"- {use}: {outcome}" for use, outcome in outcomes.items() if use not in failed]
    warnings = [f"The {use} server was left out: {error}" for use, error in failed.items()]
    return Result("\n".join([f"Saved the account '{plan.name}'.", *lines]), warnings=warnings)


async def sign_in(engine: Engine, plan: Plan, client: oauth.Client, show: Show, paste: Paste | None) -> Result:
    """At Google or Microsoft, and then as `save`."""
    plan = plan.with_oauth()
    credential = await oauth.sign_in(engine.config, plan.settings.sign_in, client, plan.settings.address, show, paste)
    return await save(engine, plan, signed_in=credential, client_secret=client.secret)


async def forget(engine: Engine, account: Account) -> None:
    unset_setting(engine.config.home, f"accounts.{account.name}")
    for kind in _SECRETS:
        unset_secret(engine.config.home, account.variable(kind))
    oauth.keep(engine.config, account.name, None)
    await engine.shared(ConfigFollower).follow()


async def _as_feed(account: Account) -> Account | None:
    """A public feed is never shown the password: it may be a stranger's."""
    stranger = changed(account, settings=replace(account.settings, sign_in=""), unsaved={"PASSWORD": ""})
    if public := await _feed_reader(account, login=""):
        return None if await _is_caldav(stranger) else public
    return None if await _is_caldav(account) else await _feed_reader(account, login="yes")


async def _feed_reader(account: Account, *, login: str) -> Account | None:
    secrets = account.unsaved | {"FEED": account.settings.calendar, "FEED_LOGIN": login}
    reader = changed(account, settings=replace(account.settings, calendar="", feed=True), unsaved=secrets)
    with suppress(FamulusError):
        await dav.feed(reader)
        return reader
    return None


async def _is_caldav(account: Account) -> bool:
    with suppress(FamulusError):
        async with dav.connected(account, "calendar") as server:
            return bool(await server.collections())
    return False


async def tried(account: Account) -> dict[str, str | FamulusError]:
    """For each of its servers, what was found there or what went wrong. Nothing is sent or changed."""
    outcomes: dict[str, str | FamulusError] = {}
    for use in SERVERS:
        if getattr(account.settings, use) or (use == "calendar" and account.settings.feed):
            try:
                outcomes[use] = await (_try_mail(account, use) if use in ("imap", "smtp") else _try_dav(account, use))
            except FamulusError as error:
                outcomes[use] = error
    return outcomes


async def _try_mail(account: Account, protocol: str) -> str:
    await provide_mail()
    from famulus.channels.email import servers

    if protocol == "imap":
        async with servers.imap(await account.login("imap")):
            return "mail can be read"
    if not account.address:
        raise BadInput("Sending needs your mail address.")
    async with servers.smtp(await account.login("smtp"), account.address):
        return f"mail can be sent as {account.address}"


async def _try_dav(account: Account, use: str) -> str:
    await provide_calendar()
    if use == "calendar" and account.settings.feed:
        await dav.feed(account)
        return "a feed, which can only be read"
    async with dav.connected(account, "calendar" if use == "calendar" else "contacts") as server:
        if not (collections := await server.collections()):
            raise BadInput(
                f"The server has no {'calendar' if use == 'calendar' else 'address book'} yet. Make one there."
            )
    return ", ".join(collection.name for collection in collections)
