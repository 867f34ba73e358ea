"""Erasing a person, and forgetting, reach every place where the words are stored."""

import json
import logging

import pytest

from famulus.app.logs import LogFile
from famulus.chat.shutting_out import shut_out
from famulus.core.channel import Incoming
from famulus.core.entries import Outgoing
from famulus.core.errors import NotFound
from famulus.core.jobs import Job, Run
from famulus.core.people import OWNER, Address, Principal
from famulus.features.jobs.jobs import Jobs
from famulus.features.memory import forgetting
from famulus.features.people import data, sharing
from famulus.features.routines.store import ROUTINES, Cost, Routine
from famulus.features.skills.library import Library
from famulus.journal import bad_rows, packed_runs
from famulus.journal.arrivals import Arrivals
from famulus.journal.jobs import JobStore
from famulus.journal.search_index import SearchIndex
from famulus.safety.grants import Grant, Grants
from famulus.support import documents
from tests.fakes.chat import Call, Reply
from tests.gateway.chatting import GROUP, ask
from tests.gateway.running import settled
from tests.helpers import said, slash, use


def holding(setup, word):
    files = (path for path in setup.home.rglob("*") if path.is_file())
    return [path.name for path in files if word.encode() in path.read_bytes().lower()]


async def test_after_erasing_a_person_the_whole_home_holds_none_of_their_words(setup, gateway, telegram, model):
    engine, her = gateway.engine, "telegram:2"
    model.script(Call("memory", {"action": "add", "target": "user", "content": "Keeps a quagga."}), "A quagga, noted.")
    await ask(telegram, "I keep a quagga", "noted", user=2)
    sharing.share_note(engine.config.for_person(her), "quagga")
    (workspace := engine.config.home.of(f"telegram:{GROUP}").workspace).mkdir(parents=True)
    for name in ("pets.txt", "old.txt"):
        (workspace / name).write_text(f"okapi {name}\n")
    write = "echo quagga >> pets.txt; echo quagga > hers.txt; mv old.txt moved.txt"
    model.script(Call("terminal", {"command": write}), "Listed.")
    await ask(telegram, "@famulus_bot list it", "Listed.", user=2, chat=GROUP)
    for topic in (None, 5):
        todo = Call("todo", {"todos": [{"content": "Feed the quagga"}]})
        model.script(todo, Call("terminal", {"command": "yes quagga | head -3000"}), "Your quagga is fed.", "Hello.")
        file = telegram.file(b"quagga food", file_name="list.txt")
        await ask(telegram, "", "is fed", user=2, chat=GROUP, topic=topic, caption="/queue my quagga", document=file)
        hers = {"message_id": 1, "date": 1, "chat": {"id": GROUP, "type": "supergroup"}, "text": "my quagga"}
        await ask(telegram, "@famulus_bot my okapi", "Hello.", chat=GROUP, topic=topic, reply_to_message=hers)
    await settled(gateway)
    await Arrivals(engine.journal.db).park("telegram", Incoming("p", "-7", "2", "a parked quagga"))
    await SearchIndex(engine.journal.db).catch_up()
    (own, *_) = await engine.journal.sessions.recent(person=her)
    failure = logging.makeLogRecord({"msg": f"{own.id} turn failed:\nquagga"})
    LogFile(engine.config.home.logs / "errors.log").emit(failure)
    assert {"list.txt", "pets.txt", "hers.txt", "errors.log", "USER.md"} < set(holding(setup, "quagga"))

    assert "pets.txt" in str(await forgetting.plan(engine, her, "quagga"))
    assert "pets.txt" not in str(await forgetting.plan(engine, OWNER.id, "okapi"))

    await data.erase(engine, await shut_out(engine, her))
    assert holding(setup, "quagga") == []
    left = {file.name: file.read_text() for file in workspace.glob("*.txt")}
    assert left == {"pets.txt": "okapi pets.txt\n[erased]\n", "moved.txt": "okapi old.txt\n"}
    assert await engine.journal.db.read(bad_rows.find) == []
    model.script("Still here.")
    await ask(telegram, "@famulus_bot go on", "Still here.", chat=GROUP, topic=5)
    assert "okapi" in said(model.requests[-1])


async def test_forgetting_reaches_conversations_prompts_the_outbox_and_files(each_database, setup, engine, model):
    first = await engine.new_session(title="The safe code")
    memory = Call("memory", {"action": "add", "content": "The safe code is 4471."})
    model.script(Reply("Noting the safe code 4471.", calls=[memory]), "Saved.")
    await first.run("Buy milk.\nMy Safe-code is 4471")
    second = await engine.new_session()
    await use(second, model, "terminal", command="yes the safe code is 4471 | head -2000")
    await engine.journal.outbox.send(Outgoing(Address("telegram", "1"), "safe code 4471", session=first.id))
    (engine.config.home.root / "history").write_text("\n# today\n+my safe code is 4471\n")
    theirs = await engine.new_session(person="ada", title="Her safe code")
    (backup := engine.config.home.backups / "monday.zip").parent.mkdir(exist_ok=True)
    backup.touch()

    report = await forgetting.forget(engine, await forgetting.plan(engine, OWNER.id, "safe code"))
    assert str(backup) in report
    assert holding(setup, "is 4471") == holding(setup, "code 4471") == []
    assert (await engine.journal.sessions.get(theirs.id)).title == "Her safe code"
    for session in (first, second):
        model.script("Fine.")
        assert (await session.run("Go on")).text == "Fine."
        assert "is 4471" not in json.dumps(model.requests[-1])
    assert "Buy milk." in said(model.requests[-2])


async def test_forgetting_clears_skills_jobs_routines_files_and_checkpoints_only_if_told_to(
    setup, engine, session, model, monkeypatch, tmp_path
):
    monkeypatch.setattr(documents, "MAX_FILE", 10_000)
    home, library = engine.config.home, Library(engine.config)
    job, other = [await Jobs(engine).create("every 1h", prompt=text) for text in ("Try the safe code.", "Hello")]
    routine = Routine("r", "Open", "vault", ("safe-code",), "Give the safe code.", Cost())
    await engine.journal.space(ROUTINES).put("r", routine)
    await Grants(engine.journal).add(Grant("g", "terminal", "echo safe code 4471", "", OWNER.id, False, "", 0))
    skill = b"---\nname: vault\ndescription: The safe code is 4471.\n---\nTurn the dial.\n"
    library.save("vault", {"SKILL.md": skill, "scripts/open.sh": b"echo safe code 4471"}, by="agent", note="new")
    await use(await engine.new_session(), model, "write_file", path="a.txt", content="safe code 4471")
    (outside := tmp_path / "outside.txt").write_text("safe code 4471")
    texts = {home.files / "chat/a/scan.txt": "utf-16", home.workspace / "notes.txt": "cp1252"}
    gone = {
        home.files / "chat/a/data.bin": b"\0\1\2the safe code is 4471\0",
        home.files / "chat/a/letter.rtf": rb"{\rtf1\ansi The safe \'63ode.}",
        home.files / "chat/a/long.txt": b"filler\n" * 5000 + b"safe code 4471",
    }
    kept = {home.files / "chat/b/photo.png": b"\x89PNG\0\1safe code\2", home.workspace / ".git/HEAD": b"safe code"}
    written = {file: "Café\r\nsafe code 4471\r\n".encode(encoding) for file, encoding in texts.items()}
    for file, content in (written | gone | kept).items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    (home.workspace / "link.txt").symlink_to(outside)

    def belongings():
        folders = (home.files / "chat", home.workspace, home.skills, home.checkpoints)
        return {file: file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file()}

    before, report = belongings(), (await slash(session, "/memory forget safe code --yes")).text
    assert all(str(each) in report for each in ("--everywhere", job.id, "open.sh", *texts, *gone))
    assert belongings() == before and len(await Jobs(engine).all()) == 2
    assert await engine.journal.space(ROUTINES).get("r") == routine

    plan = await forgetting.plan(engine, OWNER.id, "safe code", everywhere=True)
    assert all(str(each) in str(plan) for each in (job.id, "routine r", "open.sh", "checkpoints", *texts, *gone))
    assert all(file.exists() for file in gone)
    await forgetting.forget(engine, plan)
    assert holding(setup, "is 4471") == holding(setup, "safe-code") == []
    assert holding(setup, "code 4471") == ["link.txt"]
    assert all(file.read_bytes().decode(texts[file]) == "Café\r\n[forgotten]\r\n" for file in texts)
    assert all(file.read_bytes() == content for file, content in kept.items())
    assert await Jobs(engine).all() == [other]
    assert "Turn the dial" in library.diff("vault")


async def test_packed_runs_are_forgotten_handed_over_and_erased(each_database, engine):
    db, her = engine.journal.db, Principal("telegram:2", role="member")
    await JobStore(db).add(job := Job("j", "Till", principal=her))
    await db.write(lambda tx: packed_runs.add(tx, 1, [Run("old", job, 0, output="Sold:\nthe quagga")]))
    with pytest.raises(NotFound):
        await forgetting.plan(engine, OWNER.id, "quagga")
    await forgetting.forget(engine, await forgetting.plan(engine, her.id, "quagga"))
    await data.hand_over(engine, her.id, ada := Principal("ada", role="member"))
    (run,) = await JobStore(db).runs()
    assert (run.output, run.job.principal) == ("Sold:\n[forgotten]", ada)
    await data.erase(engine, ada.id)
    assert not await JobStore(db).runs()


@pytest.mark.parametrize("word", ["user", "done", "string", "no", "todo"])
async def test_forgetting_a_word_that_the_journal_itself_uses_damages_nothing(engine, session, model, word):
    await use(session, model, "todo", todos=[{"content": word, "status": "pending"}])
    model.script(f"So: {word}", "Fine.")
    await session.run(f"Say {word}")
    await forgetting.forget(engine, await forgetting.plan(engine, OWNER.id, word))
    assert await engine.journal.db.read(bad_rows.find) == []
    assert (await session.run("Go on")).text == "Fine."
    assert model.requests[-1]["tools"] == model.requests[0]["tools"]
