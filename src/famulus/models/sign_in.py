"""Signing in to a provider with OAuth, keeping the token fresh, and signing out."""

import asyncio
import secrets
import shlex
import time
from contextlib import suppress
from urllib.parse import urlencode

from famulus.core.config import Config
from famulus.core.errors import BadInput, ModelError
from famulus.models import chatgpt
from famulus.models.oauth import Paste, Redirect, Show, pkce, post, reason, with_tokens
from famulus.models.provider import Provider, Route, SignIn
from famulus.models.vault import Credential, Vault
from famulus.support.posix.locks import FileLock

_PATIENCE = 600
_RENEW_EARLY = 120


async def sign_in(
    config: Config, provider: Provider, show: Show, paste: Paste | None = None, label: str = ""
) -> Credential:
    """`label` tells the accounts apart, at a provider that registers a client for each."""
    if (flow := provider.sign_in) is None:
        raise BadInput(f"{provider.name} has no sign-in for other programs. Use an API key.")
    try:
        async with asyncio.timeout(_PATIENCE):
            if flow.registers:
                return await chatgpt.sign_in(config, flow, label, show, paste)
            if not flow.client_id_env:
                return await _with_pkce(config, flow, show, paste)
            if not (client_id := config.env.get(flow.client_id_env)):
                raise BadInput(f"Famulus has no client id at {provider.name}. {provider.note}")
            return await _with_device_code(config, flow, client_id, show)
    except TimeoutError:
        raise ModelError("auth", "The sign-in was not finished in time. Start it again.") from None


async def fresh_token(config: Config, route: Route, handle: str) -> str:
    """A refresh token may work only once, so one process at a time renews, and saves before it goes on."""
    vault, lock = Vault(config.home), FileLock(config.home.run / "renewal.lock")
    again = f"famulus auth add {route.provider_id} --sign-in"
    while not lock.acquire():
        await asyncio.sleep(0.05)
    try:
        old = next((each for each in vault.read().get(route.provider_id, ()) if each.handle == handle), None)
        if old is None or (flow := route.provider.sign_in) is None:
            raise ModelError("auth", f"You are not signed in to {route.provider.name}. Run `{again}`.")
        if not old.expires or old.expires - _RENEW_EARLY > time.time():
            return old.key
        form = {"grant_type": "refresh_token", "refresh_token": old.refresh_token, "client_id": old.client_id}
        form |= {"resource": flow.resource} if flow.resource else {}
        headers = {flow.refresh_header: old.refresh_token} if flow.refresh_header else {}
        answer = await post(config, flow.token_url, headers, data=form)
        if "access_token" not in answer:
            again += f" --label {shlex.quote(old.label)}" if old.label != chatgpt.FIRST_LABEL else ""
            problem = f"The sign-in to {route.provider.name} has ended ({reason(answer)})."
            raise ModelError("auth", f"{problem} Run `{again}`.")
        new = with_tokens(old, answer)
        with vault.edit() as pools:
            pools[route.provider_id] = [new if each == old else each for each in pools.get(route.provider_id, ())]
        return new.key
    finally:
        lock.release()


async def revoke(config: Config, flow: SignIn, credential: Credential) -> bool:
    """Whether the provider confirmed that the sign-in has ended."""
    form = {"token": credential.refresh_token, "token_type_hint": "refresh_token", "client_id": credential.client_id}
    for delay in (0, 0.5, 1.5):
        await asyncio.sleep(delay)
        with suppress(ModelError):
            return not await post(config, flow.revoke_url, data=form)
    return False


async def _with_device_code(config: Config, flow: SignIn, client_id: str, show: Show) -> Credential:
    answer = await post(config, flow.start_url, data={"client_id": client_id, "scope": flow.scope})
    if "device_code" in answer:
        show(answer.get("verification_uri_complete") or answer["verification_uri"], answer["user_code"])
        grant = "urn:ietf:params:oauth:grant-type:device_code"
        form = {"grant_type": grant, "device_code": answer["device_code"], "client_id": client_id}
        interval, answer = float(answer.get("interval", 5)), {"error": "authorization_pending"}
        while answer.get("error") in ("authorization_pending", "slow_down"):
            interval += 5 if answer["error"] == "slow_down" else 0
            await asyncio.sleep(max(interval, 0.1))
            answer = await post(config, flow.token_url, data=form)
    if "access_token" not in answer:
        raise ModelError("auth", f"The sign-in failed ({reason(answer)}). Check {flow.client_id_env} and try again.")
    return with_tokens(Credential("", client_id=client_id), answer)


async def _with_pkce(config: Config, flow: SignIn, show: Show, paste: Paste | None) -> Credential:
    (verifier, challenge), path = pkce(), secrets.token_urlsafe(16)
    redirect = Redirect(path)
    async with redirect.listen() as port:
        show(f"{flow.start_url}?{urlencode({'callback_url': f'http://localhost:{port}/{path}', **challenge})}", "")
        returned = await redirect.parameters(paste)
    if "code" not in returned:
        raise ModelError("auth", "The sign-in was not approved: the address has no code in it. Start it again.")
    proof = {"code": returned["code"], "code_verifier": verifier, "code_challenge_method": "S256"}
    answer = await post(config, flow.token_url, json=proof)
    if "key" not in answer:
        raise ModelError("auth", f"The sign-in failed ({reason(answer)}). Start it again.")
    return Credential(answer["key"])
