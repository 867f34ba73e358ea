"""Platforms that allow only so many calls a month."""

import threading

import pytest

from famulus.gateway import previews
from tests.channels.bare import configured
from tests.channels.contract import shows
from tests.channels.test_dingtalk import DingTalkWorld
from tests.channels.test_feishu import FeishuWorld
from tests.fakes.chat import Reply
from tests.gateway.chatting import shown
from tests.gateway.conftest import telegram  # noqa: F401
from tests.gateway.running import gateway_here, settled
from tests.helpers import eventually


@pytest.fixture
def world(request, setup):
    for world in request.param.served():
        setup.env[world.manifest.variable_name("ALLOWED_USERS")] = world.user
        yield configured(setup, world)


@pytest.mark.parametrize("world", [FeishuWorld, DingTalkWorld], indirect=True)
async def test_a_reply_outlasts_a_used_up_quota_and_the_owner_is_told_once(setup, world, telegram, model):  # noqa: F811
    setup.env |= {"TELEGRAM_HOME_CHANNEL": "1", world.manifest.variable_name("HOME_CHANNEL"): world.user}
    model.script("Worth the wait")
    async with gateway_here(setup) as gateway:

        async def refused_twice():
            return [d for d in await gateway.engine.journal.outbox.undelivered(since=0) if d.attempts > 1]

        world.fake.quota_used_up = True
        await world.say("hello", user=world.user)
        assert "quota" in (await eventually(refused_twice))[0].error
        assert world.manifest.title in (await shown(telegram, "quota")).text
        world.fake.quota_used_up = False
        await settled(gateway)
    assert await world.seen(user=world.user) == ["Worth the wait"] and len(telegram.texts()) == 1


@pytest.mark.parametrize("world", [FeishuWorld], indirect=True)
async def test_feishu_streams_only_when_asked(setup, world, model, monkeypatch):
    monkeypatch.setattr(previews, "TICK_SECONDS", 0.01)
    assert not world.manifest.streams(setup.config())
    setup.configure(platforms={"feishu": world.settings | {"streaming": True}})
    model.script(Reply("The first half, and the second", hold=(hold := threading.Event())))
    async with gateway_here(setup) as gateway:
        await world.say("hello", user=world.user)
        await shows(world, "…")
        hold.set()
        await settled(gateway)
    assert await world.seen(user=world.user) == ["The first half, and the second"]
