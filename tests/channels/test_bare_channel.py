"""The shared code on a platform that is unlike Telegram: short plain lines, no buttons, but idempotency keys."""

import asyncio

import pytest

from famulus.chat import targets
from famulus.core.channel import Channel, ChannelError, Incoming
from famulus.core.entries import Outgoing
from famulus.core.messages import Attachment
from famulus.core.platforms import Limits, Manifest, Variable
from tests.channels.contract import ChannelContract, World, shows
from tests.fakes.chat import Call
from tests.gateway.running import settled
from tests.helpers import eventually, said

MANIFEST = Manifest(
    "bare",
    "Bare",
    f"{__name__}:Bare",
    (Variable("BARE_TOKEN", "A word"),),
    abilities=("groups", "threads", "idempotent"),
    limits=Limits(text=200, unit="bytes", one_line=True, messages_per_hour=5),
    answers_strangers=False,
    follows_threads=True,
    user_id=str.lower,
)


class Bare(Channel):
    world = None

    async def check(self):
        if self.spec.variable("BARE_TOKEN") != "good":
            raise ChannelError("auth", "A bad token.")
        return "bare"

    async def run(self, inbox):
        inbox.connected(await self.check())
        while message := await self.world.wire.get():
            await inbox.receive(message)

    async def send(self, post):
        assert "\n" not in post.text and len(post.text.encode()) <= 200 and not post.buttons and not post.file
        self.world.posts.setdefault(post.key, post)
        if self.world.lose_receipt:
            self.world.lose_receipt = False
            raise ChannelError("unsure", "No receipt.", retry_after=0.01)
        return post.key

    async def locate(self, chat):
        return chat.replace("#lobby", "group")

    async def aclose(self):
        pass


class BareWorld(World):
    manifest, user, stranger = MANIFEST, "Ann", "eve"
    env, bad_env = {"BARE_TOKEN": "good"}, {"BARE_TOKEN": "bad"}

    def __init__(self):
        self.wire, self.posts, self.sent, self.lose_receipt = asyncio.Queue(), {}, [], False

    async def say(self, text, *, user, group=False, mention=False, file=None, thread=""):
        chat, id = "group" if group else user, str(len(self.sent))
        self.sent.append(Incoming(id, chat, user.lower(), text, thread=thread, direct=not group, mentioned=mention))
        await self.redeliver()

    async def seen(self, *, user, group=False):
        return [post.text for post in self.posts.values() if post.to.chat == ("group" if group else user)]

    async def redeliver(self):
        self.wire.put_nowait(self.sent[-1])

    async def fail_next_send(self):
        self.lose_receipt = True

    async def disconnect(self):
        self.wire.put_nowait(None)


class TestBare(ChannelContract):
    test_a_kill_loses_nothing = None  # this platform lives in the test's process

    @pytest.fixture
    def world(self, monkeypatch):
        monkeypatch.setattr(Bare, "world", BareWorld())
        return Bare.world

    async def test_choices_are_numbered(self, gateway, world, model):
        model.script(Call("clarify", {"question": "Which?", "choices": ["red", "blue"]}), "Noted")
        await world.say("go", user=world.user)
        assert "2. blue" in await shows(world, "Answer with a number")
        await world.say("2", user=world.user)
        await shows(world, "Noted")
        assert "blue" in said(model.requests[-1], "tool")

    async def test_a_thread_is_followed_after_one_mention(self, gateway, world, model):
        model.script("ok")
        for text, thread, mention in (("start", "t1", True), ("elsewhere", "t2", False), ("more", "t1", False)):
            await world.say(text, user=world.user, group=True, mention=mention, thread=thread)
        await eventually(lambda: any("more" in said(request) for request in model.requests))
        assert not any("elsewhere" in said(request) for request in model.requests)

    async def test_an_automatic_sender_is_cut_off(self, gateway, world):
        for _ in range(8):
            await world.say("/start", user=world.user)
        await world.say("/whoami", user=world.user, group=True)
        await shows(world, "owner", group=True)
        await settled(gateway)
        seen = await world.seen(user=world.user)
        assert sorted("looks like a loop" in text for text in seen) == [False] * 5 + [True]

    @pytest.mark.parametrize("text", ["/approve", "yes"])
    async def test_passed_on_words_approve_nothing(self, gateway, world, model, text):
        model.script(Call("shred", {"what": "drafts"}), "ok")
        await world.say("go", user=world.user)
        await shows(world, "Cannot be undone")
        world.wire.put_nowait(Incoming("card", world.user, world.user.lower(), text, untrusted=True))
        await world.say("/deny", user=world.user)
        await shows(world, "ok")
        assert not any("shredded" in said(request, "tool") for request in model.requests)

    async def test_a_chat_is_found_by_name_and_a_file_is_apologised_for(self, gateway, world):
        (to,) = await targets.resolve(gateway.engine, "bare:#lobby")
        await gateway.engine.journal.outbox.send(Outgoing(to, "News", (Attachment("chart.png"),)))
        assert await shows(world, "files", group=True) == "News\nI could not send chart.png: Bare takes no files."
