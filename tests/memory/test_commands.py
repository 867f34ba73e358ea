import json

import pytest

from famulus.core.errors import NotFound, Refused
from famulus.core.people import Address, Principal
from famulus.features.memory.recall.questions import recall
from famulus.journal.search import Query
from famulus.journal.search_index import SearchIndex
from tests.fakes.chat import Call
from tests.helpers import slash


async def test_forget_clears_files_history_and_index(engine, model, setup, session, notes, call, memory):
    model.always("ok")
    await session.run("I drink tea at Kew.")
    notes.write_text("Runs a team.")
    notes.with_name("ARCHIVE.md").write_text("Had TEA once.")
    await call(action="add", content="Likes tea from Assam.")
    await call(action="replace", old_text="Assam", content="Likes green tea.")
    assert "--yes" in (await slash(session, "/memory forget tea")).text and "green" in notes.read_text()
    assert session.id in (await slash(session, "/memory forget tea --yes")).text
    assert (notes.read_text(), notes.with_name("ARCHIVE.md").read_text()) == ("Runs a team.", "")
    assert "Assam" not in repr(history := await memory.changes()) and "green" not in repr(history)
    await SearchIndex(engine.journal.db).rebuild()
    assert not await recall(engine, Query("Kew"))


async def test_only_the_owner_sees_and_approves_the_owners_changes(engine, setup, session, notes, call):
    await setup.apply(engine, memory={"write_approval": True})
    await call(action="add", content="Has a ``` cat.")
    sam = Principal("telegram:7")
    theirs = await engine.new_session(person=sam.id)
    assert "cat" not in (await slash(theirs, "/memory pending", principal=sam)).text
    for line in ("/memory approve 1", "/memory diff 1", "/memory revert 1"):
        with pytest.raises((Refused, NotFound)):
            await slash(theirs, line, principal=sam)
    with pytest.raises(Refused, match="private"):
        await slash(await engine.new_session(shared=True), "/memory")
    assert (await slash(session, "/memory pending")).text.startswith("````\n")
    await slash(session, "/memory approve all")
    assert "cat. (agent, 20" in (await slash(session, "/memory")).text


@pytest.mark.parametrize(("verb", "verdict"), [("approve", "/memory revert 2"), ("reject", "Dropped.")])
async def test_a_button_in_a_chat_gets_a_plain_answer(engine, setup, session, call, verb, verdict):
    await setup.apply(engine, memory={"write_approval": True})
    await call(action="add", content="Is vegetarian.")
    answer = (await slash(session, f"/memory {verb} 1", "chat", reply_to=Address("telegram", "1"))).text
    assert "+ Is vegetarian." in answer and verdict in answer and session.id not in answer


async def test_revert_brings_back_what_was_archived_and_spares_later_changes(engine, setup, notes, call, memory):
    await setup.apply(engine, memory={"memory_char_limit": 30})
    await call(action="add", content="The boiler is old.")
    await call(action="add", content="The bike is green.")
    await call(action="replace", old_text="green", content="The bike is red.")
    with pytest.raises(Refused, match="changed later"):
        await memory.revert(2)
    await memory.revert(3)
    notes.write_text(notes.read_text() + "\nMINE")
    await memory.revert(2)
    assert (notes.read_text(), notes.with_name("ARCHIVE.md").read_text()) == ("MINE\n§\nThe boiler is old.", "")


@pytest.mark.slow
def test_the_command(famulus, model, notes):
    notes.write_text("Likes tea.")
    model.script(Call("memory", {"action": "add", "content": "Has a cat."}), "Saved.")
    famulus("-z", "Remember my cat.")
    assert [note["source"] for note in json.loads(famulus("memory", "show", "--json").stdout)] == ["user", "agent"]
    assert "+ Has a cat." in famulus("memory", "log").stdout and "+ Has a cat." in famulus("memory", "diff").stdout
    assert "of 2,200 characters" in famulus("memory", "status").stdout
    assert famulus("memory", "reset", check=False).returncode == 1
    famulus("memory", "revert", famulus("memory", "reset", "--target", "memory", "-y").stdout.split()[-1])
    famulus("memory", "revert")
    assert notes.read_text() == "Likes tea."
    famulus("memory", "forget", "tea", "--yes")
    assert "tea" not in famulus("memory", "log", "--json").stdout + notes.read_text()
    assert famulus("memory", "setup", check=False).returncode == 2
    assert "'honcho'?" in famulus("memory", "setup", "hocho", check=False).stderr


async def test_an_entry_is_added_and_reworded_as_the_users_own(session, notes, memory):
    await slash(session, '/memory edit memory "Has a cat."')
    await slash(session, '/memory edit memory "Has two cats." --old "Has a cat."')
    assert [(note.text, note.source) for note in await memory.notes()] == [("Has two cats.", "user")]
