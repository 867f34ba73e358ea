"""The routes put together, behind the checks that every request passes."""

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from famulus.core.errors import BadInput, FamulusError, NotFound, Refused, StorageError
from famulus.gateway.http.server import json_response
from famulus.ui.dashboard import address, pages, sign_in
from famulus.ui.dashboard.errands import BUG
from famulus.ui.dashboard.rendering import STATIC, assets
from famulus.ui.dashboard.site import Site
from famulus.ui.dashboard.web import Caller, Changed

ROUTES = [route for routes in (sign_in.routes, *pages.ALL) for route in routes.all]
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "manifest-src 'self'; worker-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_STATUS: dict[type[Exception], int] = {BadInput: 400, Changed: 409, Refused: 403, NotFound: 404, StorageError: 503}


def make_app(site: Site) -> ASGIApp:
    async def worker(request: Request) -> Response:
        return FileResponse(STATIC / "worker.js")  # it only covers what lies below its own address

    files = StaticFiles(directory=STATIC)
    app = Starlette(
        routes=[*ROUTES, Route("/worker.js", worker), Mount("/static", files), Mount(assets(), files)],
        exception_handlers=dict.fromkeys((HTTPException, FamulusError, OSError, Exception), _failure),
    )
    app.state.site = site

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = _caching(scope["path"], message["status"])
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        await site.follow_config()
        await (_refusal(site, scope) or app)(scope, receive, send_hardened)

    return guarded


def _caching(path: str, status: int) -> str:
    if status == 200 and path.startswith(f"{assets()}/"):
        return "max-age=31536000, immutable"
    return "no-cache" if path.startswith("/static/") else "no-store"


def _refusal(site: Site, scope: Scope) -> Response | None:
    """For a name that is not ours, as in DNS rebinding, and for what another site's page has the browser ask."""
    headers = Headers(scope=scope)
    if not (origin := address.origin_called(site.engine.config.settings.dashboard, headers.get("host", ""))):
        return PlainTextResponse("The dashboard does not go by this name. See dashboard.public_url.", 400)
    followed_link = scope["method"] == "GET" and headers.get("sec-fetch-mode") == "navigate"
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") or headers.get("origin", origin) != origin
    if foreign and not followed_link:
        return PlainTextResponse("This request came from another site.", 403)
    scope["origin"] = origin
    return None


async def _failure(request: Request, error: Exception) -> Response:
    caller = Caller(request)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, FamulusError | OSError):
        status, message = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 500), str(error)
    else:
        status, message = 500, BUG
    message = caller.engine.redactor.redact(message)
    call = getattr(request.state, "call", None)
    link = call and call.link_for(message)
    if request.url.path.startswith("/api/"):
        return json_response({"error": message} | ({"link": link} if link else {}), status)
    if status == 401:
        return sign_in.door(caller, status)
    if request.url.path.startswith(("/oidc/", "/sign-in")):
        return sign_in.door(caller, status, message)
    return HTMLResponse(caller.render("error.html", status=status, message=message, link=link), status)
