"""On every platform, each kind of message is put into words or gets a note."""

from types import SimpleNamespace

import msgspec
import pytest

from famulus.channels.bluebubbles import channel as bluebubbles
from famulus.channels.discord import events as discord
from famulus.channels.irc import channel as irc
from famulus.channels.mattermost import channel as mattermost
from famulus.channels.qqbot import channel as qq
from famulus.channels.signal import channel as signal
from famulus.channels.whatsapp_cloud import channel as whatsapp_cloud
from famulus.channels.yuanbao import channel as yuanbao

EDITED, UNREADABLE = "It now reads:]\nat 9", "cannot be read"


class Inbox(list):
    async def receive(self, message):
        self.append(message)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"poll": {"question": {"text": "Tea?"}, "answers": [{"poll_media": {"text": "да"}}]}}, "[Poll: Tea?; да]"),
        ({"embeds": [{"title": "Build", "fields": [{"name": "state", "value": "red"}]}]}, "Build\nstate: red"),
        ({"components": [{"components": [{"content": "inside"}]}]}, "inside"),
        ({"message_snapshots": [{"message": {"sticker_items": [{"name": "wave"}]}}]}, ":\n[Sticker: wave]"),
        ({"content": "ask <@2>", "mentions": [{"id": "2", "username": "m", "global_name": "麻里"}]}, "ask @麻里"),
        ({}, UNREADABLE),
    ],
)
def test_discord(fields, words):
    message = msgspec.convert({"id": "5", "channel_id": "1", "author": {"id": "1"}, **fields}, discord.Message)
    assert words in message.incoming(discord.Room("1", 1), "9", "").text


def test_discord_gives_a_files_real_name():
    assert discord.File("u", "a1b2.pdf", 1, title="五月 报告").name == "五月 报告.pdf"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"editMessage": {"dataMessage": {"timestamp": 2, "message": "at 9"}}}, EDITED),
        ({"dataMessage": {"contacts": [{"name": {"given": "Marit"}, "phone": [{"value": "+47"}]}]}}, "Marit; +47"),
        ({"dataMessage": {"pollCreate": {"question": "Tea?", "options": ["a", "b"]}}}, "[Poll: Tea?; a / b]"),
        ({"dataMessage": {"sticker": {"packId": "p", "stickerId": 1}}}, "[Sticker]"),
    ],
)
def test_signal(fields, words):
    received = msgspec.convert({"envelope": {"sourceNumber": "+1", **fields}}, signal.Received)
    assert words in signal.read(received, "+2").text


@pytest.mark.parametrize(
    ("kind", "body", "words"),
    [
        ("edit", {"message": {"type": "text", "text": {"body": "at 9"}}}, EDITED),
        ("contacts", [{"name": {"formatted_name": "Marit"}, "phones": [{"phone": "+47"}]}], "[Contact: Marit; +47]"),
        ("location", {"latitude": 1, "longitude": 2, "name": "Kafé"}, "[Location: Kafé; 1, 2]"),
        ("unsupported", None, UNREADABLE),
    ],
)
def test_whatsapp_cloud(kind, body, words):
    news = whatsapp_cloud.News(messages=({"id": "m", "timestamp": 1, "from": "1", "type": kind, kind: body},))
    ((_, message),) = news.incoming()
    assert words in message.text


@pytest.mark.slow
def test_whatsapp():
    device = pytest.importorskip("famulus.channels.whatsapp.device")
    for fields, words in [
        ({"protocolMessage": {"editedMessage": {"conversation": "at 9"}}}, EDITED),
        ({"contactsArrayMessage": {"contacts": [{"displayName": "Marit"}]}}, "[Contact: Marit]"),
        ({"pollCreationMessageV3": {"name": "Tea?", "options": [{"optionName": "a"}]}}, "[Poll: Tea?; a]"),
        ({"spoilerMessage": {"message": {"conversation": "inside"}}}, "inside"),
        ({"ptvMessage": {"mimetype": "video/mp4"}}, ""),
        ({"orderMessage": {"orderID": "1"}}, UNREADABLE),
    ]:
        person = {"User": "1", "Server": device.PHONES}
        event = device.events.MessageEv(Info={"MessageSource": {"Chat": person, "Sender": person}}, Message=fields)
        assert words in device.incoming(event, "2", "", str).text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"subtype": "message_changed", "message": {"ts": "1", "user": "U1", "text": "at 9", "edited": {"ts": "2"}}},
            EDITED,
        ),
        ({"attachments": [{"is_share": True, "author_name": "Marit", "text": "hi"}]}, "from Marit:\nhi"),
        ({"attachments": [{"blocks": [{"type": "table", "rows": [[{"text": "a"}, {"text": "b"}]]}]}]}, "a | b"),
        ({"files": [{"name": "plan.doc"}]}, "cannot be read: plan.doc"),
        ({"text": "ask <@U2>"}, "ask @麻里"),
    ],
)
async def test_slack(fields, words):
    slack = pytest.importorskip("famulus.channels.slack.channel")

    async def get(method, **_):
        return {"channel": {"is_im": True}, "user": {"real_name": "麻里"}}

    await slack.Receiver(SimpleNamespace(get=get), inbox := Inbox(), None, "UB")._take(
        "D1", {"ts": "1", "user": "U1", **fields}
    )
    assert words in inbox[0].text


async def test_mattermost():
    async def read(path):
        return {"username": "m", "first_name": "Marit"}

    post = {"id": "p", "channel_id": "c", "user_id": "u", "create_at": 1, "message": "请@famulus看"}
    forward = post | {"metadata": {"embeds": [{"type": "permalink", "data": {"post": post | {"message": "hi"}}}]}}
    frames = [
        {"event": "post_edited", "data": {"post": post}},
        {"event": "post_edited", "data": {"post": post | {"message": "at 9", "edit_at": 2}}},
        {"event": "posted", "data": {"post": forward, "channel_type": "O"}},
    ]

    async def receive_json():
        return frames.pop(0)

    async def passed(_):
        raise EOFError

    receiver = mattermost.Receiver(
        SimpleNamespace(read=read), inbox := Inbox(), SimpleNamespace(passed=passed), "b", "famulus"
    )
    with pytest.raises(EOFError):
        await receiver.listen(SimpleNamespace(receive_json=receive_json))
    edit, shared = inbox
    assert EDITED in edit.text and edit.id != shared.id
    assert shared.mentioned and shared.untrusted and shared.text.endswith("from Marit:\nhi")


@pytest.mark.slow
def test_matrix():
    nio = pytest.importorskip("nio")
    from famulus.channels.matrix import events

    text, new = "org.matrix.msc1767.text", {"msgtype": "m.text", "body": "at 9"}
    poll, replaces = "org.matrix.msc3381.poll.start", {"rel_type": "m.replace", "event_id": "$0"}
    for kind, content, words in [
        ("m.room.message", {"msgtype": "m.text", "body": "*", "m.new_content": new, "m.relates_to": replaces}, EDITED),
        ("m.sticker", {"body": "a cat", "url": "mxc://a/b", "info": {}}, "[Sticker: a cat]"),
        (poll, {poll: {"question": {text: "Tea?"}, "answers": [{text: "a"}]}}, "[Poll: Tea?; a]"),
        ("m.room.message", {"msgtype": "m.location", "body": "Kafé", "geo_uri": "geo:1,2"}, "Kafé; geo:1,2"),
    ]:
        source = {"type": kind, "content": content, "event_id": "$1", "sender": "@a:x", "origin_server_ts": 1}
        assert words in events.read(nio.Event.parse_event(source), nio.MatrixRoom("!r:x", "@bot:x")).text


def test_irc_and_imessage_hear_their_name_without_spaces():
    action = irc.read(irc.parse(":a!b@c PRIVMSG #x :\x01ACTION 问famulus好\x01".encode()), "famulus")
    assert (action.text, action.mentioned) == ("* a 问famulus好", True)
    fields = {"guid": "g", "isFromMe": False, "handle": {"address": "a", "service": "iMessage"}}
    fields["chats"] = [{"guid": "c", "style": 43}]
    assert bluebubbles._read(msgspec.convert(fields | {"text": "问Famulus好"}, bluebubbles._Message)).mentioned
    poll = msgspec.convert(fields | {"balloonBundleId": "com.apple.Polls"}, bluebubbles._Message)
    assert UNREADABLE in bluebubbles._read(poll).text


def test_tencents_unknown_kinds_get_a_note():
    pytest.importorskip("cryptography")
    from famulus.channels.wecom import channel as wecom
    from famulus.channels.wecom_callback import channel as wecom_app
    from famulus.channels.weixin import channel as weixin

    sticker = (yuanbao.Element("TIMFaceElem"),)
    for message in [
        qq.Message(id="1", author=qq.Author("a"), message_type=3).incoming(),
        wecom.Message(msgid="1", sender=wecom.Sender("a"), msgtype="location").incoming(),
        wecom_app.read(b"<xml><MsgType>new</MsgType><FromUserName>a</FromUserName><MsgId>1</MsgId></xml>"),
        weixin.Message("a", item_list=(weixin.Item(),)).incoming(""),
        yuanbao.Message("C2C.CallbackAfterSendMsg", "a", msg_body=sticker).incoming("bot"),
    ]:
        assert UNREADABLE in message.text
