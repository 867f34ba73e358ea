import pytest

from famulus.core.entries import Input
from famulus.features.memory.recall.unasked import HEADING, LINES
from famulus.journal.search_index import SearchIndex
from tests.recall.test_search import JUNE, add

PARKED = "I parked on level 4, bay 217, by the way."
WHERE = "Earlier I told you where I parked. Which bay was it?"


@pytest.fixture
def engine(each_database, engine):
    return engine


@pytest.fixture
def recalled(engine, model):
    """The lines that ride on a message, by default in a new conversation."""

    async def recalled(message, session=None, **info):
        model.script("Done.")
        await (session or await engine.new_session(**info)).run(message)
        context = model.requests[-1]["messages"][-1]["content"].partition("</context>")[0]
        return [line for line in context.partition(HEADING)[2].splitlines() if line.startswith("On ")]

    return recalled


async def test_what_bears_on_a_message_comes_once_and_leaves_the_prefix_alone(engine, session, model, recalled):
    await add(engine, "old", PARKED)
    assert await recalled(WHERE, session) == [f'On 2023-05-08 the user said: "{PARKED}"']
    assert await recalled("Which bay am I parked in?", session) == []
    first, second = (request["messages"] for request in model.requests)
    assert second[: len(first)] == first


async def test_nothing_comes_with_a_message_that_needs_nothing(engine, recalled):
    await add(engine, "old", PARKED, "Thanks, that sounds great.", "Check my inbox.")
    for message in ("Thanks, that sounds great!", "How deep is the Bay of Biscay?", "Check my inbox", "on:2026x", "?"):
        assert await recalled(message) == []


async def test_an_earlier_question_brings_its_answer(engine, recalled):
    await add(engine, "old", "Which hotel in Lisbon?", "Take the Avenida Palace.")
    assert await recalled("What was that Lisbon hotel?") == ['On 2023-05-08 you said: "Take the Avenida Palace."']


async def test_the_latest_fact_comes_last_however_many_match_better(engine, recalled):
    await add(engine, "old", *(f"The gym locker code is 111{n}. {'Padding. ' * 99}" for n in range(8)))
    await add(engine, "new", "Changed the locker code to 5830.", at=JUNE)
    lines = await recalled("What is my gym locker code?")
    assert len(lines) == LINES and "5830" in lines[-1] and len("".join(lines)) < 1200


async def test_the_archive_is_recalled(setup, recalled):
    (setup.home / "memories").mkdir(exist_ok=True)
    (setup.home / "memories/ARCHIVE.md").write_text("Bike lock is 4412.\n§\nLikes tea.")
    (line,) = await recalled("What opens my bike lock?")
    assert line.endswith('you noted: "Bike lock is 4412."')


async def test_private_words_reach_nobody_else(setup, engine, session, recalled):
    await add(engine, "old", PARKED)
    for info in ({"shared": True}, {"person": "ida"}, {"job": "nightly"}, {"parent": session.id}):
        assert await recalled(WHERE, **info) == []
    assert await recalled(Input(WHERE, untrusted=True)) == []
    await setup.apply(engine, memory={"recall": False})
    assert await recalled(WHERE) == []


async def test_only_the_persons_own_conversations_and_no_outside_text_are_recalled(engine, session, model, recalled):
    await add(engine, "theirs", "I parked in bay 1.", person="ida")
    await add(engine, "group", "I parked in bay 2.", shared=True)
    await add(engine, "run", "I parked in bay 3.", job="nightly")
    model.script("It says that you parked in bay 5.", "Noted.")
    await session.run(Input("You parked in bay 4.", untrusted=True))
    await session.run(PARKED)
    (line,) = await recalled(WHERE)
    assert PARKED in line


async def test_what_was_forgotten_is_not_recalled(engine, recalled):
    await add(engine, "old", PARKED)
    index = SearchIndex(engine.journal.db)
    await index.hide(list(await index.holding("bay 217", "owner")))
    assert await recalled(WHERE) == []
