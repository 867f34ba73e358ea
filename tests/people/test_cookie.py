"""A server on another loopback port is sent the dashboard's cookie, and can do nothing with it."""

import re

from famulus.ui.dashboard.app import ROUTES
from famulus.ui.dashboard.login_sessions import LoginSessions

BROWSER = {"Accept": "text/html", "Sec-Fetch-Mode": "navigate"}


async def test_a_browsers_cookie_alone_opens_no_route(engine, origin, visitor):
    browser, other = await visitor(), await visitor()
    browser.headers.update(BROWSER)
    await browser.sign_in(await LoginSessions(engine).link(origin))
    other.cookies.update(browser.cookies)
    for route in (route for route in ROUTES if not route.path.startswith(("/sign-in", "/oidc"))):
        path, method = re.sub("{.*?}", "1", route.path), min(route.methods)
        answer = await other.request(method, path, params={"ticket": "guess"})
        assert answer.status_code in (401, 403) or answer.text.endswith('enter.js"></script>'), path
    ticket = re.search('data-ticket="(.+?)"', (await browser.get("/")).text)[1]
    assert (await other.get("/api/sessions", params={"ticket": ticket})).status_code == 200
    assert (await other.post("/api/sign-out", params={"ticket": ticket})).status_code == 403


async def test_a_script_still_reads_with_its_cookie(engine, origin, visitor):
    script = await visitor()
    await script.get(await LoginSessions(engine).link(origin))
    assert (await script.get("/api/sessions")).json()["sessions"] == []
