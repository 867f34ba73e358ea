"""IRC against real ngIRCd, and against a script for the accounts that ngIRCd does not have."""

import asyncio
import base64
import os
import re

import pytest
from msgspec.structs import replace

from famulus.channels.irc import MANIFEST
from famulus.chat import targets
from famulus.core.channel import ChannelError, Post
from famulus.core.people import Address
from tests.channels.bare import bare_channel, configured, listening
from tests.channels.contract import ChannelContract, World, shows
from tests.channels.servers import PASSWORD, ngircd
from tests.fakes.chat import Call
from tests.helpers import eventually, said


class Person:
    def __init__(self, nickname, login="me"):
        self.nickname, self.login, self.lines = nickname, login, []

    async def connect(self, port, room):
        reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
        self.task = asyncio.create_task(self._read(reader))
        self.write(f"PASS {PASSWORD}", f"NICK {self.nickname}", f"USER {self.login} 0 * :x")
        await self.hears(" 001 ")
        self.write(f"JOIN {room}")
        await self.hears(" 366 ")

    async def _read(self, reader):
        async for line in reader:
            self.lines.append(line.decode().rstrip("\r\n"))

    async def hears(self, text):
        await eventually(lambda: any(text in line for line in self.lines))

    def write(self, *lines):
        self.writer.write("".join(f"{line}\r\n" for line in lines).encode())


class Network(World):
    manifest = replace(MANIFEST, limits=replace(MANIFEST.limits, per_second=1000))
    bad_env = {"IRC_SERVER_PASSWORD": "wrong"}

    def __init__(self, port):
        tag = os.urandom(3).hex()
        self.port, self.bot, self.room = port, f"Bot{tag}", f"#room{tag}"
        self.people = {f"{name.lower()}{tag}!~me@127.0.0.1": Person(name + tag) for name in ("Ann", "Eve")}
        self.user, self.stranger = self.people
        self.env = {
            "IRC_SERVER": "127.0.0.1",
            "IRC_PORT": str(port),
            "IRC_USE_TLS": "false",
            "IRC_NICKNAME": self.bot,
            "IRC_CHANNEL": self.room,
            "IRC_SERVER_PASSWORD": PASSWORD,
        }

    async def say(self, text, *, user, group=False, mention=False, file=None):
        self.people[user].write(f"PRIVMSG {self.room if group else self.bot} :{f'{self.bot}: ' * mention}{text}")

    async def seen(self, *, user, group=False):
        person = self.people[user]
        pattern = rf":Bot\S+ PRIVMSG {self.room if group else person.nickname} :(.*)"
        return [found[1] for line in person.lines if (found := re.match(pattern, line))]

    async def disconnect(self):
        self.people[self.stranger].write(f"OPER root {PASSWORD}", f"KILL {self.bot} :test")


@pytest.fixture(scope="session")
def server():
    with ngircd() as running:
        yield running


@pytest.fixture
async def world(server, setup):
    world = Network(server[0])
    await asyncio.gather(*(person.connect(world.port, world.room) for person in world.people.values()))
    yield configured(setup, world)
    for person in world.people.values():
        person.writer.close()
        person.task.cancel()


def post(chat, text="Hi"):
    return Post(Address("irc", chat), text, text)


@pytest.mark.slow
class TestIrc(ChannelContract):
    """ngIRCd knows people only by their masks, so each chat here is public."""

    async def test_an_approval_is_asked_and_answered(self, gateway, world, model):
        model.script(Call("shred", {"what": "drafts"}), "Refused")
        await world.say("go", user=world.user)
        await shows(world, "Refused")
        assert "another account" in said(model.requests[-1], "tool")

    async def test_the_owners_chat_can_be_named_as_a_target(self, gateway, world):
        await world.say("/whoami", user=world.user)
        await shows(world, "the owner")
        assert not await targets.homes(gateway.engine)
        assert await targets.resolve(gateway.engine, f"irc:{world.user}") == [Address("irc", world.user)]

    async def test_a_private_reply_never_goes_to_whoever_took_the_nickname(self, setup, world):
        ann = world.people[world.user]
        ann.write("QUIT")
        await ann.task
        world.people["impostor"] = impostor = Person(ann.nickname, "other")
        await impostor.connect(world.port, world.room)
        async with listening(setup, MANIFEST) as inbox:
            await world.say("it is me", user="impostor")
            assert (await inbox.take(1))[0].user != world.user
            with pytest.raises(ChannelError, match="is not on IRC") as caught:
                await inbox.channel.send(post(world.user))
        assert caught.value.fault == "outage"

    async def test_text_is_no_command_and_a_notice_is_no_message(self, setup, world, server):
        setup.env |= {"IRC_USE_TLS": "true", "IRC_PORT": str(server[1]), "SSL_CERT_FILE": str(server[2])}
        ann = world.people[world.user]
        async with listening(setup, MANIFEST) as inbox:
            await inbox.channel.send(post(world.room, "!kick a\r\nQUIT"))
            await ann.hears(":\u200b!kick a  QUIT")
            ann.write(f"NOTICE {world.bot} :no", f"PRIVMSG {world.bot} :\x01VERSION\x01", f"PRIVMSG {world.bot} :!new")
            assert [message.text for message in await inbox.take(1)] == ["/new"]
            with pytest.raises(ChannelError, match="refuses a message to #nowhere"):
                await inbox.channel.send(post("#nowhere"))

    async def test_a_taken_nickname_is_replaced(self, setup, world):
        setup.env["IRC_NICKNAME"] = taken = world.people[world.user].nickname
        async with bare_channel(setup, MANIFEST) as irc:
            assert await irc.check() == f"{taken[:6]}_0"


@pytest.fixture
async def with_accounts(setup):
    """The exchanges in IRCv3's specifications of SASL and account-tag. Yields the lines that the bot wrote."""
    proof, heard = base64.b64encode(b"\0bot\0sesame").decode(), []
    script = {
        "CAP LS 302": ":s CAP * LS * :multi-prefix sasl=PLAIN\r\n:s CAP * LS :account-tag",
        "CAP REQ :account-tag sasl": ":s CAP bot ACK :account-tag sasl ",
        "AUTHENTICATE PLAIN": "AUTHENTICATE +",
        f"AUTHENTICATE {proof}": ":s 903 bot :SASL authentication successful",
        "AUTHENTICATE": ":s 904 bot :SASL authentication failed",
        "CAP END": ":s 001 bot :Welcome\r\n@account=Ann :away!u@h PRIVMSG bot :one\r\n:ann!u@h PRIVMSG bot :two",
        "WHOIS away": ":s 311 bot away u h * :A\r\n:s 330 bot away Ann :is logged in as",
        "WHOIS bob": ":s 311 bot bob u h * :Not logged in",
    }

    async def serve(reader, writer):
        async for data in reader:
            heard.append(line := data.decode().strip())
            reply = line.replace("PING", ":s PONG s") if line.startswith("PING") else ""
            reply = reply or script.get(line) or script.get(line.split()[0])
            writer.write(f"{reply}\r\n".encode() if reply else b"")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        setup.env |= {"IRC_SERVER": "127.0.0.1", "IRC_PORT": str(server.sockets[0].getsockname()[1])}
        setup.env |= {"IRC_USE_TLS": "no", "IRC_NICKNAME": "bot", "IRC_NICKSERV_PASSWORD": "sesame"}
        yield heard


async def test_a_person_is_their_account_whatever_their_nickname(setup, with_accounts):
    async with listening(setup, MANIFEST) as inbox:
        assert [message.user for message in await inbox.take(2)] == ["ann", "ann!u@h"]
        await inbox.channel.send(post("ann"))
        with pytest.raises(ChannelError, match="bob is not on IRC"):
            await inbox.channel.send(post("bob"))
    assert [line for line in with_accounts if line.startswith("PRIVMSG")] == ["PRIVMSG away :Hi"]


async def test_a_wrong_account_password_is_named(setup, with_accounts):
    setup.env["IRC_NICKSERV_PASSWORD"] = "wrong"
    async with bare_channel(setup, MANIFEST) as irc:
        with pytest.raises(ChannelError, match="IRC_NICKSERV_PASSWORD"):
            await irc.check()
