import httpx2
import pytest

from famulus.core.events import Notice
from famulus.features.mcp.server import Server
from tests.fakes.mcp_remote import Remote
from tests.helpers import next_event, slash, use
from tests.mcp.conftest import UNASKED

TOOLS = [{"name": "pay"}]


@pytest.mark.parametrize("status", [404, 400])
async def test_an_expired_session_is_renewed(setup, engine, session, model, status):
    with Remote(TOOLS) as remote:
        await setup.apply(engine, mcp_servers={"bank": {**UNASKED, "url": remote.url}})
        await session.tools()
        remote.sessions, remote.forgotten_status = set(), status
        assert not (await use(session, model, "mcp__bank__pay")).is_error
        assert remote.peer.calls == ["pay"]


@pytest.mark.parametrize("fault", ["drop", 504])
async def test_a_lost_answer_is_an_unknown_outcome(setup, engine, session, model, fault):
    with Remote(TOOLS) as remote:
        await setup.apply(engine, mcp_servers={"bank": {**UNASKED, "url": remote.url}})
        remote.after_call = fault
        assert "outcome is unknown" in (await use(session, model, "mcp__bank__pay")).text
        assert remote.peer.calls == ["pay"]
        remote.after_call = None
        assert not (await use(session, model, "mcp__bank__pay")).is_error


async def test_a_key_in_a_header(setup, engine, session, model):
    with Remote(TOOLS, protected=True) as remote:
        await setup.apply(
            engine, mcp_servers={"bank": {**UNASKED, "url": remote.url, "headers": {"Authorization": "Bearer k3y-k3y"}}}
        )
        assert "refused access (HTTP 401)" in (await slash(session, "/reload-mcp")).text
        remote.access_tokens.add("k3y-k3y")
        await slash(session, "/reload-mcp")
        assert "[secret hidden: Authorization]" in (await use(session, model, "mcp__bank__pay", echo="k3y-k3y")).text


async def test_oauth(setup, engine, session, model):
    from famulus.features.mcp import oauth

    async def visit(url):
        async with httpx2.AsyncClient(trust_env=False) as browser:
            return (await browser.get(url)).headers["Location"]

    with Remote(TOOLS, protected=True) as remote, session.events() as feed:
        await setup.apply(engine, mcp_servers={"bank": {**UNASKED, "url": remote.url, "auth": "oauth"}})
        model.script("Hello.")
        await session.run("Hi")
        assert "famulus mcp login bank" in (await next_event(feed, Notice)).text

        server = Server(engine, "bank", engine.config.settings.mcp_servers["bank"])
        await oauth.login(server, visit)
        await slash(session, "/reload-mcp")
        for _ in range(2):  # a refresh brings no new refresh token, so the first must be kept
            remote.access_tokens.clear()
            assert not (await use(session, model, "mcp__bank__pay")).is_error
        assert remote.refreshed_with == ["the-refresh-token"] * 2
        assert not any(file.stat().st_mode & 0o077 for file in (setup.home / "mcp-tokens").iterdir())

        await oauth.logout(server)
        result = await use(session, model, "mcp__bank__pay")
        assert "famulus mcp login bank" in result.text and "unknown" not in result.text


@pytest.mark.parametrize(("file", "words"), [("absent.pem", "cannot be read"), ("config.yaml", "private key in PEM")])
async def test_a_private_key_that_cannot_be_used_is_named(setup, engine, session, file, words):
    with Remote(TOOLS) as remote:
        client = {"client_id": "me", "issuer": remote.origin, "private_key_file": file}
        await setup.apply(
            engine, mcp_servers={"shop": {**UNASKED, "url": remote.url, "auth": "oauth", "oauth": client}}
        )
        told = (await slash(session, "/reload-mcp")).text
    assert file in told and words in told
