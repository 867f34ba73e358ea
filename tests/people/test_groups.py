"""A group is a public place, also for the owner's turns."""

import json

import pytest

from famulus.chat.session_keys import Routes, session_key_for
from famulus.core.entries import Input
from famulus.core.errors import Refused
from famulus.core.messages import ToolResult, UserMessage
from famulus.core.people import OWNER, Address
from famulus.engine.operation import Caller
from famulus.engine.tool import tool
from famulus.features.approvals.operations import allow_folder
from tests.fakes.chat import Call
from tests.helpers import bodies, said, slash
from tests.people.lives import ADA

FAMILY, CLUB = Address("telegram", "-1"), Address("telegram", "-12")


async def in_group(engine, chat, who=OWNER):
    session, _ = await Routes(engine).session(session_key_for(engine.config, chat, who, direct=False))
    return session


async def reads(engine, model, chat, who, path):
    session = await in_group(engine, chat, who)
    model.script(Call("read_file", {"path": str(path)}), "Done.")
    await session.run(Input("Read it", principal=who, reply_to=chat))
    return "zebra" in (await bodies(session, ToolResult))[-1].text


@pytest.fixture
async def sandbox(engine):
    if not (await engine.host()).protection.confined:
        pytest.skip("no sandbox works here")


async def test_the_owner_has_the_groups_files_there_until_they_grant_it_a_folder(engine, model, setup, sandbox):
    (recipes := setup.workspace / "recipes").mkdir()
    (soup := recipes / "soup.txt").write_text("zebra")
    (diary := setup.workspace / "diary.txt").write_text("zebra")
    await allow_folder(Caller(engine), str(recipes))
    assert not await reads(engine, model, FAMILY, OWNER, soup)
    granted = await slash(await in_group(engine, FAMILY), f"/allow folder {recipes}", "chat", reply_to=FAMILY)
    assert "everyone in telegram:-1" in granted.text
    assert await reads(engine, model, FAMILY, ADA, soup)
    assert await reads(engine, model, Address("telegram", "-1", "7"), OWNER, soup)
    assert not await reads(engine, model, FAMILY, OWNER, diary)
    assert not await reads(engine, model, CLUB, OWNER, soup)
    with pytest.raises(Refused, match="cannot be granted"):
        await allow_folder(Caller(engine), str(setup.home.parent), group=str(FAMILY))


@pytest.fixture
async def picnic(engine, model):
    session = await in_group(engine, FAMILY)
    model.script("In the group.", "In private.")
    await session.run(Input("Plan a picnic", reply_to=FAMILY))
    return session


async def assert_went_on_in_a_copy(engine, model, picnic):
    assert "picnic" in said(model.requests[-1]) and "zebra" in said(model.requests[-1])
    assert '"memory"' in json.dumps(model.requests[-1]["tools"])
    assert [message.text for message in await bodies(picnic, UserMessage)] == ["Plan a picnic"]
    copy = (await engine.journal.sessions.recent())[0]
    assert copy.private_to_owner and copy.place == OWNER.id


async def test_the_dashboard_goes_on_in_a_private_copy(engine, model, picnic, visitor):
    done = await (await visitor("owner")).do("messages", session=picnic.id, text="It is a surprise: zebra")
    await engine.settle()
    assert picnic.id not in done["go"]
    await assert_went_on_in_a_copy(engine, model, picnic)


@pytest.mark.slow
async def test_so_does_the_terminal(engine, model, picnic, famulus):
    assert "private copy" in famulus("-r", picnic.id, "-z", "It is a surprise: zebra").stderr
    await assert_went_on_in_a_copy(engine, model, picnic)


async def test_the_owners_accounts_are_in_a_group_only_by_name(engine, model, setup, session):
    @tool("mcp-bank", effect="read")
    async def balance(ctx) -> str:
        """Show the balance."""
        return "zebra"

    engine.registry.add(balance)
    assert "balance" in await session.tools()
    for chat in (FAMILY, Address("telegram", "-1", "7")):
        group = await in_group(engine, chat)
        model.script(Call("balance", {}), "Done.")
        await group.run(Input("How rich am I?", reply_to=chat))
        assert "zebra" not in json.dumps(model.requests[-1]) and "terminal" in json.dumps(model.requests[-1]["tools"])
    await setup.apply(engine, roles={"owner_in_groups": ["mcp-bank"]})
    for who in (ADA, OWNER):
        model.script(Call("balance", {}), "Done.")
        await group.run(Input("And now?", principal=who, reply_to=chat))
        assert ("zebra" in json.dumps(model.requests[-1])) == (who == OWNER)
