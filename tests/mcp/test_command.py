import json
import sys

import pytest
from click.testing import CliRunner

from famulus.ui.cli.root import root
from tests.fakes.mcp_remote import Remote


@pytest.fixture
def mcp(setup, monkeypatch):
    """`famulus mcp` in this process, which has the SDK imported already."""
    monkeypatch.setattr("famulus.app.logs.start_logging", lambda *_, **__: None)
    return lambda *args: CliRunner().invoke(root, ["mcp", *args])


def test_add_test_list_remove(setup, mcp, program):
    given = program.settings("add", {"name": "tidy", "annotations": {"destructiveHint": True}})
    variables = ["-e", f"SPEC={given['env']['SPEC']}", "--env", "API_KEY=hunter2hunter2"]
    assert mcp("add", "notes", *variables, "--command", given["command"], "--args", *given["args"]).exit_code == 0
    assert "hunter2" not in (setup.home / "config.yaml").read_text()
    assert setup.config().settings.mcp_servers["notes"].env["API_KEY"] == "hunter2hunter2"
    assert json.loads(mcp("list", "--json").stdout)[0]["tools"] is None
    tools = json.loads(mcp("test", "notes", "--json").stdout)
    assert [(tool["name"], tool["kind"]) for tool in tools] == [("add", "unknown"), ("tidy", "destructive")]
    assert json.loads(mcp("list", "--json").stdout)[0]["tools"] == 2 and len(program.pids) == 1
    assert mcp("remove", "notes").exit_code == 0 and not setup.config().settings.mcp_servers


@pytest.mark.parametrize(
    "args", [["x"], ["a.b", "--", "true"], ["x", "--url", "example.com"], ["x", "-e", "KEY", "--", "true"]]
)
def test_wrong_usage_changes_nothing(setup, mcp, args):
    assert mcp("add", *args).exit_code == 2 and not setup.config().settings.mcp_servers


def test_every_offering_installs(setup, mcp, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "a-token")
    names = [offering["name"] for offering in json.loads(mcp("catalog", "--json").stdout)]
    assert [mcp("install", name).exit_code for name in [*names, "desktop"]] == [0] * len(names) + [1]
    setup.env["GITHUB_TOKEN"] = "a-token"
    assert list(setup.config().settings.mcp_servers) == names and not setup.config().warnings


@pytest.mark.slow
def test_login_in_a_browser(setup, famulus):
    setup.env["BROWSER"] = f"{sys.executable} -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' %s"
    with Remote([{"name": "pay"}], protected=True) as remote:
        famulus("mcp", "add", "bank", remote.url)
        refused = famulus("mcp", "test", "bank", check=False)
        assert refused.returncode == 1 and "famulus mcp login bank" in refused.stderr
        assert "Signed in to bank: 1 tool," in famulus("mcp", "login", "bank").stdout
        assert "pay" in famulus("mcp", "test", "bank").stdout
