import pytest

from famulus.core.messages import UserMessage
from famulus.core.model import Price, Request
from tests.fakes.protocols import FakeMessages


@pytest.mark.slow
def test_choosing_a_model_without_a_price_offers_to_enter_it(terminal, setup, chat):
    chat.always("ok")
    process = terminal("model")
    process.expect("Where should the model run")
    process.type(f"{chat.url}\r")
    process.expect(f"1. {chat.MODEL}")
    process.type("\r")
    process.expect("price is unknown")
    process.type("cheap\r")
    process.expect("two numbers")
    process.type("$0,5 2\r")
    assert process.process.wait(60) == 0
    assert setup.config().settings.model.price == Price(0.5, 2)


@pytest.mark.parametrize(("name", "for_an_hour"), [("claude-sonnet-4-5", True), ("minimax-m2", False)])
async def test_only_claude_is_asked_to_cache_for_an_hour(serve, connect, name, for_an_hour):
    (fake := serve(FakeMessages())).script("ok")
    request = Request("Be brief.", [UserMessage("Hello")], cache_key="chat", cache_for_an_hour=True)
    async for _ in connect(fake, {"default": name}).get().stream(request):
        pass
    assert (b'"ttl":"1h"' in fake.raw[-1]) == for_an_hour
