import threading

import pytest

from tests.fakes.chat import Call, Reply
from tests.gateway.running import gateway_process
from tests.helpers import eventually
from tests.tools.test_delegation import is_child, play


@pytest.mark.slow
@pytest.mark.parametrize("background", [False, True])
async def test_a_subagent_killed_with_the_gateway_finishes_after_the_restart(setup, telegram, model, background):
    hold = threading.Event()
    play(model, Call("delegate_task", {"goal": "dig", "background": background}), lambda _: Reply("gold", hold=hold))
    async with gateway_process(setup):
        telegram.say("Go")
        await eventually(lambda: any(map(is_child, model.requests)))
    hold.set()
    async with gateway_process(setup):
        await eventually(lambda: any("gold" in text for text in telegram.texts()))
    assert sum(map(is_child, model.requests)) == 2
    assert (
        sum(message["content"].count("gold") for message in model.requests[-1]["messages"] if message["content"]) == 1
    )
