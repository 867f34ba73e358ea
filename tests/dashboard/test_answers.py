"""Answering an open question from the message box."""

import pytest

from famulus import Input
from famulus.core.errors import Refused
from famulus.engine.conversation import Conversation
from tests.fakes.chat import Call
from tests.helpers import eventually, said

SHRED = Call("shred", {"what": "drafts"})
WHICH = Call("clarify", {"question": "Which tin?", "choices": ["round", "long"]})


async def asking(session, model, *script):
    model.script(*script)
    input_id = await session.submit(Input("Go", attended=True))
    await eventually(session.open_question)
    return input_id


@pytest.mark.parametrize(
    ("call", "typed", "result"),
    [
        (SHRED, "Yes.", "shredded drafts"),
        (SHRED, "allow once", "shredded drafts"),
        (SHRED, "/approve", "shredded drafts"),
        (SHRED, "/deny", "said no"),
        (WHICH, "2", "long"),
        (WHICH, "the heart", "the heart"),
    ],
)
async def test_what_is_typed_answers_the_open_question(owner, session, model, call, typed, result):
    input_id = await asking(session, model, call, "Over")
    await owner.do("messages", session=session.id, text=typed)
    await session.result(input_id)
    assert result in said(model.requests[-1], "tool")
    assert said(model.requests[-1]).endswith("Go")


async def test_an_answer_that_is_sent_again_does_not_answer_the_next_question(owner, session, model):
    input_id = await asking(session, model, SHRED, Call("shred", {"what": "diary"}), "Over")
    await owner.do("messages", session=session.id, text="yes", key="one")

    async def asks_about_the_diary():
        question = await session.open_question()
        return question and "diary" in question.risk.subject

    await eventually(asks_about_the_diary)
    await owner.do("messages", session=session.id, text="yes", key="one")
    await owner.do("messages", session=session.id, text="no", key="two")
    await session.result(input_id)
    assert "shredded diary" not in said(model.requests[-1], "tool")


async def test_a_script_cannot_approve(origin, session, model):
    await asking(session, model, SHRED)
    with pytest.raises(Refused, match="Only a person"):
        await Conversation(session).send(Input("/approve"))
    await session.cancel()
