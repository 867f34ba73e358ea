"""An auxiliary model's answer that the output limit ended is never taken as whole."""

from functools import partial
from types import SimpleNamespace

import pytest

from famulus.core.errors import ModelError
from famulus.core.messages import Attachment, UserMessage
from famulus.engine.compaction import summarise
from famulus.features.skills.review.reviewer import review
from famulus.safety.policy import second_opinion
from famulus.tools.pictures import describe
from famulus.upkeep.doctor import probes
from tests.fakes.chat import Reply


def cut(text=""):
    return Reply(text, reasoning="Hm", length=True)


async def test_a_summary_is_asked_for_again_and_else_the_record_is_kept(session, model):
    model.script(cut("Goal: a tr"), "Goal: a trip.", cut("Goal: a tr"), cut())
    record = [UserMessage("Book Lisbon.")]
    assert await summarise(session, "Earlier notes.", record) == "Goal: a trip."
    kept = await summarise(session, "Earlier notes.", record)
    assert "Earlier notes." in kept and "Book Lisbon." in kept and "Goal: a tr" not in kept


async def test_a_cut_ruling_allows_nothing(engine, model):
    model.script(cut("ALLOW: it only reads, although"))
    judge = partial(engine.consult, "approval")
    assert await second_opinion(judge, tool="terminal", action="tidy", folder="work") == ("ask", "")


async def test_a_skill_review_fails_and_so_stays_owed(session, model):
    model.always("ok")
    await session.run("Hello")
    model.script(cut())
    with pytest.raises(ModelError, match="cut short"):
        await review(session, 0, "it was long")


async def test_a_description_says_that_it_is_cut(engine, session, model):
    model.script(cut("A receipt for 12"), cut())
    look = partial(describe, SimpleNamespace(engine=engine, session=session), Attachment("a.png", "image/png"), "")
    assert (await look()).startswith("A receipt for 12\n[The answer of custom:fake-model was cut short")
    with pytest.raises(ModelError, match="cut short"):
        await look()


async def test_the_doctor_does_not_blame_tool_calling(engine, model):
    model.script(cut())
    (finding,) = [finding async for finding in probes.model(engine)]
    assert "output limit" in str(finding)


async def test_a_reply_is_limited_to_what_the_money_left_buys(setup, engine, model):
    model.script("ok")
    await setup.apply(engine, model={"price": {"input": 0, "output": 100}}, spend_limit={"day": 2})
    await engine.consult("vision", "", "Well?")
    assert model.requests[0]["max_tokens"] in (19_999, 20_000)
