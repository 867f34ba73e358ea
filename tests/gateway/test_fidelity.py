"""What people send reaches the model as it was sent, and what no model wrote reaches them as it was written."""

import pytest

from famulus.core.channel import Media
from famulus.core.jobs import Job, Run
from famulus.core.people import Address
from famulus.core.settings.gateway import CronSettings
from famulus.features.jobs.progress import deliveries
from famulus.gateway.attachments import name_as_sent, safe_name
from tests.gateway.chatting import GROUP, ask
from tests.helpers import eventually, said


async def test_the_models_emphasis_sums_and_paths(gateway, telegram, model):
    model.script(r"**天气：**明天有雨 2*3*4 C:\Users\ida\.ssh")
    assert (await ask(telegram, "go")).source == r"<b>天气：</b>明天有雨 2*3*4 C:\Users\ida\.ssh"


async def test_output_that_no_model_wrote_is_no_markdown(gateway, telegram):
    output = "- 5 degrees\n[sign in](https://x.test) **now**\n    # 1"
    job = Job("j1", "my_*job*", no_agent=True)
    run = Run("r1", job, 0, status="ok", output=output)
    for key, message in deliveries(run, [Address("telegram", "1")], CronSettings()).items():
        await gateway.engine.journal.outbox.send(message, key)
    (shown,) = await eventually(telegram.messages)
    assert shown.source == f"my_*job*\n\n{output}"


async def test_a_forward_keeps_its_author_and_its_files_name(gateway, telegram, model):
    model.script("ok")
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Marit Ødegård"}
    telegram.say("see", forward_origin=origin, document=telegram.file(b"x", file_name="किराया (मई) 2026.txt"))
    await eventually(telegram.texts)
    assert "Forwarded message from Marit Ødegård:\nsee" in said(model.requests[0])
    assert "Attached: किराया (मई) 2026.txt " in said(model.requests[0])


async def test_a_title_stays_as_it_was_typed(gateway, telegram):
    assert (await ask(telegram, "/title *a* [b](https://x.test)")).source == "Title: *a* [b](https://x.test)"


async def test_a_request_on_the_side_is_named_as_it_was_typed(gateway, telegram, model):
    model.always("ok")
    assert "*a* [b](https://x.test)" in (await ask(telegram, "/bg *a* [b](https://x.test)", "on the side")).source


async def test_a_reply_brings_the_whole_of_someone_elses_message(gateway, telegram, model):
    model.script("ok")
    terms = telegram.say("Terms. " * 400 + "\nThe fee is €5,000.", chat=GROUP, user=2)["message"]
    await ask(telegram, "@famulus_bot what does it cost?", chat=GROUP, reply_to_message=terms)
    assert "Terms. \n> The fee is €5,000." in said(model.requests[0])


async def test_a_name_keeps_its_joiners(gateway, telegram, model):
    model.script("ok")
    telegram.say("hello", user=2, name="علی\u200cرضا")
    await eventually(lambda: telegram.texts(2))
    assert "علی\u200cرضا" in said(model.requests[0])


async def test_an_edit_is_answered_once_and_runs_no_command(gateway, telegram, model):
    model.script("ok", "ok")
    edit = telegram.say("at 8")["message"] | {"text": "/new", "edit_date": 5}
    await eventually(telegram.texts)
    for _ in range(2):
        telegram.push({"update_id": telegram.new_update_id(), "edited_message": edit})
    await eventually(lambda: len(telegram.texts()) == 2 and not telegram.unconfirmed)
    assert "at 8" in said(model.requests[1]) and said(model.requests[1]).count("It now reads:]\n/new") == 1


async def test_a_call_from_another_chat_gets_a_note(gateway, telegram, model):
    for user in (99, 1):
        sender, chat = {"id": user, "is_bot": False, "first_name": "A"}, {"id": -5, "type": "group"}
        message = {"message_id": 1, "date": 1, "chat": chat, "from": sender, "guest_query_id": f"by{user}"}
        telegram.push({"update_id": telegram.new_update_id(), "guest_message": message})
    query = {"id": "7", "from": sender, "query": "hi", "offset": ""}
    telegram.push({"update_id": telegram.new_update_id(), "inline_query": query})
    await eventually(lambda: telegram.called("answerInlineQuery"))
    assert [answer["guest_query_id"] for answer in telegram.called("answerGuestQuery")] == ["by1"]
    assert not model.requests


@pytest.mark.parametrize(
    ("sent", "shown", "on_disk"),
    [
        ("ใบเสร็จ น้ำ.pdf", "ใบเสร็จ น้ำ.pdf", "ใบเสร็จ_น้ำ.pdf"),
        ("Q&A (v2).txt", "Q&A (v2).txt", "Q_A_v2_.txt"),
        ("../../.a\nb.txt", ".a b.txt", "a_b.txt"),
        ("..", "..", "file"),
    ],
)
def test_file_names(sent, shown, on_disk):
    assert (name_as_sent(Media(name=sent)), safe_name(Media(name=sent))) == (shown, on_disk)
