import pytest

from famulus.channels.bluebubbles import MANIFEST, channel
from famulus.core.channel import ChannelError, Post
from famulus.core.people import Address
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World
from tests.fakes.bluebubbles import PASSWORD, FakeBlueBubbles


def chat(user, group=False):
    return "iMessage;+;chat123" if group else f"iMessage;-;{user}"


class Messages(World):
    manifest, user, stranger = MANIFEST, "+15550101", "eve@example.net"
    bad_env = {"BLUEBUBBLES_PASSWORD": "wrong"}

    def __init__(self, fake):
        self.fake, self.env = fake, {"BLUEBUBBLES_SERVER_URL": fake.origin, "BLUEBUBBLES_PASSWORD": PASSWORD}

    async def say(self, text, *, user, group=False, mention=False, file=None):
        self.fake.add(chat(user, group), "Famulus, " * mention + text, sender=user, file=file)

    def _sent(self, user, group=False):
        return [row for row in self.fake.rows if row["isFromMe"] and row["chats"][0]["guid"] == chat(user, group)]

    async def seen(self, *, user, group=False):
        return [row["text"] for row in self._sent(user, group)]

    async def files(self, *, user):
        return [self.fake.files[file["guid"]] for row in self._sent(user) for file in row["attachments"]]

    async def fail_next_send(self):
        self.fake.troubles.append((None, 503))


@pytest.fixture
def world(setup, monkeypatch):
    monkeypatch.setattr(channel, "POLL_SECONDS", 0.05)
    with FakeBlueBubbles() as fake:
        yield configured(setup, Messages(fake))


@pytest.mark.slow
class TestBlueBubbles(ChannelContract):
    pass


async def test_only_new_imessages_are_read_however_many(setup, world, monkeypatch):
    monkeypatch.setattr(channel, "PAGE", 2)
    fake, user = world.fake, world.user
    await world.say("before the set-up", user=user)
    async with listening(setup, MANIFEST) as inbox:
        assert not inbox.messages
    fake.add(chat(user), "from iCloud's archive", sender=user, dateCreated=1000)
    fake.add(chat(user), "forgeable", sender=user, handle={"address": user, "service": "SMS"})
    fake.add(chat(user), "Liked “x”", sender=user, associatedMessageGuid="p:0/M-1")
    for text in "abc":
        await world.say(text, user=user)
    async with listening(setup, MANIFEST) as inbox:
        assert [message.text for message in inbox.messages.values()] == ["a", "b", "c"]


async def test_an_edit_arrives_once(setup, world):
    old = world.fake.add(chat(world.user), "at 5", sender=world.user)
    async with listening(setup, MANIFEST):
        pass
    old |= {"text": "at 6", "dateEdited": old["dateCreated"] + 1}
    for texts in (["[Edited an earlier message. It now reads:]\nat 6"], []):
        async with listening(setup, MANIFEST) as inbox:
            assert [message.text for message in inbox.messages.values()] == texts


async def test_what_messages_cannot_deliver_is_given_up(setup, world):
    world.fake.troubles.append(({"error": 22}, 500))
    async with bare_channel(setup, MANIFEST) as server:
        with pytest.raises(ChannelError, match="error 22") as caught:
            await server.send(Post(Address("bluebubbles", await server.locate(world.user)), "Hi", "Hi", key="1"))
    assert caught.value.fault == "rejected"
