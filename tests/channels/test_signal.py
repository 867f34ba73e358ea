import pytest

from famulus.channels.signal import MANIFEST
from famulus.core.channel import ChannelError, Post
from famulus.core.people import Address
from famulus.core.platforms import Span
from famulus.gateway.posts import text_posts
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World
from tests.fakes.signal_cli import ACCOUNT, FakeSignalCli, RpcError

GROUP = "Pmpi+EfP/msxiomLe9Nx2XF9HOE483p6iKiFj65iMwI="


class SignalWorld(World):
    manifest, user, stranger = MANIFEST, "+15550101", "+15550166"
    bad_env = {"SIGNAL_ACCOUNT": "+15550199"}

    def __init__(self, fake):
        self.fake, self.env = fake, {"SIGNAL_HTTP_URL": fake.origin, "SIGNAL_ACCOUNT": ACCOUNT}

    async def say(self, text, *, user, group=False, mention=False, file=None):
        data = self.fake.data("\ufffc " * mention + text)
        if mention:
            data["mentions"] = [{"name": ACCOUNT, "number": ACCOUNT, "uuid": "u", "start": 0, "length": 1}]
        if group:
            data["groupInfo"] = {"groupId": GROUP, "type": "DELIVER"}
        if file:
            self.fake.attachments["a1"] = file[1]
            data["attachments"] = [{"id": "a1", "filename": file[0], "contentType": None, "size": len(file[1])}]
        self.last = user, data
        await self.redeliver()

    def _sent(self, user, group=False):
        return [m for m in self.fake.sent if (m.get("groupId") == GROUP if group else m.get("recipient") == [user])]

    async def seen(self, *, user, group=False):
        return [message["message"] for message in self._sent(user, group)]

    async def files(self, *, user):
        return [file for message in self._sent(user) for file in message["files"]]

    async def redeliver(self):
        self.fake.receive(self.last[0], dataMessage=self.last[1])

    async def fail_next_send(self):
        self.fake.troubles.append(RpcError(-1, "Failed to send message", {"type": "RATE_LIMIT_FAILURE"}))

    async def disconnect(self):
        self.fake.drop_connections()


@pytest.fixture
def world(setup):
    with FakeSignalCli() as fake:
        yield configured(setup, SignalWorld(fake))


@pytest.mark.slow
class TestSignal(ChannelContract):
    pass


async def test_only_words_for_the_bot_are_messages(setup, world):
    fake = world.fake
    fake.receive(world.user, typingMessage={"action": "STARTED"})
    fake.receive(world.user, dataMessage=fake.data(None, reaction={"emoji": "👍"}))
    fake.receive(world.user, dataMessage={"timestamp": "unreadable"})
    fake.receive(ACCOUNT, syncMessage={"sentMessage": fake.data("to a friend", destinationNumber=world.user)})
    fake.receive(ACCOUNT, syncMessage={"sentMessage": fake.data("a note", destinationNumber=ACCOUNT)})
    fake.receive(None, dataMessage=fake.data(None, attachments=[{"id": "v", "contentType": "audio/aac"}]))
    async with listening(setup, MANIFEST) as inbox:
        note, voice = await inbox.take(2)
    assert (note.text, note.chat) == ("a note", ACCOUNT)
    assert voice.media[0].voice and len(voice.user) == 36


async def test_styles_go_as_ranges_and_a_quote_names_our_message(setup, world):
    async with listening(setup, MANIFEST) as inbox:
        spans = (Span("bold", 5, 2), Span("link", 0, 4))
        post = Post(Address("signal", f"group:{GROUP}"), "", "🙂 hi", spans, reply_to=f"5 {world.user}")
        id = await inbox.channel.send(post)
        quote = {"id": int(id.split()[0]), "authorNumber": ACCOUNT, "text": "🙂 hi"}
        world.fake.receive(world.user, dataMessage=world.fake.data("yes", quote=quote))
        assert (await inbox.take(1))[0].reply_to == id
    assert world.fake.sent[0].items() >= {"textStyle": ["3:2:BOLD"], "quoteTimestamp": 5}.items()


async def test_long_text_is_split_by_bytes_and_keeps_its_styles(setup, world):
    async with bare_channel(setup, MANIFEST) as signal:
        for post in text_posts("🙂 **粗体** " + "字" * 1500, Address("signal", world.user), MANIFEST, signal.dialect):
            await signal.send(post)
    assert "".join(sent["message"] for sent in world.fake.sent) == "🙂 粗体 " + "字" * 1500
    assert world.fake.sent[0]["textStyle"] == ["3:2:BOLD"]


@pytest.mark.parametrize(("result", "fault"), [("NETWORK_FAILURE", "unsure"), ("UNREGISTERED_FAILURE", "rejected")])
async def test_a_failure_is_sorted_by_its_result(setup, world, result, fault):
    world.fake.troubles.append(RpcError(-1, "Failed to send message", {"type": result}))
    async with bare_channel(setup, MANIFEST) as signal:
        with pytest.raises(ChannelError) as caught:
            await signal.send(Post(Address("signal", world.user), "Hi", "Hi"))
    assert caught.value.fault == fault
