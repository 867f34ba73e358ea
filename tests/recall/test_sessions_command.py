import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from statistics import mean

import msgspec
import pytest

from benchmarks.recall import shares_found
from famulus.core.errors import BadInput
from famulus.features.memory.recall.lines import read_messages
from famulus.journal.transfer import export_messages, import_messages
from tests.fakes.chat import Call
from tests.helpers import eventually, said

LINES = [
    {"session": "old", "id": "a:1", "role": "user", "content": "Café zanzibar?", "timestamp": "2023-05-08T13:56:00Z"},
    {"session": "old", "id": 2, "role": "assistant", "content": "It is shut.", "timestamp": 1683554161.5},
    {"session": "old", "id": "t", "role": "tool", "content": "", "timestamp": 1683554162},
    {"session": "new", "id": "a:1", "role": "user", "content": "Plums", "timestamp": "2999-01-01T00:00:00+02:00"},
]
TEXT = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in LINES)


@pytest.mark.slow
def test_import_search_export_resume_and_prune(famulus, setup, model):
    assert "Imported 4 " in famulus("sessions", "import", "-", stdin=TEXT).stdout
    assert "Imported 0 " in famulus("sessions", "import", "-", stdin=TEXT).stdout
    assert list(map(json.loads, famulus("sessions", "export").stdout.splitlines())) == LINES
    answers = famulus("sessions", "search", "--json", "-", stdin="cafe\n\nnothing\n").stdout
    assert list(map(json.loads, answers.splitlines())) == [[LINES[0]], [], []]
    assert "--yes" in famulus("sessions", "prune", check=False).stderr
    famulus("sessions", "prune", "--yes")
    assert [row["id"] for row in json.loads(famulus("sessions", "list", "--json").stdout)] == ["new"]
    assert not any(b"zanzibar" in file.read_bytes() for file in setup.home.glob("state.db*"))
    model.script("Ripe.")
    famulus("-r", "new", "-z", "And now?")
    assert "Plums" in said(model.requests[-1])


@pytest.mark.slow
def test_tidying_and_repair(famulus, setup):
    famulus("sessions", "import", "-", stdin=TEXT)
    famulus("sessions", "rename", "old", "Coffee", "plans")
    famulus("sessions", "archive", "coffee plans")
    assert "Coffee" not in famulus("sessions", "browse").stdout
    assert "Coffee plans" in famulus("sessions", "list", "--archived").stdout
    with closing(sqlite3.connect(setup.home / "state.db")) as db, db:
        db.execute("DELETE FROM search_text_data WHERE id > 10")
    famulus("sessions", "repair")
    assert "zanzibar" in famulus("sessions", "search", "zanzibar").stdout
    famulus("sessions", "delete", "new", "-y")
    assert json.loads(famulus("sessions", "stats", "--json").stdout)["messages"] == 2
    assert "line 5" in famulus("sessions", "import", "-", stdin=TEXT + "{", check=False).stderr
    famulus("sessions", "export", "out.jsonl")
    assert famulus("sessions", "export", "out.jsonl", "--session", "nope", check=False).returncode == 1
    assert list(map(json.loads, (setup.workspace / "out.jsonl").read_text().splitlines())) == LINES[:3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_files_are_read_in_any_encoding(encoding):
    data = TEXT.replace("\n", "\r\n\r\n").encode(encoding)
    assert [m.body.text for m in read_messages(io.BytesIO(data), "f")] == [line["content"] for line in LINES]


@pytest.mark.parametrize(
    "bad", ["{", "[]", {"role": "pirate"}, {"timestamp": "soon"}, {"timestamp": "nan"}, {"session": ""}, {"content": 5}]
)
def test_a_bad_line_is_named(bad):
    line = json.dumps(LINES[0] | bad) if isinstance(bad, dict) else bad
    with pytest.raises(BadInput, match=r"f\.jsonl, line 5"):
        list(read_messages(io.BytesIO((TEXT + line).encode()), "f.jsonl"))


async def test_importing_a_journals_own_export_adds_nothing(engine, session, model):
    model.script("Hello.")
    await session.run("Hi")
    exported = await export_messages(engine.journal.db, session.id)
    assert [(message.role, message.content) for message in exported] == [("user", "Hi"), ("assistant", "Hello.")]
    file = io.BytesIO(msgspec.json.Encoder().encode_lines(exported))
    assert not await import_messages(engine.journal.db, read_messages(file, "f"))


@pytest.mark.slow
def test_recall_on_locomo(eval_data, setup, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", setup.env["PYTHONPATH"])
    assert mean(share for file in eval_data.glob("recall/*.messages.jsonl") for share in shares_found(file)) >= 0.72


@pytest.mark.slow
def test_a_new_process_knows_the_memory_and_finds_the_conversation(famulus, model):
    model.script(Call("memory", {"action": "add", "target": "user", "content": "Keeps bees."}), "Noted.")
    famulus("-z", "I keep bees, and the queen is marked blue.")
    model.script(Call("session_search", {"query": "How was the queen marked?"}), "Blue.")
    famulus("-z", "What colour was it?")
    assert "Keeps bees." in said(model.requests[-1], "system") and "marked blue" in said(model.requests[-1], "tool")


@pytest.mark.slow
async def test_a_killed_writer_costs_nothing_that_was_committed(engine, setup, famulus):
    files = [setup.workspace / f"{name}.jsonl" for name in ("killed", "spared")]
    for file in files:
        lines = (json.dumps(LINES[0] | {"session": file.stem, "id": n, "content": f"word{n}"}) for n in range(20_000))
        file.write_text("\n".join(lines))
    command = [sys.executable, "-m", "famulus", "sessions", "import"]
    killed, spared = (subprocess.Popen([*command, file], env=setup.env) for file in files)
    await eventually(lambda: engine.journal.sessions.head("killed"))
    killed.kill()
    killed.wait()
    assert spared.wait() == 0 and await export_messages(engine.journal.db, "killed")
    famulus("sessions", "import", files[0])
    assert json.loads(famulus("sessions", "stats", "--json").stdout)["messages"] == 40_000
    assert len(json.loads(famulus("sessions", "search", "--json", "word19999").stdout)) == 2
