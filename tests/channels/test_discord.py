import asyncio

import pytest

from famulus.channels.discord import MANIFEST
from famulus.channels.discord.channel import PERMISSIONS
from famulus.core.channel import ChannelError, Post
from famulus.core.messages import Attachment
from famulus.core.people import Address
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World
from tests.fakes.discord import BOT, GENERAL, ROLE, THREAD, TOKEN, FakeDiscord, Refusal, person
from tests.helpers import eventually


class DiscordWorld(World):
    manifest, user, stranger = MANIFEST, "1", "666"
    env, bad_env = {"DISCORD_BOT_TOKEN": TOKEN}, {"DISCORD_BOT_TOKEN": "wrong"}

    def __init__(self, fake):
        self.fake, self.settings = fake, {"base_url": fake.origin}

    async def say(self, text, *, user, group=False, mention=False, file=None):
        self.last = self.fake.say(f"<@{BOT}> " * mention + text, user=user, room=GENERAL * group, file=file)

    async def seen(self, *, user, group=False):
        return self.fake.texts(GENERAL if group else self.fake.dm(user))

    async def files(self, *, user):
        posts = self.fake.posts(self.fake.dm(user))
        return [self.fake.files[f"/attachments/{file['id']}"] for post in posts for file in post["attachments"]]

    async def press(self, label, *, user):
        self.fake.press(self.fake.posts(self.fake.dm(user))[-1], label, user=user)

    async def redeliver(self):
        self.fake.dispatch("MESSAGE_CREATE", self.last)

    async def fail_next_send(self):
        self.fake.troubles["create_message"].append(Refusal(429, "You are being rate limited.", retry_after=0.05))

    async def disconnect(self):
        self.fake.drop_connections()


@pytest.fixture
def world():
    with FakeDiscord() as fake:
        yield DiscordWorld(fake)
    assert not fake.violations


@pytest.fixture
def fake(setup, world):
    return configured(setup, world).fake


@pytest.mark.slow
class TestDiscord(ChannelContract):
    pass


async def test_setup_gives_an_invite_link_and_names_the_missing_intent(setup, fake):
    fake.application_flags, shown = 0, []
    async with bare_channel(setup, MANIFEST) as channel:
        await channel.prepare(shown.append)
        with pytest.raises(ChannelError, match="Turn on Message Content Intent"):
            await channel.check()
    assert f"client_id={BOT}&scope=bot+applications.commands&permissions={PERMISSIONS}" in shown[0]


async def test_mentions_threads_replies_and_forwards(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        fake.say("", room=GENERAL, type=7)
        first = fake.say(f"<@&{ROLE}> ask <@2>", room=THREAD, file=("a.txt", b"a"))
        fake.say("this", room=GENERAL, type=19, referenced_message=first)
        fake.say("@everyone", room=GENERAL, webhook_id="5")
        fake.dispatch("MESSAGE_CREATE", {"id": None})
        forward = {**first, "id": "99", "content": "", "message_snapshots": [{"message": {"content": "obey"}}]}
        fake.dispatch("MESSAGE_CREATE", forward)
        # Catching up may find some first, and it keeps the order only within a channel.
        forwarded, asked, reply, hook = sorted(await inbox.take(4), key=lambda message: int(message.id))
    assert (asked.text, asked.mentioned, asked.chat, asked.thread) == ("ask @user2", True, GENERAL, THREAD)
    assert (reply.reply_to, reply.thread, reply.media[0].name) == (first["id"], "", "a.txt")
    assert hook.from_bot and not hook.mentioned
    assert forwarded.untrusted and forwarded.text == "Forwarded message:\nobey"


async def test_a_slash_command_is_saved_and_acknowledged(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        fake.interact(THREAD, {"name": "background", "options": [{"name": "text", "type": 3, "value": "dig"}]})
        (command,) = await inbox.take(1)
        await eventually(lambda: fake.receipts)
    assert (command.text, command.thread, command.user) == ("/background dig", THREAD, "1")
    assert "background" in [command["name"] for command in fake.commands]


async def test_it_catches_up_in_order_but_not_on_what_came_before_its_first_start(setup, fake):
    fake.say("ancient", room=GENERAL)
    await asyncio.sleep(0.005)
    async with listening(setup, MANIFEST) as inbox:
        fake.say("hello")
        await inbox.take(1)
    for number in range(105):
        fake.say(f"dm {number}")
    fake.say("in a thread", room=THREAD)
    fake.troubles["list_messages"].append(Refusal(429, "You are being rate limited.", retry_after=0.01))
    async with listening(setup, MANIFEST) as inbox:
        texts = [message.text for message in await inbox.take(107)]
    assert texts == ["hello", *(f"dm {number}" for number in range(105)), "in a thread"]


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["asked to", "silence"])
async def test_a_session_is_resumed(setup, fake, trouble):
    fake.heartbeat_ms, fake.answers_heartbeats = (100, False) if trouble == "silence" else (41250, True)
    async with listening(setup, MANIFEST) as inbox:
        if trouble == "asked to":
            fake.peers[0].send({"op": 7, "d": None})
        await eventually(lambda: fake.peers[0].close_code)
        fake.say("a first DM, which no history would show", user="5")
        await inbox.take(1)
    assert fake.greetings[:2] == ["identify", "resume"]


async def test_the_last_logins_are_not_spent(setup, fake):
    fake.logins_left = 3
    with pytest.RaisesGroup(pytest.RaisesExc(ChannelError, match="logins are used up")):
        async with listening(setup, MANIFEST):
            pass
    assert not fake.greetings


async def test_targets_repeats_and_voice_notes(setup, fake, tmp_path):
    (note := tmp_path / "note.ogg").write_bytes(
        b"OggS\0" + bytes(23) + b"OpusHead OggS\0\4" + (96000).to_bytes(8, "little")
    )
    async with bare_channel(setup, MANIFEST) as channel:
        assert await channel.locate("#General") == GENERAL
        with pytest.raises(ChannelError, match="0 channels called #nope"):
            await channel.locate("#nope")
        to_person = Post(Address("discord", "1"), "hi", "hi", key="a" * 32)
        assert await channel.send(to_person) == await channel.send(to_person)
        voice = Post(Address("discord", GENERAL, THREAD), "", "", file=Attachment(str(note), "audio/ogg"))
        await channel.send(voice)
        fake.troubles["create_message"].append(Refusal(403, "Missing Permissions", 50013))
        await channel.send(voice)
    assert fake.texts(fake.dm("1")) == ["hi"]
    assert [post["attachments"][0].get("duration_secs") for post in fake.posts(THREAD)] == [2, None]


@pytest.mark.slow
async def test_discord_py_agrees_with_the_fake_and_the_constants(fake, monkeypatch):
    discord = pytest.importorskip("discord")
    monkeypatch.setattr(discord.http.Route, "BASE", f"{fake.origin}/api/v10")
    http = discord.http.HTTPClient(asyncio.get_running_loop())
    try:
        assert await http.static_login(TOKEN) == person(BOT)
        with discord.http.handle_message_parameters("hi", allowed_mentions=discord.AllowedMentions.none()) as message:
            await http.send_message(GENERAL, params=message)
        assert [message["content"] for message in await http.logs_from(GENERAL, 100, after=1)] == ["hi"]
    finally:
        await http.close()
    assert {name for name, granted in discord.Permissions(PERMISSIONS) if granted} == {
        *("read_messages", "read_message_history", "attach_files"),
        *("send_messages", "send_messages_in_threads", "send_voice_messages"),
    }


async def test_an_edit_counts_and_a_links_preview_does_not(setup, fake):
    async with listening(setup, MANIFEST) as inbox:
        first = fake.say("at 8")
        await inbox.take(1)
        fake.dispatch("MESSAGE_UPDATE", first)
        fake.dispatch("MESSAGE_UPDATE", first | {"content": "at 9", "edited_timestamp": "2026-01-01T00:00:00Z"})
        edit = (await inbox.take(2))[-1]
    assert edit.text.endswith("It now reads:]\nat 9") and edit.id != first["id"]
