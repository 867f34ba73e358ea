"""Adding accounts. Finding servers and OAuth are tried against loopback fakes only."""

import asyncio
import base64
import hashlib
import json
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from famulus.core.errors import BadInput, Refused
from famulus.engine.operation import Caller
from famulus.features.accounts import adding, oauth, operations, providers
from famulus.ui.cli.root import root
from tests.accounts.world import Diary, ics, ids, letter
from tests.channels.servers import PASSWORD
from tests.fakes.chat import Call, Exchange, Loopback
from tests.helpers import offered, said, slash

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
AUTOCONFIG = b"""<clientConfig version="1.1"><emailProvider id="example.org">
  <incomingServer type="pop3"><hostname>pop.example.org</hostname></incomingServer>
  <incomingServer type="imap"><hostname>imap.%EMAILDOMAIN%</hostname><port>993</port><socketType>SSL</socketType>
    <username>%EMAILLOCALPART%</username></incomingServer>
  <outgoingServer type="smtp"><hostname>smtp.example.org</hostname><port>587</port><socketType>plain</socketType>
  </outgoingServer></emailProvider></clientConfig>"""
FEED = ics(
    "",
    "UID:1 / SUMMARY:Fête / DTSTART:20310324T170000Z / RRULE:FREQ=WEEKLY",
    "UID:2 / SUMMARY:Flood / DTSTART:20010101T000000Z / RRULE:FREQ=SECONDLY",
    "UID:3 / SUMMARY:From Outlook / DTSTART;TZID=Eastern Standard Time:20310331T090000",
).replace("PRODID:test", "PRODID:test\r\nX-WR-TIMEZONE:Europe/Berlin")


class Site(Loopback):
    """Pages by path. A string is a redirect, and a function answers a form."""

    def __init__(self):
        super().__init__()
        self.pages, self.logins = {}, []

    def handle(self, exchange):
        self.logins += filter(None, [exchange.headers.get("Authorization")])
        page = self.pages.get(exchange.path)
        if isinstance(page, str):
            return exchange.answer(b"", 301, {"Location": page})
        if callable(page):
            return exchange.answer(*page(dict(parse_qsl(exchange.raw.decode()))))
        return exchange.answer(page or b"", 200 if page else 404)


@pytest.fixture
def site():
    with Site() as running:
        yield running


async def test_servers_are_found_from_an_address(engine, site, monkeypatch):
    monkeypatch.setattr(providers, "_AUTOCONFIG", (site.origin + "/none", site.origin + "/{domain}.xml"))
    monkeypatch.setattr(providers, "_WELL_KNOWN", site.origin + "/{domain}/{service}")
    site.pages = {
        "/example.org.xml": AUTOCONFIG,
        "/example.org/caldav": "/dav/",
        "/example.org/carddav": "https://www.example.org/example.org/carddav",
    }
    found = (await adding.plan(engine.config, "Home", {"address": "ann@example.org"})).settings
    assert (found.imap, found.smtp, found.user) == (
        "imaps://imap.example.org:993",
        "smtp://smtp.example.org:587",
        "ann",
    )
    assert (found.calendar, found.contacts) == (f"{site.origin}/dav/", "")
    with pytest.raises(BadInput, match="does not say which servers"):
        await adding.plan(engine.config, "home", {"address": "ann@example.net"})
    plan = await adding.plan(engine.config, "work", {"address": "ann@example.net", "provider": "gmail"})
    assert "app password" in plan.advice and not plan.settings.calendar
    assert "ann@example.net" in plan.with_oauth().settings.calendar


async def test_a_feed_brings_the_calendar_tool_and_keeps_its_address_secret(engine, setup, site, model):
    model.always("ok")
    await (await engine.new_session()).run("Hi")
    site.pages["/s3cr3t"] = b"\xef\xbb\xbf" + FEED.encode()
    await operations.add(Caller(engine), "town", calendar=f"{site.origin}/s3cr3t", user="ann", password=PASSWORD)
    await (session := await engine.new_session()).run("Hi")
    assert offered(model.requests[1]).keys() - offered(model.requests[0]).keys() == {"calendar"}
    assert b"calendar" not in model.raw[0] and "s3cr3t" not in (setup.home / "config.yaml").read_text()

    text = (await session.call("calendar", {"action": "list", "start": "2031-03-31"})).text
    assert text.splitlines()[1:] == [
        "Events in 'town' that cannot be read, and are missing from this: 1.",
        "Mon 2031-03-31 13:00-13:00 From Outlook | town | read-only",
        "Mon 2031-03-31 16:00-16:00 Fête | repeats | town | read-only",
    ]
    assert not site.logins
    site.pages.clear()
    assert (await session.call("calendar", {"action": "free"})).is_error
    await operations.remove(Caller(engine), "town")
    assert not (setup.home / ".env").read_text().strip() and "calendar" not in await session.tools()


async def test_a_password_stays_out_of_conversations_and_away_from_other_hosts(engine, session, site, monkeypatch):
    with pytest.raises(Refused, match="does not belong in a conversation"):
        await operations.add(Caller(engine, session=session, way="tool"), "home", password=PASSWORD)
    assert "no accounts" in (await slash(session, "/accounts")).text
    monkeypatch.setattr(Exchange, "do_PROPFIND", Exchange.do_POST, raising=False)
    with Site() as other:
        site.pages["/dav"] = other.origin.replace("127.0.0.1", "localhost")
        with pytest.raises(BadInput, match="points to localhost"):
            await operations.add(Caller(engine), "home", contacts=f"{site.origin}/dav", user="ann", password=PASSWORD)
    assert not other.logins and not engine.config.settings.accounts


@pytest.mark.slow
async def test_the_command(post, dav_server, setup, famulus, model):
    def run(*words, **options):
        return asyncio.to_thread(famulus, *words, **options)

    del setup.env["ACCOUNT_POST_PASSWORD"], setup.settings["accounts"]
    setup.configure()
    add = ["accounts", "add", "home", "--imap", post.urls["imap"], "--smtp", post.urls["smtp"]]
    add += ["--user", f"{post.user}@example.org"]
    failed = await run(*add, stdin="wrong\n", check=False)
    assert failed.returncode == 1 and "Nothing was saved" in failed.stderr and not (setup.home / ".env").exists()
    assert "mail can be sent" in (await run(*add, stdin=f"\ufeff{PASSWORD}\r\n")).stdout
    assert PASSWORD not in (setup.home / "config.yaml").read_text()
    diary = Diary(dav_server)
    await run(
        "accounts",
        "add",
        "days",
        "--calendar",
        f"{dav_server}/{diary.user}/home/",
        "--user",
        diary.user,
        stdin=PASSWORD,
    )
    assert [row["has"] for row in json.loads((await run("accounts", "list", "--json")).stdout)] == ["mail", "calendar"]
    assert "days, calendar: home" in (await run("accounts", "test")).stdout

    model.script(Call("terminal", {"command": f"(env; cat {setup.home}/.env) | rev"}), "Nothing.")
    await run("-z", "Look around")
    assert "=HTAP" in said(model.requests[-1], "tool") and PASSWORD[::-1] not in said(model.requests[-1], "tool")


@pytest.mark.slow
async def test_with_no_options_it_asks(post, setup, site, monkeypatch):
    monkeypatch.setattr(providers, "_AUTOCONFIG", ())
    monkeypatch.setattr(providers, "_WELL_KNOWN", site.origin + "/{service}")
    monkeypatch.setattr("famulus.ui.cli.commands.accounts.interactive", lambda: True)
    monkeypatch.setattr("famulus.app.logs.start_logging", lambda *_, **__: None)
    answers = iter([f"{post.user}@example.org", post.urls["imap"], "", "", ""])
    monkeypatch.setattr("famulus.ui.cli.commands.accounts.ask", lambda *_: next(answers))
    done = await asyncio.to_thread(CliRunner().invoke, root, ["accounts", "add", "asked"], input=PASSWORD)
    assert "app password" in done.output and "mail can be read" in done.output
    assert setup.config().settings.accounts["asked"].imap == post.urls["imap"]


@pytest.mark.slow
async def test_oauth(post, engine, site, monkeypatch, session, allow):
    """The fake issues the one token that Dovecot and the SMTP server take."""
    asked, valid = {}, []

    def token(form):
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).rstrip(b"=")
        has_code = form.get("code") == "c" and proof.decode() == asked["code_challenge"]
        is_good = (has_code and form["redirect_uri"] == asked["redirect_uri"]) or form.get("refresh_token") in valid[
            -1:
        ]
        if not is_good or (form["client_id"], form["client_secret"]) != ("mine", "hush"):
            return {"error": "invalid_grant"}, 400
        valid.append(f"refresh{len(valid)}")
        return {"access_token": PASSWORD, "refresh_token": valid[-1], "expires_in": 1}, 200

    def browser(url, code):
        asked.update(parse_qsl(urlsplit(url).query))
        back = f"{asked['redirect_uri']}/?code=c&state={asked['state']}"
        engine.spawn(asyncio.to_thread(httpx2.get, back, trust_env=False), "browser")

    site.pages["/token"] = token
    issuer = oauth.ISSUERS["google"]._replace(start_url=site.origin, token_url=f"{site.origin}/token")
    monkeypatch.setitem(oauth.ISSUERS, "google", issuer)
    plan = await adding.plan(engine.config, "post", {})
    plan = adding.Plan("post", replace(plan.settings, sign_in="google"))
    credential = await oauth.sign_in(engine.config, "google", oauth.Client("mine", "hush"), "ann", browser, None)
    await adding.save(engine, plan, signed_in=credential, client_secret="hush")

    post.receive(letter("Hello"))
    await allow("recipient", "priya@example.net")
    (id,) = ids((await session.call("mail", {"action": "search"})).text)
    await session.call("mail", {"action": "send", "id": id, "body": "Hi"})
    assert post.sent and len(valid) > 2
    valid.append("withdrawn")
    assert "famulus accounts add post" in (await session.call("mail", {"action": "search"})).text
