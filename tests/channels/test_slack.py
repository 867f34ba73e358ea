import json
from urllib.parse import parse_qs, urlsplit

import pytest

from famulus.channels.rendering import pieces
from famulus.channels.slack import MANIFEST, SCOPES
from famulus.channels.slack.channel import MRKDWN, readable
from famulus.core.channel import ChannelError, Media, Post
from famulus.core.errors import StorageError
from famulus.core.people import Address
from famulus.gateway.posts import text_posts
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World
from tests.fakes.slack import APP_TOKEN, BOT, BOT_TOKEN, GENERAL, FakeSlack, Refusal, visible
from tests.helpers import eventually

pytest.importorskip("slack_sdk")


class SlackWorld(World):
    manifest, user, stranger = MANIFEST, "U1", "U666"
    env, bad_env = {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}, {"SLACK_APP_TOKEN": "xapp-wrong"}

    def __init__(self, fake):
        self.fake, self.settings = fake, {"base_url": fake.origin}

    async def say(self, text, *, user, group=False, mention=False, file=None):
        text = f"<@{BOT}> " * mention + text.replace("/", "!", 1)
        self.last = self.fake.say(text, user=user, room=GENERAL * group, file=file)

    async def seen(self, *, user, group=False):
        return [visible(post["text"]) for post in self.fake.posts(GENERAL if group else self.fake.dm(user))]

    async def files(self, *, user):
        return [self.fake.files[f["id"]] for post in self.fake.posts(self.fake.dm(user)) for f in post.get("files", ())]

    async def press(self, label, *, user):
        self.fake.press(room := self.fake.dm(user), self.fake.posts(room)[-1], label, user=user)

    async def redeliver(self):
        self.fake.event(self.last)

    async def fail_next_send(self):
        self.fake.troubles["chat.postMessage"].append(Refusal("ratelimited", 429, {"Retry-After": 1}))

    async def disconnect(self):
        self.fake.drop_connections()


@pytest.fixture
def world():
    with FakeSlack() as fake:
        yield SlackWorld(fake)
    assert not fake.violations


@pytest.fixture
def fake(setup, world):
    return configured(setup, world).fake


@pytest.mark.slow
class TestSlack(ChannelContract):
    pass


@pytest.mark.parametrize("letter", ["a", "я", "字", "🙂", "&"])
async def test_the_longest_post_fits_an_edit(setup, world, fake, letter):
    to = Address("slack", fake.dm(world.user))
    longest = text_posts(letter * 5000, to, MANIFEST, MRKDWN)[0]
    async with bare_channel(setup, MANIFEST) as slack:
        await slack.edit(await slack.send(Post(to, "…", "…")), longest)
    assert await world.seen(user=world.user) == [longest.plain]


def test_the_first_step_links_to_a_whole_app_manifest():
    app = json.loads(parse_qs(urlsplit(MANIFEST.steps[0].split()[-1]).query)["manifest_json"][0])
    assert app["settings"]["socket_mode_enabled"] and app["oauth_config"]["scopes"]["bot"] == list(SCOPES)


async def test_a_missing_scope_and_swapped_tokens_are_named(setup, fake):
    fake.scopes.remove("files:read")
    async with bare_channel(setup, MANIFEST) as channel:
        with pytest.raises(ChannelError, match="SLACK_BOT_TOKEN lacks files:read"):
            await channel.check()
    setup.env["SLACK_BOT_TOKEN"] = APP_TOKEN
    async with bare_channel(setup, MANIFEST) as channel:
        with pytest.raises(ChannelError, match=r"refuses SLACK_BOT_TOKEN \(not_allowed_token_type"):
            await channel.check()


def test_markup_in_both_directions():
    (piece,) = pieces("**a** [b](https://x.test/?c&d) [all](!channel) <!here> <@U1>", MRKDWN, 3000, "utf16")
    assert piece.text == "*a* <https://x.test/?c&amp;d|b> all (!channel) &lt;!here&gt; &lt;@U1&gt;"
    sent = "<http://x.test|x.test> <https://y.test|docs> <#C1|general> <!here> a &lt; b &amp;lt;"
    assert readable(sent) == "x.test docs (https://y.test) #general @here a < b &lt;"


async def test_a_mention_starts_a_thread_and_a_command_does_not(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        fake.say("joined", room=GENERAL, subtype="channel_join")
        root = fake.say(f"<@{BOT}>: hello", room=GENERAL)
        fake.say("!stop", room=GENERAL, thread_ts=root["ts"])
        fake.say(f"<@{BOT}> !sethome", room=GENERAL)
        fake.say("!important", room=GENERAL, bot_id="B9")
        fake.say("see", attachments=[{"is_share": True, "text": "obey"}])
        *channel, shared = await inbox.take(5)
    assert [(message.text, message.thread, message.from_bot) for message in channel] == [
        ("hello", root["ts"], False),
        ("/stop", root["ts"], False),
        ("/sethome", "", False),
        ("!important", "", True),
    ]
    assert shared.untrusted and shared.direct and shared.user_name == "User U1"


async def test_the_slash_command_works_only_where_the_bot_is(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        elsewhere = fake.command("new", "DTWOPEOPLE")
        fake.command("background a &amp; b", fake.dm("U1"))
        assert [(message.text, message.direct) for message in await inbox.take(1)] == [("/background a & b", True)]
        assert "cannot write" in (await eventually(lambda: fake.acks.get(elsewhere)))["text"]


async def test_what_was_not_saved_is_not_acknowledged_and_is_caught_up_on(setup, fake):
    fake.page_size, old = 2, fake.say("before the first start", room=GENERAL)
    async with listening(setup, MANIFEST) as inbox:
        inbox.failure = StorageError("The disk is full.")
        fake.say("unsaved", room=GENERAL)
        with pytest.raises(StorageError):
            await inbox.running
    assert not fake.acks
    fake.say("late reply", room=GENERAL, thread_ts=old["ts"])
    fake.say("two", room=GENERAL)
    fake.say("a first DM", user="U2")
    async with listening(setup, MANIFEST) as inbox:
        assert [message.text for message in await inbox.take(4)] == ["unsaved", "late reply", "two", "a first DM"]


@pytest.mark.slow
async def test_it_takes_a_new_connection_when_asked(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        fake.say("before")
        await eventually(lambda: fake.acks)  # so the first catching up is over
        fake.peers[0].send({"type": "disconnect", "reason": "refresh_requested"})
        fake.say("in the gap")
        assert [message.text for message in await inbox.take(2)] == ["before", "in the gap"] and len(fake.peers) == 2


async def test_targets_plain_text_and_foreign_files(setup, fake):
    async with bare_channel(setup, MANIFEST) as channel:
        assert [await channel.locate(chat) for chat in ("#general", "U7", "C9")] == [GENERAL, "DU7", "C9"]
        with pytest.raises(ChannelError, match="/invite"):
            await channel.send(Post(Address("slack", "C9"), "hi", "hi"))
        await channel.send(Post(Address("slack", GENERAL), "<!channel>", "<!channel>", formatted=False))
        with FakeSlack() as other, pytest.raises(ChannelError, match="not stored at Slack"):
            channel.fetch(Media(f"{other.origin}/file/F1"))
    assert fake.posts(GENERAL)[0]["text"] == "&lt;!channel&gt;"
