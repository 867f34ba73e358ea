"""Signing in to a remote server. Only `login` involves a person; everything else says that it is needed."""

import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from mcp.client.oauth import (
    AssertionProvider,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
    client_credentials,
)

from famulus.core.errors import BadInput, FamulusError
from famulus.features.mcp.server import Server
from famulus.journal.records import Records
from famulus.support.http import client_for

_NOWHERE = "http://127.0.0.1:8419/{issuer_hash}/callback"


async def authority(server: Server) -> UserAuth:
    """It adds tokens to requests and refreshes them. All processes of a home share the tokens."""
    given, key = server.settings.oauth, f"mcp_servers.{server.name}.oauth"
    try:
        settings = ServerSettings(
            scopes=given.scope.split() or None,
            issuer=given.issuer or None,
            skip_issuer_metadata_validation=not given.check_issuer,
            redirect_uri=given.redirect_uri or None,
            allow_fixed_redirect_uri=bool(given.redirect_uri or given.client_metadata_url),
        )
        if given.client_id:
            issuer = given.issuer or (await _auth(server, settings).discover()).authorization_server.issuer
            if (given.client_secret or given.private_key_file) and not given.issuer:
                raise BadInput(f"Set {key}.issuer to say who may be given the secret. The server names {issuer}.")
            client = RegisteredClient(
                issuer=issuer,
                client_id=given.client_id,
                client_secret=given.client_secret or None,
                assertion_provider=_signer(server) if given.private_key_file else None,
            )
            settings = replace(settings, client=client)
        if given.grant == "client_credentials":
            settings = replace(settings, grant=client_credentials, scopes=given.scope.split())
        return _auth(server, settings)
    except ValueError as error:
        raise BadInput(f"{key} is wrong: {error}.") from error


async def remember_challenge(server: Server, challenge: Challenge | None) -> None:
    """It names the scopes that were lacking, for the next login to ask for."""
    if challenge:
        await _challenges(server).put(server.name, challenge.model_dump_json())


async def login(server: Server, by_hand: Callable[[str], Awaitable[str]] | None = None) -> None:
    """In this machine's browser, or `by_hand`: given the address to open, it returns the one that this led to."""
    if server.settings.oauth.grant == "client_credentials":
        return
    if not (await _challenge(server)):
        with suppress(FamulusError):  # the refusal says where to sign in, and for what
            await Server(server.engine, server.name, server.settings).connect()
    try:
        auth, challenge = await authority(server), await _challenge(server)
        if by_hand:
            visit, back = secrets.token_hex(16), server.settings.oauth.redirect_uri or _NOWHERE
            request = await auth.start_authorization(challenge, session_id=visit, redirect_uri=back)
            await auth.finish_authorization((await by_hand(request.url)).strip(), session_id=visit)
        else:
            await authorize_in_browser(auth, challenge)
    except PreRegistrationRequiredError as error:
        raise BadInput(
            f"{error.issuer} does not let clients register themselves. Register one there, and set client_id and "
            f"redirect_uri (and any client_secret and issuer) under mcp_servers.{server.name}.oauth."
        ) from error
    except OAuthError as error:
        lenient = f" If you trust it, set mcp_servers.{server.name}.oauth.check_issuer to false."
        hint = lenient if error.reason == "issuer_mismatch" else ""
        raise FamulusError(f"Signing in to '{server.name}' failed: {error}.{hint}") from error
    finally:
        await _challenges(server).delete(server.name)


async def logout(server: Server) -> None:
    try:
        await _auth(server, ServerSettings()).delete_tokens()
    except (OAuthError, ValueError) as error:
        raise FamulusError(f"Signing out of '{server.name}' failed: {error}.") from error


def _signer(server: Server) -> AssertionProvider:
    """For `private_key_jwt` (RFC 7523)."""
    given = server.settings.oauth
    path = server.engine.config.home.root / Path(given.private_key_file).expanduser()
    try:
        key = load_pem_private_key(path.read_bytes(), None)
    except OSError as error:
        raise ValueError(f"{path} cannot be read ({error.strerror})") from error
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} must be a private key in PEM, without a passphrase") from error
    if not (
        isinstance(key, rsa.RSAPrivateKey)
        or (isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1))
    ):
        raise ValueError(f"{path} must be an RSA or P-256 key")

    async def sign(audience: str) -> str:
        now, client = int(time.time()), given.client_id
        claims = {"iss": client, "sub": client, "aud": audience, "iat": now, "exp": now + 300}
        algorithm = "RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256"
        return jwt.encode(claims | {"jti": secrets.token_hex(16)}, key, algorithm)

    return sign


def _auth(server: Server, settings: ServerSettings) -> UserAuth:
    config, url = server.engine.config, server.settings.url
    app = OAuthApp(
        "Famulus",
        store=FileOAuthStore(config.home.root / "mcp-tokens", encryption_key=None),
        client_metadata_url=server.settings.oauth.client_metadata_url or None,
        server_settings={url: settings},
        http_client_factory=lambda: client_for(url, config.env),
    )
    return app.auth(url, user_id="owner", account=server.name)


def _challenges(server: Server) -> Records[str]:
    return server.engine.journal.records("mcp-challenges", str)


async def _challenge(server: Server) -> Challenge | None:
    stored = await _challenges(server).get(server.name)
    challenge = Challenge.model_validate_json(stored) if stored else None
    return challenge if challenge and challenge.server_url == server.settings.url else None
