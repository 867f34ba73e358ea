"""Checkpoints as a person meets them."""

import asyncio
import json

import pytest

from famulus.core.entries import Denied, Input
from famulus.core.errors import BadInput
from famulus.core.events import Notice
from famulus.core.people import Address
from famulus.engine.hooks import RolledBack
from famulus.safety.checkpoints import checkpoints_of
from tests.checkpoints.conftest import LiveDatabase, picture
from tests.fakes.chat import Call
from tests.helpers import bodies, eventually, next_event, said, slash, use


def write(name):
    return Call("write_file", {"path": name, "content": f"{name}\n"})


def names(setup):
    return sorted(path.name for path in setup.workspace.iterdir())


async def test_list_diff_and_each_way_back(setup, session, model):
    assert "no checkpoints" in (await slash(session, "/rollback")).text
    model.script(write("a"), "Done.", write("b"), write("c"), write("d"), "Done.")
    await session.run("One")
    await session.run("Two")
    assert "write_file c" in (await slash(session, "/rollback")).text
    assert "+++ b/b\n@@ -0,0 +1 @@\n+b\n" in (await slash(session, "/rollback diff 2")).text
    assert "`/rollback 2` undoes it all" in (await slash(session, "/rollback last")).text
    assert names(setup) == ["a", "b", "c"]
    assert "Undid what that request changed." in (await slash(session, "/rollback turn")).text
    assert names(setup) == ["a"]
    for line in ("/rollback turn", "/rollback last", "/rollback 2"):
        assert "done already" in (await slash(session, line)).text
    assert "`/rollback 1` goes further back" in (await slash(session, "/rollback turn")).text
    assert "`/rollback redo 7` takes this back" in (await slash(session, "/rollback 1")).text
    assert names(setup) == []
    for _ in range(2):
        await slash(session, "/rollback redo")
        assert names(setup) == ["a"]
    await slash(session, "/rollback redo 6")
    assert names(setup) == ["a", "b", "c"]
    assert "redo of 6" in (await slash(session, "/rollback")).text
    for bad in ("soon", "1 2", "diff x", "7", "redo 1"):
        with pytest.raises(BadInput):
            await slash(session, f"/rollback {bad}")


async def test_the_model_and_hooks_hear_of_it_once(engine, session, model):
    heard = []

    async def listen(hook):
        heard.append((hook.session.id, hook.call_ids))

    engine.registry.on(RolledBack, listen)
    result = await use(session, model, "write_file", path="a", content="1")
    await slash(await engine.new_session(), "/rollback last")
    assert heard == [(session.id, (result.call_id,))]
    model.script("Noted.", "Yes.")
    await session.run("Go on")
    await session.run("Still there?")
    assert said(model.requests[-1]).count("rolled back changes to these files: a.") == 1


async def test_a_command_is_undone(setup, engine, model):
    session = await engine.new_session()
    await session.configure(yolo=True)
    (setup.workspace / ".env").write_text("KEY=1")
    await use(session, model, "terminal", command="mv .env moved && echo x > moved && mkdir empty")
    assert names(setup) == ["empty", "moved"]
    await slash(session, "/rollback last")
    assert names(setup) == [".env"]
    assert (setup.workspace / ".env").read_text() == "KEY=1"


async def test_without_a_sandbox_what_has_no_copy_gets_a_question(setup, engine, session, model):
    await setup.apply(engine, checkpoints={"max_files": 5, "max_file_mb": 1}, terminal={"sandbox": "off"})
    (setup.workspace / "photos").mkdir()
    for number in range(9):
        (setup.workspace / f"photos/{number}").touch()
    (setup.workspace / "data.csv").write_bytes(bytes(2**21))
    with session.events() as feed:
        assert not (await use(session, model, "terminal", command="touch a")).is_error
        while "Undo does not cover changes to photos/" not in (await next_event(feed, Notice)).text:
            pass
    for command in (
        "sort data.csv > data.csv",
        "cp a photos/1",
        "cp a *.csv",
        "tar xf a",
        "(cd d); echo > data.csv",
        "echo > link",
    ):
        if "link" in command:
            (setup.workspace / "link").symlink_to("data.csv")
        assert (await use(session, model, "terminal", command=command)).is_error
    assert "data.csv (2 MB)" in (await use(session, model, "write_file", path="data.csv", content="")).text
    assert (setup.workspace / "data.csv").stat().st_size == 2**21
    await setup.apply(engine, approvals={"mode": "manual"})
    await use(session, model, "terminal", command="touch b")
    assert "photos/" in (await bodies(session, Denied))[-1].risk.loss


async def test_unwatched_other_folders_are_covered(setup, engine, session, model, tmp_path, monkeypatch):
    monkeypatch.setattr("famulus.support.posix.linux.can_hold_file_calls", lambda: False)
    (notes := tmp_path / "notes").mkdir()
    await setup.apply(engine, terminal={"writable": [str(notes)]})
    if not (await session.host()).protection.confined:
        pytest.skip("no sandbox works here")
    (notes / "a").write_text("1")
    before = picture(notes)
    await use(session, model, "terminal", command=f"echo 2 > {notes}/a")
    await use(session, model, "write_file", path=str(notes / "b"), content="")
    assert len(picture(notes)) == 2
    await slash(session, "/rollback 1")
    assert picture(notes) == before


async def test_snapshots_spare_what_others_write_during_a_command(setup, engine, session, model):
    await setup.apply(engine, terminal={"sandbox": "off"})
    await session.configure(yolo=True)
    for name in ("diary", "old", "draft"):
        (setup.workspace / name).write_text(name)

    async def edit():
        await eventually((setup.workspace / "note").exists)
        (setup.workspace / "diary").write_text("user")
        (setup.workspace / "draft").rename(setup.workspace / "go")

    command = "mkdir d; cp diary d; mv old new; cat diary > note; until [ -e go ]; do sleep 0.02; done"
    with LiveDatabase(setup.workspace / "app.db") as database:
        await asyncio.gather(use(session, model, "terminal", command=command), edit())
    assert "changed them too: diary, draft, go." in (await slash(session, "/rollback last")).text
    assert names(setup) == ["app.db", "diary", "go", "old"]
    assert (setup.workspace / "diary").read_text() == "user"
    await slash(session, "/rollback last force")
    assert database.is_whole()


async def test_without_a_sandbox_a_database_in_use_gets_a_question(setup, engine, session, model):
    await setup.apply(engine, terminal={"sandbox": "off"})
    with LiveDatabase(setup.workspace / "app.db") as database:
        for command in ("echo > app.db", "echo > app.db-wal"):
            assert "open in a program" in (await use(session, model, "terminal", command=command)).text
        assert not (await use(session, model, "terminal", command="echo > note")).is_error
    assert database.is_whole()


async def test_what_a_hook_does_goes_back_with_the_action_that_set_it_off(setup, engine, session, model):
    (setup.workspace / "old").write_text("1")
    await setup.apply(engine, hooks={"post_tool_call": [{"command": "echo tidied >> a; rm old"}]})
    await use(session, model, "write_file", path="a", content="1")
    assert names(setup) == ["a"]
    await slash(session, "/rollback last")
    assert names(setup) == ["old"]


async def test_a_chat_is_told_what_changed_and_can_undo_just_that(setup, engine, session, model):
    chat = Address("telegram", "1")
    model.script(write("a"), write("b_*"), "Done.", "Hello.", write("c"), "Done.")
    for text in ("One", "Hi", "Two"):
        await session.run(Input(text, reply_to=chat))
    await engine.settle()
    sent = [await engine.journal.outbox.get(id) for id in range(1, 7)]
    notes = [each.message for each in sent if each and each.message.actions]
    assert [note.text for note in notes] == ["Added: a, b_*", "Added: c"]
    for _ in range(2):
        await slash(session, notes[0].actions[0].command)
        assert names(setup) == ["c"]


@pytest.mark.slow
async def test_the_checkpoints_command(setup, session, model, famulus):
    await use(session, model, "write_file", path="a", content="1")
    [row] = json.loads(famulus("checkpoints", "--json").stdout)
    assert (row["number"], row["changes"]) == (1, [{"path": "a", "change": "added"}])
    (setup.workspace / "a").write_text("mine")
    refused = famulus("checkpoints", "rollback", "last", check=False)
    assert (refused.returncode, names(setup)) == (1, ["a"])
    assert "rollback 1 --force" in refused.stdout
    famulus("checkpoints", "rollback", "1", "--force")
    assert names(setup) == []


@pytest.mark.slow
async def test_storage_commands(session, model, famulus):
    await use(session, model, "write_file", path="a", content="1")
    assert "+1" in famulus("checkpoints", "diff").stdout
    famulus("checkpoints", "prune")
    assert famulus("checkpoints", "clear", check=False).returncode == 1
    assert json.loads(famulus("checkpoints", "status", "--json").stdout)[0]["checkpoints"] == 1
    famulus("checkpoints", "clear", "--yes")
    assert json.loads(famulus("checkpoints", "status", "--json").stdout) == []


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["-c"], []])
def test_rolling_back_from_a_new_process(setup, model, famulus, flags):
    model.script(write("a"), "Done.")
    famulus("-z", "Write a")
    assert "Removed: a" in famulus(*flags, "-z", "/rollback last").stdout
    assert names(setup) == []


async def test_without_a_sandbox_a_background_commands_changes_need_force(setup, engine, session, model):
    await setup.apply(engine, terminal={"sandbox": "off"})
    await session.configure(yolo=True)
    (setup.workspace / "a").write_text("1")
    command = "until [ -e go ]; do sleep 0.02; done; rm a go"
    await use(session, model, "terminal", command=command, background=True, notify_on_complete=False)
    (setup.workspace / "go").touch()
    await eventually(checkpoints_of(await session.host(), session.engine.config).timeline)
    assert "/rollback 1 force" in (await slash(session, "/rollback last")).text
    await slash(session, "/rollback 1 force")
    assert names(setup) == ["a"]
