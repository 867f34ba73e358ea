"""What every chat platform must do, run through the real gateway.

    class TestMine(ChannelContract):
        @pytest.fixture
        def world(self): ...  # yields a World

A test of an ability that the manifest does not claim is skipped.
"""

import re
from abc import ABC, abstractmethod
from pathlib import Path

import pytest

from famulus.app.compose import open_engine
from famulus.chat import targets
from famulus.core.entries import Outgoing
from famulus.core.errors import FamulusError
from famulus.core.platforms import Manifest
from famulus.gateway.link import open_channel
from famulus.gateway.posts import REPEAT
from tests.fakes.chat import Call, Reply
from tests.gateway.running import gateway_here, settled
from tests.helpers import eventually, said


class World(ABC):
    """A platform from its users' side: a fake of its wire protocol, or a real server with real clients."""

    manifest: Manifest
    user: str
    """The id of a person who will be put on the allowlist."""
    stranger: str
    env: dict
    """Working credentials."""
    bad_env: dict
    """What to change in `env` so that `check` fails."""
    settings: dict = {}
    """For `platforms.<id>`, such as `base_url`."""
    top_settings: dict = {}
    """Other sections of config.yaml, such as `gateway` with a free `callback_port`."""

    @abstractmethod
    async def say(self, text, *, user, group=False, mention=False, file=None):
        """In the user's DM, or in one group that all share. `file` is a name and bytes."""

    @abstractmethod
    async def seen(self, *, user, group=False):
        """The text of the bot's messages there as people see it now, oldest first."""

    async def files(self, *, user):
        """For `files`: the bytes of each file that the bot sent."""
        raise NotImplementedError

    async def press(self, label, *, user):
        """For `buttons`: press it on the bot's latest message in the DM."""
        raise NotImplementedError

    async def redeliver(self):
        """Deliver the last message again, if this platform ever does."""
        pytest.skip("this platform delivers nothing twice")

    async def fail_next_send(self):
        """Have the next post refused with a passing fault, such as a rate limit."""
        pytest.skip("this server cannot be made to fail")

    async def disconnect(self):
        """Drop the bot's connection."""
        pytest.skip("this platform keeps no connection")


class ChannelContract:
    @pytest.fixture(autouse=True)
    def _configured(self, setup, world):
        setup.env |= {**world.env, world.manifest.variable_name("ALLOWED_USERS"): world.user}
        setup.configure(platforms={world.manifest.id: world.settings}, **world.top_settings)

    @pytest.fixture
    async def gateway(self, setup, world, _configured):
        async with gateway_here(setup, world.manifest) as running:
            yield running

    async def test_the_credentials_are_checked(self, setup, world):
        async def check():
            async with open_engine(setup.config()) as engine, open_channel(engine, world.manifest) as channel:
                return await channel.check()

        assert await check()
        setup.env |= world.bad_env
        with pytest.raises(FamulusError):
            await check()

    async def test_a_message_is_answered_in_its_conversation(self, gateway, world, model):
        model.script("Grüße, 世界 🙂", "Second answer")
        await world.say("héllo 你好 🙂", user=world.user)
        await shows(world, "Grüße, 世界 🙂")
        await world.say("and again", user=world.user)
        await shows(world, "Second answer")
        assert "héllo 你好 🙂" in said(model.requests[1])
        assert len(await world.seen(user=world.user)) == 2

    async def test_verbatim_text_is_not_read_as_markdown(self, gateway, world, model):
        model.script("ok")
        await world.say("hello", user=world.user)
        await shows(world, "ok")
        (chat,) = (await targets.owner_chats(gateway.engine.journal).all()).values() or [None]
        if not chat:
            pytest.skip("this platform has no DMs")
        await gateway.engine.journal.outbox.send(Outgoing(chat, "- 5 **degrees** [in](https://x.test)", verbatim=True))
        await shows(world, "x.test")
        seen = (await world.seen(user=world.user))[-1]
        assert "- 5 **degrees** [in](https://x.test)" in seen.replace("\\", "")  # some fakes show the escapes

    async def test_a_stranger_never_reaches_the_model(self, gateway, world, model):
        model.always("ok")
        model.script("ok")
        await world.say("let me in", user=world.stranger)
        await world.say("hello", user=world.user)
        await shows(world, "ok")
        if world.manifest.answers_strangers:
            await shows(world, "pairing code", user=world.stranger)
        else:
            assert not await world.seen(user=world.stranger)
        assert not any("let me in" in said(request) for request in model.requests)

    async def test_a_command_costs_no_model_call(self, gateway, world, model):
        await world.say("/whoami", user=world.user)
        await shows(world, "You are the owner")
        assert not model.requests

    async def test_text_stays_text_and_pings_nobody(self, gateway, world, model):
        model.script("**Bold** my_file_name, a < b & c, <b>tag</b>\n\n@everyone\n\n```\nif x < 1: pass\n```\nEnd")
        await world.say("go", user=world.user)
        text = await shows(world, "End")
        assert all(part in text for part in ("Bold", "my_file_name", "a < b & c", "<b>tag</b>", "if x < 1: pass"))

    async def test_a_long_reply_arrives_whole_and_in_order(self, gateway, world, model):
        words = [f"w{number}🙂" for number in range(min(world.manifest.limits.text, 8000) // 4)]
        model.script(" ".join(words))
        await world.say("go", user=world.user)
        assert (await shows(world, words[-1])).split() == words

    async def test_a_message_that_comes_twice_is_answered_once(self, gateway, world, model):
        model.script("First", "Second")
        await world.say("one", user=world.user)
        await shows(world, "First")
        await world.redeliver()
        await world.say("two", user=world.user)
        await shows(world, "Second")
        await settled(gateway)
        assert len(model.requests) == 2
        assert "two" in said(model.requests[1])

    async def test_a_refused_post_is_tried_again(self, gateway, world, model):
        await world.fail_next_send()
        model.script("At last")
        await world.say("go", user=world.user)
        assert (await shows(world, "At last")).count("At last") == 1

    async def test_it_reconnects(self, gateway, model, world):
        model.script("ok")
        part = gateway.supervisor.parts[world.manifest.id]
        await world.disconnect()
        if "catch_up" not in world.manifest.abilities:
            await eventually(lambda: part.failures and part.state == "running")
        await world.say("still there?", user=world.user)
        await shows(world, "ok")

    async def test_a_group_needs_a_mention(self, gateway, world, model):
        model.always("ok")
        model.script("ok")
        needs(world, "groups")
        await world.say("idle talk", user=world.user, group=True)
        await world.say("a question", user=world.user, group=True, mention=True)
        await shows(world, "ok", group=True)
        assert "idle talk" not in said(model.requests[-1])
        assert "Several people read this chat" in said(model.requests[-1], "system")

    async def test_files_go_both_ways(self, gateway, world, model, setup):
        needs(world, "files")
        (setup.workspace / "out.bin").write_bytes(b"\x00outgoing\xff")
        model.script(Call("send_file", {"path": "out.bin"}), "Sent")
        await world.say("here", user=world.user, file=("in.bin", b"\x00incoming\xff"))
        await shows(world, "Sent")
        assert await world.files(user=world.user) == [b"\x00outgoing\xff"]
        path = said(model.requests[0]).partition("bytes), at ")[2].split()[0]
        assert Path(path).read_bytes() == b"\x00incoming\xff"

    @pytest.mark.parametrize("by_button", [False, True])
    async def test_an_approval_is_asked_and_answered(self, gateway, world, model, by_button):
        if by_button:
            needs(world, "buttons")
        model.script(Call("shred", {"what": "drafts"}), "Gone")
        await world.say("go", user=world.user)
        await shows(world, "Cannot be undone")
        answer = "/approve"
        if world.manifest.forgeable:
            await shows(world, "refuses it")
            answer = re.search(r"code (\d{6})", " ".join(await world.seen(user=world.user)))[1]
        await (world.press("Allow once", user=world.user) if by_button else world.say(answer, user=world.user))
        await shows(world, "Gone")
        assert "shredded drafts" in said(model.requests[-1], "tool")

    async def test_the_owners_chat_can_be_named_as_a_target(self, gateway, world):
        command, answer = ("/whoami", "the owner") if world.manifest.forgeable else ("/sethome", "home channel")
        await world.say(command, user=world.user)
        await shows(world, answer)
        (home,) = await targets.resolve(gateway.engine, world.manifest.id)
        assert await targets.resolve(gateway.engine, str(home)) == [home]

    @pytest.mark.slow
    async def test_a_kill_loses_nothing(self, fork_server, setup, world, model):
        model.script(Reply("Never finished", delay=120))
        async with fork_server.gateway(setup):
            await world.say("first question", user=world.user)
            await eventually(lambda: model.requests)
        model.script("Resumed")
        if catches_up := "catch_up" in world.manifest.abilities:
            await world.say("/whoami", user=world.user)
        async with fork_server.gateway(setup):
            if catches_up:
                await shows(world, "You are the owner")
            text = await shows(world, "Resumed")
        assert text.count("Resumed") == 1 and REPEAT.strip() not in text
        assert said(model.requests[-1]).count("first question") == 1


def needs(world, ability):
    if ability not in world.manifest.abilities:
        pytest.skip(f"{world.manifest.title} has no {ability}")


async def shows(world, text, *, user=None, group=False):
    """Wait until the chat shows this, and return all that it shows."""

    async def everything():
        shown = "\n".join(await world.seen(user=user or world.user, group=group))
        return text in shown and shown

    return await eventually(everything)
