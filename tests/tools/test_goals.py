import itertools

from tests.fakes.chat import Call, Reply
from tests.helpers import said, slash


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
