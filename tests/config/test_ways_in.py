"""A setting is checked by one rule, whichever way it is changed."""

import asyncio
import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from famulus.config import editing
from famulus.config.splicing import splice
from famulus.core.errors import BadInput, Refused
from famulus.core.model import Price
from famulus.core.people import OWNER, Address
from famulus.engine.operation import Caller
from famulus.engine.plugins import load_plugins
from famulus.features.settings import operations
from famulus.support.yaml import load_yaml
from famulus.ui.cli.root import root
from tests.dashboard.conftest import origin, owner, visitor  # noqa: F401
from tests.helpers import slash

REFUSED = [
    ("model.provider", "opnai", "'opnai' is not a known provider"),
    ("auxiliary.vision.provider", "opnai", "'opnai' is not a known provider"),
    ("terminal.backend", "dokcer", "Did you mean 'docker'?"),
    ("roles.guest.backend", "dokcer", "Did you mean 'docker'?"),
    ("web.backend", "tavly", "Did you mean 'tavily'?"),
    ("tts.provider", "pipr", "Did you mean 'piper'?"),
    ("memory.provider", "honco", "Did you mean 'honcho'?"),
    ("model.api_mode", "smoke", "api_mode 'smoke' is not one of"),
    ("model.base_url", "localhost:8080/v1", "is not a web address"),
    ("mcp_servers.notes.url", "http://127.0.0.1:port", "is not a web address"),
    ("model.price.input", "-10", "at least 0"),
    ("model.price", '{"input": -10, "output": 1}', "at least 0"),
    ("spend_limit.day", "inf", "must be a number"),
    ("spend_limit.day", "-1", "at least 0"),
]
PLUGIN = """
from famulus.plugin import Backend, Provider

def register(registry):
    registry.add(Backend("moon", None), Provider("acme", "http://127.0.0.1:9/v1"))
"""
SERVERS = """\
platforms:
  # The family's bot
  telegram:
    enabled: false  # for now
    require_mention: true  # or it is noisy
mcp_servers:
  notes:  # at work
    enabled: false
    url: http://127.0.0.1:9/mcp
    headers:
      X-Auth: open sesame  # from the wiki
      Authorization: Bearer ${NOTES_KEY}
    timeout: 5
"""


@pytest.fixture
def cli(setup):
    def run(*arguments):
        return CliRunner().invoke(root, arguments, env=setup.env)

    return run


@pytest.fixture(params=["command", "editor", "slash", "dashboard"])
async def save(request, setup, cli, session, owner, monkeypatch):  # noqa: F811
    """Gives what was said about the change."""

    async def save(key, value):
        if request.param == "slash":
            try:
                return (await slash(session, f"/config {key} {value}")).text
            except BadInput as error:
                return str(error)
        if request.param == "dashboard":
            return (await owner.post("/api/settings", data={"key": key, "value": value})).text
        if request.param == "command":
            return (await asyncio.to_thread(cli, "config", "set", key, value)).output
        typed = tuple(key.split(".")), load_yaml(value, "")
        monkeypatch.setattr("famulus.ui.cli.commands.config.interactive", lambda: True)
        monkeypatch.setattr("click.edit", lambda text, **_: splice(text, setup.home, *typed))
        monkeypatch.setattr("click.confirm", lambda *_, **__: False)
        return (await asyncio.to_thread(cli, "config", "edit")).output

    return save


async def test_every_way_in_has_the_same_rule(setup, engine, save):
    before = (file := setup.home / "config.yaml").read_text()
    for key, value, complaint in REFUSED:
        assert complaint in await save(key, value), key
        assert file.read_text() == before

    (setup.home / "plugins").mkdir()
    (setup.home / "plugins/more.py").write_text(PLUGIN)
    load_plugins(engine.config, engine.registry)
    accepted = {
        "providers.mine.base_url": "http://[::1]:9/v1",
        "auxiliary.vision.provider": "custom:mine",
        "delegation.provider": "acme",
        "delegation.backend": "moon",
        "browser.cdp_url": "ws://127.0.0.1:9",
    }
    for key, value in accepted.items():
        said = await save(key, value)
        assert value in file.read_text(), said


def test_set_up_has_it_too(setup, cli):
    before = (setup.home / "config.yaml").read_text()
    for arguments, complaint in [
        (("setup", "--model", "opnai:x"), "not a known provider"),
        (("setup", "--model", "x", "--base-url", "localhost:9"), "not a web address"),
        (("setup", "terminal", "--backend", "dokcer"), "'docker'?"),
        (("fallback", "add", "opnai:x"), "not a known provider"),
    ]:
        assert complaint in cli(*arguments).output
        assert (setup.home / "config.yaml").read_text() == before


def test_a_hand_edited_fault_is_named_with_its_line_and_can_be_mended(setup, cli):
    (setup.home / "config.yaml").write_text("web:\n  base_url: nowhere\nfallback_providers:\n  - provider: opnai\n")
    checked = cli("config", "check")
    assert checked.exit_code == 1
    assert "line 2: web.base_url is not" in checked.output and "line 4: fallback_providers.0.provider" in checked.output
    assert "line 2: web.base_url" in setup.config().warnings[0]  # 0.1.0 started with this file, so it still loads
    assert cli("config", "set", "web.base_url", "elsewhere").exit_code == 1
    assert cli("config", "unset", "web.base_url").exit_code == 0
    assert cli("config", "set", "fallback_providers.0.provider", "openai").exit_code == 0
    assert cli("config", "check").exit_code == 0


@pytest.mark.parametrize("typed", ["input: 3\noutput: 15", "input: 3, output: 15", "{input: 3, output: 15}"])
def test_a_price_is_typed_as_the_hint_says(setup, cli, typed):
    assert cli("config", "set", "model.price", typed).exit_code == 0
    assert setup.config().settings.model.price == Price(3, 15)


async def shown(client, key):
    rows = (await client.get("/api/settings")).json()["rows"]
    return next(row["value"] for row in rows if row["key"] == key)


async def test_saving_a_section_changes_only_what_was_edited(setup, engine, owner):  # noqa: F811
    editing.set_secret(engine.config.home, "NOTES_KEY", "correct-horse-battery")
    (file := setup.home / "config.yaml").write_text(expected := SERVERS)
    servers = await shown(owner, "mcp_servers")
    assert json.loads(servers)["notes"]["headers"] == {"X-Auth": "(hidden)", "Authorization": "Bearer ${NOTES_KEY}"}
    assert "sesame" not in (page := (await owner.get("/settings?q=mcp_servers")).text) and "data-confirm" in page

    await owner.do("settings", key="mcp_servers", value=servers.replace(":5", ":6").replace("Bearer", "Token"))
    await owner.do("settings", key="platforms", value=(await shown(owner, "platforms")).replace("true", "false"))
    for old, new in (("timeout: 5", "timeout: 6"), ("Bearer", "Token"), ("true  # or", "false  # or")):
        expected = expected.replace(old, new)
    assert file.read_text() == expected


async def test_a_hidden_key_stays_with_its_provider(setup, owner):  # noqa: F811
    providers = [{"name": n, "base_url": f"http://127.0.0.1:9/{n}", "api_key": f"key-of-{n}"} for n in "ab"]
    setup.configure(custom_providers=providers)
    first, second = json.loads(await shown(owner, "custom_providers"))
    await owner.do("settings", 400, key="custom_providers", value=json.dumps([second | {"name": "c"}, first]))
    await owner.do("settings", key="custom_providers", value=json.dumps([second, first]))
    assert [(p.name, p.api_key) for p in setup.config().settings.custom_providers] == [
        ("b", "key-of-b"),
        ("a", "key-of-a"),
    ]


async def test_settings_are_for_the_owner_and_not_for_groups(engine):
    group = Caller(engine, chat=Address("telegram", "-1"), shared=True, way="slash")
    member = replace(OWNER, id="ada", role="member")
    for caller in (Caller(engine, member, way="dashboard"), group):
        with pytest.raises(Refused):
            await operations.show(caller)
        with pytest.raises(Refused):
            await operations.set_(caller, "approvals.mode", "off")
