"""The settings, from Telegram."""

from tests.fakes.chat import Call
from tests.gateway.chatting import GROUP, ask, shown
from tests.gateway.conftest import telegram  # noqa: F401
from tests.gateway.running import gateway_here
from tests.helpers import said

KEY = "sk-ant-api03-" + "Zq7" * 20


async def test_only_the_owner_sees_and_changes_them_and_only_in_private(setup, telegram):  # noqa: F811
    async with gateway_here(setup) as gateway:
        await ask(telegram, "/config timezone Asia/Tokyo", "timezone: Asia/Tokyo")
        await ask(telegram, "/config —all", "max_turns")
        for line in ("/config", "/config timezone UTC", "/config unset timezone"):
            await ask(telegram, line, "Only the owner", user=2)
            await ask(telegram, line, "direct chat", chat=GROUP)
        assert gateway.engine.config.settings.timezone == "Asia/Tokyo"
        await ask(telegram, "/config unset timezone", "Removed")


async def test_no_secret_is_shown_or_taken(setup, telegram):  # noqa: F811
    (setup.home / ".env").write_text("SHOP_TOKEN=plain-words-only\n")
    setup.configure(mcp_servers={"shop": {"command": "shop", "args": [KEY, "${SHOP_TOKEN}"], "enabled": False}})
    before = (setup.home / "config.yaml").read_text()
    async with gateway_here(setup) as gateway:
        assert "api_key: (hidden)" in (await ask(telegram, "/config", "shop")).text
        await ask(telegram, "/config SHOP_TOKEN", "(hidden)")
        await ask(telegram, "/config agent.max_turns ${SHOP_TOKEN}", "max_turns")
        for line in ("SHOP_TOKEN other", "unset SHOP_TOKEN"):
            await ask(telegram, f"/config {line}", "cannot be changed from a chat")
        for line in ("model.api_key hunter2", "mcp_servers.shop.headers.X-Auth hunter2"):
            await ask(telegram, f"/config {line}", "delete it from this chat")
        assert (setup.home / "config.yaml").read_text() == before
        await ask(telegram, "/config model.api_key ${SHOP_TOKEN}", "Set model.api")
        await ask(telegram, f"/config model.api_key {KEY}", "Set model.api")
        assert gateway.engine.config.settings.model.api_key == KEY
        assert "${PASTED_API_KEY}" in (setup.home / "config.yaml").read_text()
    assert not any(secret in text for text in telegram.texts() for secret in (KEY, "plain-words-only"))


async def test_the_agent_asks_each_time_but_not_about_a_mistake(setup, telegram, model):  # noqa: F811
    setup.configure(approvals={"mode": "off"})
    lines = ("set agent.max_turn 7", "set agent.max_turns many", "set model.api_key hunter2", "set agent.max_turns 7")
    model.script(*(Call("famulus", {"command": f"/config {line}"}) for line in (*lines, "show --all")), "Changed.")
    async with gateway_here(setup) as gateway:
        question = await ask(telegram, "Take fewer steps", "Run this?")
        assert "agent.max_turns 7" in question.text and list(question.buttons) == ["Allow once", "Deny"]
        telegram.press(question, "Allow once")
        await shown(telegram, "Changed.")
        assert gateway.engine.config.settings.agent.max_turns == 7
    assert "max_turns: 7" in said(model.requests[-1], "tool")
