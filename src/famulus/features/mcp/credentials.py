"""The tokens for a remote server, and what it last asked for. Nothing here involves a person."""

import secrets
import time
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
    RegisteredClient,
    ServerSettings,
    UserAuth,
    client_credentials,
)

from famulus.core.errors import BadInput
from famulus.features.mcp.peer import Peer
from famulus.journal.records import NOBODYS, Records, Space
from famulus.support.http import client_for


async def authority(server: Peer) -> UserAuth:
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
            issuer = given.issuer or (await user_auth(server, settings).discover()).authorization_server.issuer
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
        return user_auth(server, settings)
    except ValueError as error:
        raise BadInput(f"{key} is wrong: {error}.") from error


async def remember_challenge(server: Peer, challenge: Challenge | None) -> None:
    """It names the scopes that were lacking, for the next login to ask for."""
    if challenge:
        await challenges(server).put(server.name, challenge.model_dump_json())


def _signer(server: Peer) -> AssertionProvider:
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


def user_auth(server: Peer, settings: ServerSettings) -> UserAuth:
    config, url = server.engine.config, server.settings.url
    app = OAuthApp(
        "Famulus",
        store=FileOAuthStore(config.home.root / "mcp-tokens", encryption_key=None),
        client_metadata_url=server.settings.oauth.client_metadata_url or None,
        server_settings={url: settings},
        http_client_factory=lambda: client_for(url, config.env),
    )
    return app.auth(url, user_id="owner", account=server.name)


_CHALLENGES = Space("mcp-challenges", str, NOBODYS)


def challenges(server: Peer) -> Records[str]:
    return server.engine.journal.space(_CHALLENGES)


async def last_challenge(server: Peer) -> Challenge | None:
    stored = await challenges(server).get(server.name)
    challenge = Challenge.model_validate_json(stored) if stored else None
    return challenge if challenge and challenge.server_url == server.settings.url else None
