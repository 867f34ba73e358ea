import asyncio

import pytest

from famulus.channels.wecom import MANIFEST
from famulus.core.channel import ChannelError
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract
from tests.channels.fake_world import AdapterBasics, FakeWorld, run_sdk
from tests.fakes.bots import APP, SECRET
from tests.fakes.wecom import GROUP, FakeWeCom
from tests.helpers import eventually


class WeComWorld(FakeWorld):
    manifest, Fake, passing_fault = MANIFEST, FakeWeCom, 846607
    env, bad_env = {"WECOM_BOT_ID": APP, "WECOM_SECRET": SECRET}, {"WECOM_SECRET": "wrong"}


@pytest.fixture
def world():
    yield from WeComWorld.served()


@pytest.fixture
def fake(setup, world):
    return configured(setup, world).fake


@pytest.mark.slow
class TestWeCom(ChannelContract):
    pass


class TestBasics(AdapterBasics):
    pass


async def test_a_mention_with_a_quote_and_a_voice_note(setup, fake):
    items = [{"text": {"content": "earlier"}}, {"image": {"url": fake.link("picture")}}]
    async with listening(setup, MANIFEST) as inbox:
        fake.say("/status", user="ann", group=True, mention=True, quote={"mixed": {"msg_item": items}})
        fake.push({"msgid": "0", "from": {"userid": "ann"}, "event": {"eventtype": "enter_chat"}})
        fake.say("", user="ann", msgtype="voice", voice={"content": "你好"})
        command, voice = await inbox.take(2)
    assert (command.text, command.chat, command.quoted, len(command.media)) == ("/status", GROUP, "earlier", 1)
    assert voice.text == "你好"


async def test_a_group_that_refuses_posts_gets_replies_to_its_latest_message(setup, world, fake):
    fake.groups_take_only_replies = True
    async with listening(setup, MANIFEST) as inbox:
        with pytest.raises(ChannelError, match="600039"):
            await inbox.channel.send(world.post("unasked", to=GROUP))
        fake.say("hello", user="ann", group=True, mention=True)
        fake.say("", user="ann", group=True, mention=True, event={"event_key": "yes"})
        fake.say("elsewhere", user="ann")
        await inbox.take(3)
        for text in ("one", "two"):
            await inbox.channel.send(world.post(text, to=GROUP))
    assert await world.seen(user="ann", group=True) == ["one", "two"]


async def test_a_second_program_is_named_and_nothing_before_it_is_lost(setup, world, fake):
    async with listening(setup, MANIFEST) as inbox:
        fake.say("last words", user="ann")
        async with bare_channel(setup, MANIFEST) as other:
            await other.check()
        with pytest.raises(ChannelError, match="Another program"):
            await inbox.running
        with pytest.raises(ChannelError) as raised:
            await inbox.channel.send(world.post("too late"))
    assert raised.value.fault == "outage" and len(inbox.messages) == 1


MAKERS_BOT = """
import asyncio, os, sys
from aibot import WSClient, WSClientOptions

async def main(bot, secret, url):
    client = WSClient(WSClientOptions(bot_id=bot, secret=secret, ws_url=url))

    @client.on("message.file")
    async def echo(frame):
        file = frame["body"]["file"]
        data, name = await client.download_file(file["url"], file["aeskey"])
        reply = {"msgtype": "markdown", "markdown": {"content": f"{name} {data.decode()}"}}
        await client.send_message(frame["body"]["from"]["userid"], reply)
        os._exit(0)

    await client.connect()
    await asyncio.Future()

import aibot.ws
aibot.ws._SSL_CONTEXT = None  # the fake has no TLS
asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.slow
async def test_the_makers_sdk_works_with_the_fake(world, fake):
    bot = asyncio.create_task(asyncio.to_thread(run_sdk, MAKERS_BOT, APP, SECRET, fake.ws_origin))
    await eventually(lambda: fake.live or (bot.done() and bot.result()))
    fake.say("", user="ann", file=("报告.txt", b"content"))
    await bot
    assert await world.seen(user="ann") == ["报告.txt content"]
