"""Signing in to a provider with OAuth, keeping the token fresh, and signing out."""

import asyncio
import base64
import hashlib
import secrets
import shlex
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode

import httpx2
import msgspec
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import BadInput, ModelError
from famulus.models.provider import Provider, Route, SignIn
from famulus.models.vault import Client, Credential, Vault
from famulus.support.http import client_for
from famulus.support.posix.locks import FileLock

Show = Callable[[str, str], None]
"""Gets the address to open, and any code to type there."""
Paste = Callable[[], Awaitable[str]]
"""Asks for the address that a browser on another machine ended up at."""

FIRST_LABEL = "1"
_ISSUER = "https://auth.openai.com"
_UNREGISTERED = "dynamic_agent_client"
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_ANOTHER = "For another account, run `famulus auth add chatgpt --label NAME`."
_PATIENCE = 600
_RENEW_EARLY = 120


def pkce() -> tuple[str, dict[str, str]]:
    """A verifier, and the parameters that announce it."""
    verifier = secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    return verifier, {"code_challenge": challenge, "code_challenge_method": "S256"}


class Redirect:
    """Where the browser comes back to. Only our own tab knows the `secret` that its address must hold."""

    def __init__(self, secret: str) -> None:
        self._secret = secret
        self._arrivals: asyncio.Queue[str] = asyncio.Queue()

    @asynccontextmanager
    async def listen(self) -> AsyncIterator[int]:
        """Gives the port, on 127.0.0.1."""
        server = await asyncio.start_server(self._greet, "127.0.0.1", 0)
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            server.close()

    async def parameters(self, paste: Paste | None) -> dict[str, str]:
        """Those of the address that arrives or is pasted, whichever is first."""
        ways = [asyncio.ensure_future(way()) for way in (self._arrivals.get, paste) if way]
        try:
            address = await next(asyncio.as_completed(ways))
        finally:
            for way in ways:
                way.cancel()
            await asyncio.wait(ways)
        return dict(parse_qsl(address.strip(" \t\r\n'\"<>").partition("?")[2].partition("#")[0]))

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            _, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split(" ", 2)
            if self._secret in target:
                writer.write(b"HTTP/1.0 200 OK\r\n\r\nYou can close this tab and go back to Famulus.")
                self._arrivals.put_nowait(target)
            else:
                writer.write(b"HTTP/1.0 404 Not Found\r\n\r\n")
        writer.close()


def with_tokens(credential: Credential, answer: dict[str, Any]) -> Credential:
    expires = time.time() + float(answer["expires_in"]) if answer.get("expires_in") else 0
    refresh_token = answer.get("refresh_token") or credential.refresh_token
    return replace(credential, key=answer["access_token"], refresh_token=refresh_token, expires=expires)


def reason(answer: dict[str, Any]) -> str:
    if isinstance(error := answer.get("error"), dict):
        error = error.get("code") or error.get("message")
    return str(answer.get("error_description") or error or "no reason given")[:200]


async def post(config: Config, url: str, headers: dict[str, str] | None = None, **body: Any) -> dict[str, Any]:
    try:
        async with client_for(url, config.env, headers={"Accept": "application/json", **(headers or {})}) as client:
            reply = await client.post(url, **body)
        if reply.status_code >= 500 or reply.status_code == 429:
            reply.raise_for_status()
        return {} if reply.is_success and not reply.content else dict(reply.json())
    except (httpx2.HTTPError, TypeError, ValueError) as error:
        raise ModelError("outage", f"The sign-in at {url} does not answer. Try again later.") from error


async def sign_in(
    config: Config, provider: Provider, show: Show, paste: Paste | None = None, label: str = ""
) -> Credential:
    """`label` tells the accounts apart, at a provider that registers a client for each."""
    if (flow := provider.sign_in) is None:
        raise BadInput(f"{provider.name} has no sign-in for other programs. Use an API key.")
    try:
        async with asyncio.timeout(_PATIENCE):
            if flow.registers:
                return await _sign_in_with_chatgpt(config, flow, label, show, paste)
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
    await lock.wait()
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
            again += f" --label {shlex.quote(old.label)}" if old.label != FIRST_LABEL else ""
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


class _Identity(msgspec.Struct):
    iss: str
    aud: str | list[str]
    sub: str
    nonce: str
    email: str = ""


async def _sign_in_with_chatgpt(
    config: Config, flow: SignIn, label: str, show: Show, paste: Paste | None
) -> Credential:
    vault, label = Vault(config.home), label or FIRST_LABEL
    with vault.registrations() as saved:
        saved.host_id = saved.host_id or uuid.uuid4().urn
        client = saved.clients.get(label, Client())

    def keep(client: Client) -> Client:
        with vault.registrations() as now:
            now.clients[label] = client
        return client

    state, nonce, (verifier, challenge) = secrets.token_urlsafe(24), secrets.token_urlsafe(24), pkce()
    redirect = Redirect(state)
    async with redirect.listen() as port:
        target = {"redirect_uri": f"http://127.0.0.1:{port}/auth/callback", "resource": flow.resource}
        query = {"response_type": "code", "scope": flow.scope, "state": state, "nonce": nonce}
        query |= {"ext_agent_host_id": saved.host_id, **_introduction(client), **target, **challenge}
        show(f"{flow.start_url}?{urlencode(query)}", "")
        returned = await redirect.parameters(paste)
    client = keep(replace(client, id=_client_id(returned, state, client)))  # registered, even if the rest fails
    form = {"grant_type": "authorization_code", "client_id": client.id, "code": returned["code"]}
    answer = await post(config, flow.token_url, data={**form, "code_verifier": verifier, **target})
    if "access_token" not in answer:
        fix = f"Check that the account has Plus or Pro, and start it again. {_ANOTHER}"
        raise ModelError("auth", f"The sign-in failed ({reason(answer)}). {fix}")
    identity = _identity(answer, client, nonce)
    declined = _PLAN_SCOPE not in str(answer.get("scope", flow.scope)).split()
    keep(Client(client.id, identity.sub, identity.email, declined))
    if declined:
        raise ModelError("auth", "Famulus was not allowed to use your ChatGPT plan. Sign in again, and allow it.")
    return with_tokens(Credential("", label, client_id=client.id), answer)


def _introduction(client: Client) -> dict[str, str]:
    if not client.id:
        return {"client_id": _UNREGISTERED, "agent_name_hint": "Famulus"}
    known = {"client_id": client.id, "login_hint": client.email, "prompt": "consent" if client.declined else ""}
    return {name: value for name, value in known.items() if value}


def _client_id(returned: dict[str, str], state: str, client: Client) -> str:
    """The client that an approval is for."""
    issued = returned.get("client_id", client.id)
    if returned.get("state") != state:
        problem = "That is not the whole address that this sign-in ended at"
    elif "error" in returned or "code" not in returned:
        problem = f"The sign-in was not approved ({reason(returned)})"
    elif issued in ("", _UNREGISTERED):
        problem = "ChatGPT did not finish registering Famulus"
    elif client.id not in ("", issued):
        raise ModelError("auth", f"The approval is for another registration than the saved one. {_ANOTHER}")
    else:
        return issued
    raise ModelError("auth", f"{problem}. Start it again.")


def _identity(answer: dict[str, Any], client: Client, nonce: str) -> _Identity:
    """The token came straight from the issuer, so TLS vouches for it in place of its signature (OIDC Core 3.1.3.7).

    The nonce shows that it was made just now, whatever this machine's clock says.
    """
    try:
        claims = str(answer["id_token"]).split(".")[1]
        identity = msgspec.json.decode(base64.urlsafe_b64decode(f"{claims}=="), type=_Identity)
    except (LookupError, ValueError, msgspec.DecodeError):
        raise ModelError("auth", "ChatGPT did not say who signed in. Start it again.") from None
    audience = [identity.aud] if isinstance(identity.aud, str) else identity.aud
    if (identity.iss, identity.nonce) != (_ISSUER, nonce) or client.id not in audience:
        raise ModelError("auth", "ChatGPT's answer belongs to another sign-in. Start it again.")
    if client.subject not in ("", identity.sub):
        raise ModelError("auth", f"That is not the account {client.email}, which signed in before. {_ANOTHER}")
    return identity
