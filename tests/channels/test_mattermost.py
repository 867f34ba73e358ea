import re

import httpx2
import pytest

from famulus.channels.mattermost import MANIFEST
from famulus.channels.mattermost import channel as receiver
from famulus.core.channel import Button, ChannelError, Post
from famulus.core.errors import StorageError
from famulus.core.people import Address
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World, shows
from tests.channels.servers import free_port
from tests.fakes.chat import Call
from tests.fakes.mattermost import TOKEN, TOWN, FakeMattermost, id_of

ADA = id_of("ada")


async def call_back(url, body):
    async with httpx2.AsyncClient(trust_env=False, verify=False) as client:
        return (await client.post(url, json=body)).status_code


class MattermostWorld(World):
    manifest, user, stranger, bad_env = MANIFEST, ADA, id_of("eve"), {"MATTERMOST_TOKEN": "wrong"}

    def __init__(self, fake):
        self.fake, self.env = fake, {"MATTERMOST_URL": f"{fake.origin}/", "MATTERMOST_TOKEN": TOKEN}
        fake.person("ada")
        port = free_port()
        self.top_settings = {"gateway": {"callback_port": port, "callback_url": f"http://127.0.0.1:{port}"}}

    async def press(self, label, *, user):
        assert await call_back(*self.fake.press(self.fake.posts(self.fake.dm(user))[-1], label, user=user)) == 200

    async def say(self, text, *, user, group=False, mention=False, file=None):
        text = "@famulus " * mention + text.replace("/", "!", 1)
        self.last = self.fake.say(text, user=user, channel=TOWN * group, file=file)

    async def seen(self, *, user, group=False):
        posts = self.fake.posts(TOWN if group else self.fake.dm(user))
        return [re.sub(r"\\(\W|_)", r"\1", post["message"]) for post in posts]

    async def files(self, *, user):
        return [self.fake.files[id][1] for p in self.fake.posts(self.fake.dm(user)) for id in p.get("file_ids", ())]

    async def redeliver(self):
        self.fake.announce(self.last)

    async def fail_next_send(self):
        self.fake.troubles.append(429)

    async def disconnect(self):
        self.fake.drop_connections()


@pytest.fixture
def world():
    with FakeMattermost() as fake:
        yield MattermostWorld(fake)
    assert not fake.violations


@pytest.fixture
def fake(setup, world):
    return configured(setup, world).fake


@pytest.mark.slow
class TestMattermost(ChannelContract):
    async def test_an_approval_names_commands_that_can_be_typed_here(self, gateway, world, model):
        model.script(Call("shred", {"what": "drafts"}))
        await world.say("go", user=ADA)
        assert "Answer !approve," in await shows(world, "Cannot be undone")


async def test_mentions_threads_and_webhooks(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        fake.say("ada joined", user=ADA, channel=TOWN, type="system_join_channel")
        root = fake.say("@Famulus: hello", user=ADA, channel=TOWN)
        fake.say("!stop", user=ADA, channel=TOWN, root_id=root["id"])
        fake.say("ask @famulus-two, or me@famulus", user=ADA, channel=TOWN)
        fake.say("!approve", user=ADA, props={"from_webhook": "true"})
        messages = await inbox.take(4)
    assert [(m.text, m.thread, m.mentioned, m.from_bot) for m in messages] == [
        ("hello", root["id"], True, False),
        ("/stop", root["id"], False, False),
        ("ask @famulus-two, or me@famulus", "", False, False),
        ("/approve", "", False, True),
    ]


async def test_it_catches_up_in_order_on_what_was_not_saved(setup, fake, monkeypatch):
    monkeypatch.setattr(receiver, "_PAGE", 2)
    fake.say("before the first start", user=ADA)["create_at"] -= 1000
    async with listening(setup, MANIFEST) as inbox:
        inbox.failure = StorageError("The disk is full.")
        fake.say("0", user=ADA)
        with pytest.raises(StorageError):
            await inbox.running
    for text in "1234":
        fake.say(text, user=ADA)
    async with listening(setup, MANIFEST) as inbox:
        assert [message.text for message in await inbox.take(5)] == list("01234")


async def test_targets_edits_typing_and_repeats(setup, fake):
    async with bare_channel(setup, MANIFEST) as channel:
        assert [await channel.locate(chat) for chat in ("#Town-Square", "@ada")] == [TOWN, fake.dm(ADA)]
        with pytest.raises(ChannelError, match="0 channels called #nowhere"):
            await channel.locate("#nowhere")
        post = Post(to := Address("mattermost", TOWN), "draft", "draft", key="a" * 32)
        id = await channel.send(post)
        assert await channel.send(post) == id
        await channel.edit(id, Post(to, "final", "final"))
        await channel.typing(to)
    assert [post["message"] for post in fake.posts(TOWN)] == ["final"] and fake.typing == [TOWN]


async def test_a_press_counts_only_with_the_signature_of_its_button(setup, fake):
    root = fake.say("hello", user=ADA, channel=TOWN)["id"]
    to, yes = Address("mattermost", TOWN, root), (Button("Yes", "q1.0"),)
    async with listening(setup, MANIFEST) as inbox:
        id = await inbox.channel.send(Post(to, "Well?", "Well?", buttons=yes))
        url, body = fake.press(fake.posts(TOWN)[0], "Yes", user=ADA)
        changes = [{"context": body["context"] | {field: "x"}} for field in body["context"]] + [{"channel_id": "x"}]
        assert [await call_back(url, body | change) for change in [*changes, {}]] == [403] * 4 + [200]
        await inbox.channel.edit(id, Post(to, "Done", "Done"))
    presses = [(m.user, m.thread, m.reply_to, m.button) for m in inbox.messages.values() if m.button]
    assert presses == [(ADA, root, id, "q1.0")]

    setup.configure(gateway={"callback_url": ""})
    async with listening(setup, MANIFEST) as inbox:
        await inbox.channel.send(Post(to, "Well?", "Well?", buttons=yes))
    assert ["attachments" in post["props"] for post in fake.posts(TOWN)] == [False, False]


async def test_the_address_of_a_team_is_named_as_the_mistake(setup, fake):
    setup.env["MATTERMOST_URL"] += "my-team"
    async with bare_channel(setup, MANIFEST) as channel:
        with pytest.raises(ChannelError, match="without a team"):
            await channel.check()
