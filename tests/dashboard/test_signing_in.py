import re
import time

import pytest
from joserfc.jwk import ECKey

from famulus.core.errors import FamulusError
from famulus.safety.people import People, Person
from famulus.ui.dashboard import login_sessions
from famulus.ui.dashboard.app import ROUTES
from famulus.ui.dashboard.login_sessions import LoginSessions
from famulus.ui.dashboard.serving import serving
from tests.fakes.oidc import CLIENT, SECRET, FakeProvider

OPEN = ("/sign-in", "/oidc/start", "/oidc/callback")


async def test_no_route_answers_a_stranger(visitor):
    stranger = await visitor()
    for route in (route for route in ROUTES if route.path not in OPEN):
        method = "POST" if "POST" in route.methods else "GET"
        assert (await stranger.request(method, re.sub("{.+?}", "1", route.path))).status_code == 401, route.path


async def test_a_link_becomes_a_cookie_once(visitor, engine, origin, monkeypatch):
    first, second, link = await visitor(), await visitor(), await LoginSessions(engine).link(origin)
    welcome = await first.sign_in(link)
    assert "HttpOnly" in welcome.headers["set-cookie"]
    assert "script-src 'self';" in welcome.headers["content-security-policy"]
    assert (await first.data("sessions"))["sessions"] == []
    assert (await first.sign_in(link)).url.path == "/"
    assert (await second.sign_in(link)).status_code == 401
    assert (await second.get("/sign-in", params={"token": await LoginSessions(engine).link(origin)})).status_code == 200
    second.cookies.clear()
    monkeypatch.setattr(login_sessions, "LINK_SECONDS", -1)
    assert (await second.sign_in(await LoginSessions(engine).link(origin))).status_code == 401
    stored = str(await engine.journal.db.read(lambda tx: tx.rows("SELECT * FROM records")))
    assert not any(secret in stored for secret in (*first.cookies.values(), first.headers["X-Famulus-Key"]))


@pytest.mark.slow
async def test_signing_out_ends_the_visit_and_its_streams(owner, visitor, engine):
    async with owner.stream("GET", "/", headers={"Accept": "text/event-stream"}) as stream:
        await owner.do("sign-out")
        await stream.aread()
    assert (await owner.get("/api/sessions")).status_code == 401
    other = await visitor("owner")
    await LoginSessions(engine).end_all()
    assert (await other.get("/api/sessions")).status_code == 401


async def test_host_origin_and_key_are_checked(owner, origin):
    async def status(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return (await owner.post("/api/pause", headers=named)).status_code

    assert await status(Origin=origin) == 200
    for host in ("elsewhere.example", "127.0.0.1.elsewhere.example", "elsewhere.example@127.0.0.1", "localhost:x"):
        assert await status(Host=host) == 400
    for other in ("https://elsewhere.example", "http://127.0.0.1:1", "null"):
        assert await status(Origin=other) == 403
    assert await status(Sec_Fetch_Site="same-site") == 403
    assert await status(X_Famulus_Key="") == 403
    assert owner.headers["X-Famulus-Key"] not in (await owner.get("/")).text


async def test_behind_a_proxy_the_cookie_is_secure(setup, engine, visitor, origin):
    setup.configure(dashboard={"public_url": "https://Famulus.example.org/"})
    welcome = await (await visitor()).get(
        await LoginSessions(engine).link(origin), headers={"Host": "famulus.example.org"}
    )
    assert re.match("__Host-famulus=.*; Secure", welcome.headers["set-cookie"])


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "needs dashboard.public_url and dashboard.oidc"),
        ({"public_url": "https://famulus.example.org"}, "needs dashboard.public_url and dashboard.oidc"),
        ({"public_url": "http://famulus.example.org"}, "must be an https address"),
        ({"public_url": "https://example.org/famulus"}, "cannot have a path"),
    ],
)
async def test_a_public_address_is_refused_without_oidc(setup, engine, settings, complaint):
    await setup.apply(engine, dashboard=settings)
    with pytest.raises(FamulusError, match=complaint):
        async with serving(engine, "0.0.0.0", 0):
            pass


@pytest.fixture
def provider(setup, origin):
    with FakeProvider() as fake:
        fake.redirect = f"{origin}/oidc/callback"
        oidc = {"issuer": fake.origin, "client_id": CLIENT, "client_secret": SECRET, "owners": ["ada@example.org"]}
        setup.configure(dashboard={"oidc": oidc})
        yield fake


@pytest.mark.parametrize("email_in_token", [True, False])
async def test_the_owner_signs_in_with_oidc_until_taken_off_the_list(provider, visitor, setup, email_in_token):
    provider.email_in_token, client = email_in_token, await visitor()
    assert "/oidc/start" in (await client.get("/")).text
    assert (await client.sign_in("/oidc/start")).status_code == 200
    await client.do("pause")
    setup.configure(dashboard={"oidc": setup.settings["dashboard"]["oidc"] | {"owners": []}})
    assert (await client.get("/api/sessions")).status_code == 401


async def test_a_linked_account_is_its_person(provider, visitor, engine):
    provider.account, client = {"sub": "99"}, await visitor()
    assert "oidc:sub:99" in (await client.sign_in("/oidc/start")).text
    await People(engine.journal).add(Person("bob"), "oidc:sub:99")
    await client.sign_in("/oidc/start")
    await client.data("sessions")
    await client.do("pause", 403)


async def test_a_wrong_token_or_an_unverified_address_is_refused(provider, visitor):
    client = await visitor()

    async def refused():
        response = await client.sign_in("/oidc/start")
        return response.status_code == 403 and (await client.get("/api/sessions")).status_code == 401

    wrong = {"iss": "https://other.example", "aud": "other", "nonce": "other", "exp": int(time.time()) - 900}
    for claim, value in (wrong | {"azp": "other", "email_verified": False}).items():
        provider.overrides = {claim: value}
        assert await refused(), claim
    provider.overrides, provider.signing_key = {}, ECKey.generate_key("P-256", {"kid": "1"})
    assert await refused()


async def test_a_sign_in_must_end_in_the_browser_that_began_it(provider, visitor):
    first, second = await visitor(), await visitor()
    back = (await first.get((await first.get("/oidc/start")).headers["location"])).headers["location"]
    assert (await second.sign_in(back)).status_code == 403
    assert (await first.sign_in(back)).status_code == 200
