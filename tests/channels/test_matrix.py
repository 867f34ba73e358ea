"""Matrix against real Synapse. The people are matrix-nio clients, and their rooms are encrypted unless a test says."""

import asyncio
import io
import os
import shutil
from contextlib import closing, suppress

import nio
import pytest
from nio.crypto.attachments import decrypt_attachment
from nio.store import SqliteMemoryStore

from famulus.channels.matrix import MANIFEST, channel
from famulus.chat import targets
from famulus.core.channel import ChannelError, Post
from famulus.core.messages import Attachment
from famulus.core.people import Address
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World
from tests.channels.servers import PASSWORD, synapse
from tests.helpers import eventually

pytestmark = pytest.mark.slow

ENCRYPTION = {"type": "m.room.encryption", "state_key": "", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}


class Homeserver(World):
    manifest, bad_env = MANIFEST, {"MATRIX_ACCESS_TOKEN": "wrong"}
    encrypted = True

    def __init__(self, origin):
        tag = os.urandom(4).hex()
        self.bot, self.user, self.stranger = (f"@{name}{tag}:localhost" for name in ("bot", "ann", "eve"))
        self.env = {"MATRIX_USER_ID": self.bot, "MATRIX_PASSWORD": PASSWORD}
        self.connections = []
        self.origin, self.clients, self.rooms, self.events, self.tasks = origin, {}, {}, {}, []

    async def relay(self, reader, writer):
        """The bot's connections pass through here, so that they can be cut."""

        async def copy(source, sink):
            with suppress(OSError), closing(sink):
                while data := await source.read(65536):
                    sink.write(data)

        self.connections.append(writer)
        answers, server = await asyncio.open_connection("127.0.0.1", int(self.origin.rpartition(":")[2]))
        await asyncio.gather(copy(reader, server), copy(answers, writer))

    async def disconnect(self):
        for connection in self.connections:
            connection.close()

    async def register(self, user):
        config = nio.AsyncClientConfig(SqliteMemoryStore, encryption_enabled=user != self.bot)
        self.clients[user] = client = nio.AsyncClient(self.origin, config=config)
        assert isinstance(await client.register(user[1:].partition(":")[0], PASSWORD), nio.RegisterResponse)
        client.add_event_callback(lambda room, event: self.events.setdefault(room.room_id, []).append(event), nio.Event)
        if user != self.bot:
            await client.keys_upload()
            self.tasks.append(asyncio.create_task(client.sync_forever(30_000)))

    async def invite(self, user, *, group=False):
        if user not in self.clients:
            await self.register(user)
        preset = nio.RoomPreset.public_chat if group else nio.RoomPreset.private_chat
        options = {"is_direct": not group, "invite": [self.bot], "initial_state": [ENCRYPTION] * self.encrypted}
        self.rooms[user, group] = room = (await self.clients[user].room_create(preset=preset, **options)).room_id
        await eventually(lambda: (known := self.clients[user].rooms.get(room)) and self.bot in known.users)
        return room

    async def post(self, content, *, user, group=False):
        room, client = self.rooms.get((user, group)) or await self.invite(user, group=group), self.clients[user]
        if self.encrypted:
            await client.joined_members(room)
            with suppress(nio.LocalProtocolError):  # its own loop has asked already
                await client.keys_query()
        return (await client.room_send(room, "m.room.message", content, ignore_unverified_devices=True)).event_id

    async def say(self, text, *, user, group=False, mention=False, file=None):
        content = {"msgtype": "m.text", "body": text, "m.mentions": {"user_ids": [self.bot] * mention}}
        if file:
            await self.invite(user)
            data = io.BytesIO(file[1])
            uploaded, keys = await self.clients[user].upload(data, encrypt=self.encrypted, filesize=len(file[1]))
            place = {"file": keys | {"url": uploaded.content_uri}} if keys else {"url": uploaded.content_uri}
            content |= {"msgtype": "m.file", "filename": file[0], **place}
        return await self.post(content, user=user, group=group)

    def contents(self, user, group=False):
        shown = {}
        for event in self.events.get(self.rooms.get((user, group)), ()):
            if event.sender == self.bot and isinstance(event, nio.RoomMessage):
                assert event.decrypted == self.encrypted
                content = event.source["content"]
                edited = "m.new_content" in content and content["m.relates_to"]["event_id"]
                shown[edited or event.event_id] = content.get("m.new_content", content)
        return list(shown.values())

    async def seen(self, *, user, group=False):
        return [content["body"] for content in self.contents(user, group)]

    async def files(self, *, user):
        async def fetch(file):
            data = (await self.clients[user].download(file["url"])).body
            return (
                decrypt_attachment(data, file["key"]["k"], file["hashes"]["sha256"], file["iv"])
                if "iv" in file
                else data
            )

        return [await fetch(content.get("file", content)) for content in self.contents(user) if "info" in content]


@pytest.fixture(scope="session")
def server():
    with synapse() as origin:
        yield origin


@pytest.fixture
async def world(server, setup):
    world = Homeserver(server)
    await world.register(world.bot)
    relay = await asyncio.start_server(world.relay, "127.0.0.1", 0)
    world.env["MATRIX_HOMESERVER"] = f"http://127.0.0.1:{relay.sockets[0].getsockname()[1]}"
    yield configured(setup, world)
    relay.close()
    for task in world.tasks:
        task.cancel()
    await asyncio.gather(*world.tasks, return_exceptions=True)
    for client in world.clients.values():
        await client.close()


class TestMatrix(ChannelContract):
    pass


def post(room, text="Hi", thread="", **fields):
    return Post(Address("matrix", room, thread), text, text, **{"key": os.urandom(16).hex(), **fields})


async def test_a_room_without_encryption_has_threads_edits_voice_and_no_repeats(setup, world, tmp_path):
    world.encrypted, user = False, world.user
    (path := tmp_path / "note.ogg").write_bytes(b"OggS")
    async with listening(setup, MANIFEST) as inbox:
        root = await world.say("look", user=user, file=("a.bin", b"data"))
        relation = {"rel_type": "m.thread", "event_id": root, "m.in_reply_to": {"event_id": root}}
        await world.post({"msgtype": "m.notice", "body": "!new", "m.relates_to": relation}, user=user)
        first, second = await inbox.take(2)
        assert b"".join([chunk async for chunk in inbox.channel.fetch(first.media[0])]) == b"data"
        assert (second.text, second.thread, second.quoted, second.from_bot) == ("/new", root, "look", True)

        draft = post(first.chat, "Draft", thread=root)
        id = await inbox.channel.send(draft)
        assert await inbox.channel.send(draft) == id
        await inbox.channel.edit(id, post(first.chat, "Final"))
        await inbox.channel.typing(draft.to)
        await inbox.channel.send(post(first.chat, "", file=Attachment(str(path), "audio/ogg")))
    assert await eventually(lambda: world.files(user=user)) == [b"OggS"]
    final, voice = world.contents(user)
    assert (final["body"], final["m.mentions"]) == ("Final", {}) and "org.matrix.msc3245.voice" in voice


async def test_more_than_one_sync_holds_is_caught_up_in_order(setup, world):
    world.encrypted = False
    async with listening(setup, MANIFEST) as inbox:
        await world.say("first", user=world.user)
        await inbox.take(1)
    for number in range(33):
        await world.say(str(number), user=world.user)
    async with listening(setup, MANIFEST) as inbox:
        assert [message.text for message in inbox.messages.values() if message.text != "first"] == [
            *map(str, range(33))
        ]


async def test_a_stranger_cannot_bring_the_bot_into_a_group(setup, world):
    world.encrypted = False
    async with listening(setup, MANIFEST) as inbox:
        inbox.strangers.add(world.stranger)
        await world.invite(world.stranger, group=True)
        await world.say("hello", user=world.stranger)
        (message,) = await inbox.take(1)
        assert (await world.clients[world.bot].joined_rooms()).rooms == [message.chat]


async def test_a_message_waits_for_its_key_and_is_not_lost_without_one(setup, world, monkeypatch):
    async with listening(setup, MANIFEST) as inbox:
        await world.say("first", user=world.user)
        room, ann = (await inbox.take(1))[0].chat, world.clients[world.user]

        async def without_key(text):
            ann.olm.create_outbound_group_session(room)
            ann.olm.outbound_group_sessions[room].shared = True
            key = ann.olm.outbound_group_sessions[room].session_key
            await ann.room_send(room, "m.room.message", {"msgtype": "m.text", "body": text})
            return key

        key = await without_key("late")
        await eventually(lambda: state_holds(inbox, "ciphertext"))
        session = ann.olm.outbound_group_sessions[room]
        (device,) = ann.device_store.active_user_devices(world.bot)
        content = {"algorithm": "m.megolm.v1.aes-sha2", "room_id": room, "session_id": session.id, "session_key": key}
        sealed = ann.olm._olm_encrypt(ann.olm.session_store.get(device.curve25519), device, "m.room_key", content)
        await ann.to_device(nio.ToDeviceMessage("m.room.encrypted", world.bot, device.id, sealed))
        assert (await inbox.take(2))[1].text == "late"

        monkeypatch.setattr(channel, "KEY_SECONDS", 0)
        await without_key("never")
        assert "key never came" in (await inbox.take(3))[2].text


async def state_holds(inbox, text):
    return text in str(await inbox.channel.spec.state.all())


async def test_keys_that_are_elsewhere_are_never_overwritten(setup, world):
    async with listening(setup, MANIFEST):
        pass
    shutil.rmtree(setup.home / "platforms")
    async with bare_channel(setup, MANIFEST) as matrix:
        with pytest.raises(ChannelError, match="log in anew"):
            await matrix.check()
    async with bare_channel(setup, MANIFEST) as matrix:
        assert await matrix.check() == world.bot

    await world.register(world.user)
    setup.env["MATRIX_ACCESS_TOKEN"] = world.clients[world.user].access_token
    async with bare_channel(setup, MANIFEST) as matrix:
        with pytest.raises(ChannelError, match="Another app holds"):
            await matrix.check()


@pytest.mark.parametrize(
    ("chat", "thread"),
    [("!a:example.org", ""), ("!a:example.org:8448", "$t"), ("!noserver", "$t"), ("#name:example.org", "")],
)
def test_a_rooms_id_can_be_the_home(setup, chat, thread):
    setup.env["MATRIX_HOME_ROOM"] = f"{chat}:{thread}".rstrip(":")
    assert targets.configured_home(MANIFEST, setup.config()) == Address("matrix", chat, thread)
