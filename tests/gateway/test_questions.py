from famulus.chat.questions import wording
from famulus.core.entries import Action, Outgoing, Question
from famulus.core.people import Address
from famulus.core.risk import Risk
from tests.fakes.chat import Call
from tests.gateway.chatting import GROUP, ask, shown
from tests.gateway.running import gateway_here
from tests.helpers import eventually, said

SHRED = Call("shred", {"what": "``` *drafts* <x>\u202e"})


async def test_a_button_still_works_after_a_restart(setup, telegram, model):
    model.script(SHRED, "Gone")
    async with gateway_here(setup) as gateway:
        question = await ask(telegram, "go")
        await gateway.drain()
    assert question.text.startswith("Run this?\n\nshred ``` *drafts* <x>\\u202e\n\nWhy I ask: it shreds\n")
    async with gateway_here(setup):
        telegram.press(question, "Allow once")
        await shown(telegram, "Gone")
        await eventually(lambda: not question.buttons)
        assert question.text.endswith("User1: Allow once")
    assert len(telegram.messages()) == 2


async def test_only_someone_entitled_can_answer(gateway, telegram, model):
    model.script(SHRED, "Kept")
    question = await ask(telegram, "@famulus_bot go", chat=GROUP, topic=5, user=2)
    buttons = dict(question.buttons)
    telegram.press(question, "Always", user=9)
    telegram.press(question, "Always", user=3)
    await shown(telegram, "for someone else", GROUP)
    await ask(telegram, "/approve", "for someone else", chat=GROUP, topic=5, user=3)
    await ask(telegram, "/approve", "Nothing is waiting", user=3)
    telegram.press(question, "Deny", user=1)
    await shown(telegram, "Kept", GROUP)
    assert "said no" in said(model.requests[-1], "tool")
    await eventually(lambda: not question.buttons)
    question.buttons = buttons
    telegram.press(question, "Always", user=1)
    await shown(telegram, "no longer open", GROUP)


async def test_a_plain_word_answers_and_other_words_do_not_approve(gateway, telegram, model):
    model.script(SHRED, "Kept")
    await ask(telegram, "go")
    telegram.say("yes, but first tell me why")
    await ask(telegram, "No.", "Kept")
    assert "said no" in said(model.requests[-1], "tool")
    assert "tell me why" in said(model.requests[-1])


async def test_any_words_answer_a_question(gateway, telegram, model):
    model.script(Call("clarify", {"question": "Which **one**?", "choices": ["red", "blue"]}), "Noted")
    question = await ask(telegram, "go")
    assert (question.text, list(question.buttons)) == ("Which one?", ["red", "blue"])
    await ask(telegram, "green, please", "Noted")
    assert "green, please" in said(model.requests[-1], "tool")


async def test_with_two_questions_open_an_answer_must_say_which(gateway, telegram, model):
    model.always("ok")
    model.script(Call("shred", {"what": "one"}), Call("shred", {"what": "two"}))
    await ask(telegram, "go", "shred one")
    second = await ask(telegram, "/bg more", "shred two")
    await ask(telegram, "/approve", "Several things")
    await ask(telegram, "yes", "ok", reply_to_message=telegram.quote(second))
    assert said(model.requests[-1], "tool") == "shredded two"


async def test_what_only_the_owner_may_allow_is_put_to_the_owner(gateway, telegram, model):
    await ask(telegram, "/start")
    model.script(Call("shred", {"what": "outside"}), "Gone")
    await ask(telegram, "go", "outside the sandbox", user=2)
    await ask(telegram, "/approve", "for someone else", user=2)
    telegram.press(await shown(telegram, "For telegram:2"), "Allow once")
    await shown(telegram, "Gone", 2)
    assert said(model.requests[-1], "tool") == "shredded outside"


async def test_a_stray_letter_allows_nothing(gateway, telegram, model):
    model.script(SHRED, "Kept")
    await ask(telegram, "go")
    for stray in ("a", "s", "ok", "1"):
        telegram.say(stray)
    await ask(telegram, "/deny", "Kept")
    assert "said no" in said(model.requests[-1], "tool")


async def test_a_button_runs_its_command_as_whoever_presses_it_and_once(gateway, telegram):
    actions = (Action("Who", "/whoami"), Action("Home", "/sethome"))
    await gateway.engine.journal.outbox.send(Outgoing(Address("telegram", str(GROUP)), "Pick", actions=actions))
    offer = await shown(telegram, "Pick", GROUP)
    assert offer.text == "Pick"
    for label, user in [("Who", 9), ("Who", 2), ("Who", 2), ("Home", 2)]:
        telegram.press(offer, label, user=user)
    await shown(telegram, "Only the owner", GROUP)
    _, who, _ = telegram.messages(GROUP)
    assert "member: telegram:2" in who.text

    elsewhere = await ask(telegram, "/start")
    elsewhere.buttons = offer.buttons
    telegram.press(elsewhere, "Who")
    await shown(telegram, "no longer works")


async def test_without_room_for_buttons_their_commands_are_shown(gateway, telegram):
    actions = tuple(Action(f"Drop {n}", f"/cron remove job_{n}") for n in range(101))
    await gateway.engine.journal.outbox.send(Outgoing(Address("telegram", "1"), "Pick", actions=actions))
    offer = await shown(telegram, "Pick")
    assert not offer.buttons and "Drop 1: /cron remove job_1" in offer.text


def test_without_buttons_only_the_answers_that_count_are_offered():
    def worded(text, *choices):
        question = Question("1", "approval", text, choices, "owner", 0, Risk("write", "it"))
        return wording(question, with_buttons=False, sign="!")

    assert worded("Run?", "once", "session", "always", "no").endswith(
        "Answer !approve, !approve session, !approve always or !deny."
    )
    assert worded("Two jobs.\nGo on?", "once", "no") == "Two jobs.\nGo on?\n\n```\nit\n```\n\nAnswer !approve or !deny."
