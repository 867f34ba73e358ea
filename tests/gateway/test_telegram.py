import asyncio
import socket
import threading
from pathlib import Path

import pytest
from msgspec.structs import replace

from famulus.chat.hooks import ChatMessage
from tests.fakes.chat import Call, Reply
from tests.fakes.telegram import FakeTelegram, Refusal, specification, visible
from tests.gateway.chatting import GROUP, ask, shown
from tests.gateway.running import gateway_here, settled
from tests.helpers import eventually, said


@pytest.fixture
def quick_ticks(monkeypatch):
    monkeypatch.setattr("famulus.gateway.previews.TICK_SECONDS", 0.02)


@pytest.mark.parametrize("source", ["a < b", "<b>open", "<b><i>x</b></i>", "<br>", "&nbsp;"])
def test_the_fake_refuses_bad_markup(source):
    with pytest.raises(Refusal, match="parse entities"):
        visible(source)


def test_the_fake_refuses_what_the_specification_does_not_allow(eval_data):
    assert specification()
    with FakeTelegram() as fake, pytest.raises(Refusal, match=r"has no colour.*needs text"):
        fake._call("sendMessage", {"chat_id": 1, "colour": "red"})


async def test_a_streamed_reply_is_one_message_that_is_edited(gateway, telegram, model, quick_ticks):
    hold = threading.Event()
    model.script(
        Reply("**Bold** my_file_name and a < b\n```py\nx = 1 < 2\n" + "y = 3\n" * 9 + "```\nThe end.", hold=hold)
    )
    preview = await ask(telegram, "go", "…")
    assert telegram.called("sendChatAction")
    hold.set()
    await eventually(lambda: telegram.texts()[-1].endswith("The end."))  # a preview may hold all the words
    assert telegram.messages() == [preview]
    assert preview.source.startswith("<b>Bold</b> my_file_name and a &lt; b\n\n<pre>") and "…" not in preview.text


async def test_after_a_restart_the_reply_completes_its_preview(setup, telegram, model, quick_ticks):
    model.script(Reply("The first half of it, and then the second", hold=threading.Event()), "All of it")
    async with gateway_here(setup) as gateway:
        await ask(telegram, "go", "…")
        await eventually(gateway.engine.journal.records("previews", dict).all)
    async with gateway_here(setup):
        await eventually(lambda: "All of it" in telegram.texts())
    assert telegram.texts() == ["All of it"]


async def test_words_before_a_tool_call_stay_and_the_answer_comes_anew(gateway, telegram, model, quick_ticks):
    first, second = threading.Event(), threading.Event()
    model.script(Reply("Let me look at the list. ", [Call("todo")], hold=first), Reply("Done", hold=second))
    preview = await ask(telegram, "go", "…")
    first.set()
    await eventually(lambda: "…" not in preview.text)
    second.set()
    await eventually(lambda: "Done" in telegram.texts())
    assert telegram.texts() == ["Let me look at the list.", "Done"]


async def test_what_telegram_cannot_parse_goes_again_plain(gateway, telegram, model):
    telegram.troubles["sendMessage"].append(Refusal("Bad Request: can't parse entities: who knows"))
    model.script("**a** < [b](https://x.test)")
    assert (await ask(telegram, "go")).source == "a < b (https://x.test)"


@pytest.mark.slow
async def test_flood_control_is_obeyed_and_holds_up_no_other_chat(gateway, model, telegram):
    model.always("ok")
    telegram.troubles["sendMessage"].append(Refusal("Too Many Requests: retry after 1", 429, retry_after=1))
    telegram.say("first")
    await eventually(lambda: telegram.called("sendMessage"))
    await ask(telegram, "second", user=2)
    assert (await shown(telegram, "ok")).text == "ok"
    assert len(telegram.called("sendMessage")) == 3


async def test_general_has_no_thread_and_a_lost_topic_is_not_diverted(gateway, telegram, model):
    model.script("ok", "ok", "ok")
    general = await ask(telegram, "@famulus_bot a", chat=GROUP, message_thread_id=33)
    topic = await ask(telegram, "@famulus_bot b", chat=GROUP, topic=57)
    assert (general.thread, topic.thread, topic.reply_to) == (None, 57, topic.id - 1)
    telegram.troubles["sendMessage"].append(Refusal("Bad Request: message thread not found"))
    telegram.say("@famulus_bot c", chat=GROUP, topic=57)
    await eventually(lambda: len(telegram.called("sendMessage")) == 3)
    await settled(gateway)
    (failed,) = await gateway.engine.journal.outbox.undelivered(0)
    assert "thread not found" in failed.error and len(telegram.shown) == 2


async def test_what_counts_as_a_mention(gateway, telegram, model):
    model.script("ok", "ok")
    answer = await ask(telegram, "hey @Famulus_Bot, one", chat=GROUP)
    opening = telegram.quote(answer) | {"message_id": 57, "forum_topic_created": {"name": "t", "icon_color": 1}}
    telegram.say("talk in a topic that the bot opened", chat=GROUP, topic=57, reply_to_message=opening)
    telegram.say("/new@other_bot", chat=GROUP)
    telegram.say("@famulus_bot_two hi", chat=GROUP)
    await ask(telegram, "two", chat=GROUP, reply_to_message=telegram.quote(answer))
    await settled(gateway)
    assert len(model.requests) == len(telegram.shown) == 2


async def test_an_album_is_one_turn_however_slow_its_last_photo(gateway, telegram, model, monkeypatch):
    model.script("ok", "ok")
    monkeypatch.setattr("famulus.gateway.dispatcher.ALBUM_SECONDS", 0.3)
    photos = [telegram.file(b"photo %d" % number, width=9, height=9) for number in range(4)]
    telegram.downloads[photos[-1]["file_id"]] = slow = threading.Event()
    with telegram._changed:
        for number, photo in enumerate(photos):
            telegram.say("@famulus_bot my trip" * (number == 1), chat=GROUP, photo=[photo], media_group_id="album")
    await eventually(lambda: len(telegram.called("getFile")) == 4)
    await ask(telegram, "meanwhile", user=2)
    slow.set()
    await shown(telegram, "ok", GROUP)
    await settled(gateway)
    assert len(model.requests) == 2
    assert said(model.requests[1]).count("Attached: photo.jpg") == 4 and "my trip" in said(model.requests[1])


async def test_a_voice_note_is_saved_and_offered_for_transcription(gateway, telegram, model):
    model.script("ok")

    async def transcribe(hook):
        hook.input = replace(hook.input, text=Path(hook.voice_notes[0].path).read_text())

    gateway.engine.registry.on(ChatMessage, transcribe)
    await ask(telegram, "", voice=telegram.file(b"spoken words", duration=1, mime_type="audio/ogg"))
    assert "voice.ogg" in said(model.requests[0]) and said(model.requests[0]).endswith("spoken words")


async def test_a_files_name_stays_a_name_and_a_huge_file_is_not_fetched(setup, gateway, telegram, model):
    model.script("ok", "ok")
    await ask(telegram, "a", document=telegram.file(b"x", file_name="../../.env\n$(id)"))
    assert [path.name for path in setup.home.glob("files/chat/*/*")] == ["env_id_"]
    await ask(telegram, "b", document=telegram.file(b"x", file_name="film.mkv", file_size=2**30))
    assert "over the limit of 20 MB" in said(model.requests[1]) and len(telegram.called("getFile")) == 1


async def test_locations_links_and_forwards_reach_the_model(gateway, telegram, model):
    model.script("ok", "ok")
    await ask(telegram, "", location={"latitude": 48.5, "longitude": 2.25})
    link = {"type": "text_link", "offset": 3, "length": 4, "url": "https://x.test/"}
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "X"}
    await ask(telegram, "🙂 this one", entities=[link], forward_origin=origin)
    text = said(model.requests[1])
    assert "48.5, 2.25" in text and "this (https://x.test/) one" in text and "text from outside" in text


async def test_pictures_and_voice_go_back_in_their_own_form(setup, gateway, telegram, model):
    model.always("ok")
    for name in ("chart.png", "note.ogg", "tall.png"):
        (setup.workspace / name).write_bytes(b"data")
    model.script(
        Call("send_file", {"path": "chart.png", "caption": "**Sales**"}), Call("send_file", {"path": "note.ogg"})
    )
    await ask(telegram, "go", "ok")
    telegram.troubles["sendPhoto"].append(Refusal("Bad Request: PHOTO_INVALID_DIMENSIONS"))
    model.script(Call("send_file", {"path": "tall.png"}))
    await ask(telegram, "go", "ok")
    sent = [(m.kind, m.file.name, m.source) for m in telegram.messages() if m.file]
    assert sent == [("photo", "chart.png", "<b>Sales</b>"), ("voice", "note.ogg", ""), ("document", "tall.png", "")]


async def test_only_what_the_host_may_read_can_be_sent(setup, gateway, telegram, model):
    model.always("ok")
    if not (await gateway.engine.host()).protection.confined:
        pytest.skip("needs a sandbox")
    (setup.home / ".env").write_text("SOME_KEY=value\n")
    (setup.workspace / "link.txt").symlink_to(setup.home / ".env")
    model.script(Call("send_file", {"path": str(setup.home / ".env")}), Call("send_file", {"path": "link.txt"}))
    await ask(telegram, "go", "ok")
    assert not any(shown.file for shown in telegram.shown)


async def test_a_webhook_is_verified_and_acknowledged_after_saving(setup, telegram, model):
    model.script("ok")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    setup.env["TELEGRAM_WEBHOOK_URL"] = f"http://127.0.0.1:{port}/telegram"
    setup.configure(gateway={"callback_port": port})
    async with gateway_here(setup) as gateway:
        update = telegram.say("by webhook")
        calls = [(update, "wrong"), (b"not json",), (update,), (update,)]
        assert [await asyncio.to_thread(telegram.call_webhook, *call) for call in calls] == [403, 400, 200, 200]
        await settled(gateway)
    assert (telegram.texts(), telegram.called("getUpdates")) == (["ok"], [])
    socket.create_server(("127.0.0.1", port)).close()


async def test_a_file_that_telegram_refuses_is_owned_up_to(setup, gateway, telegram, model):
    model.always("ok")
    (setup.workspace / "a.bin").write_bytes(b"data")
    telegram.troubles["sendDocument"].append(Refusal("Request Entity Too Large", 413))
    model.script(Call("send_file", {"path": "a.bin"}))
    assert "Too Large" in (await ask(telegram, "go", "could not send a file")).text


async def test_a_download_that_a_stop_cuts_off_is_made_again(setup, telegram, model):
    model.script("ok")
    document = telegram.file(b"data", file_name="a.txt")
    telegram.downloads[document["file_id"]] = slow = threading.Event()
    async with gateway_here(setup):
        telegram.say("read this", document=document)
        await eventually(lambda: telegram.called("getFile"))
    slow.set()
    async with gateway_here(setup):
        await shown(telegram, "ok")
    assert "Attached: a.txt" in said(model.requests[0])
