"""Signing in with OpenID Connect: the authorisation code flow, with PKCE.

One secret, in a short-lived cookie, gives the state, the nonce and the verifier, so nothing is stored for a stranger.
"""

import hmac
from typing import Any
from urllib.parse import quote

import httpx2
import msgspec
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from msgspec import Struct

from famulus.core.config import Config
from famulus.core.errors import FamulusError, Refused
from famulus.support.http import client_for
from famulus.support.text import one_line
from famulus.ui.dashboard.address import secure_url
from famulus.ui.dashboard.login_sessions import Account, digest

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519"]
_LEEWAY_SECONDS = 120


class _Provider(Struct, frozen=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str = ""
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class Flow:
    def __init__(self, config: Config, origin: str, secret: str) -> None:
        self._env, self._settings = config.env, config.settings.dashboard.oidc
        self._redirect = f"{origin}/oidc/callback"
        self._state, self._nonce, self._verifier = (digest(f"{use}:{secret}") for use in ("state", "nonce", "pkce"))

    async def first_address(self) -> str:
        endpoint = (await self._discover()).authorization_endpoint
        proof = {"code_challenge": create_s256_code_challenge(self._verifier), "code_challenge_method": "S256"}
        asked = (self._settings.client_id, "code", self._redirect, "openid email", self._state)
        return str(prepare_grant_uri(endpoint, *asked, nonce=self._nonce, **proof))

    async def account(self, state: str, code: str) -> Account:
        if not hmac.compare_digest(digest(state), digest(self._state)):
            raise Refused("This sign-in was not begun in this browser, or took too long. Try again.")
        provider = await self._discover()
        tokens = await self._exchange(provider, code)
        claims = self._verified(provider, tokens, await self._ask("GET", provider.jwks_uri))
        about = claims
        if "email" not in claims and provider.userinfo_endpoint:
            bearer = {"Authorization": f"Bearer {tokens.get('access_token')}"}
            about = await self._ask("GET", provider.userinfo_endpoint, headers=bearer)
        verified = about.get("sub") == claims["sub"] and about.get("email_verified") in (True, "true")
        return Account(self._settings.issuer, str(claims["sub"]), str(about.get("email", "")) if verified else "")

    async def _discover(self) -> _Provider:
        issuer = self._settings.issuer.rstrip("/")
        try:
            provider = msgspec.convert(await self._ask("GET", f"{issuer}/.well-known/openid-configuration"), _Provider)
        except msgspec.ValidationError as error:
            raise FamulusError(f"{issuer} is no OIDC provider ({error}). Check dashboard.oidc.issuer.") from None
        if provider.issuer.rstrip("/") != issuer:
            raise Refused(f"The provider calls itself {provider.issuer}. Check dashboard.oidc.issuer.")
        secure_url(provider.authorization_endpoint, "The provider's sign-in page")
        return provider

    async def _exchange(self, provider: _Provider, code: str) -> dict[str, Any]:
        client, secret = self._settings.client_id, self._settings.client_secret
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self._redirect}
        form["code_verifier"] = self._verifier
        if secret and "client_secret_basic" in provider.token_endpoint_auth_methods_supported:
            basic = (quote(client, safe=""), quote(secret, safe=""))
            return await self._ask("POST", provider.token_endpoint, data=form, auth=basic)
        form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
        return await self._ask("POST", provider.token_endpoint, data=form)

    def _verified(self, provider: _Provider, tokens: dict[str, Any], keys: Any) -> dict[str, Any]:
        client = self._settings.client_id
        required: Any = {
            "iss": {"essential": True, "value": provider.issuer},
            "aud": {"essential": True, "value": client},
        }
        context = {"nonce": self._nonce, "client_id": client, "access_token": tokens.get("access_token")}
        try:
            token = jwt.decode(str(tokens.get("id_token")), KeySet.import_key_set(keys), _ALGORITHMS)
            CodeIDToken(token.claims, token.header, required, context).validate(leeway=_LEEWAY_SECONDS)
        except (JoseError, ValueError, KeyError) as error:
            raise Refused(f"The provider's token is not valid: {one_line(str(error), 200)}") from None
        return dict(token.claims)

    async def _ask(self, method: str, url: str, **options: Any) -> dict[str, Any]:
        try:
            async with client_for(secure_url(url, "The provider's address"), self._env, timeout=15) as client:
                response = await client.request(method, url, **options)
            answer = msgspec.json.decode(response.content, type=dict[str, Any])
        except (httpx2.HTTPError, msgspec.DecodeError) as error:
            raise FamulusError(f"{url} gave no usable answer ({type(error).__name__}). Check dashboard.oidc.") from None
        if not response.is_success:
            raise Refused(f"The provider refused: {one_line(str(answer.get('error', response.status_code)))}.")
        return answer
