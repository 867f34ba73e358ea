"""Other agents' headers and tokens for models."""

import json

from famulus.models.routes import Router


async def test_hermes_headers_move_as_secrets_and_claude_codes_token_stays(empty, move, hermes, setup):
    office = {"name": "office", "base_url": "http://office.invalid/v1", "extra_headers": {"X-Door": "hush-b"}}
    model = {"provider": "groq", "default": "m", "default_headers": {"X-Gate": "hush-a", "User-Agent": "curl"}}
    (hermes / "config.yaml").write_text(json.dumps({"model": model, "custom_providers": [office]}))
    (hermes / ".env").write_text("ANTHROPIC_TOKEN=sk-ant-oat01-abc\n")
    assert "Claude Code alone" in (await move(hermes, secrets=True))["left"]["ANTHROPIC_TOKEN"]
    router = Router(setup.config())
    assert router.main().headers == {"x-gate": "hush-a", "user-agent": "curl"}
    assert router.typed("office:m").headers == {"x-door": "hush-b"}
    assert "hush" not in (setup.home / "config.yaml").read_text() and "ANTHROPIC_TOKEN" not in setup.config().env


async def test_openclaws_headers_move(empty, move, tmp_path, setup):
    providers = {"groq": {"headers": {"X-Gate": "hush-a"}}}
    providers["office"] = {"baseUrl": "http://office.invalid/v1", "headers": {"X-Door": "hush-b"}}
    (source := tmp_path / "openclaw").mkdir()
    (source / "openclaw.json").write_text(json.dumps({"models": {"providers": providers}}))
    await move(source, "openclaw", secrets=True)
    router = Router(setup.config())
    assert [router.typed(name).headers for name in ("groq:m", "office:m")] == [
        {"x-gate": "hush-a"},
        {"x-door": "hush-b"},
    ]
