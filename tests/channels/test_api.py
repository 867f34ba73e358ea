"""The one wrapper that channels and tools call services through."""

from contextlib import aclosing

import httpx2
import pytest

from famulus.core.errors import FamulusError, OutcomeUnknown
from famulus.support.api import ApiError, Faults, JsonApi, Rule
from famulus.support.http import proxy_for
from famulus.support.services import ServiceClient
from tests.fakes import specs

ROOT = "http://127.0.0.1:1/v1"
FAULTS = Faults(
    code=("error.code",),
    reason=("error.text",),
    wait="wait_ms",
    wait_unit=0.001,
    by_words={"entities": "markup"},
    by_code={7: Rule("quota", "Pay up.")},
)


def answering(handler):
    return JsonApi("Shop", ROOT, {}, FAULTS, {"Authorization": "secret"}, transport=httpx2.MockTransport(handler))


@pytest.mark.parametrize(
    ("status", "body", "fault", "wait"),
    [
        (200, '{"error": {"code": 7}}', "quota", None),
        (200, '{"error": {"code": 8}}', "rejected", None),
        (400, '{"error": {"code": 7, "text": "bad entities"}}', "markup", None),
        (429, '{"wait_ms": 1500}', "rate", 1.5),
        (401, "", "auth", None),
        (503, "<html>", "outage", None),
        (502, "<html>", "unsure", None),
        (200, '{"id": ', "unsure", None),
    ],
)
async def test_a_failure_is_sorted_by_the_table(status, body, fault, wait):
    async with aclosing(answering(lambda _: httpx2.Response(status, text=body))) as api:
        with pytest.raises(ApiError) as raised:
            await api.call("POST", "/orders")
    assert (raised.value.fault, raised.value.retry_after) == (fault, wait)


async def test_credentials_stay_with_the_service():
    async with aclosing(answering(lambda r: httpx2.Response(200, json=[r.headers.get("authorization")]))) as api:
        assert await api.call("GET", "/orders") == ["secret"]
        assert await api.call("GET", "http://127.0.0.1:2/file") == [None]


@pytest.mark.parametrize(
    ("trouble", "may_have_acted"),
    [(httpx2.ConnectError(""), False), (httpx2.PoolTimeout(""), False), (httpx2.ReadTimeout(""), True)],
)
async def test_channels_and_tools_agree_on_what_may_have_had_an_effect(monkeypatch, trouble, may_have_acted):
    async def fail(*_, **__):
        raise trouble

    monkeypatch.setattr(httpx2.AsyncClient, "request", fail)
    async with aclosing(answering(None)) as api:
        with pytest.raises(ApiError) as by_channel:
            await api.call("POST", "/orders")
    with pytest.raises(FamulusError) as by_tool:
        await ServiceClient("Shop", ROOT, {}, {}, "").request("POST", "/orders", acts=True)
    assert (by_channel.value.fault == "unsure") == isinstance(by_tool.value, OutcomeUnknown) == may_have_acted


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("a.test, *.b.test", "http://x.b.test/", True),
        (".b.test", "http://b.test:81/", True),
        ("b.test", "http://ab.test/", False),
        ("b.test:81", "http://b.test:81/", True),
        ("b.test:81", "http://b.test:82/", False),
        ("a.test,*", "http://b.test/", True),
        ("fd00::5", "http://[fd00::5]/", True),
    ],
)
def test_no_proxy(no_proxy, url, direct):
    assert (proxy_for(url, {"HTTP_PROXY": "127.0.0.1:1", "NO_PROXY": no_proxy}) is None) == direct


@pytest.mark.parametrize("name", specs.NAMES)
def test_the_fakes_are_held_to_the_vendors_specification(name):
    """Without the data this is skipped, which shows that the other tests did without these checks."""
    assert specs.required(name).keys() & {"methods", "paths", "topics"}
