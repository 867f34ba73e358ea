import base64
import hashlib
import json
import os
from importlib.util import find_spec

import httpx2
import pytest

from famulus.channels.feishu import MANIFEST
from famulus.channels.feishu.channel import DIALECT
from famulus.core.channel import ChannelError
from famulus.core.errors import StorageError
from famulus.core.people import Address
from famulus.gateway.posts import text_posts
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract
from tests.channels.fake_world import AdapterBasics, FakeWorld, run_sdk
from tests.fakes.bots import APP, SECRET, sealed
from tests.fakes.feishu import GROUP, FakeFeishu
from tests.helpers import eventually
from tests.hosts.helpers import free_port


class FeishuWorld(FakeWorld):
    manifest, Fake, passing_fault = MANIFEST, FakeFeishu, 230020
    env, bad_env = {"FEISHU_APP_ID": APP, "FEISHU_APP_SECRET": SECRET}, {"FEISHU_APP_SECRET": "wrong"}
    user, stranger = "ou_ann", "ou_mallory"


@pytest.fixture
def world():
    yield from FeishuWorld.served()


@pytest.fixture
def fake(setup, world):
    return configured(setup, world).fake


@pytest.mark.slow
class TestFeishu(ChannelContract):
    pass


class TestBasics(AdapterBasics):
    pass


async def test_rich_text_threads_and_replies(setup, world, fake):
    line = [{"tag": "at", "user_id": "@_user_1"}, {"tag": "a", "text": "see", "href": "https://example.com"}]
    rich = json.dumps({"title": "", "content": [line, [{"tag": "img", "image_key": "picture"}]]})
    async with listening(setup, MANIFEST) as inbox:
        file = fake.say("", user="ou_bob", group=True, file=("a.txt", b"a"))
        fake.say("read it", user="ou_ann", group=True, mention=True, parent_id=file, root_id=file)
        fake.push(fake.event("im.message.receive_v1", {"message": None}))
        in_thread = {"thread_id": "omt_1", "root_id": file, "parent_id": file}
        fake.say("", user="ou_ann", group=True, mention=True, message_type="post", content=rich, **in_thread)
        _, reply, post = await inbox.take(3)
        await inbox.channel.send(world.post("here", GROUP, post.thread))
    assert (reply.text, reply.mentioned, reply.thread, reply.media[0].name) == ("read it", True, "", "a.txt")
    assert (post.text, post.thread, post.reply_to, len(post.media)) == ("see (https://example.com)", file, "", 1)
    assert fake.chats[GROUP][0].raw["parent"] == file and fake.chats[GROUP][0].raw["reply_in_thread"]


async def test_an_edit_is_read_again(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        id = fake.say("at 5", user="ou_ann")
        await inbox.take(1)
        fake.history[-1] |= {"update_time": "9", "body": {"content": json.dumps({"text": "<p>at 6</p><p>sharp</p>"})}}
        fake.push(fake.event("im.message.updated_v1", {"message": {"message_id": id}}))
        await eventually(lambda: len(inbox.messages) == 2)
    edit = [*inbox.messages.values()][-1]
    assert (edit.text, edit.direct) == ("[Edited an earlier message. It now reads:]\nat 6\nsharp", True)


async def test_what_feishu_never_pushed_is_read_from_history(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        fake.say("before", user="ou_ann")
        await eventually(lambda: not fake.unacknowledged)
    for text in "abc":
        fake.written(text, "ou_ann")
    async with listening(setup, MANIFEST) as inbox:
        assert [(m.text, m.direct) for m in await inbox.take(3)] == [(text, True) for text in "abc"]


async def test_an_event_that_was_not_saved_is_not_acknowledged(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        inbox.failure = StorageError("full")
        fake.say("keep me", user="ou_ann")
        with pytest.raises(StorageError):
            await inbox.running
    async with listening(setup, MANIFEST) as inbox:
        assert (await inbox.take(1))[0].text == "keep me"


def test_no_mention_tag_survives_even_in_code():
    tag = "<at id=all></at>"
    (post,) = text_posts(f"{tag} `{tag}`\n```\n{tag}\n```", Address("feishu", GROUP), MANIFEST, DIALECT)
    assert "<at" not in post.text + post.plain


def webhook_request(envelope, key="key"):
    iv = os.urandom(16)
    encrypted = iv + sealed(json.dumps(envelope).encode(), hashlib.sha256(key.encode()).digest(), iv)
    body = json.dumps({"encrypt": base64.b64encode(encrypted).decode()})
    signature = hashlib.sha256(f"12{key}{body}".encode()).hexdigest()
    return body, {"X-Lark-Request-Timestamp": "1", "X-Lark-Request-Nonce": "2", "X-Lark-Signature": signature}


async def test_the_webhook_takes_only_what_is_encrypted_and_signed(setup, fake):
    setup.env |= {"FEISHU_CONNECTION_MODE": "webhook"}
    with pytest.raises(ChannelError, match="FEISHU_ENCRYPT_KEY"):
        async with bare_channel(setup, MANIFEST):
            pass
    setup.env |= {"FEISHU_ENCRYPT_KEY": "key"}
    setup.configure(gateway={"callback_port": (port := free_port())})
    event = fake.event("im.message.receive_v1", fake.written("hello", "ou_ann"))
    body, headers = webhook_request(event)
    async with listening(setup, MANIFEST) as inbox, httpx2.AsyncClient(trust_env=False, verify=False) as client:

        async def post(body, headers):
            return await client.post(f"http://127.0.0.1:{port}/feishu", content=body, headers=headers)

        assert (await post(webhook_request({"challenge": "c"})[0], {})).json() == {"challenge": "c"}
        for forged in ((body, {}), (json.dumps(event), headers), webhook_request(event, "other"), (b"\xff", {})):
            assert (await post(*forged)).status_code == 403
        assert not inbox.messages
        assert (await post(body, headers)).status_code == 200
        assert (await inbox.take(1))[0].text == "hello"


MAKERS_BOT = """
import json, os, re, sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

dispatcher = Path(find_spec("lark_oapi").origin).parent / "event" / "dispatcher_handler.py"
other_events = list(set(re.findall(r"P2(?!Im)[A-Za-z0-9]+", dispatcher.read_text())))

class OtherProducts:
    # The SDK imports 10,000 modules for Feishu's other products. Empty ones take their place.

    def find_spec(self, name, path, target=None):
        if name.startswith("lark_oapi.api.") and name.split(".")[2] != "im":
            return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        module.__all__, module.__getattr__ = other_events, lambda name: Mock

sys.meta_path.insert(0, OtherProducts())
import lark_oapi as lark
from lark_oapi.api.im.v1 import CreateMessageRequest, CreateMessageRequestBody

app, secret, origin, webhook = sys.argv[1:]
client = lark.Client.builder().app_id(app).app_secret(secret).domain(origin).build()

def echo(data):
    said = data.event.message
    text = {"tag": "markdown", "content": json.loads(said.content)["text"] + " " + data.event.sender.sender_id.open_id}
    card = json.dumps({"schema": "2.0", "body": {"elements": [text]}})
    body = CreateMessageRequestBody.builder().receive_id(said.chat_id).msg_type("interactive").content(card).build()
    request = CreateMessageRequest.builder().receive_id_type("chat_id").request_body(body).build()
    assert client.im.v1.message.create(request).success()

events = lark.EventDispatcherHandler.builder("key", "").register_p2_im_message_receive_v1(echo).build()
request = lark.RawRequest()
body, request.headers = json.loads(webhook)
request.body = body.encode()
assert events.do(request).status_code == 200

class Once(lark.ws.Client):
    async def _handle_data_frame(self, frame):
        await super()._handle_data_frame(frame)
        if frame.headers[-1].key == "biz_rt":
            os._exit(0)

Once(app, secret, event_handler=events, domain=origin).start()
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("lark_oapi"), reason="needs lark-oapi: see .ci/setup.d/feishu.sh")
async def test_the_makers_sdk_works_with_the_fake(world, fake):
    webhook = webhook_request(fake.event("im.message.receive_v1", fake.written("by webhook", "ou_ann")))
    fake.say("by socket", user="ou_ann")
    run_sdk(MAKERS_BOT, APP, SECRET, fake.origin, json.dumps(webhook))
    assert await world.seen(user="ou_ann") == ["by webhook ou_ann", "by socket ou_ann"]
    await eventually(lambda: not fake.unacknowledged)
