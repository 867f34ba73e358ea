"""The user's own headers: where they go, and where they must not."""

import json

import pytest

from famulus.core.errors import BadInput, ModelError
from famulus.models.routes import Router
from famulus.safety.redaction import Redactor
from famulus.upkeep.archive import inline_secrets, without_secrets
from tests.fakes.chat import FakeModel, Reply
from tests.fakes.protocols import FAKES, FakeBedrock
from tests.models.helpers import answer

SECRET = "open-sesame-4-me"


@pytest.mark.parametrize("kind", FAKES.values())
async def test_every_protocol_sends_them_in_place_of_its_own(serve, connect, kind):
    fake, headers = serve(kind("ok")), {"X-Gate": f"{SECRET}\n", "AUTHORIZATION": "Basic abc", "user-agent": "mine"}
    await answer(connect(fake, {"headers": headers, "api_key": "key"}).get())
    assert [fake.headers[0][name.lower()] for name in headers] == [SECRET, "Basic abc", "mine"]


async def test_a_signed_request_has_them_too(serve, connect):
    fake, env = serve(FakeBedrock("ok")), {"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "s", "AWS_REGION": "r"}
    main = {"provider": "bedrock", "api_key": "", "headers": {"X-Gate": "a", "X-Amzn-Bedrock-Trace": "ENABLED"}}
    await answer(connect(fake, main, env=env).get())
    assert fake.headers[0]["x-gate"] == "a"
    assert "SignedHeaders=host;x-amz-date;x-amzn-bedrock-trace," in fake.headers[0]["authorization"]


def test_each_goes_only_to_its_own_server(configure):
    config = configure(
        model={"provider": "groq", "default": "m", "headers": {"Main": "1", "Both": "main"}},
        providers={"groq": {"headers": {"Row": "1", "both": "row"}}, "openai": {"headers": {"Alias": "1"}}},
        fallback_providers=[
            {"model": "n", "headers": {"BOTH": "own"}},
            {"provider": "xai", "model": "n"},
            {"provider": "groq", "model": "n", "base_url": "http://elsewhere.invalid", "api_key": "k"},
        ],
        auxiliary={"vision": {"provider": "xai", "model": "n", "headers": {"Own": "1"}}},
    )
    router, settings = Router(config), config.settings
    assert router.main().headers == router.typed("n").headers == {"main": "1", "row": "1", "both": "main"}
    assert router.typed("openai:m").headers == {"alias": "1"}
    sent = [router.chosen(choice).headers for choice in (*settings.fallback_providers, settings.auxiliary["vision"])]
    assert sent == [{"main": "1", "row": "1", "both": "own"}, {}, {}, {"own": "1"}]


@pytest.mark.slow
def test_they_stay_with_their_server_when_the_model_changes(setup, famulus, model, serve):
    model.script("OK")
    other = serve(FakeModel("OK", "Hello."))
    famulus("config", "set", "GATE_WORD", SECRET)
    famulus("config", "set", "model.headers.X-Gate", "Token ${GATE_WORD}")
    famulus("model", "set", "second")
    assert model.headers[0]["x-gate"] == f"Token {SECRET}"
    assert "headers" in famulus("model", "set", "third", "--base-url", other.url).stderr
    famulus("-z", "Hello")
    assert len(other.headers) > 1 and SECRET not in json.dumps(other.headers)


def test_they_are_hidden_like_keys(setup, famulus):
    entry = {"headers": {"X-Gate": f"Bearer {SECRET}", "X-Team": "research", "X-Title": "My agent 2"}}
    setup.configure(model=entry, providers={"groq": entry}, fallback_providers=[entry], auxiliary={"vision": entry})
    for text in (famulus("config", "show").stdout, without_secrets(setup.home / "config.yaml").decode()):
        assert SECRET not in text and "research" not in text and text.count("My agent 2") == 4
    redacted = Redactor(setup.config()).redact(f"My agent 2 does research with {SECRET}")
    assert redacted == "My agent 2 does research with [secret hidden: X-Gate]"
    setup.configure(model={"headers": json.dumps(entry["headers"])})
    assert SECRET not in without_secrets(setup.home / "config.yaml").decode()


def test_a_backup_takes_out_a_number_as_it_was_written(tmp_path):
    (path := tmp_path / "config.yaml").write_text("model:\n  headers:\n    X-Pin: 0012\n    X-Empty:\n")
    assert inline_secrets(path) == [(("model", "headers", "X-Pin"), "0012")]


async def test_an_error_does_not_quote_them(chat, connect):
    chat.script(Reply(f"{SECRET} has expired", status=403))
    with pytest.raises(ModelError, match="403: … has expired"):
        await answer(connect(chat, {"headers": {"X-Gate": f"Bearer {SECRET}"}}).get())


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ({"X-Gate": f"{SECRET}\r\nX-Other: 1"}, "X-Gate has a line break"),
        ({"X-Gate": f"“{SECRET}”"}, "outside plain ASCII"),
        ({f"X-Gate:{SECRET}": "1"}, "name starts with 'X-Gate:'"),
        ({"X-Größe": "1"}, "name starts with 'X-Grö'"),
        ({"Content-Length": "1"}, "worked out for each request"),
    ],
)
def test_a_bad_one_is_explained_and_not_quoted(setup, headers, message):
    setup.configure(providers={"groq": {"headers": headers}})
    with pytest.raises(BadInput, match=rf"line \d+: providers.groq is wrong: .*{message}") as caught:
        setup.config()
    assert SECRET not in str(caught.value)
