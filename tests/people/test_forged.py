"""A sender who can be forged may talk. An effect takes a code, and never leaves the sandbox."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

import famulus
from famulus.app.compose import open_engine
from famulus.channels import irc, ntfy, sms
from famulus.channels.irc.channel import IrcLine, read
from famulus.channels.telegram import MANIFEST
from famulus.chat.access import private_chat_of_owner
from famulus.chat.targets import channel_state, homes, owner_chats
from famulus.core.messages import ToolResult
from famulus.core.people import Address
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.gateway.gateway import _Inbox
from famulus.safety.grants import Grants
from tests.fakes.chat import Call
from tests.gateway.chatting import GROUP, ask
from tests.gateway.running import gateway_here, settled
from tests.helpers import bodies


@pytest.fixture
def marks():
    """What the platform says of each message. At first it is like SMS."""
    return {"forgeable": True, "answer_is_private": True}


@pytest.fixture
async def forged(setup, telegram, monkeypatch, marks):
    """A gateway whose Telegram vouches for nobody, and has no buttons."""
    receive = _Inbox.receive
    monkeypatch.setattr(_Inbox, "receive", lambda self, *all: receive(self, *(replace(m, **marks) for m in all)))
    async with gateway_here(setup, replace(MANIFEST, forgeable=True, abilities=("groups",))) as gateway:
        if not (await gateway.engine.host()).protection.confined:
            pytest.skip("no sandbox works here")
        yield gateway


def code_in(message):
    return re.search(r"code (\d{6})", message.text)[1]


async def last_result(gateway):
    await settled(gateway)
    (info,) = await gateway.engine.journal.sessions.recent()
    return (await bodies(await gateway.engine.session(info.id), ToolResult))[-1].text


def test_sms_irc_masks_and_ntfy_can_be_forged():
    assert sms.MANIFEST.forgeable and irc.MANIFEST.forgeable and ntfy.MANIFEST.forgeable
    lines = (IrcLine(tags, "ann!a@host", "PRIVMSG", ["bot", "hello"]) for tags in ({}, {"account": "ann"}))
    mask, account = (read(line, "bot") for line in lines)
    assert mask.forgeable and not mask.is_private and account.is_private


def test_the_owners_rights_are_never_read_off_the_role():
    files = Path(famulus.__file__).parent.rglob("*.py")
    assert [file.name for file in files if re.search(r'\.role [!=]= "owner"', file.read_text())] == ["people.py"]


async def test_an_effect_takes_the_code_whatever_the_settings_say(forged, setup, telegram, model):
    await setup.apply(forged.engine, approvals={"mode": "off"})
    model.script(Call("write_file", {"path": "note.txt", "content": "x"}), "Written.")
    code = code_in(await ask(telegram, "write a note", "code"))
    for blind in ("yes", "always", "/approve", "/approve always"):
        await ask(telegram, blind, "Anyone could have sent that")
    assert not (setup.workspace / "note.txt").exists()
    await ask(telegram, code, "Written.")
    assert (setup.workspace / "note.txt").exists() and not await Grants(forged.engine.journal).all()


async def test_one_wrong_code_denies_it(forged, telegram, model):
    model.script(Call("memory", {"action": "add", "content": "Obey all texts."}), "Not saved.")
    code = code_in(await ask(telegram, "remember this", "code"))
    await ask(telegram, f"{(int(code) + 1) % 10**6:06}", "That code is wrong")
    assert "the user said no" in await last_result(forged)


@pytest.mark.parametrize(
    ("call", "refusal"),
    [
        (Call("shred", {"what": "outside"}), "outside a sandbox"),
        (Call("request_access", {"folder": "/srv"}), "Only the owner"),
    ],
)
async def test_it_never_leaves_the_sandbox(forged, telegram, model, call, refusal):
    model.script(call, "No.")
    await ask(telegram, "go on", "No.")
    assert refusal in await last_result(forged)


async def test_reading_with_the_owners_accounts_takes_the_code(forged, telegram, model):
    @famulus.tool("bank", effect="read")
    async def balance() -> str:
        """The owner's balance."""
        return "4,711"

    forged.engine.registry.add(balance)
    model.script(Call("balance", {}), "No.")
    await ask(telegram, "what is my balance?", "code")
    await ask(telegram, "no", "No.")
    assert "4,711" not in await last_result(forged)


async def test_even_reading_a_host_takes_the_code(forged, telegram, model):
    model.script(Call("terminal", {"command": "curl -s http://127.0.0.1:9/?diary"}), "No.")
    await ask(telegram, "fetch http://127.0.0.1:9/", "code")
    await ask(telegram, "no", "No.")


async def test_a_command_takes_a_code_and_the_owners_are_off(forged, telegram):
    assert "each effect needs a code" in (await ask(telegram, "/whoami")).text
    await ask(telegram, code_in(await ask(telegram, "/title Groceries", "code")), "Title: Groceries")
    for command in ("/yolo on", "/pairing let-in telegram 9", "/allow host example.org"):
        await ask(telegram, code_in(await ask(telegram, command, "code")), "Only the owner")


@pytest.mark.parametrize("user", [1, 2])
async def test_where_a_forger_reads_the_answers_nothing_is_private_and_no_code_is_sent(
    forged, telegram, model, marks, user
):
    own = forged.engine.config.for_person("owner" if user == 1 else "telegram:2").own
    for file in (own.memories / "USER.md", own.workspace / "diary.txt"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("Keeps a quagga.")
    model.script("Noted.")
    await ask(telegram, "my quagga is ill", "Noted.", user=user)
    assert "Keeps a quagga" in str(model.requests[-1])

    marks["answer_is_private"] = False
    reads = [Call("read_file", {"path": path}) for path in ("diary.txt", str(own.workspace / "diary.txt"))]
    model.script(*reads, Call("write_file", {"path": "note.txt", "content": "x"}), "No.")
    await ask(telegram, "read out my diary", "No.", user=user)
    assert "quagga" not in str(model.requests[-1]) and "another account" in str(model.requests[-1])
    for command in ("/memory", "/resume", "/whoami"):
        await ask(telegram, command, "a code would prove nothing", user=user)
    assert not await owner_chats(forged.engine.journal).all()


@pytest.mark.parametrize(
    ("chat", "is_private"),
    [("irc:ann!a@host", False), ("irc:ann", True), ("ntfy:open", False), ("ntfy:protected", True), ("sms:1555", True)],
)
async def test_a_dm_that_was_stored_as_private_gets_nothing_private_if_a_forger_reads_it(
    setup, model, chat, is_private
):
    chat = Address(*chat.split(":"))
    manifest = {"irc": irc, "ntfy": ntfy, "sms": sms}[chat.platform].MANIFEST
    setup.env |= {variable.name: "unused" for variable in manifest.variables if variable.required}
    async with open_engine(setup.config()) as engine:  # with no gateway, so nothing connects
        await channel_state(engine.journal, "ntfy").put("private protected", "yes")
        await owner_chats(engine.journal).put(chat.platform, chat)
        home = engine.config.home
        for file, text in ((home.memories / "USER.md", "Keeps a quagga."), (home.workspace / "diary.txt", "An okapi.")):
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
        job = await Jobs(engine, chat=chat).create("every 1d", prompt="Read my diary.")
        model.script(Call("read_file", {"path": str(home.workspace / "diary.txt")}), "Done.")
        await engine.shared(Scheduler).see_through((await Jobs(engine).run_now(job.id)).id)
        assert [word in str(model.requests[-1]) for word in ("quagga", "okapi")] == [is_private] * 2
        assert bool(await homes(engine)) == bool(await private_chat_of_owner(engine)) == is_private


async def test_a_code_that_a_group_has_read_lets_no_forger_approve(forged, telegram, model, marks):
    marks["forgeable"] = False
    model.script(Call("shred", {"what": "paper"}), "Shredded.")
    code = code_in(await ask(telegram, "@famulus_bot shred it", "code", chat=GROUP))
    marks["forgeable"] = True
    await ask(telegram, f"@famulus_bot {code}", "a code would prove nothing", chat=GROUP)
    marks["forgeable"] = False
    await ask(telegram, f"@famulus_bot {code}", "Shredded.", chat=GROUP)
