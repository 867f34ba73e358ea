import json
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from famulus.chat.session_keys import Routes, session_key_for
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.core.people import OWNER, Address
from famulus.journal.search_index import SearchIndex
from famulus.migrate.reading import Snapshots
from tests.helpers import bodies, said
from tests.migrate.homes import History, fingerprints, write

SUMMARY = "[CONTEXT COMPACTION] They spoke of {}.\n\n--- END OF CONTEXT SUMMARY ---"


@pytest.fixture
def old(tmp_path):
    return tmp_path / "old"


@pytest.fixture
def history(old):
    yield (opened := History(old))
    opened.close()


async def texts(engine, id):
    return [body.text for body in await bodies(await engine.session(id), UserMessage | AssistantMessage | ToolResult)]


async def found(engine, words, person="owner"):
    return list((await SearchIndex(engine.journal.db).holding(words, person)).values())


async def test_a_running_hermes_is_read_without_a_trace(move, old, history, engine):
    history.session("s", "only in the log", "yes")
    before = fingerprints(old)
    await move(old)
    assert fingerprints(old) == before and "state.db-wal" in before
    history.talk("s", "later")
    await move(old)
    assert await texts(engine, "s") == ["only in the log", "yes", "later"]


def test_a_snapshot_is_consistent_while_the_database_is_written(old, history):
    stop = threading.Event()

    def keep_writing():
        while not stop.wait(0.001):
            history.db.execute("BEGIN")
            history.session(f"s{history.clock}", "a" * 3000, "b")
            history.db.execute("COMMIT")

    history.db.execute("PRAGMA wal_autocheckpoint = 100")
    (writer := threading.Thread(target=keep_writing)).start()
    try:
        for _ in range(30):
            with ExitStack() as stack:
                db = Snapshots(stack, None).open(old / "state.db")
                assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
                assert db.execute("SELECT COUNT(*) = 2 * (SELECT COUNT(*) FROM sessions) FROM messages").fetchone()[0]
    finally:
        stop.set()
        writer.join()


async def test_a_compressed_conversation_has_each_message_once_and_resumes_from_its_summary(
    move, old, history, engine, model
):
    def compress():
        history.db.execute("UPDATE messages SET active = 0, compacted = 1 WHERE active")

    history.session("s", "one", "ok", "two", "ok", "three", "fine")
    history.say("s", "user", "regretted", active=0)
    compress()
    history.talk("s", "one", "ok", SUMMARY.format("two"))
    history.talk("s", "three", "fine", "four", "ok", "five", "good")
    compress()
    history.talk("s", SUMMARY.format("four") + "\n\nfive", "good", "six", "ok")
    assert "undone messages" in (await move(old))["left"]
    everything = ["one", "ok", "two", "ok", "three", "fine", "four", "ok", "five", "good", "six", "ok"]
    assert await texts(engine, "s") == everything and await found(engine, "three") == ["s"]
    model.script("Seven.")
    await (await engine.session("s")).run("seven")
    request = model.requests[0]
    assert "They spoke of four" in said(request) and "three" not in said(request)
    assert said(request, "assistant") == "good\nok"


async def test_a_continuation_is_a_conversation_and_a_subagent_is_not(move, old, history, engine):
    history.session("a", "start", "ok", "quinces", "ripe", end_reason="compression")
    history.session("b", "start", "ok", "[CONTEXT SUMMARY]: fruit", parent_session_id="a")
    history.talk("b", "quinces", "ripe", "medlars")
    history.session("c", "look", source="subagent", parent_session_id="b")
    await move(old)
    assert [info.id for info in await engine.journal.sessions.recent()] == ["b", "a"]
    assert (await found(engine, "quinces"), await found(engine, "medlars")) == (["a"], ["b"])
    assert len(await texts(engine, "b")) == 6


async def test_odd_rows(move, old, history, engine):
    parts = [{"type": "text", "text": "see \ud800"}, {"image_url": {"url": "data:image/png;base64,aGk="}}]
    history.session("s", "\0json:" + json.dumps(parts), b"caf\xe9", "\0json:{cut")
    history.say("s", "assistant", None, tool_calls='[{"id": "c", "function": {"name": "x", "arguments": "{cu"}}, 3]')
    history.say("s", "assistant", "no calls", tool_calls="[{", timestamp="2024-05-01T10:00:00")
    history.say("s", "session_meta", None, timestamp=None)
    history.say("orphan", "user", "no session row")
    await move(old)
    assert await texts(engine, "s") == ["see �", "caf�", "{cut", "", "no calls"]
    first, *_ = await bodies(await engine.session("s"), UserMessage)
    assert Path(first.attachments[0].path).read_bytes() == b"hi" and await found(engine, "session row") == ["orphan"]


@pytest.mark.parametrize("more", ["", ", mood DEFAULT 'new', active DEFAULT 1"], ids=["older", "newer"])
async def test_other_versions_of_the_schema(move, old, engine, more):
    schema = f"""CREATE TABLE sessions (id, source, started_at{more});
        CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, timestamp{more});"""
    (history := History(old, schema)).session("s", "hello", "hi")
    history.close()
    await move(old)
    assert await texts(engine, "s") == ["hello", "hi"]


async def test_a_damaged_page_costs_only_its_conversation(move, old, history, engine):
    for id in "abc":
        history.session(id, *[f"{id}{number}{id * 3000}" for number in range(4)])
    history.close()
    data = bytearray((old / "state.db").read_bytes())
    start = data.index(b"b2bbb") // 4096 * 4096
    data[start : start + 4096] = bytes(4096)
    (old / "state.db").write_bytes(data)
    assert set((await move(old))["left"]) == {"b"}
    assert len(await texts(engine, "a")) == len(await texts(engine, "c")) == 4


async def test_chats_stay_their_own_peoples_and_go_on(move, old, history, engine, setup):
    for id, user, chat, kind in (("mine", "1", "1", "dm"), ("theirs", "2", "2", "dm"), ("ours", "1", "-9", "group")):
        history.session(id, "parsnips", source="telegram", user_id=user, chat_id=chat, chat_type=kind)
    history.insert("gateway_routing", entry_json=json.dumps({"session_id": "mine", "origin": {"chat_id": "1"}}))
    assert "TELEGRAM_OWNER" in (await move(old))["check"]["telegram"]
    assert not await found(engine, "parsnips")
    write(setup.home, {".env": "TELEGRAM_OWNER=1"})
    await move(old)
    assert await found(engine, "parsnips") == ["mine", "ours"] and (await engine.session("ours")).info.shared
    assert await found(engine, "parsnips", "telegram:2") == ["theirs"]
    session, _ = await Routes(engine).session(
        session_key_for(engine.config, Address("telegram", "1"), OWNER, direct=True)
    )
    assert session.id == "mine"


async def test_a_conversation_without_a_title_is_named_after_its_first_words(move, old, history, engine):
    history.session("bare", "When do I\nsow leeks?", "In March.", "And kale?")
    history.session("named", "Hello", title="Mine")
    await move(old)
    assert [(await engine.session(id)).info.title for id in ("bare", "named")] == ["When do I sow leeks?", "Mine"]
