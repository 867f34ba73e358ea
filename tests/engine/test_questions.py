import asyncio

import pytest

from famulus import Input
from famulus.app.compose import open_engine
from famulus.core.entries import Denied, Intent, Question
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.people import Principal
from tests.fakes.chat import Call
from tests.helpers import bodies, eventually, next_event, offered, said, use


async def asked(session, model, call, **fields):
    model.script(call, "Over.")
    with session.events() as feed:
        sent = await session.submit(Input("Go", attended=True, **fields))
        return sent, await next_event(feed, Question)


@pytest.mark.parametrize(("answer", "runs"), [("once", True), ("no", False)])
async def test_a_destructive_call_waits_for_a_person(session, model, probe, answer, runs):
    sent, question = await asked(session, model, Call("shred", {"what": "letters"}))
    assert question.risk.subject == "shred letters" and "the paper" in question.text and not probe.ran
    with pytest.raises(BadInput):
        await session.answer(question.id, "perhaps")
    await session.answer(question.id, answer)
    await session.result(sent)
    assert bool(probe.ran) == runs
    assert len(await bodies(session, Intent if runs else Denied)) == 1
    with pytest.raises(NotFound):
        await session.answer(question.id, answer)


async def test_a_question_can_be_answered_as_soon_as_the_journal_shows_it(engine, session, model, probe, monkeypatch):
    commit, stored, seen = engine.journal.commit, asyncio.Event(), asyncio.Event()

    async def commit_and_return_late(*args, **options):
        entries = await commit(*args, **options)
        if any(isinstance(entry.body, Question) for entry in entries):
            stored.set()
            await seen.wait()
        return entries

    monkeypatch.setattr(engine.journal, "commit", commit_and_return_late)
    model.script(Call("shred", {"what": "letters"}), "Over.")
    sent = await session.submit(Input("Go", attended=True))
    await stored.wait()
    with session.events(after=0) as feed:
        question = await next_event(feed, Question)
    seen.set()
    await session.answer(question.id, "once")
    await session.result(sent)
    assert probe.ran == [("shred", "letters")]


async def test_only_the_asker_or_the_owner_may_answer(setup, engine, session, model, probe):
    await setup.apply(engine, roles={"member": {"toolsets": ["all"]}})
    member = Principal("telegram:1")
    sent, question = await asked(session, model, Call("shred", {"what": "a"}), principal=member)
    with pytest.raises(Refused):
        await session.answer(question.id, "once", Principal("telegram:2"))
    await session.answer(question.id, "no", member)
    await session.result(sent)
    assert not probe.ran


async def test_a_call_made_by_a_tool_faces_the_same_gate(session, model, probe):
    assert "nobody is here" in (await use(session, model, "relay", name="shred", what="a")).text
    assert (await use(session, model, "relay", name="act", what="b")).text == "did b"
    assert probe.ran == [("act", "b")]


async def test_clarify_takes_a_number_and_is_not_offered_when_nobody_is_there(session, model):
    model.always("ok")
    sent, question = await asked(session, model, Call("clarify", {"question": "Which?", "choices": ["tea", "milk"]}))
    await session.answer(question.id, "2")
    await session.result(sent)
    assert said(model.requests[-1], "tool") == "The user answered: milk"
    assert "clarify" in offered(model.requests[-1])
    await session.run("Now nobody is there.")
    assert "clarify" not in offered(model.requests[-1])


async def test_a_question_survives_a_restart(setup, model):
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        session = await engine.new_session()
        sent, question = await asked(session, model, Call("clarify", {"question": "Which?"}))
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        session = await engine.session(session.id)
        session.wake()
        assert await eventually(session.open_question) == question
        await session.answer(question.id, "the red one")
        assert (await session.result(sent)).text == "Over."
        assert await bodies(session, Question) == [question]
    assert "the red one" in said(model.requests[-1], "tool")


async def test_todo_keeps_and_merges_its_list(session, model):
    await use(session, model, "todo", todos=[{"id": 1, "content": "wash"}, {"content": "dry"}])
    await use(session, model, "todo", todos=[{"id": "1", "status": "completed"}], merge=True)
    assert (await use(session, model, "todo")).text == "[x] 1. wash\n[ ] 2. dry"
    assert (await use(session, model, "todo", todos=[{"id": "9"}], merge=True)).is_error
