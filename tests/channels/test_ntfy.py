"""ntfy against its real server."""

import json
import os

import httpx2
import pytest

from famulus.channels.ntfy import MANIFEST
from famulus.chat.targets import is_public_dm
from famulus.core.channel import ChannelError, Post
from famulus.core.people import Address
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World, shows
from tests.channels.servers import NTFY_TOKEN, ntfy
from tests.gateway.running import gateway_here

pytestmark = pytest.mark.slow


class Topic(World):
    manifest, bad_env = MANIFEST, {"NTFY_TOKEN": "tk_" + "b" * 29}

    def __init__(self, origin, client):
        self.client, self.user, self.stranger = client, f"t{os.urandom(4).hex()}", "open"
        self.env = {"NTFY_SERVER_URL": origin, "NTFY_TOPIC": self.user, "NTFY_TOKEN": NTFY_TOKEN}

    async def say(self, text, *, user, group=False, mention=False, file=None):
        query = {"filename": file[0], "message": text} if file else {}
        (await self.client.put(f"/{user}", content=file[1] if file else text, params=query)).raise_for_status()

    async def answers(self, topic):
        response = await self.client.get(f"/{topic}/json", params={"poll": 1, "tags": "famulus"})
        return [json.loads(line) for line in response.content.splitlines()]

    async def seen(self, *, user, group=False):
        return [message["message"] for message in await self.answers(user)]

    async def files(self, *, user):
        found = [message["attachment"] for message in await self.answers(user) if "attachment" in message]
        return [(await self.client.get(file["url"])).content for file in found]


@pytest.fixture(scope="session")
def server():
    with ntfy() as origin:
        yield origin


@pytest.fixture
async def world(server, setup):
    headers = {"Authorization": f"Bearer {NTFY_TOKEN}"}
    async with httpx2.AsyncClient(base_url=server, headers=headers, trust_env=False, verify=False) as client:
        yield configured(setup, Topic(server, client))


class TestNtfy(ChannelContract):
    async def test_a_stranger_never_reaches_the_model(self, setup, world, model):
        """There are no senders, so it is the topic that has to be let in."""
        del setup.env["NTFY_ALLOWED_USERS"]
        async with gateway_here(setup):
            await world.say("let me in", user=world.user)
            await shows(world, "pairing code")
        assert not model.requests


@pytest.mark.parametrize(
    ("topic", "complaint"), [("open", "anyone who guesses"), ("closed", "NTFY_TOKEN"), ("a/b", "name")]
)
async def test_an_unsafe_or_unusable_topic_is_refused(setup, world, topic, complaint):
    setup.env |= {"NTFY_TOPIC": topic, "NTFY_TOKEN": ""}
    async with bare_channel(setup, MANIFEST) as channel:
        with pytest.raises(ChannelError, match=complaint):
            await channel.check()


async def test_an_open_topic_with_another_for_answers(setup, world):
    topic, link = f"open{os.urandom(10).hex()}", "http://127.0.0.1:1/file/other.png"
    setup.env |= {"NTFY_TOPIC": topic, "NTFY_PUBLISH_TOPIC": f"{topic}-out", "NTFY_TOKEN": ""}
    async with listening(setup, MANIFEST) as inbox:
        await world.client.put(f"/{topic}", content="a\x85b", params={"attach": link})
        (message,) = await inbox.take(1)
        await inbox.channel.send(Post(Address("ntfy", topic), "Hi", "Hi"))
        assert await inbox.channel.spec.state.get(f"private {topic}") == "no"
    assert (message.text, message.media) == (f"a\x85b\n{link}", ())
    assert not message.is_private
    assert await world.seen(user=f"{topic}-out") == ["Hi"]


async def test_a_protected_topic_counts_as_private_once_the_server_has_said_so(setup, world):
    async with gateway_here(setup) as gateway:
        assert not await is_public_dm(gateway.engine, Address("ntfy", world.user))
