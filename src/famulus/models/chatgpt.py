"""Sign in with ChatGPT, as OpenAI offers it to open-source programs: each account registers a client of its own."""

import base64
import secrets
import uuid
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import ModelError
from famulus.models.oauth import Paste, Redirect, Show, pkce, post, reason, with_tokens
from famulus.models.provider import SignIn
from famulus.models.vault import Client, Credential, Vault

FIRST_LABEL = "1"
_ISSUER = "https://auth.openai.com"
_UNREGISTERED = "dynamic_agent_client"
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_ANOTHER = "For another account, run `famulus auth add chatgpt --label NAME`."


class _Identity(msgspec.Struct):
    iss: str
    aud: str | list[str]
    sub: str
    nonce: str
    email: str = ""


async def sign_in(config: Config, flow: SignIn, label: str, show: Show, paste: Paste | None) -> Credential:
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
