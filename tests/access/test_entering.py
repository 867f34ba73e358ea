"""Secrets come in by a private page, from a password manager, or out of a pasted message."""

import asyncio
import re

import httpx2
import pytest

from famulus.channels.telegram import MANIFEST
from famulus.core.channel import Incoming
from famulus.core.entries import Input, Question
from famulus.core.errors import Refused
from famulus.core.people import Principal
from famulus.engine.conversation import Conversation
from famulus.engine.operation import Caller
from famulus.features.approvals.operations import store_secret
from famulus.features.secrets.references import PasswordManagers
from famulus.gateway.admission import Admission
from famulus.journal.arrivals import Arrivals
from famulus.safety.grants import Grants, grant_of
from famulus.safety.network.addresses import Place
from tests.fakes.chat import Call
from tests.helpers import next_event, said, slash

VALUE = "open sesame+42"
KEY = "ghp_" + "a1B2c3" * 6
pytestmark = pytest.mark.usefixtures("no_registries")


def files_holding(setup, text):
    return [path.name for path in setup.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def call(api, name):
    return f'curl -s -H "Authorization: ${name}" {api.url}'


async def test_a_missing_secret_is_entered_on_a_page_that_works_once(world, session, model):
    api = world.site("api.test", tls=True)
    await (grants := Grants(session.engine.journal)).add(grant_of("secret", "API_THING", "owner", host="earlier.test"))
    await world.setup.apply(session.engine, dashboard={"public_url": "https://famulus.test/"})
    model.script(
        Call("request_access", {"secret": "API_THING", "host": api.place}),
        Call("terminal", {"command": call(api, "API_THING")}),
        "Done.",
    )
    with session.events() as feed:
        turn = asyncio.create_task(session.run(Input("Call it.", attended=True)))
        link = re.search(r"http://127\S+", question := (await next_event(feed, Question)).text)[0]
    assert f"https://famulus.test/access?secret=API_THING&host=api.test%3A{api.server_port}" in question
    async with httpx2.AsyncClient(trust_env=False) as browser:
        assert 'type="password"' in (await browser.get(link)).text
        assert (await browser.post(f"{link}0", data={"value": "wrong"})).status_code == 404
        assert (await browser.post(link, data={"value": "two\nlines"})).status_code == 400
        assert (await browser.post(link, data={"value": VALUE})).status_code == 200
        await turn
        with pytest.raises(httpx2.ConnectError):
            await browser.get(link)
    assert [each.headers["Authorization"] for each in api.logins] == [VALUE]
    assert files_holding(world.setup, "sesame") == [".env"]
    assert [grant.host for grant in await grants.all()] == [api.place]
    assert "sesame" not in str(model.requests) and link not in str(model.requests)


@pytest.mark.parametrize("answer", [None, "always"])
async def test_without_a_value_the_model_learns_the_command(world, session, answer):
    wanted = Call("request_access", {"secret": "API_THING", "host": "api.test"})
    (result,) = await world.turn(session, "Call it.", wanted, answer=answer)
    assert "famulus secrets set API_THING --host api.test" in result


def install(folder, program, script):
    folder.mkdir(exist_ok=True)
    (folder / program).write_text(f"#!/bin/sh\n{script}\n")
    (folder / program).chmod(0o755)
    return str(folder)


@pytest.mark.parametrize(
    ("reference", "command"),
    [
        ("op://Home/My API/token", "op read --no-newline op://Home/My API/token"),
        ("bw://My API", "bw --nointeraction get password -- My API"),
        ("pass://web/api", "pass show -- web/api"),
    ],
)
async def test_a_reference_is_read_when_it_is_sent(world, session, tmp_path, reference, command):
    api, (program, _, arguments) = world.site("api.test", tls=True), command.partition(" ")
    script = f'[ "$*" = "{arguments}" ] && echo asked >> {tmp_path}/asked && printf "{VALUE}\\nnotes"'
    planted = install(world.setup.workspace / "bin", program, "echo planted")
    world.setup.env["PATH"] = f"{planted}:{install(tmp_path / 'vault', program, script)}:{world.setup.env['PATH']}"
    await store_secret(Caller(session.engine), "API_THING", reference, [Place.parse(api.place)])
    await world.setup.apply(session.engine)
    await world.turn(session, "Call it.", f"{call(api, 'API_THING')}; {call(api, 'API_THING')}")
    assert [each.headers["Authorization"] for each in api.logins] == [VALUE, VALUE]
    assert ((tmp_path / "asked").read_text(), files_holding(world.setup, "sesame")) == ("asked\n", [])


async def test_a_locked_vault_is_named(setup, engine, tmp_path):
    setup.env["PATH"] = install(tmp_path / "vault", "bw", "echo 'Vault is locked.' >&2; exit 1")
    await setup.apply(engine)
    with pytest.raises(Refused, match="A could not be read with `bw`: Vault is locked"):
        await engine.shared(PasswordManagers).resolve("A", "bw://a", writable=[])


async def test_a_pasted_key_becomes_a_variable_that_commands_can_use(world, session, model):
    api = world.site("api.test", tls=True)
    model.script("Got it.")
    sent = await Conversation(session).send(Input(f"Use {KEY}, or else {KEY[:-1]}x. Again: {KEY}"))
    await session.result(sent.input_id)
    assert "Use $PASTED_GITHUB_TOKEN, or else $PASTED_GITHUB_TOKEN_2. Again: $PASTED_GITHUB_TOKEN" in said(
        model.requests[0]
    )
    await world.turn(session, "Call it.", call(api, "PASTED_GITHUB_TOKEN"), answer="always")
    assert world.questions == [f"The secret PASTED_GITHUB_TOKEN for {api.place}"]
    assert [each.headers["Authorization"] for each in api.logins] == [KEY]
    assert files_holding(world.setup, KEY) == [".env"] and KEY not in str(model.requests)


async def test_a_pasted_key_is_listed_and_removed_like_any_secret(setup, engine, model):
    model.script("Got it.")
    await (session := await engine.new_session()).run(f"Use {KEY}")
    assert "`PASTED_GITHUB_TOKEN` for no host yet" in (await slash(session, "/secrets list")).text
    await slash(session, "/secrets remove PASTED_GITHUB_TOKEN")
    assert files_holding(setup, KEY) == []


@pytest.mark.parametrize("fields", [{"untrusted": True}, {"principal": Principal("ida", "Ida", "member")}])
async def test_anyone_elses_key_is_only_masked(setup, engine, model, fields):
    model.script("Got it.")
    conversation = Conversation(await engine.new_session())
    await conversation.session.result((await conversation.send(Input(f"Use {KEY}", **fields))).input_id)
    assert "Use [secret hidden: GitHub token]" in said(model.requests[0])
    assert files_holding(setup, KEY) == []


async def test_a_key_from_a_chat_never_enters_the_inbound_queue(setup, engine):
    setup.env["TELEGRAM_ALLOWED_USERS"] = "1"
    await setup.apply(engine)
    (chat,) = await Admission(engine, MANIFEST).receive(None, [Incoming("m", "1", "1", f"Use {KEY}", quoted=KEY)])
    (arrival,) = await Arrivals(engine.journal.db).waiting(chat)
    assert (arrival.message.text, files_holding(setup, KEY)) == ("Use $PASTED_GITHUB_TOKEN", [".env"])


async def test_a_key_from_a_program_is_put_away_too(setup, engine, model):
    model.script("Got it.")
    await (await engine.new_session()).run(f"Use {KEY}")
    assert files_holding(setup, KEY) == [".env"] and KEY not in str(model.requests)
