import pytest

from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.people import Principal
from tests.fakes.chat import Call
from tests.helpers import eventually, said, slash


async def test_a_path_is_not_a_command_and_a_typo_gets_a_hint(session):
    assert await slash(session, "/etc/hosts is broken") is None
    with pytest.raises(NotFound, match="Did you mean '/retry'"):
        await slash(session, "/retyr")
    assert "`/undo`" in (await slash(session, "/HELP")).text


async def test_undo_and_retry_hide_the_turn_but_delete_nothing(engine, session, model):
    model.script("One.", "Wrong.", "Right.", "ok")
    await session.run("First")
    await session.run("Second")
    again = (await slash(session, "/retry")).submit
    assert (await session.run(again)).text == "Right."
    assert said(model.requests[-1], "assistant") == "One." and said(model.requests[-1]).count("Second") == 1
    assert "Wrong." in str(await engine.journal.entries.after(session.id, 0))
    await slash(session, "/undo")
    await slash(session, "/undo")
    with pytest.raises(NotFound):
        await slash(session, "/undo")
    await session.run("Afresh")
    assert len(model.requests[-1]["messages"]) == 2


async def test_a_branch_shares_the_past_but_not_the_future(session, model):
    model.script("ok", "ok", "ok")
    await session.run("Shared")
    branch = (await slash(session, "/branch Other way")).switch_to
    await branch.run("In the branch")
    assert "Shared" in said(model.requests[-1]) and branch.info.title == "Other way"
    await session.run("In the original")
    assert "In the branch" not in said(model.requests[-1])


async def test_new_title_and_resume(session, model):
    model.script("ok")
    await session.run("Plan the trip to Lyon")
    assert session.info.title == "Plan the trip to Lyon"
    await slash(session, "/title Lyon")
    fresh = (await slash(session, "/new")).switch_to
    assert "1. Lyon" in (await slash(fresh, "/resume")).text
    assert (await slash(fresh, "/resume 1")).switch_to is (await slash(fresh, "/resume lyon")).switch_to is session
    with pytest.raises(NotFound):
        await slash(fresh, f"/resume {session.id}", principal=Principal("telegram:7"))


async def test_history_is_not_edited_under_a_running_turn(session, model):
    model.script(Call("clarify", {"question": "Which?"}))
    await session.submit((await slash(session, "/queue Go", attended=True)).submit)
    await eventually(session.open_question)
    with pytest.raises(Refused, match="/stop"):
        await slash(session, "/undo")
    assert (await slash(session, "/stop")).text == "Stopped."
    assert "Took back" in (await slash(session, "/undo")).text


async def test_model_lists_and_switches_for_the_owner_only(session, model):
    model.script("ok", "ok")
    await session.run("Hello")
    assert "/model custom:fake-model" in (await slash(session, "/model")).text
    assert "Did you mean 'fake-model'" in (await slash(session, "/model fake-modle")).text
    await session.run("Again")
    assert model.requests[-1]["model"] == "fake-modle" and "Hello" in said(model.requests[-1])
    await slash(session, "/model default")
    assert session.model.id == "custom:fake-model"
    with pytest.raises(Refused):
        await slash(session, "/model x", principal=Principal("telegram:7"))
    with pytest.raises(BadInput):
        await slash(session, "/reasoning extreme")
