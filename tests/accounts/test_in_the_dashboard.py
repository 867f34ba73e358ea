"""Signing in to an account on the Connections page, and the agent's drafts in the Inbox."""

import asyncio
import html
import re
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from msgspec.structs import replace

from famulus.core.errors import NotFound, OutcomeUnknown, Refused
from famulus.engine.operation import Caller
from famulus.features.accounts import oauth, providers
from famulus.features.mail import draft_watcher, operations
from tests.accounts.world import ids
from tests.channels.servers import PASSWORD
from tests.dashboard.conftest import origin, owner, visitor  # noqa: F401
from tests.models.test_credentials import Authority

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
DRAFTS = "Entwürfe und Ideen"


async def test_signing_in_at_google(post, owner, engine, setup, monkeypatch):  # noqa: F811
    servers = replace(providers.PROVIDERS["gmail"].servers, **post.urls)
    monkeypatch.setitem(providers.PROVIDERS, "gmail", providers.Provider((), servers, "", "google"))
    form = {"name": "work", "address": f"{post.user}@example.org", "provider": "gmail"}
    tokens = {"access_token": PASSWORD, "refresh_token": "again", "expires_in": 3600}
    with Authority({"error": "invalid_client"}, tokens) as google:
        issuer = oauth.ISSUERS["google"]._replace(start_url=google.origin, token_url=google.origin)
        monkeypatch.setitem(oauth.ISSUERS, "google", issuer)
        for secret, outcome in (("wrong", "invalid_client"), ("hush-hush", "mail can be sent as")):
            assert "work" not in engine.config.settings.accounts
            await owner.do("connections/accounts/sign-in", client_id="mine", client_secret=secret, **form)
            asked = dict(parse_qsl(urlsplit(await owner.link_to(google.origin)).query))
            async with httpx2.AsyncClient(trust_env=False) as browser:
                await browser.get(asked["redirect_uri"], params={"code": "c", "state": asked["state"]})
            page = await owner.shows(outcome)
    assert google.forms[-1]["client_secret"] == setup.config().env["ACCOUNT_WORK_CLIENT_SECRET"] == "hush-hush"
    assert "hush-hush" not in page and oauth.signed_in(engine.config, "work").refresh_token == "again"

    seen = re.search(r'"name": "work", "seen": "(\w+)"', html.unescape(page))[1]
    await owner.do("connections/accounts/remove", 409, name="post", seen=seen)
    await owner.do("connections/accounts/remove", name="work", seen=seen)
    assert not oauth.signed_in(engine.config, "work")


async def test_signing_in_at_microsoft_from_another_machine(post, owner, engine, monkeypatch):  # noqa: F811
    outlook = providers.PROVIDERS["outlook"]
    monkeypatch.setitem(providers.PROVIDERS, "outlook", outlook._replace(servers=replace(outlook.servers, **post.urls)))
    form = {"name": "work", "address": f"{post.user}@example.org", "provider": "outlook", "client_id": "mine"}
    with Authority({"access_token": PASSWORD, "refresh_token": "again", "expires_in": 3600}) as microsoft:
        issuer = oauth.ISSUERS["microsoft"]._replace(start_url=microsoft.origin, token_url=microsoft.origin)
        monkeypatch.setitem(oauth.ISSUERS, "microsoft", issuer)
        await owner.do("connections/accounts/sign-in", client_secret="", **form)
        asked = dict(parse_qsl(urlsplit(await owner.link_to(microsoft.origin)).query))
        assert asked["redirect_uri"].startswith("http://localhost:") and "offline_access" in asked["scope"]
        await owner.shows("paste that page")
        await owner.do("errands/accounts", answer=f"{asked['redirect_uri']}/?code=c&state={asked['state']}")
        await owner.shows("mail can be sent as")
    (sent,) = microsoft.forms
    assert (sent["code"], sent["redirect_uri"]) == ("c", asked["redirect_uri"]) and "client_secret" not in sent
    assert engine.config.settings.accounts["work"].sign_in == "microsoft"


async def test_drafts_wait_in_the_inbox_until_they_are_sent_or_gone(post, owner, engine, call, monkeypatch):  # noqa: F811
    monkeypatch.setattr(draft_watcher, "_LOOK_SECONDS", 0.05)
    lunch, rent, club = [
        ids(await call("mail", "draft", to=["priya@example.net"], subject=subject, body="<b>Hello</b>"))[0]
        for subject in ("Lunch", "Rent", "Club")
    ]
    page = (await owner.get("/inbox")).text
    assert "Subject: Lunch" in page and "&lt;b&gt;Hello" in page and '<span class="count">3<' in page

    with pytest.raises(Refused, match="Use the mail tool"):
        await operations.send(Caller(engine, way="tool"), lunch, yes=True)
    assert "Send this to priya@example.net?" in (await owner.do("operations/mail/send", 400, id=lunch))["error"]
    twice = [owner.post("/api/operations/mail/send", data={"id": lunch, "yes": "true"}) for _ in range(2)]
    assert sorted(each.status_code for each in await asyncio.gather(*twice)) == [200, 404]
    await owner.do("operations/mail/discard", id=rent)
    assert [mail["Subject"] for _, mail in post.sent] == ["Lunch"] and post.subjects("Trash") == ["Lunch", "Rent"]
    assert [draft.id for draft in (await operations.list_drafts(Caller(engine))).data] == [club]

    with post.client() as mail_program:
        mail_program.select_folder(DRAFTS)
        mail_program.delete_messages(mail_program.search())
    await owner.shows("Nothing is waiting", "/inbox")


async def test_a_draft_that_a_mail_program_has_only_marked_as_deleted_is_not_sent(post, engine, call):
    (id,) = ids(await call("mail", "draft", to=["priya@example.net"], subject="Lunch", body="Hello"))
    with pytest.raises(Refused, match="private"):
        await operations.send(Caller(engine, shared=True, way="slash"), id, yes=True)
    with post.client() as mail_program:
        mail_program.select_folder(DRAFTS)
        mail_program.delete_messages(mail_program.search())
    with pytest.raises(NotFound, match="no longer in"):
        await operations.send(Caller(engine), id, yes=True)
    assert not post.sent


async def test_a_draft_that_may_have_gone_says_so_before_it_is_sent_again(post, engine, call):
    (id,) = ids(await call("mail", "draft", to=["priya@example.net"], subject="Lunch", body="Hello"))
    post.hang_up = True
    with pytest.raises(OutcomeUnknown):
        await operations.send(Caller(engine), id, yes=True)
    assert "may have arrived already" in (await operations.send(Caller(engine), id)).question
