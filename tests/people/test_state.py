"""Declared state: every record says whose it is, and one queue holds all that has yet to reach a conversation."""

import ast
import json
from collections import Counter
from pathlib import Path
from zipfile import ZipFile

import pytest
from msgspec import Struct

import famulus
from famulus.chat.shutting_out import shut_out
from famulus.core.channel import Incoming
from famulus.core.entries import Input
from famulus.core.people import Address, Principal
from famulus.engine.state import StateKey
from famulus.features.people import accounts, data
from famulus.features.people.export import export
from famulus.journal import Journal, bad_rows, schema
from famulus.journal.arrivals import Arrivals, Held
from famulus.journal.database import to_json
from famulus.journal.records import KEY, NOBODYS, Space, Whose
from famulus.safety.people import Person
from famulus.tools.todo import _TODO, Item
from tests.people.lives import ADA


class Note(Struct):
    text: str
    person: str = ""
    author: str = ""
    session: str = ""


async def test_records_follow_their_person_by_the_stored_rule_alone(engine, tmp_path):
    journal, her = engine.journal, "telegram:2"
    session = await engine.new_session(person=her)
    by_field = journal.space(Space("by-field", Note, Whose(person="author")))
    by_key = journal.space(Space("by-key", str, Whose(person=KEY)))
    by_session = journal.space(Space("by-session", str, Whose(session=KEY)))
    nobodys, plugins = journal.space(Space("about", Note, NOBODYS)), engine.records("plugin", Note)
    await by_field.put("hers", Note("one", author=her))
    await by_field.put("his", Note("kept", author="bo", person="ada"))
    await by_key.put(her, "two")
    await by_session.put(session.id, "three")
    await plugins.put("a", Note("four", person=her))
    await plugins.put("b", Note("five", session=session.id))
    await session.state(str).put("c", "six")
    await nobodys.put("d", Note("kept", person="ada"))

    await accounts.add(engine, Person("ada"), [her])
    assert (await by_field.get("hers")).author == (await plugins.get("a")).person == "ada"
    assert await by_key.all() == {"ada": "two"}

    await export(engine, "ada", tmp_path / "ada.zip")
    values = [json.loads(line)["value"] for line in ZipFile(tmp_path / "ada.zip").read("records.jsonl").splitlines()]
    texts = {value if isinstance(value, str) else value["text"] for value in values}
    assert texts == {"one", "two", "three", "four", "five", "six"}

    await shut_out(engine, "ada")
    await data.erase(engine, "ada")
    left = [await records.all() for records in (by_field, by_key, by_session, plugins, nobodys)]
    assert [list(records) for records in left] == [["his"], [], [], [], ["d"]]


async def test_erasing_a_person_reaches_their_parked_waiting_and_held_messages(engine):
    arrivals, session = Arrivals(engine.journal.db), await engine.new_session()
    await accounts.add(engine, Person("ada"), ["telegram:2"])
    for user, who in (("2", ADA), ("3", Principal("telegram:3"))):
        await arrivals.park("telegram", Incoming(f"a{user}", "-100", user, f"parked by {user}"))
        await arrivals.add("telegram", [Incoming(f"b{user}", "-100", user, f"sent by {user}")])
        await arrivals.hold(Held(session.id, Input(f"held for {user}", principal=who), f"c{user}"))
    await shut_out(engine, "ada")
    await data.erase(engine, "ada")
    assert [message.text for _, _, message in await arrivals.parked()] == ["parked by 3"]
    assert [a.message.text for a in await arrivals.waiting(Address("telegram", "-100"))] == ["sent by 3"]
    assert [held.input.text for _, held in await arrivals.held()] == ["held for 3"]
    assert await engine.journal.db.read(bad_rows.find) == []


async def test_session_state_cannot_collide(engine):
    session = await engine.new_session()
    await _TODO.of(session).put([Item("1", "bake")])
    await session.state(str).put("todo", "a plugin's")
    assert await _TODO.of(session).get() == [Item("1", "bake")]
    assert await session.state(str).all() == {"todo": "a plugin's"}
    with pytest.raises(ValueError, match="declared twice"):
        StateKey("todo", str)


def test_each_space_is_declared_once():
    names = Counter(
        ast.unparse(node.args[0])
        for file in Path(famulus.__file__).parent.rglob("*.py")
        if "Space(" in (source := file.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Space"
    )
    assert len(names) > 20 and [name for name, count in names.items() if count > 1] == []


async def test_what_the_first_release_held_and_parked_moves_to_the_queue(setup, each_database, monkeypatch, tmp_path):
    (first_release := tmp_path / "migrations" / "postgres").mkdir(parents=True)
    for file in schema.FOLDER.rglob("*.sql"):
        if file.name < "011":
            (first_release.parent / file.relative_to(schema.FOLDER)).write_text(file.read_text())
    parked = [Incoming(str(n), "7", "2", f'Grüße "{n}"') for n in range(3)]
    held = [Held("s", Input(f"later {n}", principal=ADA), f"telegram:7:{9 - n}") for n in range(3)]
    rows = [
        *(("parked", f"{n:020}", to_json(("telegram", message))) for n, message in enumerate(parked)),
        *(("held", f"{n:016}", to_json(one)) for n, one in enumerate(held)),
        ("session:s", "todo", "[]"),
        ("session:s", "file:/a", '"v1"'),
        ("session:s", "mine", '"a plugin\'s"'),
        ("voice", "telegram:7", '"tts"'),
    ]
    with monkeypatch.context() as patched:
        patched.setattr(schema, "FOLDER", first_release.parent)
        old = await Journal.open(setup.config())
        await old.db.write(lambda tx: tx.run_many("INSERT INTO records VALUES (?, ?, ?)", rows[::-1]))
        await old.aclose()
    journal = await Journal.open(setup.config())
    try:
        arrivals = Arrivals(journal.db)
        assert [(platform, message) for _, platform, message in await arrivals.parked()] == [
            ("telegram", message) for message in parked
        ]
        assert [one for _, one in await arrivals.held()] == held
        assert await arrivals.waiting_chats("telegram") == []
        assert set(await journal.db.read(lambda tx: tx.rows("SELECT space, key FROM records"))) == {
            ("session:s", "famulus:todo"),
            ("session:s", "famulus:file:/a"),
            ("session:s", "mine"),
            ("voice", "telegram:7"),
            ("spaces", "voice"),
        }
    finally:
        await journal.aclose()
