"""Operations through a real gateway."""

from tests.gateway.chatting import ask, shown
from tests.gateway.conftest import gateway, telegram

__all__ = ["gateway", "telegram"]


async def test_a_pause_from_a_chat_can_be_ended_from_there(gateway, telegram, model):
    model.script("Hello again.")
    await ask(telegram, "/pause", "/unpause")
    await ask(telegram, "Hello", "I am paused")
    assert not model.requests
    await ask(telegram, "/unpause", "Resumed")
    await shown(telegram, "Hello again.")
