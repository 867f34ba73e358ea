import json

import pytest
from click.testing import CliRunner

from famulus.core.errors import NotFound, Refused
from famulus.core.messages import UserMessage
from famulus.core.people import Address, Principal
from famulus.engine.operation import Caller
from famulus.features.memory import operations
from famulus.features.memory.files import shared_notes
from famulus.features.memory.recall.questions import recall
from famulus.journal.search import Query
from famulus.journal.search_index import SearchIndex
from famulus.safety.people import People, Person
from famulus.ui.cli.root import root
from tests.fakes.chat import Call
from tests.helpers import bodies, slash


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


@pytest.mark.parametrize(
    ("typed", "going", "staying"),
    [
        ("pin 4711", "Her PIN: 4711", "Her pin 47110"),
        ("pin 4711", "Her pin              4711", "Her pin 47110"),
        ("code: -----> !! 77", "The code: -----> !! 77", "The code 770"),
        ("oolong", "她喜欢oolong茶", "Oolongs"),
        ("C++", "Writes C++ at work", "Takes vitamin C"),
        ("caf", "Banks with CAF", "Runs a café"),
    ],
)
async def test_forget_means_the_same_words_everywhere(engine, model, session, notes, typed, going, staying):
    model.always("ok")
    await session.run(f"{going}\n{staying}")
    notes.write_text(f"{going}\n§\n{staying}")
    (shared := shared_notes(engine.config.home)).parent.mkdir(parents=True)
    shared.write_text(f"{going}, by the way\n§\n{staying}")
    await slash(session, f"/memory forget {typed} --yes")
    assert notes.read_text() == shared.read_text() == staying
    assert [message.text for message in await bodies(session, UserMessage)] == [f"[forgotten]\n{staying}"]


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
def test_the_command(famulus, setup, model, notes):
    def memory(*arguments, code=0):
        result = CliRunner().invoke(root, ["memory", *arguments], env=setup.env)
        assert result.exit_code == code, result.output
        return result.output

    notes.write_text("Likes tea.")
    model.script(Call("memory", {"action": "add", "content": "Has a cat."}), "Saved.")
    famulus("-z", "Remember my cat.")
    assert [note["source"] for note in json.loads(famulus("memory", "show", "--json").stdout)] == ["user", "agent"]
    assert "+ Has a cat." in memory("log") and "+ Has a cat." in memory("diff")
    assert "of 2,200 characters" in memory("status")
    memory("reset", code=1)
    memory("revert", memory("reset", "--target", "memory", "-y").split()[-1])
    memory("revert")
    assert notes.read_text() == "Likes tea."
    memory("forget", "tea", "--yes")
    assert "tea" not in memory("log", "--json") + notes.read_text()
    memory("setup", code=2)
    assert "'honcho'?" in memory("setup", "hocho", code=1)


async def test_a_shell_names_a_person_in_any_of_their_ways(engine, memory):
    await People(engine.journal).add(Person("ada"), "telegram:7")
    await memory.rewrite("ada", "user", "", "Keeps bees.")
    shell = Caller(engine)
    for name in ("Ada", "telegram:7"):
        assert "bees" in (await operations.show.run(shell, {"person": name})).quoted
    with pytest.raises(NotFound, match="Nobody is called 'adda'"):
        await operations.show.run(shell, {"person": "adda"})


async def test_an_entry_is_added_and_reworded_as_the_users_own(session, notes, memory):
    await slash(session, '/memory edit memory "Has a cat."')
    await slash(session, '/memory edit memory "Has two cats." --old "Has a cat."')
    assert [(note.text, note.source) for note in await memory.notes()] == [("Has two cats.", "user")]
