"""Replies that are empty, or that the output limit cut short."""

from famulus.core.entries import Input
from famulus.core.people import Address
from tests.fakes.chat import Call, Reply
from tests.helpers import said

SAVE = Call("memory", {"content": "Likes tea"})


async def test_an_empty_reply_to_results_ends_the_turn_with_the_words_before_them(session, model):
    model.script(Reply("Noted", calls=[SAVE]), "")
    end = await session.run("I like tea.")
    assert (end.status, end.text, len(model.requests)) == ("done", "Noted", 2)


async def test_a_model_that_has_said_nothing_at_all_is_asked_to(session, model):
    model.script(SAVE, "", "Noted")
    assert (await session.run("I like tea.")).text == "Noted"
    assert said(model.requests[-1]).endswith("tell the user the result.")


async def test_a_cut_reply_is_marked_and_is_not_done(famulus, model):
    model.script(Reply("The first half", length=True))
    done = famulus("-z", "Tell me everything.", check=False)
    assert done.returncode == 1 and done.stdout.startswith("The first half\n\nThe reply was cut short")


async def test_a_chat_is_told_when_thinking_used_the_whole_limit(setup, engine, session, model):
    await setup.apply(engine, model={"max_tokens": 900})
    model.script(Reply(reasoning="Hmm, let me see", length=True))
    end = await session.run(Input("A hard one.", reply_to=Address("telegram", "1")))
    assert (end.status, end.fault, model.requests[0]["max_tokens"]) == ("limit", "truncated", 900)
    stored = await engine.journal.db.read(lambda tx: tx.rows("SELECT body FROM outbox"))
    assert "whole output limit for thinking" in str(stored)
