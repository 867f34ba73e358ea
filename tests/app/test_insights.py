import json

import pytest

from tests.fakes.chat import Reply


@pytest.mark.slow
def test_insights_chart_what_was_spent(famulus, model):
    model.script(Reply("Hi", usage=(2_000_000, 500_000, 0)))
    famulus("-z", "Hello")
    shown = famulus("insights", "--days", "7").stdout
    assert "$3.00; 1 request" in shown and "█" in shown and "custom:fake-model" in shown
    assert json.loads(famulus("insights", "--json").stdout)["spending"]["by_platform"]["cli"]["cost"] == 3


def test_prompt_size_accounts_for_the_first_request_which_stays_small(famulus, model):
    model.script("ok")
    parts = json.loads(famulus("prompt-size", "--json").stdout)
    assert not model.requests
    famulus("-z", "hello")
    size = len(json.dumps(model.requests[0], separators=(",", ":"), ensure_ascii=False).encode())
    assert 0.85 * size < sum(part["bytes"] for part in parts) < size <= 11_000
