import pytest

from famulus.app.compose import open_engine
from famulus.channels.weixin import MANIFEST, sign_in
from famulus.core.channel import ChannelError
from famulus.core.errors import StorageError
from famulus.ui import platform_setup
from tests.channels.bare import configured, listening
from tests.channels.contract import ChannelContract
from tests.channels.fake_world import AdapterBasics, FakeWorld
from tests.fakes.bots import APP, SECRET
from tests.fakes.weixin import FakeWeixin


class WeixinWorld(FakeWorld):
    manifest, Fake, passing_fault = MANIFEST, FakeWeixin, 503
    env, bad_env = {"WEIXIN_ACCOUNT_ID": APP, "WEIXIN_TOKEN": SECRET}, {"WEIXIN_TOKEN": "wrong"}
    user, stranger = "ann@im.wechat", "mallory@im.wechat"


@pytest.fixture
def world():
    yield from WeixinWorld.served()


@pytest.fixture
def fake(setup, world):
    return configured(setup, world).fake


@pytest.mark.slow
class TestWeixin(ChannelContract):
    pass


class TestBasics(AdapterBasics):
    pass


async def test_setup_signs_in_by_qr_code(setup, world, monkeypatch, capsys):
    setup.configure(platforms={"weixin": world.settings})
    world.fake.scans = ["wait", "expired", "scaned", "need_verifycode", "confirmed"]
    world.fake.say("hello", user=world.user)
    monkeypatch.setattr(sign_in, "POLL_SECONDS", 0)
    monkeypatch.setattr(platform_setup, "interactive", lambda: True)
    monkeypatch.setattr(platform_setup, "ask", lambda question: "42")
    monkeypatch.setattr(platform_setup, "load_config", lambda profile: setup.config())
    async with open_engine(setup.config()) as engine:
        await platform_setup.set_up(engine, "weixin", "")
    shown, env = capsys.readouterr().out, setup.config().env
    assert shown.count("/scan-me") == 2 and "█" in shown and "Weixin works" in shown and SECRET not in shown
    assert (env["WEIXIN_TOKEN"], env["WEIXIN_ALLOWED_USERS"]) == (SECRET, world.user)


async def test_the_cursor_moves_only_past_what_was_saved(setup, world, fake):
    async with listening(setup, MANIFEST) as inbox:
        fake.say("saved", user=world.user)
        await inbox.take(1)
        inbox.failure = StorageError("full")
        fake.say("not saved", user=world.user, ref_msg={"message_item": {"text_item": {"text": "earlier"}}})
        with pytest.raises(StorageError):
            await inbox.running
    async with listening(setup, MANIFEST) as inbox:
        assert [(message.text, message.quoted) for message in await inbox.take(1)] == [("not saved", "earlier")]


async def test_posts_wait_for_the_user_to_write_again(setup, world, fake):
    async def fault(post):
        with pytest.raises(ChannelError) as raised:
            await inbox.channel.send(post)
        return raised.value.fault

    waiting, hopeless = world.post("news"), world.post("never")
    async with listening(setup, MANIFEST) as inbox:
        assert await fault(waiting) == "rate"
        fake.refusals.append(400)
        assert await fault(waiting) == "rate" and fake.refusals.pop()  # Weixin was not asked again
        fake.say("hello", user=world.user)
        await inbox.take(1)
        await inbox.channel.typing(waiting.to)
        await inbox.channel.send(waiting)
        fake.allowance.clear()
        assert await fault(hopeless) == "rate"
        fake.say("again", user=world.user)
        await inbox.take(2)
        fake.allowance.clear()
        assert await fault(hopeless) == "rejected"
    assert await world.seen(user=world.user) == ["news"] and fake.typing == [1, 2]
