import pytest

from famulus.core.channel import Incoming
from famulus.core.platforms import Limits
from famulus.gateway.pastes import Pastes, joined
from tests.gateway.chatting import GROUP, ask, shown
from tests.helpers import eventually, said


@pytest.mark.parametrize(
    ("first", "chat", "seam"),
    [("x" * 4093 + "sou", 1, "sourdough"), ("@famulus_bot " + "x" * 3800 + " sou", GROUP, "sou\nrdough")],
    ids=["at the limit", "at a line break, in a group"],
)
async def test_a_paste_that_the_app_cut_in_two_gets_one_reply(gateway, telegram, model, monkeypatch, first, chat, seam):
    monkeypatch.setattr("famulus.gateway.pastes.PASTE_SECONDS", 600)
    model.script("Read it")
    telegram.say(first, chat=chat)
    await eventually(lambda: not telegram.unconfirmed)
    telegram.say("rdough", chat=chat)
    await shown(telegram, "Read it", chat)
    assert len(model.requests) == 1 and said(model.requests[0]).endswith(seam)


async def test_a_long_message_with_no_rest_is_answered_only_if_it_is_for_the_bot(gateway, telegram, model, monkeypatch):
    monkeypatch.setattr("famulus.gateway.pastes.PASTE_SECONDS", 0.05)
    model.script("Read it")
    telegram.say("y" * 4096, chat=GROUP, user=2)
    await ask(telegram, "@famulus_bot " + "x" * 4000, "Read it", chat=GROUP)
    assert len(model.requests) == 1 and "yyy" not in said(model.requests[0])


def test_only_the_same_senders_next_words_continue_a_paste():
    pastes = Pastes(Limits(text=30, unit="bytes"))
    sent = [
        ("ida", "short", ""),
        ("ida", "字" * 10, "paste:1"),
        ("max", "meanwhile", ""),
        ("ida", "字" * 9, "paste:1"),
        ("ida", "the end", "paste:1"),
        ("ida", "more", ""),
        ("ida", "字" * 10, "paste:6"),
        ("ida", "/stop", ""),
    ]
    albums = [pastes.marked(Incoming(str(n), "chat", user, text)).album for n, (user, text, _) in enumerate(sent)]
    assert albums == [album for _, _, album in sent]


def test_a_message_over_the_limit_was_not_cut_by_it():
    parts = [Incoming("1", "chat", "ida", "a long text"), Incoming("2", "chat", "ida", "sum it up")]
    assert joined(parts, Limits(text=10)) == "a long text\nsum it up"
