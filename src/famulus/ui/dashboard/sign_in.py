"""The routes by which people sign in and out."""

import secrets

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from famulus.core.errors import NotFound, Refused
from famulus.support.text import one_line
from famulus.ui.dashboard.login_sessions import VISIT_SECONDS, LoginSession
from famulus.ui.dashboard.web import ANYONE, Call, Caller, Done, Routes

_FLOW_SECONDS = 600
routes = Routes(ANYONE)


def door(caller: Caller, status: int, problem: str = "") -> Response:
    oidc = bool(caller.engine.config.settings.dashboard.oidc.issuer)
    return HTMLResponse(caller.render("sign_in.html", oidc=oidc, problem=problem, key=""), status)


async def by_link(request: Request) -> Response:
    caller = Caller(request)
    pasted = request.query_params.get("token", "") if request.method == "GET" else ""  # not a preview's HEAD
    token = pasted.rpartition("token=")[2].strip()
    if token and (visit := await caller.site.logins.redeem(token)):
        return await _welcome(caller, visit)
    if token and await caller.site.logins.find(caller.cookie):
        return RedirectResponse("/", 303)
    return door(caller, 401, caller.language("That link has been used, or is over an hour old.") if token else "")


async def to_provider(request: Request) -> Response:
    from famulus.ui.dashboard.oidc import Flow

    caller, secret = _with_oidc(request), secrets.token_urlsafe(32)
    response = RedirectResponse(await Flow(caller.engine.config, caller.origin, secret).first_address(), 303)
    _set_cookie(caller, response, "-oidc", secret, _FLOW_SECONDS)
    return response


async def from_provider(request: Request) -> Response:
    from famulus.ui.dashboard.oidc import Flow

    caller, query = _with_oidc(request), request.query_params
    if "error" in query:
        raise Refused(f"The provider refused: {one_line(query['error'], 40)}.")
    secret = request.cookies.get(f"{caller.cookie_name}-oidc") or secrets.token_urlsafe(32)
    flow = Flow(caller.engine.config, caller.origin, secret)
    response = await _welcome(
        caller, LoginSession(account=await flow.account(query.get("state", ""), query.get("code", "")))
    )
    _set_cookie(caller, response, "-oidc", "", 0)
    return response


@routes.action("sign-out")
async def sign_out(call: Call) -> Done:
    await call.site.logins.end(call.cookie)
    return Done(go="/")


def _with_oidc(request: Request) -> Caller:
    if not (caller := Caller(request)).engine.config.settings.dashboard.oidc.issuer:
        raise NotFound("No OIDC provider is set up. See dashboard.oidc.")
    return caller


async def _welcome(caller: Caller, visit: LoginSession) -> Response:
    """A page that stores the key and goes on, which also takes the link out of the browser's history."""
    headers = caller.request.headers
    is_browser = headers.get("sec-fetch-mode") == "navigate" or "text/html" in headers.get("accept", "")
    cookie, key = await caller.site.logins.begin(replace(visit, is_script=not is_browser))
    await caller.site.logins.end(caller.cookie)
    response = HTMLResponse(caller.render("sign_in.html", key=key))
    _set_cookie(caller, response, "", cookie, VISIT_SECONDS)
    return response


def _set_cookie(caller: Caller, response: Response, suffix: str, value: str, seconds: int) -> None:
    """Lax, so that a link from elsewhere finds you signed in. No GET changes anything."""
    secure = caller.origin.startswith("https:")
    response.set_cookie(caller.cookie_name + suffix, value, seconds, secure=secure, httponly=True, samesite="lax")


routes.all += [Route("/sign-in", by_link), Route("/oidc/start", to_provider), Route("/oidc/callback", from_provider)]
