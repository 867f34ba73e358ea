"""What single providers ask for, at their real addresses as a fake internet serves them."""

import json

import pytest

from famulus.core.errors import BadInput, ModelError
from famulus.models.routes import Router
from tests.fakes.chat import FakeModel
from tests.fakes.protocols import FakeGemini, FakeMessages
from tests.models.helpers import answer
from tests.models.test_credentials import Authority


class Door:
    """Stands before a fake at `prefix`. `refusal(headers)` may give a status and an error."""

    def __init__(self, fake, prefix="", refusal=lambda headers: None):
        self.fake, self.prefix, self.refusal = fake, prefix, refusal

    def handle(self, exchange):
        status, error = self.refusal(exchange.headers) or (404, "Not found")
        if status != 404 or not exchange.path.startswith(self.prefix):
            return exchange.answer({"error": error}, status)
        exchange.path = self.fake.PREFIX + exchange.path.removeprefix(self.prefix)
        return self.fake.handle(exchange)


@pytest.fixture
def anthropic(serve, internet):
    def refusal(headers):
        message = "anthropic-workspace-id is required when authenticating with an identity-linked API key"
        return "anthropic-workspace-id" not in headers and (400, {"type": "invalid_request_error", "message": message})

    (fake := serve(FakeMessages())).always("ok")
    return internet({"api.anthropic.com": Door(fake, "", refusal)}) | {"ANTHROPIC_API_KEY": "key-1"}


async def test_a_key_that_spans_workspaces(anthropic, connect):
    with pytest.raises(ModelError, match="famulus config set ANTHROPIC_WORKSPACE_ID"):
        await answer(connect(env=anthropic).get())
    with pytest.raises(BadInput, match="ANTHROPIC_WORKSPACE_ID is wrong"):
        connect(env=anthropic | {"ANTHROPIC_WORKSPACE_ID": "wrkspc_…"}).get()
    catalog = connect(env=anthropic | {"ANTHROPIC_WORKSPACE_ID": "wrkspc_1"})
    assert (await answer(catalog.get())).text == "ok" and await catalog.list_models()


@pytest.mark.slow
def test_what_the_shell_gave_is_saved_with_the_model(anthropic, terminal, famulus, setup):
    (setup.home / "config.yaml").unlink()
    shell = {"ANTHROPIC_API_KEY": anthropic.pop("ANTHROPIC_API_KEY"), "ANTHROPIC_WORKSPACE_ID": "wrkspc_1"}
    setup.env |= anthropic
    process = terminal("chat", **shell, GROQ_API_KEY="unrelated")
    process.expect("Saved ANTHROPIC_API_KEY, ANTHROPIC_WORKSPACE_ID from your shell")
    assert (setup.home / ".env").read_text() == "ANTHROPIC_API_KEY=key-1\nANTHROPIC_WORKSPACE_ID=wrkspc_1\n"
    assert famulus("-z", "Hello").stdout == "ok\n"


@pytest.mark.slow
def test_a_saved_key_keeps_its_address_and_replaces_nothing(terminal, famulus, setup, chat):
    chat.script("ok", "ok", "ok")
    shell, saved = {"GROQ_API_KEY": "first", "GROQ_BASE_URL": chat.url}, setup.home / ".env"
    setup.env |= shell
    famulus("model", "groq:m")
    assert not saved.exists()
    for key in ("first", "second"):
        assert terminal("model", "groq:m", GROQ_API_KEY=key).process.wait(60) == 0
        assert saved.read_text() == f"GROQ_API_KEY=first\nGROQ_BASE_URL={chat.url}\n"


async def test_a_claude_subscriptions_token_is_no_key(internet, chat, configure, connect, famulus):
    env = internet({"api.anthropic.com": chat}) | {"ANTHROPIC_TOKEN": "sk-ant-oat01-abc"}
    assert not Router(configure(env)).implied_model()
    assert Router(configure({"ANTHROPIC_TOKEN": "sk-ant-api03-abc"})).implied_model()
    with pytest.raises(ModelError, match="for Claude Code alone"):
        await answer(connect(env=env).get("anthropic:claude"))
    assert not chat.probes
    assert "Claude Code alone" in famulus("auth", "add", "claude", stdin="sk-ant-oat01-abc", check=False).stderr


@pytest.mark.parametrize(("kind", "name", "prefix"), [(FakeModel, "glm", "/v1"), (FakeMessages, "minimax", "")])
async def test_opencode_go_gets_a_lasting_session(serve, internet, connect, kind, name, prefix):
    def refusal(headers):
        return not headers["x-opencode-session"] and (400, {"type": "MissingSessionID"})

    fake = serve(kind())
    fake.always("ok")
    env = internet({"opencode.ai": Door(fake, f"/zen/go{prefix}", refusal)}) | {"OPENCODE_GO_API_KEY": "k"}
    model = connect(env=env).get(f"opencode-go:{name}")
    for key in ("one", "one", ""):
        await answer(model, cache_key=key)
    assert fake.headers[0]["x-opencode-session"] == fake.headers[1]["x-opencode-session"]
    assert fake.headers[0]["x-opencode-session"] != fake.headers[2]["x-opencode-session"]


@pytest.mark.parametrize("provider", ["kimi-coding", "kimi-coding-plan"])
async def test_a_kimi_code_key_goes_to_the_plan(serve, internet, connect, configure, provider):
    env = internet({"api.kimi.com": Door(serve(FakeMessages("ok")), "/coding")}) | {"KIMI_CODING_API_KEY": "sk-kimi-1"}
    assert (await answer(connect(env=env).get(f"{provider}:kimi-for-coding"))).text == "ok"
    assert Router(configure({"KIMI_API_KEY": "sk-1"})).typed("kimi:m").base_url == "https://api.moonshot.ai/v1"


async def test_a_zai_subscriber_is_led_to_the_plan(chat, internet, connect):
    chat.script("ok")

    class Zai(Door):
        def handle(self, exchange):
            if exchange.path.startswith("/api/paas/v4"):
                return exchange.answer({"error": {"code": "1113", "message": "Insufficient balance."}}, 429)
            return super().handle(exchange)

    catalog = connect(env=internet({"api.z.ai": Zai(chat, "/api/coding/paas/v4")}) | {"GLM_API_KEY": "k"})
    with pytest.raises(ModelError, match="choose zai-coding-plan"):
        await answer(catalog.get("zai:glm-5"))
    assert (await answer(catalog.get("zai-coding-plan:glm-5"))).text == "ok"


async def test_copilot_says_which_token_works_and_tries_the_next(chat, internet, connect):
    chat.script("ok")

    def refusal(headers):
        message = "bad request: Personal Access Tokens are not supported for this endpoint"
        return not headers["authorization"].startswith("Bearer gho_") and (400, message)

    env = internet({"api.githubcopilot.com": Door(chat, "", refusal)}) | {"GH_TOKEN": "github_pat_1"}
    with pytest.raises(ModelError, match=r"OAuth token \(gho_"):
        await answer(connect(env=env).get("copilot:m"))
    assert (await answer(connect(env=env | {"GITHUB_TOKEN": "gho_1"}).get("copilot:m"))).text == "ok"


@pytest.mark.filterwarnings("ignore:The load_credentials_from_file")  # it is the user's own file
@pytest.mark.parametrize(("account", "payer"), [({"quota_project_id": "payer"}, "payer"), ({}, "mine")])
async def test_vertex_lists_models_for_a_persons_token(serve, internet, connect, tmp_path, monkeypatch, account, payer):
    credentials = pytest.importorskip("google.oauth2.credentials", reason="needs the vertex extra")
    authority, fake = serve(Authority({"access_token": "ya29", "expires_in": 3600})), serve(FakeGemini())
    monkeypatch.setattr(credentials, "_GOOGLE_OAUTH2_TOKEN_ENDPOINT", authority.origin)
    fake.pages[f"{fake.PREFIX}/publishers/google/models"] = {"publisherModels": [{"name": "models/gemini-9"}]}

    def refusal(headers):
        return headers["x-goog-user-project"] != payer and (403, {"message": "The API requires a quota project."})

    user = {"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r"}
    (path := tmp_path / "user.json").write_text(json.dumps(user | account))
    env = internet({"aiplatform.googleapis.com": Door(fake, "/v1beta1", refusal)})
    env |= {"GOOGLE_APPLICATION_CREDENTIALS": str(path), "GOOGLE_CLOUD_PROJECT": "mine"}
    assert [model.id for model in await connect(env=env).list_models("vertex")] == ["gemini-9"]
