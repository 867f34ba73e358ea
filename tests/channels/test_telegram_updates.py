"""Every kind of message in the Bot API, and every way of addressing the bot."""

import pytest

from famulus.channels.telegram.updates import Bot, read
from tests.fakes import specs
from tests.fakes.telegram import departures

BOT = Bot(42, "famulus_bot")
ME = {"id": 42, "is_bot": True, "first_name": "Famulus"}
ADA = {"id": 1, "is_bot": False, "first_name": "Ada"}
MARIT = {"id": 2, "is_bot": False, "first_name": "Marit", "last_name": "Ø"}
NEWS = {"id": -100, "type": "channel", "title": "Новости"}
FILE = {"file_id": "f", "file_unique_id": "f", "width": 1, "height": 1}
HERE = {"latitude": 1.5, "longitude": 2.5}
BASE = {"message_id": 7, "date": 1, "chat": {"id": -1, "type": "supergroup"}, "from": ADA}


def heard(kind="message", **fields):
    if spec := specs.specification("telegram-bot-api"):
        assert not departures(BASE | fields, spec["types"]["Message"]["fields"], "Message")
    return read({kind: BASE | fields}, BOT)


def sample(kind, types):
    """The least value of a type that the specification allows."""
    if kind.startswith("Array of "):
        return [sample(kind.removeprefix("Array of "), types)]
    if kind not in types or kind == "RichText":
        return {"Integer": 1, "Float": 1.5, "Boolean": True}.get(kind, "word")
    if "subtypes" in types[kind]:
        return sample(types[kind]["subtypes"][0], types)
    return {f["name"]: sample(f["types"][0], types) for f in types[kind].get("fields", ()) if f["required"]}


def test_only_housekeeping_is_dropped():
    types = specs.required("telegram-bot-api")["types"]
    for field in types["Message"]["fields"]:
        message = read({"message": BASE | {field["name"]: sample(field["types"][0], types)}}, BOT)
        if message:
            assert message.text or message.media, field["name"]
        else:
            is_old_notice = field["name"].startswith(("new_chat", "migrate", "left_chat", "pinned", "connected"))
            assert is_old_notice or "service message" in field["description"].lower(), field["name"]


def test_every_block_of_a_rich_message_keeps_its_words_and_files():
    types = specs.required("telegram-bot-api")["types"]
    for kind in types["RichBlock"]["subtypes"]:
        fields = {field["name"]: field for field in types[kind]["fields"]}
        name = fields["type"]["description"].replace("“", '"').replace("”", '"').split('"')[1]
        block = sample(kind, types) | {"type": name}
        if "caption" in fields:
            block["caption"] = sample(fields["caption"]["types"][0], types)
        message = read({"message": BASE | {"rich_message": {"blocks": [block]}}}, BOT)
        assert "word" in message.text or name in ("divider", "anchor"), name
        assert bool(message.media) == (name in ("animation", "audio", "photo", "video", "voice_note")), name


def test_a_rich_message():
    def cell(text, **span):
        return {"text": text, "align": "left", "valign": "top", **span}

    words = ["@famulus_bot 10", {"type": "superscript", "text": "3"}, {"type": "url", "text": " a", "url": "https://b"}]
    item = {"label": "1.", "has_checkbox": True, "is_checked": True, "blocks": [{"type": "paragraph", "text": "milk"}]}
    cells = [[cell("Oslo", rowspan=2), cell("Mon"), cell("5")], [cell("Tue"), cell("6")]]
    blocks = [
        {"type": "paragraph", "text": words},
        {"type": "list", "items": [item]},
        {"type": "table", "cells": cells},
    ]
    message = read({"message": BASE | {"rich_message": {"blocks": blocks}}}, BOT)
    assert message.mentioned and message.text == "10^(3) a (https://b)\n1. [x] milk\nOslo | Mon | 5\nOslo | Tue | 6"


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"dice": {"emoji": "🎲", "value": 4}}, "[Dice: 🎲; it shows 4]"),
        (
            {"venue": {"location": HERE, "title": "東京駅", "address": "1-9"}, "location": HERE},
            "東京駅; 1-9]\n[Location: 1.5",
        ),
        ({"contact": {"phone_number": "+47", "first_name": "Marit", "vcard": "EMAIL:m@x"}}, "Marit; +47; EMAIL:m@x"),
        ({"checklist": {"title": "Shop", "tasks": [{"id": 1, "text": "tea", "completion_date": 5}]}}, "Shop]\n[x] tea"),
        ({"story": {"chat": NEWS, "id": 1}}, "bots cannot see: Новости"),
        ({"chat_shared": {"request_id": 1, "chat_id": 2}}, "of the type chat_shared, which cannot be read"),
        ({"text": "x", "forward_origin": {"type": "user", "date": 1, "sender_user": MARIT}}, "from Marit Ø:\nx"),
        ({"text": "/a@b", "forward_origin": {"type": "channel", "date": 1, "chat": NEWS, "message_id": 1}}, "Новости:"),
    ],
)
def test_what_is_not_text_is_put_into_words(fields, text):
    assert text in heard(**fields).text


def test_a_kind_in_an_unknown_shape_gets_a_note():
    assert "of the type poll, which cannot be read" in read({"message": BASE | {"poll": {"title": "x"}}}, BOT).text


def entity(kind, length, **more):
    return {"entities": [{"type": kind, "offset": 0, "length": length, **more}]}


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"text": "@Famulus_Bot, hi"}, "hi"),
        ({"text": "请@famulus_bot帮我"}, "请@famulus_bot帮我"),
        ({"text": "@famulus_bot，你好"}, "你好"),
        ({"text": "/new@famulus_bot x"}, "/new x"),
        ({"text": "try /help@famulus_bot"}, "try /help@famulus_bot"),
        ({"text": "🙂Fam: hi", **entity("text_mention", 5, user=ME)}, "hi"),
        (
            {"text": "Fam hi", **entity("text_link", 3, url="https://t.me/famulus_bot")},
            "Fam (https://t.me/famulus_bot) hi",
        ),
        ({"caption": "@famulus_bot look", "photo": [FILE]}, "look"),
        ({"text": "why?", "reply_to_message": BASE | {"from": ME, "text": "a"}}, "why?"),
    ],
)
def test_ways_of_addressing_the_bot(fields, text):
    message = heard(**fields)
    assert (message.mentioned, message.text) == (True, text)


def test_what_is_not_for_the_bot():
    assert not heard(text="@famulus_bot2 or me@famulus_bot.test").mentioned
    assert not heard(text="/new@other_bot") and not heard(new_chat_title="x")
    assert not heard("edited_message", location=HERE, edit_date=2)


def test_a_reply_says_who_wrote_what():
    reply = heard(text="?", reply_to_message=BASE | {"from": MARIT, "location": HERE})
    assert reply.quoted == "Marit Ø: [Location: 1.5, 2.5]"
    elsewhere = {"origin": {"type": "user", "date": 1, "sender_user": MARIT}, "message_id": 3, "photo": [FILE]}
    reply = heard(text="?", external_reply=elsewhere, quote={"text": "at 8", "position": 0})
    assert (reply.quoted, reply.reply_to, reply.untrusted, len(reply.media)) == ("Marit Ø: at 8", "", True, 1)


def test_whoever_writes_as_a_chat_is_that_chat():
    post = read({"channel_post": {"message_id": 1, "date": 1, "chat": NEWS, "sender_chat": NEWS, "text": "x"}}, BOT)
    assert (post.user, post.user_name, post.from_bot) == ("-100", "Новости", True)
