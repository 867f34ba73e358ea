"""Signing in to a remote server, and out again."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

from mcp.client.oauth import (
    OAuthError,
    PreRegistrationRequiredError,
    ServerSettings,
    authorize_in_browser,
)

from famulus.core.errors import BadInput, FamulusError
from famulus.features.mcp.credentials import authority, challenges, last_challenge, user_auth
from famulus.features.mcp.server import Server

_NOWHERE = "http://127.0.0.1:8419/{issuer_hash}/callback"


async def login(server: Server, by_hand: Callable[[str], Awaitable[str]] | None = None) -> None:
    """In this machine's browser, or `by_hand`: given the address to open, it returns the one that this led to."""
    if server.settings.oauth.grant == "client_credentials":
        return
    if not (await last_challenge(server)):
        with suppress(FamulusError):  # the refusal says where to sign in, and for what
            await Server(server.engine, server.name, server.settings).connect()
    try:
        auth, challenge = await authority(server), await last_challenge(server)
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
        await challenges(server).delete(server.name)


async def logout(server: Server) -> None:
    try:
        await user_auth(server, ServerSettings()).delete_tokens()
    except (OAuthError, ValueError) as error:
        raise FamulusError(f"Signing out of '{server.name}' failed: {error}.") from error
