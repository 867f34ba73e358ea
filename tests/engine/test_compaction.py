import pytest

from famulus.core.entries import Masked, Summarised
from famulus.core.errors import NotFound
from famulus.core.messages import UserMessage
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies, said, slash, use

NOTES = "Goal: sort the invoices. Progress: the translation is DONE."


def turns(model):
    return [body for body in model.requests if body.get("tools")]


def summaries(model):
    return [body for body in model.requests if not body.get("tools")]


def play(model, replies):
    """Summaries are requested in between, and are told apart by having no tools."""
    replies = iter(replies)
    model.respond = lambda body: next(replies, "ok") if body.get("tools") else NOTES


@pytest.fixture
def small(model):
    model.window = 8192


async def test_old_output_is_masked_in_rare_batches_and_can_be_got_back(session, model, probe):
    model.window = 32_000
    play(model, [Call("look", {"at": f"page {n:02} ", "times": 500}) for n in range(40)])
    assert (await session.run("Read the book")).status == "done"
    masked = await bodies(session, Masked)
    assert 1 <= len(masked) <= 3 and not summaries(model)
    path = next(iter(masked[0].notes.values())).split("read_file ")[1].split()[0]
    assert (await (await session.host()).read(path)).decode() == "page 00 " * 500
    assert "page 39 " * 500 in said(model.requests[-1], "tool")


@pytest.mark.slow
async def test_a_long_conversation_fits_8k_and_nothing_leaves_the_journal(small, session, model):
    play(model, [f"Answer {n}. " + "words " * 300 for n in range(30)])
    for number in range(30):
        assert (await session.run(f"Question {number}. " + "more " * 100)).status == "done"
    assert len(turns(model)) == 30, "no request overflowed"
    assert 2 <= len(await bodies(session, Summarised)) <= 10
    assert NOTES in said(summaries(model)[-1]), "each summary updates the one before"
    assert NOTES in said(turns(model)[-1]) and "Question 0." not in said(turns(model)[-1])
    assert len(await bodies(session, UserMessage)) == 30


async def test_the_latest_request_and_the_todo_list_outlive_a_summary(small, session, model, probe):
    steps = [Reply("thinking " * 300, [Call("look", {"at": f"invoice {n}"})]) for n in range(15)]
    play(model, ["Translated.", Call("todo", {"todos": [{"content": "file March"}]}), *steps])
    await session.run("Translate the letter")
    assert (await session.run("Sort the invoices by date, oldest first")).status == "done"
    last = said(turns(model)[-1])
    assert "Sort the invoices by date, oldest first" in last and "Translate the letter" not in last
    assert NOTES in last and "file March" in last
    asked = summaries(model)[0]
    assert "Translated." in said(asked) and "finished requests as finished" in said(asked, "system")


async def test_an_overflow_teaches_the_real_window(setup, engine, session, model):
    await setup.apply(engine, model={"context_length": 128_000})
    model.window = 8192
    play(model, ["words " * 900] * 12)
    for number in range(12):
        assert (await session.run(f"Question {number}")).status == "done"
    assert await session.window() == 8192
    assert len(turns(model)) == 13, "one request overflowed, and none after it"


async def test_the_providers_count_is_trusted_over_the_estimate(session, model):
    model.window = 32_000
    play(model, [Reply("word " * 4200, usage=(3000, 10, 0))] * 5)
    for number in range(5):
        await session.run(f"Question {number}")
    assert not summaries(model)


async def test_a_message_larger_than_the_window_is_cut_and_saved(small, session, model):
    model.script("ok")
    assert (await session.run("Summarise:\n" + "a line of the log\n" * 20_000 + "The end.")).status == "done"
    sent = said(model.requests[0])
    assert "Summarise:" in sent and sent.endswith("The end.") and "They are in" in sent


async def test_a_window_too_small_for_the_prompt_is_explained(session, model):
    model.window = 100
    end = await session.run("Hello")
    assert end.fault == "overflow" and "larger window" in end.text


async def test_compress_takes_a_focus_and_undo_goes_back_past_it(session, model, probe):
    with pytest.raises(NotFound):
        await slash(session, "/compress")
    play(model, [])
    await use(session, model, "look", at="the budget ", times=100)
    await session.run("Second")
    assert "Compressed" in (await slash(session, "/compress the budget figures")).text
    assert "the budget figures" in said(summaries(model)[0], "system")
    await session.run("Third")
    assert NOTES in said(model.requests[-1]) and not said(model.requests[-1], "tool")
    await slash(session, "/undo")
    await slash(session, "/undo")
    await session.run("Second, again")
    assert NOTES not in said(model.requests[-1]) and "the budget" in said(model.requests[-1], "tool")


async def test_a_cut_never_parts_calls_from_their_results(small, session, model, probe):
    looks = [[Call("look", {"at": f"{step}.{n} ", "times": 20}) for n in range(1 + step % 4)] for step in range(16)]
    play(model, [Reply("thinking " * 200, calls) for calls in looks])
    assert (await session.run("Look at everything")).status == "done"
    assert len(await bodies(session, Summarised)) > 1 and not model.rejected


async def test_a_pass_that_would_free_little_is_not_repeated(session, model):
    """The provider's count stays over the threshold, and hardly any of it is history."""
    model.window = 32_000
    play(model, [Reply("Short.", usage=(26_000, 2, 0))] * 8)
    for number in range(8):
        assert (await session.run(f"Question {number}")).status == "done"
    assert not summaries(model)
