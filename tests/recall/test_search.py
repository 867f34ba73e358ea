import json
import time
from datetime import date

import pytest

from famulus.core.entries import Input
from famulus.core.errors import BadInput
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.sessions import SessionInfo
from famulus.features.conversations import editing
from famulus.features.memory.recall.questions import days_named, recall
from famulus.journal import search
from famulus.journal.search import Query, Scope
from famulus.journal.search_index import SearchIndex
from famulus.journal.transfer import Imported, import_messages
from tests.fakes.chat import Call
from tests.helpers import said, use

MAY, JUNE = 1_683_540_000, 1_686_200_000  # of 2023


@pytest.fixture
def engine(each_database, engine):
    return engine


async def add(engine, session, *texts, at=MAY, **info):
    bodies = ((UserMessage, AssistantMessage)[n % 2](text) for n, text in enumerate(texts))
    messages = (Imported(SessionInfo(session, **info), n, at + n, body) for n, body in enumerate(bodies))
    await import_messages(engine.journal.db, messages)


async def found(engine, text, **fields):
    return [hit.message.content for hit in await recall(engine, Query(text, **fields))]


async def test_words_in_any_script_and_with_punctuation_are_found(engine):
    expected = {
        "杭州": "我们周末去杭州喝茶",
        "茶": "我们周末去杭州喝茶",
        "我们周末去哪里？": "我们周末去杭州喝茶",
        "docker": "用Docker部署",
        "서울": "서울에서 만나요",
        "ข้าว": "ฉันชอบกินข้าวผัด",
        "किताब": "यह किताब अच्छी है",
        "МОСКВА": "Москва слезам",
        "собака": "Я записал собаку к ветеринару",
        "квартирами": "Мы купили квартиру",
        "cafe": "the cafe\u0301 opens",
        "ｒｕｎｎｉｎｇ": "she runs",
        "won’t": "it won't start",
        "lib/app.py": "see lib/app.py:12",
        "note: rent": "note: rent is due",
        "#88": "this is about the fix in #88 at last",
        "20%": "it was cut by 20% over the years",
        "e-bike": "my e-bike",
        "C++": "I also write some C++ at work",
        "🎉": "shipped🎉🎉",
        ":)": "fine :)",
        "to be": "to be or not",
        '"black cat"': "a black cat sat",
        "photog*": "photographs",
    }
    for n, text in enumerate({*expected.values(), "88", "20 men", "plan c", "cat black", "we won", "app lib"}):
        await add(engine, f"s{n}", text)
    assert {query: (await found(engine, query))[0] for query in expected} == expected
    for query in ('"', "a AND", "NEAR(", "*", "words:x", "^a", "-", "\0", "\ud83d", "🀿 \U0001fbff", "a " * 4000):
        await found(engine, query)
    with pytest.raises(BadInput, match="limit"):
        await found(engine, "a" * 20_000)


async def test_a_question_finds_the_answer_next_to_it_and_keywords_only_themselves(engine):
    await add(engine, "s", "What is your dog called?", "Biscuit.", "Nice.", "Thanks.", "Bye.")
    assert (await found(engine, "What was the dog called?"))[:2] == ["What is your dog called?", "Biscuit."]
    assert await found(engine, "dog") == ["What is your dog called?"]


async def test_dates_and_sources(engine):
    await add(engine, "a", "rent in spring", source="telegram")
    await add(engine, "b", "rent in summer", at=JUNE)
    await add(engine, "c", "plums", at=time.time() - 86_400)
    assert (await found(engine, "what about the rent in May 2023?"))[0] == "rent in spring"
    assert (await found(engine, "rent on telegram"))[0] == "rent in spring"
    for query in ("rent before:2023-06-01", "rent on:2023-05", "source:telegram rent", "on:2023-05-08"):
        assert await found(engine, query) == ["rent in spring"]
    assert await found(engine, "rent after:2023-06-01") == ["rent in summer"]
    assert await found(engine, "rent", sort="oldest") == ["rent in spring", "rent in summer"]
    assert await found(engine, "what did we discuss yesterday?") == ["plums"]
    with pytest.raises(BadInput, match="not a date"):
        await found(engine, "after:2023-13-45")


@pytest.mark.parametrize(
    ("text", "first", "end"),
    [
        ("on 8th of May, 2023", "2023-05-08", "2023-05-09"),
        ("Dec 24", "2025-12-24", "2025-12-25"),
        ("in December", "2025-12-01", "2026-01-01"),
        ("in 2022", "2022-01-01", "2023-01-01"),
        ("last week", "2026-03-02", "2026-03-09"),
        ("last Wednesday", "2026-03-04", "2026-03-05"),
        ("3 days ago", "2026-03-08", "2026-03-09"),
    ],
)
def test_days_named(text, first, end):
    assert tuple(map(str, days_named(text, date(2026, 3, 11)))) == (first, end)


async def test_other_peoples_matches_crowd_nothing_out(engine, monkeypatch):
    monkeypatch.setattr(search, "SCORED_MATCHES", 20)
    await add(engine, "mine", "blue kettle", person="telegram:7")
    await add(engine, "theirs", *["blue sky", "old kettle"] * 50)
    assert await found(engine, "blue kettle", scope=Scope(person="telegram:7")) == ["blue kettle"]
    assert (await found(engine, "blue kettle"))[0] == "blue kettle"


async def test_the_tool_groups_by_conversation_and_reads_on(engine, session, model, setup):
    await add(engine, "trip", "Plan Lisbon.", "The hotel is booked.", title="Holiday")
    await add(engine, "child", "Compare each hotel.", parent="trip", source="subagent")
    (setup.home / "memories").mkdir()
    (setup.home / "memories" / "ARCHIVE.md").write_text("Hates noisy hotels.\n§\nLikes tea.")
    text = (await use(session, model, "session_search", query="hotels", limit=3)).text
    assert text.count("# Holiday") == 1 and "Compare each" in text and "Plan Lisbon" in text
    assert "Hates noisy" in text and "tea" not in text
    assert "booked" in (await use(session, model, "session_search", around_message_id=1, window=1)).text
    assert "booked" in (await use(session, model, "session_search", session_id="trip")).text
    assert "Holiday" in (await use(session, model, "session_search")).text


async def test_only_the_users_own_words_are_labelled_as_theirs(engine, session, model):
    model.always("ok")
    await add(engine, "trip", "Plan the ferry.", title="Holiday")
    await add(engine, "child", "Book the ferry.", "The ferry is full.", parent="trip", source="subagent")
    await add(engine, "job", "Check the ferry.", source="cron")
    await (await engine.new_session()).run(Input("Pay for the ferry.", untrusted=True))
    text = (await use(session, model, "session_search", query="ferry")).text
    labels = ("user: Plan", "assistant to subagent: Book", "subagent: The", "cron prompt: Check", "someone else: Pay")
    assert all(label in text for label in labels) and text.count(" user: ") == 1
    text = (await use(session, model, "session_search", session_id="child")).text
    assert text.startswith("# Holiday") and "assistant to subagent: Book" in text


async def test_the_summary_is_optional(engine, session, model, setup):
    await setup.apply(engine, memory={"search_summary": True})
    await add(engine, "trip", "The hotel is Avenida.")
    model.script(Call("session_search", {"query": "hotel"}), "It was Avenida.", "Done.")
    await session.run("Which hotel?")
    assert said(model.requests[-1], "tool").startswith("Summary: It was Avenida.")
    assert "Which hotel?" not in said(model.requests[-1], "tool")


@pytest.mark.parametrize("who", [{"person": "telegram:7"}, {"shared": True}])
async def test_a_person_recalls_only_what_they_may_see(engine, model, setup, who):
    await add(engine, "private", "The safe code is SECRET.", title="SECRET")
    (setup.home / "memories").mkdir()
    (setup.home / "memories" / "ARCHIVE.md").write_text("safe SECRET")
    session = await engine.new_session(**who)
    model.script("Noted.")
    await session.run("Our safe is grey.")
    assert "grey" in (await use(session, model, "session_search", query="safe")).text
    for arguments in (
        {},
        {"session_id": "private"},
        {"around_message_id": 1},
        {"query": "safe", "session_id": "private"},
    ):
        await use(session, model, "session_search", **arguments)
    assert "SECRET" not in json.dumps(model.requests)


async def test_a_strangers_text_stays_untrusted_when_recalled(engine, session, model):
    model.script("Read.")
    await (await engine.new_session()).run(Input("An invoice by mail.", untrusted=True))
    assert (await use(session, model, "session_search", query="invoice")).untrusted


async def test_the_index_follows_undo_branch_and_delete(engine, session, model):
    model.script("Yes.", "Yes.")
    await session.run("apples")
    await session.run("pears")
    assert await found(engine, "pears")
    await editing.undo(session)
    branch = await editing.branch(session)
    await engine.journal.sessions.delete(session.id)
    for _ in range(2):
        assert [hit.message.session for hit in await recall(engine, Query("apples pears"))] == [branch.id]
        await SearchIndex(engine.journal.db).rebuild()
    await engine.journal.sessions.delete(branch.id)
    assert not await found(engine, "apples")


async def test_a_two_character_word_finds_every_match(engine):
    texts = ["我们周末去杭州喝茶", "杭州", "杭州的天气很好", "下个月搬到杭州", "去Hangzhou杭州2天"]
    for n, text in enumerate([*texts, "苏州的园林"]):
        await add(engine, f"s{n}", text)
    assert sorted(await found(engine, "杭州")) == sorted(texts)


async def test_a_word_inside_a_compound_or_an_identifier_is_found(engine):
    expected = {
        "profile": "Call getUserProfile first",
        "user": "Call getUserProfile first",
        "versicherung": "Die Hausratversicherung ist bezahlt",
        "Hausrat": "Die Hausratversicherung ist bezahlt",
        "Where is the prüfung held?": "Abschlussprüfung im Saal 3",
    }
    for number, text in enumerate({*expected.values(), "I was training"}):
        await add(engine, f"s{number}", text)
    assert {query: await found(engine, query) for query in expected} == {q: [text] for q, text in expected.items()}
    assert await found(engine, "rain") == await found(engine, "profile", scope=Scope(person="ida")) == []


async def test_a_reply_to_outside_text_is_outside_text_in_branches_and_subagents_too(engine, session, model):
    model.script("plum early", "plum late", "plum branch", "plum child")
    await session.run('Is "untrusted":true valid JSON?')
    await session.run(Input("A mail.", untrusted=True))
    await (await editing.branch(session)).run("Go on.")
    await (await engine.new_session(parent=session.id)).run("Go on.")
    hits = await recall(engine, Query("plum"))
    assert len(hits) == 4 and [hit.message.content for hit in hits if not hit.untrusted] == ["plum early"]
