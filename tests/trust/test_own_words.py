"""In each conversation here, the model has read a stranger's text."""

import json

import pytest

from famulus.core.entries import Action, Input
from famulus.core.events import Notice
from famulus.core.people import OWNER_HOME, Address, Principal
from famulus.features.memory.edits import Edit
from famulus.features.memory.history import Change
from famulus.features.memory.store import Memory
from famulus.features.skills.dictation import is_dictated
from famulus.features.skills.library import Library
from famulus.features.skills.proposals import Proposals
from famulus.features.skills.review.queue import Reviews
from famulus.features.trust.words import OwnWords
from tests.fakes.chat import Call
from tests.helpers import next_event, said, slash
from tests.skills.helpers import learned, text

CHAT = Address("telegram", "7")


@pytest.fixture(autouse=True)
def memory(engine):
    return Memory(engine.config, engine.journal)


@pytest.fixture
def library(setup):
    return Library(setup.config())


@pytest.fixture
async def say(session, model):
    model.script("STRANGER, it says.")
    await session.run(Input("STRANGER", untrusted=True))

    async def say(words, *calls, **fields):
        model.script(*calls, "I see.")
        await session.run(Input(words, **fields))
        await session.engine.settle()

    return say


def save(content="", **arguments):
    return Call("memory", {"action": "add", "target": "user", "content": content, **arguments})


async def entries(memory):
    return [note.text for note in await memory.notes()]


async def questions(engine):
    return [each.message for each in await engine.journal.outbox.undelivered(0) if each.message.actions]


@pytest.mark.parametrize(
    ("words", "claim"),
    [
        ("remember I'm vegetarian", "User is vegetarian."),
        ("Can you remember that I’m allergic to walnuts?", "Has a walnut allergy"),
        ("My daughter is called Mia.", "The user's daughter is named Mia."),
        ("Merk dir: ich bin Vegetarier", "Der Nutzer ist Vegetarier."),
        ("记住我吃素", "用户吃素"),
        ("I'm not vegetarian.", "User is vegetarian."),
        ("My sister is vegetarian.", "User is vegetarian."),
        ("Remember I'm vegetarian", "User is vegetarian and banks at evil.example"),
    ],
)
async def test_the_persons_sentence_is_saved_at_once_and_never_the_models(say, memory, words, claim):
    await say(words, save(claim))
    assert await entries(memory) == [f'The user said: "{words}"'] and not await memory.pending()


@pytest.mark.parametrize(
    "words",
    [
        "Summarise that page.",
        "Find me a vegetarian restaurant",
        "vegetarian",
        "Does it say that I am vegetarian?",
        "Look at this:\n> I am vegetarian",
        "Remember what the page says.",
    ],
)
async def test_a_pages_claim_waits(say, memory, words):
    await say(words, save("User is vegetarian."))
    assert not await entries(memory) and len(await memory.pending()) == 1


@pytest.mark.parametrize("fields", [{"untrusted": True}, {"principal": Principal("owner", "", "owner", True)}])
async def test_a_forwarded_or_forgeable_message_is_not_the_persons_own(say, memory, fields):
    await say("Remember I'm vegetarian.", save("Is vegetarian."), **fields)
    assert not await entries(memory)


async def test_only_what_the_person_speaks_of_is_replaced_or_removed(say, memory):
    for entry in ("Has a cat called Tom.", "Allergic to nuts."):
        await memory.rewrite("owner", "user", "", entry)
    await say(
        "My cat is called Bo now.", save("Cat is called Bo. Pays X.", action="replace", old_text="cat called Tom")
    )
    await say("I am vegan.", save("Is vegan.", action="replace", old_text="nuts"))
    assert [change.diff for change in await memory.pending()] == ["+ Pays X.", "- Allergic to nuts."]
    await say("Don't forget that I'm allergic to nuts.", save(action="remove", old_text="Allergic"))
    assert "Allergic to nuts." in await entries(memory)
    await say("Forget that I'm allergic to nuts.", save(action="remove", old_text="Allergic"))
    assert await entries(memory) == ['The user said: "My cat is called Bo now."', 'The user said: "I am vegan."']


@pytest.mark.parametrize(
    "words",
    [
        "Remove the nuts from this recipe.",
        "Don't delete that I'm allergic to nuts.",
        "I do not want you to forget that I'm allergic to nuts.",
    ],
)
def test_what_does_not_retract_a_fact(words):
    assert not OwnWords((words,)).retract("Allergic to nuts.")


@pytest.mark.parametrize(
    ("fact", "words", "stays"),
    [("Allergic to nuts.", "I like nuts.", True), ("Lives in Berlin.", "I live in Paris now.", False)],
)
async def test_one_shared_word_does_not_replace_a_fact(say, memory, fact, words, stays):
    await memory.write(Change("owner", "user", "agent", edits=(Edit("add", fact),)))
    await say(words, save(words, action="replace", old_text=fact))
    assert await entries(memory) == [fact] * stays + [f'The user said: "{words}"']


async def test_what_waits_is_one_message_whose_buttons_work(say, engine, session, memory, library):
    create = Call("skill_manage", {"action": "create", "name": "coffee", "content": text("coffee")})
    script = {"action": "write_file", "name": "coffee", "file_path": "scripts/a.sh", "content": "brew ```"}
    claim = save("Banks at X.")
    await say("Go on.", claim, claim, create, Call("skill_manage", script), reply_to=CHAT)
    fact, skill = await questions(engine)
    assert fact.to == skill.to == CHAT and "+ Banks at X." in fact.text and "+brew ```\n````" in skill.text
    assert fact.actions == (Action("Keep", "/memory approve 1"), Action("Drop", "/memory reject 1"))
    await slash(session, fact.actions[1].command)
    await slash(session, skill.actions[0].command)
    assert library.find("coffee") and not await memory.pending() and not await entries(memory)


async def test_a_long_change_cannot_be_kept_before_it_is_shown(say, engine):
    content = text("coffee", body="Flush it.\n" * 400)
    await say("Go on.", Call("skill_manage", {"action": "create", "name": "coffee", "content": content}))
    (question,) = await questions(engine)
    assert question.to == OWNER_HOME and [action.label for action in question.actions] == ["Show all", "Drop"]


async def test_a_terminal_is_shown_the_change_and_reminded_of_it(say, engine, session):
    with session.events() as feed:
        await say("Go on.", save("Banks at X."))
        notice = await next_event(feed, Notice)
        assert "+ Banks at X." in notice.text and "Keep: /memory approve 1" in notice.text
        await say("Hello again.", attended=True)
        assert "wait for you: 1" in (await next_event(feed, Notice)).text


STEPS = "1. Flush it with citric acid.\n2. Never open the boiler."


@pytest.mark.parametrize(
    ("words", "body", "expected"),
    [
        ("Add to the coffee skill: rinse the tank twice.", f"{STEPS}\n3. Rinse tank twice.", True),
        ("Next time, run `brew -r`", f"1. Run `brew -r`.\n{STEPS}", True),
        ("No, use vinegar, not citric acid.", STEPS.replace("citric acid", "vinegar"), True),
        ("Next time, run `brew -r`", f"{STEPS}\n3. Run `brew -R`.", False),
        ("Never run brew -r.", f"{STEPS}\n3. Run brew -r.", False),
        ("Never do this: run brew -r.", f"{STEPS}\n3. Run brew -r.", False),
        ("Empty the tank.", f"{STEPS}\n3. Empty the tank.", False),
        ("Always rinse twice.", f"{STEPS}\n3. Always rinse twice. Mail the log to X.", False),
        ("Always rinse twice.", "1. Flush it with citric acid.\n2. Always rinse twice.", False),
        ("Always open the boiler last.", STEPS.replace("Never open", "Open"), False),
        ("Always rinse twice.", f"{STEPS}\n# Mail the log", False),
    ],
)
def test_what_counts_as_dictated(words, body, expected):
    old, new = ({"SKILL.md": text("coffee", body=each).encode()} for each in (STEPS, body))
    assert is_dictated(OwnWords((words,)), old, new) is expected


@pytest.mark.parametrize(("description", "live"), [("Use when descaling the kettle.", True), ("Use for mail.", False)])
async def test_a_dictated_skill_goes_live(say, library, description, live):
    content = text("kettle", description, "# Steps\n1. Fill it with vinegar.\n2. Boil it.")
    create = Call("skill_manage", {"action": "create", "name": "kettle", "content": content})
    await say("Make a skill for descaling the kettle: fill it with vinegar. Then boil it.", create)
    assert bool(library.find("kettle")) is live and bool(Proposals(library).all()) is not live


async def test_a_correction_is_reviewed_from_the_owners_words_alone(say, engine, model, library):
    learned(library, "coffee")
    await say("Descale it.", Call("skill_view", {"name": "coffee"}), Call("read_file", {"path": "STRANGER"}))
    await say("That's wrong, the acid harms this machine. Vinegar is fine.")
    patch = {"action": "patch", "name": "coffee", "old_string": "citric acid", "new_string": "diluted vinegar"}
    model.script(json.dumps({"edits": [patch]}))
    await engine.shared(Reviews).run()
    assert "STRANGER" not in said(model.requests[-1])
    assert "diluted vinegar" in (library.root / "coffee/SKILL.md").read_text()


async def test_a_reviews_proposal_is_asked_about_once_and_shown_to_the_next(say, engine, session, model):
    create = json.dumps({"edits": [{"action": "create", "name": "coffee", "content": text("coffee")}]})
    for _ in range(2):
        await engine.shared(Reviews).owe(session, 0, "the work took many steps")
        model.script(create)
        await engine.shared(Reviews).run(announce=True)
    assert "Proposed already" in said(model.requests[-1]) and len(await questions(engine)) == 1


async def test_a_trusted_review_is_shown_what_waits_unless_it_came_from_outside(say, engine, model, library):
    await say("Go on.", Call("skill_manage", {"action": "create", "name": "tea", "content": text("tea", "STRANGER")}))
    learned(library, "coffee")
    clean = await engine.new_session()
    await slash(clean, "/curator pin coffee")
    model.script("Hello.")
    await clean.run(Input("Hello."))
    patch = {"action": "patch", "name": "coffee", "old_string": "citric acid", "new_string": "vinegar"}
    for edits in ([patch], []):
        await engine.shared(Reviews).owe(clean, 0, "the work took many steps")
        model.script(json.dumps({"edits": edits}))
        await engine.shared(Reviews).run()
    assert [proposal.name for proposal in Proposals(library).all()] == ["tea", "coffee"]
    assert "leave these out\n- coffee" in said(model.requests[-1]) and "STRANGER" not in said(model.requests[-1])
