import itertools
import threading

import pytest

from famulus.app.compose import open_engine
from famulus.core.entries import TurnEnd
from famulus.core.errors import NotFound
from famulus.features.subagents import Subagents
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies, eventually, said, slash


async def pursue(session, line):
    return await session.run((await slash(session, line)).submit)


async def test_a_claim_of_success_is_sent_back_until_the_check_passes(session, model):
    model.script("All done!", Call("write_file", {"path": "report.txt", "content": "x"}), "Now it is.")
    end = await pursue(session, '/goal Write the report --check "cat report.txt"')
    assert end.text == "Now it is.\n\nGoal reached: `cat report.txt` passes."
    assert "No such file" in said(model.requests[1])
    assert (await slash(session, "/goal")).text == "There is no goal."


async def test_a_goal_that_cannot_be_reached_ends_with_its_budget(session, model):
    numbers = itertools.count()
    model.respond = lambda body: (
        "Done."
        if body["messages"][-1]["role"] == "tool"
        else Call("todo", {"todos": [{"content": str(next(numbers))}]})
    )
    assert "not reached in 10 attempts" in (await pursue(session, "/goal Square the circle --check false")).text


async def test_without_a_check_a_judge_decides_and_that_is_said(session, model):
    model.script("A draft.", "The second verse is missing.", "Both verses.", "MET")
    end = await pursue(session, "/goal Write two verses")
    assert "second verse is missing" in said(model.requests[2]) and "judged by a model" in end.text


async def test_a_cut_verdict_is_none(session, model):
    model.script("A draft.", Reply("MET", length=True), "Both verses.", "MET")
    end = await pursue(session, "/goal Write two verses")
    assert "gave no verdict" in said(model.requests[2]) and end.text.startswith("Both verses.")


async def test_a_goal_waits_for_a_background_command_without_asking_the_model(session, model):
    build = Call("terminal", {"command": "sleep 0.7; touch built", "background": True})
    model.script(build, "It is building.", "Built.")
    end = await pursue(session, "/goal Build it --check 'test -e built'")
    assert "Goal reached" in end.text and "exit code 0" in said(model.requests[2])


async def test_a_server_is_waited_for_only_once(session, model, monkeypatch):
    monkeypatch.setattr("famulus.features.goals.checking.LONGEST_WAIT_SECONDS", 0)
    serve = Call("terminal", {"command": "sleep 60", "background": True})
    model.script(serve, "Up.", "Still up.", Call("write_file", {"path": "ok", "content": "x"}), "Done.")
    assert "Goal reached" in (await pursue(session, "/goal Serve it --check 'test -e ok'")).text
    assert said(model.requests[-1]).count("I waited") == 1


async def test_a_goal_waits_for_its_subagent_across_a_restart(setup, model):
    hold = threading.Event()

    def respond(body):
        if "You are a subagent" in said(body, "system"):
            return Reply("The cellar is dry.", hold=hold)
        if "Decide whether" in said(body, "system"):
            return "MET" if "cellar is dry" in said(body) else "Too early."
        return "Noted." if said(body, "tool") else Call("delegate_task", {"goal": "Look", "background": True})

    model.respond = respond
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        session = await engine.new_session()
        assert "when its subagents have reported" in (await pursue(session, "/goal Inspect the cellar")).text
        await eventually(lambda: len(model.requests) == 3)
    hold.set()
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        await engine.shared(Subagents).resume(lambda task: True)
        await engine.settle()
        assert "Goal reached" in (await bodies(await engine.session(session.id), TurnEnd))[-1].text


async def test_a_paused_goal_holds_no_turn_and_its_subgoals_are_judged_on_resuming(session, model):
    with pytest.raises(NotFound):
        await slash(session, "/subgoal It rhymes")
    await slash(session, "/goal Write a verse --check true")
    for line in ("/subgoal It is short", "/subgoal It rhymes", "/subgoal remove 1", "/goal pause"):
        await slash(session, line)
    await session.cancel()
    assert "(paused)\n- Subgoal 1: It rhymes" in (await slash(session, "/status")).text
    model.script("Four.", "A draft.", "It does not rhyme.", "A rhyme.", "MET")
    assert (await session.run("Two and two?")).text == "Four."
    assert "judged the subgoals" in (await pursue(session, "/goal resume")).text
    assert "Goal: It rhymes" in said(model.requests[2])
