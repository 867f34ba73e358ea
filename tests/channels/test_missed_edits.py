"""Edits that were made while the gateway was off, on the platforms whose history shows them."""

import json
import time
from datetime import UTC, datetime

import pytest

from famulus.channels.backlog import Watermark
from tests.channels import test_discord, test_feishu, test_mattermost, test_slack
from tests.channels.bare import configured
from tests.channels.contract import shows
from tests.gateway.running import gateway_here, settled
from tests.helpers import eventually, said


def on_discord(fake, old, new, at):
    (message,) = (m for room in fake.history.values() for m in room if m["content"] == old)
    message |= {"content": new, "edited_timestamp": datetime.fromtimestamp(at, UTC).isoformat()}


def on_slack(fake, old, new, at):
    (message,) = (m for room in fake.history.values() for m in room if m["text"] == old)
    message |= {"text": new, "edited": {"user": message["user"], "ts": f"{at}.000000"}}


def on_mattermost(fake, old, new, at):
    (post,) = (post for post in fake.history if post["message"] == old)
    post |= {"message": new, "edit_at": at * 1000}


def on_feishu(fake, old, new, at):
    (item,) = (item for item in fake.history if old in item["body"]["content"])
    item |= {"body": {"content": json.dumps({"text": new})}, "updated": True, "update_time": str(at * 1000)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fake_server", "its_world", "edit"),
    [
        (test_discord.FakeDiscord, test_discord.DiscordWorld, on_discord),
        (test_slack.FakeSlack, test_slack.SlackWorld, on_slack),
        (test_mattermost.FakeMattermost, test_mattermost.MattermostWorld, on_mattermost),
        (test_feishu.FakeFeishu, test_feishu.FeishuWorld, on_feishu),
    ],
)
async def test_each_is_heard_once(setup, model, monkeypatch, fake_server, its_world, edit):
    monkeypatch.setattr(Watermark.__init__, "__defaults__", (0,))  # no overlap, so the first message is before the gap
    model.always("ok")
    with fake_server() as fake:
        world = configured(setup, its_world(fake))
        setup.env[world.manifest.variable_name("ALLOWED_USERS")] = world.user
        async with gateway_here(setup) as gateway:
            await world.say("lunch at 12", user=world.user)
            await shows(world, "ok")
            await settled(gateway)
        await world.say("bring braed", user=world.user)
        edit(fake, "lunch at 12", "lunch at 13", later := int(time.time()) + 600)
        edit(fake, "bring braed", "bring bread", later)
        for word in ("thanks", "goodbye"):  # the second start finds the same history
            async with gateway_here(setup) as gateway:
                await world.say(word, user=world.user)
                await eventually(lambda word=word: word in said(model.requests[-1]))
                await settled(gateway)
    heard = said(model.requests[-1])
    assert heard.count("It now reads:]") == heard.count("It now reads:]\nlunch at 13") == 1
    assert heard.count("bring bread") == 1 and "braed" not in heard
