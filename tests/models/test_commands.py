"""The first run, and the commands about models."""

import json
import os

import click
import pytest
from click.testing import CliRunner

from famulus.config import load_config
from famulus.core.errors import NotFound
from famulus.ui.cli.root import root
from famulus.ui.models.first_run import ensure_model
from tests.fakes.chat import FakeModel, Reply


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def run(home):
    def run(*arguments, stdin="", code=0, **env):
        env = dict.fromkeys(os.environ) | {"FAMULUS_HOME": str(home), **env}
        result = CliRunner().invoke(root, arguments, input=stdin, env=env)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


@pytest.fixture
def first_run(home, serve, monkeypatch):
    """Starts with the given answers at hand. The places where servers are looked for are all ours, and empty."""
    nothing = serve(FakeModel())
    nothing.pages["/v1/models"] = None
    places = {f"{name}_BASE_URL": nothing.url for name in ("OLLAMA", "LMSTUDIO", "LLAMACPP")}

    async def first_run(*answers, interactive=True, **env):
        left = list(answers)
        monkeypatch.setattr(click, "prompt", lambda question, default, **options: left.pop(0) or default)
        config = await ensure_model(load_config(home, environ=places | env), interactive=interactive)
        assert not left
        return config

    return first_run


async def test_a_configured_model_is_left_alone(configure):
    config = configure(model={"default": "m"})
    assert await ensure_model(config, interactive=True) is config


async def test_a_key_in_the_environment_needs_no_question(first_run, chat, home):
    chat.script("ok")
    config = await first_run(GROQ_API_KEY="gsk-1", GROQ_BASE_URL=chat.url)
    assert config.settings.model == load_config(home, environ={}).settings.model
    assert (config.settings.model.provider, len(chat.requests)) == ("groq", 1)
    assert "gsk-1" not in (home / "config.yaml").read_text()


async def test_a_running_server_is_found_and_unattended_nothing_is_saved(first_run, chat, home):
    chat.pages["/v1/models"] = {"data": [{"id": "nomic-embed-text"}, {"id": "big:cloud"}, {"id": "qwen3:8b"}]}
    model = (await first_run(interactive=False, LMSTUDIO_BASE_URL=chat.url)).settings.model
    assert (model.provider, model.default) == ("lmstudio", "qwen3:8b")
    assert not (home / "config.yaml").exists()
    with pytest.raises(NotFound, match="famulus model"):
        await first_run(interactive=False)


async def test_a_server_with_one_model_needs_no_name(first_run, chat, home):
    (home / "config.yaml").write_text(f"model:\n  base_url: {chat.url}\n  api_key: k\n")
    model = (await first_run(interactive=False)).settings.model
    assert (model.default, model.base_url, model.api_key) == (chat.MODEL, chat.url, "k")


async def test_three_questions_and_a_refused_key_is_not_saved(first_run, chat, home):
    chat.script(Reply("Bad key", status=401), "ok")
    await first_run("groq", "wrong", "", "groq", "right", "1", GROQ_BASE_URL=chat.url)
    assert [headers["authorization"] for headers in chat.headers] == ["Bearer wrong", "Bearer right"]
    assert (home / ".env").read_text() == "GROQ_API_KEY=right\n"
    assert load_config(home, environ={}).settings.model.default == chat.MODEL


async def test_a_stale_key_can_be_replaced(first_run, chat, home):
    (home / ".env").write_text("GROQ_API_KEY=stale\n")
    chat.script(Reply("Bad key", status=401), "ok")
    await first_run("1", "fresh", "", GROQ_BASE_URL=chat.url)
    assert (home / ".env").read_text() == "GROQ_API_KEY=fresh\n"


async def test_an_address_will_do_as_the_first_answer(first_run, chat, home):
    chat.script("ok")
    await first_run("99", "no-such", chat.origin, "")
    model = load_config(home, environ={}).settings.model
    assert (model.provider, model.base_url, model.default) == ("custom", chat.url, chat.MODEL)


def test_a_model_is_tried_before_it_is_saved_and_old_settings_do_not_follow_it(run, chat, home):
    before = "# mine\nmodel:\n  default: old\n  base_url: http://old.invalid/v1\n  api_key: old-key\n"
    (home / "config.yaml").write_text(before)
    chat.script(Reply("No such model", status=404), "ok")
    assert "No such model" in run("model", "ollama:typo", code=1, OLLAMA_BASE_URL=chat.url)
    assert (home / "config.yaml").read_text() == before
    run("model", "set", "new", "--base-url", chat.url)
    assert not any("authorization" in headers for headers in chat.headers)
    assert run("model") == "custom:new\n"
    assert run("model", "list", "--json")[0]["id"] == chat.MODEL
    assert (home / "config.yaml").read_text().startswith("# mine")
    assert "old-key" not in (home / "config.yaml").read_text()
    assert next(home.glob("*.bak")).read_text() == before


def test_a_model_that_takes_no_tools_is_not_saved(run, chat, home):
    chat.respond = lambda body: Reply("smol does not support tools", status=400) if "tools" in body else "OK"
    assert "cannot call tools" in run("model", "ollama:smol", code=1, OLLAMA_BASE_URL=chat.url)
    assert not (home / "config.yaml").exists()


def test_another_model_at_the_same_server_keeps_its_address_and_key(run, chat, home):
    chat.script("ok")
    (home / "config.yaml").write_text(f"model:\n  default: old\n  base_url: {chat.url}\n  api_key: ${{KEY}}\n")
    run("model", "set", "new", KEY="k")
    assert chat.headers[0]["authorization"] == "Bearer k"
    assert "${KEY}" in (home / "config.yaml").read_text()


def test_local_refuses_what_is_no_model(run, home):
    (home / "notes.gguf").write_text("Not really")
    assert "is not a GGUF file" in run("model", "local", str(home / "notes.gguf"), code=1)
    assert "There is no file" in run("model", "local", "missing.gguf", code=1)


def test_providers(run):
    rows = {row["id"]: row for row in run("providers", "list", "--json", GROQ_API_KEY="k")}
    assert (rows["groq"]["keys"], rows["qwen-oauth"]["usable"]) == (1, False)


def test_auth(run):
    run("auth", "add", "groq", stdin="gsk-first-key-of-some-length\r\n")
    run("auth", "add", "groq", "--api-key", "gsk-second", "--label", "work")
    run("auth", "add", "groq", code=2)
    assert "not a key" in run("auth", "add", "groq", stdin="two words", code=1)
    assert "no sign-in" in run("auth", "add", "groq", "--sign-in", code=1)
    rows = run("auth", "list", "--json", GROQ_API_KEY="gsk-env")
    assert [(row["label"], row["key"]) for row in rows] == [("GROQ_API_KEY", "…"), ("1", "…ngth"), ("work", "…")]
    assert "1, work" in run("auth", "remove", "groq", code=1)
    run("auth", "remove", "groq", "1")
    assert [row["label"] for row in run("auth", "list", "groq", "--json")] == ["work"]


def test_fallback_edits_never_write_a_secret_out(run, home):
    (home / "config.yaml").write_text("fallback_providers:\n  - {provider: groq, model: a, api_key: '${KEY}'}\n")
    assert "no key yet" in run("fallback", "add", "openai:b", KEY="secret")
    run("fallback", "add", "ollama:c:8b", KEY="secret")
    run("fallback", "remove", "2", KEY="secret")
    run("fallback", "remove", "9", code=1)
    assert [row["id"] for row in run("fallback", "list", "--json")] == ["groq:a", "ollama:c:8b"]
    assert "secret" not in (home / "config.yaml").read_text()


@pytest.mark.parametrize(("written", "meant"), [("none", "none"), (False, "none"), ("High", "high"), ("", None)])
def test_the_usual_spellings_of_an_effort(setup, written, meant):
    setup.configure(agent={"reasoning_effort": written})
    assert setup.config().settings.agent.reasoning_effort == meant


def test_a_mistyped_effort_is_refused(famulus):
    assert "Did you mean 'high'" in famulus("config", "set", "agent.reasoning_effort", "hihg", check=False).stderr
