import logging

import pytest

from famulus.app.compose import open_engine
from famulus.app.logs import start_logging
from famulus.config import set_secret
from famulus.config.safe_mode import safe_mode
from famulus.core.errors import BadInput
from famulus.features.settings.following import ConfigFollower
from tests.helpers import said, slash


@pytest.mark.parametrize("command", ["/reload", "/config terminal.timeout 9", "/config memory.memory_enabled true"])
async def test_nothing_undoes_safe_mode(setup, model, command):
    setup.configure(quick_commands={"hello": "echo hello"}, agent={"max_turns": 7})
    (setup.workspace / "AGENTS.md").write_text("Answer in verse.")
    (setup.home / "memories").mkdir(exist_ok=True)
    (setup.home / "memories/MEMORY.md").write_text("Likes quinces.")
    async with open_engine(setup.config().overridden(safe_mode), workspace=setup.workspace) as engine:
        setup.configure(agent={"max_turns": 8})
        await slash(session := await engine.new_session(), command)
        settings = engine.config.settings
        assert settings.agent.max_turns == 8 and not settings.memory.memory_enabled and not settings.quick_commands
        assert "memory" not in await session.tools()
        model.script("Hello.")
        await session.run("Hi.")
    prompt = said(model.requests[-1], "system")
    assert "verse" not in prompt and "quinces" not in prompt


async def test_a_broken_file_leaves_the_old_config_until_it_is_mended(setup, engine):
    follower, before = engine.shared(ConfigFollower), engine.config
    await follower.follow()
    assert engine.config is before

    setup.configure(terminal={"backend": "dokcer"})
    await follower.follow()
    assert engine.config is before and "config.yaml, line " in follower.problem and "'docker'?" in follower.problem
    with pytest.raises(BadInput, match="dokcer"):
        await follower.reload()

    setup.configure(terminal={"backend": "local", "timeout": 9})
    await follower.follow()
    assert engine.config.settings.terminal.timeout == 9 and not follower.problem


@pytest.mark.parametrize("resident", [True, False])
async def test_only_a_resident_process_moves_with_terminal_cwd(setup, resident):
    setup.configure(terminal={"cwd": str(setup.workspace)})
    async with open_engine(setup.config(), resident=resident) as engine:
        setup.configure(terminal={"cwd": str(elsewhere := setup.workspace / "elsewhere")})
        await engine.shared(ConfigFollower).follow()
        assert engine.workspace == str(elsewhere if resident else setup.workspace)


async def test_the_logs_hide_a_secret_that_a_reload_brought(setup, engine, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    start_logging(engine.config)
    set_secret(engine.config.home, "NEW_API_KEY", "correct-horse-battery")
    await engine.shared(ConfigFollower).follow()
    logging.getLogger("famulus").error("It said correct-horse-battery")
    assert "It said" in (log := (setup.home / "logs/agent.log").read_text()) and "horse" not in log
