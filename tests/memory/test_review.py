import json
import time

import pytest

from famulus.core.entries import Input, Summarised
from famulus.features import memory as upkeep
from famulus.features.memory import review
from tests.fakes.chat import Reply
from tests.helpers import eventually, said, slash

NEWS = [
    "I have moved from Porto to Lisbon this spring.",
    "My work is still nursing, now on night shifts.",
    "So, short answers.",
]
MOVE = {"action": "replace", "old_text": "Porto", "content": "Lives in Lisbon."}
NURSE = {"action": "add", "content": "A nurse."}


@pytest.fixture
def profile(notes):
    return notes.with_name("USER.md")


async def talk(session, *texts):
    for text in texts:
        await session.run(text)


async def test_the_end_of_a_conversation_settles_a_contradiction(session, model, call, profile, monkeypatch):
    model.always("ok")
    monkeypatch.setattr(upkeep, "AFTER_END_SECONDS", 0)
    profile.write_text("Call me Ana.")
    await call(action="add", target="user", content="Lives in Porto.")
    await talk(session, *NEWS)
    model.script(f"```json\n{json.dumps([MOVE, NURSE])}\n```")
    await session.close()
    await eventually(lambda: profile.read_text() == "Call me Ana.\n§\nLives in Lisbon.\n§\nA nurse.")
    assert "(theirs) Call me Ana." in said(model.requests[-1]) and NEWS[0] in said(model.requests[-1])


async def test_it_never_drops_what_the_user_typed(engine, session, model, profile):
    model.always("ok")
    profile.write_text("Lives in Porto.")
    await talk(session, *NEWS)
    model.script(json.dumps([MOVE, NURSE]))
    await review.sweep(engine, ended=session.id)
    assert profile.read_text() == "Lives in Porto.\n§\nA nurse."


async def test_a_quiet_conversation_is_picked_up_later_and_only_once(engine, session, model, monkeypatch):
    model.always("ok")
    await talk(session, *NEWS)
    await talk(await engine.new_session(), "Hi", "What is 2+2?", "Thanks")
    await talk(await engine.new_session(shared=True), *NEWS)
    before = len(model.requests)
    await review.sweep(engine)
    assert len(model.requests) == before
    later = time.time() + review.IDLE_SECONDS
    monkeypatch.setattr(review.time, "time", lambda: later)
    model.script("No JSON here.")
    assert await review.sweep(engine) == await review.sweep(engine) == []
    assert len(model.requests) == before + 1


async def test_after_outside_text_the_review_sees_only_what_was_typed(engine, session, model, profile):
    model.always("ECHO")
    await talk(session, *NEWS, Input("STRANGER", untrusted=True))
    model.script(json.dumps([NURSE]))
    (change,) = await review.sweep(engine, ended=session.id)
    assert change.state == "applied" and profile.read_text() == NURSE["content"]
    assert "STRANGER" not in said(model.requests[-1]) and "ECHO" not in said(model.requests[-1])


async def test_a_review_reads_back_past_a_summary_but_no_further_than_it_must(engine, session, model):
    model.always("ok")
    await talk(session, "Long ago.")
    reviewed = session.head
    await talk(session, *NEWS)
    async with session.leased() as log:
        log.add(Summarised("Notes.", session.head + 1, session.head + 1))
        await log.flush()
    read = await engine.journal.entries.history_after(session.id, reviewed)
    assert read == [entry for entry in await session.history() if entry.seq > reviewed]
    await review.sweep(engine, ended=session.id)
    assert NEWS[0] in said(model.requests[-1])


async def test_a_review_is_shown_what_waits_unless_that_came_from_outside(setup, engine, session, model, call):
    await setup.apply(engine, memory={"write_approval": True})
    await call(action="add", target="user", content="Has a cat.")
    model.always("ok")
    await talk(session, *NEWS, Input("A mail.", untrusted=True))
    await call(action="add", target="user", content="Banks at STRANGER.")
    model.script("[]")
    await review.sweep(engine, ended=session.id)
    assert "Has a cat." in said(model.requests[-1]) and "STRANGER" not in said(model.requests[-1])


@pytest.mark.slow
def test_a_short_lived_process_leaves_the_review_to_another(famulus, model, profile):
    model.always("ok")
    famulus("-z", " ".join(NEWS * 4))
    assert len(model.requests) == 1
    model.script(json.dumps([NURSE]))
    assert "+ A nurse." in famulus("memory", "review").stdout
    assert profile.read_text() == "A nurse."


async def test_what_was_forgotten_is_not_learned_again(engine, session, model):
    model.always("ok")
    await talk(session, *NEWS, "I also keep ferrets.")
    await slash(session, "/memory forget ferrets --yes")
    await review.sweep(engine, ended=session.id)
    assert "Person: " in said(model.requests[-1]) and "ferrets" not in said(model.requests[-1])


async def test_a_conversation_that_the_model_rejects_holds_up_no_other(engine, session, model, profile):
    model.always("ok")
    await talk(session, *NEWS)
    await talk(await engine.new_session(), *NEWS)
    model.script(Reply("Blocked by the content filter.", status=400), json.dumps([NURSE]))
    await review.sweep(engine, idle=0)
    assert profile.read_text() == "A nurse."


async def test_a_cut_answer_leaves_the_conversation_to_be_reviewed(engine, session, model, profile):
    model.always("ok")
    await talk(session, *NEWS)
    model.script(Reply("[]", length=True), json.dumps([NURSE]))
    assert await review.sweep(engine, ended=session.id) == []
    await review.sweep(engine, ended=session.id)
    assert (profile.read_text(), model.requests[-1]["reasoning_effort"]) == ("A nurse.", "low")


async def test_after_three_cut_answers_it_waits_for_the_conversation_to_go_on(engine, session, model):
    model.always("ok")
    await talk(session, *NEWS)
    model.script(*[Reply(reasoning="Hm", length=True)] * 3)
    for _ in range(5):
        await review.sweep(engine, ended=session.id)
    assert len(model.requests) == len(NEWS) + 3
    await talk(session, "Thanks")
    await review.sweep(engine, ended=session.id)
    assert NEWS[0] in said(model.requests[-1]) and "Profile:" in said(model.requests[-1])
