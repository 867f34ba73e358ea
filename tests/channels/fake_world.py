"""The `World` of a `FakePlatform`, and what such platforms must do beyond the contract."""

import inspect
import os
import subprocess
import sys

import pytest

from famulus.channels import sockets
from famulus.core.channel import ChannelError, Post
from famulus.core.messages import Attachment
from famulus.core.people import Address
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import World
from tests.helpers import eventually


class FakeWorld(World):
    user, stranger = "ann", "mallory"
    Fake: type
    passing_fault: object
    """One of the fake's `refusals` that a post must outlast."""

    def __init__(self, fake):
        self.fake, self.settings = fake, {"base_url": fake.origin}

    @classmethod
    def served(cls):
        """For a fixture to yield from."""
        with cls.Fake() as fake:
            yield cls(fake)
        assert not fake.violations

    def posts(self, user=None, group=False):
        return self.fake.chats[self.fake.chat_of(user or self.user, group)]

    def post(self, text="", to=None, thread="", **fields):
        address = Address(self.manifest.id, to or self.user, thread)
        return Post(address, text, text, **{"key": os.urandom(16).hex()} | fields)

    async def say(self, text, **options):
        await _done(self.fake.say(text, **options))

    async def seen(self, *, user, group=False):
        return [shown.text for shown in self.posts(user, group)]

    async def files(self, *, user):
        return [shown.file for shown in self.posts(user) if shown.file]

    async def press(self, label, *, user):
        self.fake.press(
            await eventually(lambda: self.posts(user)[-1].buttons and self.posts(user)[-1]), label, user=user
        )

    async def redeliver(self):
        await _done(self.fake.push(self.fake.last))

    async def fail_next_send(self):
        self.fake.refusals.append(self.passing_fault)

    async def disconnect(self):
        self.fake.drop_connections()


class AdapterBasics:
    """Quick, since there is no gateway."""

    async def test_text_and_files_go_both_ways_though_tokens_are_revoked(self, setup, world, tmp_path):
        data = bytes(range(256)) * 2100  # more than one of anybody's chunks
        async with listening(setup, configured(setup, world).manifest) as inbox:
            await world.say("你好", user=world.user)
            await world.say("", user=world.user, file=("报告 1.bin", data))
            said, sent = await inbox.take(2)
            assert (said.text, said.user, said.direct, sent.media[0].name) == ("你好", world.user, True, "报告 1.bin")
            assert b"".join([chunk async for chunk in inbox.channel.fetch(sent.media[0])]) == data
            for name, kind in (("图 1.png", "image/png"), ("报告.pdf", "application/pdf")):
                world.fake.tokens.clear()
                (tmp_path / name).write_bytes(data[:9000] if "png" in name else data)
                await inbox.channel.send(world.post(to=said.chat, file=Attachment(str(tmp_path / name), kind, name)))
            await inbox.channel.send(world.post("再见", to=said.chat))
        assert [shown.file or shown.text for shown in world.posts()] == [data[:9000], data, "再见"]

    async def test_the_connection_outlasts_its_pings(self, setup, world, monkeypatch):
        monkeypatch.setattr(sockets, "PING_SECONDS", 0)
        async with listening(setup, configured(setup, world).manifest) as inbox:
            for count in (1, 2):
                await world.say("still there?", user=world.user)
                await inbox.channel.send(world.post("yes", to=(await inbox.take(count))[0].chat))
        assert await world.seen(user=world.user) == ["yes", "yes"]

    async def test_wrong_credentials_come_with_advice(self, setup, world):
        configured(setup, world)
        setup.env |= world.bad_env
        async with bare_channel(setup, world.manifest) as channel:
            with pytest.raises(ChannelError, match=rf"{next(iter(world.bad_env))}|gateway setup") as raised:
                await channel.check()
        assert raised.value.fault == "auth"


def run_sdk(script, *arguments, **env):
    """In a process of its own, since the makers' SDKs keep global state. Returns what it printed."""
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env={"PYTHONUTF8": "1", **env}, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def _done(result):
    if inspect.isawaitable(result):
        await result
