"""Signing in at Google or Microsoft with the user's own OAuth client, and renewing the token."""

import asyncio
import secrets
import time
from typing import NamedTuple
from urllib.parse import urlencode

from famulus.core.config import Config
from famulus.core.errors import Refused
from famulus.models.sign_in import Paste, Redirect, Show, pkce, post, reason, with_tokens
from famulus.models.vault import Credential, Vault
from famulus.support.posix.locks import FileLock

_PATIENCE = 900
_RENEW_EARLY = 120


class Issuer(NamedTuple):
    start_url: str
    token_url: str
    scope: str
    redirect_host: str
    more: dict[str, str] = {}


ISSUERS = {
    "google": Issuer(
        "https://accounts.google.com/o/oauth2/v2/auth",
        "https://oauth2.googleapis.com/token",
        "https://mail.google.com/ https://www.googleapis.com/auth/calendar https://www.googleapis.com/auth/carddav",
        "127.0.0.1",
        {"access_type": "offline", "prompt": "consent"},  # or there is no refresh token
    ),
    "microsoft": Issuer(
        "https://login.microsoftonline.com/common/oauth2/v2.0/authorize",
        "https://login.microsoftonline.com/common/oauth2/v2.0/token",
        "https://outlook.office.com/IMAP.AccessAsUser.All https://outlook.office.com/SMTP.Send offline_access",
        "localhost",
    ),
}


class Client(NamedTuple):
    id: str
    secret: str = ""

    @property
    def form(self) -> dict[str, str]:
        return {"client_id": self.id} | ({"client_secret": self.secret} if self.secret else {})


async def sign_in(
    config: Config, issuer_name: str, client: Client, address: str, show: Show, paste: Paste | None
) -> Credential:
    issuer, state, (verifier, challenge) = ISSUERS[issuer_name], secrets.token_urlsafe(16), pkce()
    redirect = Redirect(state)
    async with redirect.listen() as port:
        back = f"http://{issuer.redirect_host}:{port}"
        query = {"response_type": "code", "client_id": client.id, "redirect_uri": back, "scope": issuer.scope}
        query |= {"state": state, "login_hint": address, **challenge, **issuer.more}
        show(f"{issuer.start_url}?{urlencode(query)}", "")
        try:
            returned = await asyncio.wait_for(redirect.parameters(paste), _PATIENCE)
        except TimeoutError:
            raise Refused("The sign-in was not finished in time. Start it again.") from None
    if returned.get("state") != state or "code" not in returned:
        raise Refused(f"The sign-in was not approved ({reason(returned)}). Start it again.")
    form = {"grant_type": "authorization_code", "code": returned["code"], "redirect_uri": back}
    answer = await post(config, issuer.token_url, data=form | {"code_verifier": verifier} | client.form)
    if not answer.get("access_token") or not answer.get("refresh_token"):
        raise Refused(f"The sign-in failed ({reason(answer)}). Check the client's id and secret.")
    return with_tokens(Credential("", client_id=client.id), answer)


async def token(config: Config, name: str, client_secret: str) -> str:
    """A refresh token may work only once, so one process at a time renews, and saves before it goes on."""
    lock, again = FileLock(config.home.run / "accounts.lock"), f"Run: famulus accounts add {name}"
    await lock.wait()
    try:
        if not (old := signed_in(config, name)):
            raise Refused(f"The account '{name}' is not signed in. {again}")
        if old.expires - _RENEW_EARLY > time.time():
            return old.key
        form = {"grant_type": "refresh_token", "refresh_token": old.refresh_token}
        url = ISSUERS[config.settings.accounts[name].sign_in].token_url
        answer = await post(config, url, data=form | Client(old.client_id, client_secret).form)
        if "access_token" not in answer:
            raise Refused(f"The sign-in of the account '{name}' has ended ({reason(answer)}). {again}")
        keep(config, name, new := with_tokens(old, answer))
        return new.key
    finally:
        lock.release()


def signed_in(config: Config, name: str) -> Credential | None:
    return next(iter(Vault(config.home).read().get(f"account:{name}", ())), None)


def keep(config: Config, name: str, credential: Credential | None) -> None:
    if credential or signed_in(config, name):
        with Vault(config.home).edit() as pools:
            pools[f"account:{name}"] = [credential] if credential else []
