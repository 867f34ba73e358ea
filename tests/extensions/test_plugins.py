import json
import subprocess
from pathlib import Path

import pytest

from famulus.app.compose import build_registry
from famulus.engine.registry import Backend
from famulus.engine.tool import Tool
from tests.fakes.chat import Call

EXAMPLE = Path(__file__).parents[2] / "examples/plugins/shopping"


@pytest.mark.slow
def test_the_example_installs_works_and_comes_off_again(famulus, model):
    assert famulus("plugins", "install", EXAMPLE, check=False).returncode == 1, "nobody consented"
    famulus("plugins", "install", EXAMPLE, "--yes")
    model.script(Call("shopping_list", {"action": "add", "item": "Flour", "amount": "2 kg"}), "Added.")
    famulus("-z", "We are out of flour")
    assert famulus("-z", "/shopping").stdout == "- flour 2 kg\n"
    famulus("plugins", "disable", "shopping")
    assert json.loads(famulus("plugins", "list", "--json").stdout)[0]["state"] == "off"
    assert ".removed" in famulus("plugins", "remove", "shopping").stdout


def test_a_plugin_comes_from_git(famulus, setup, tmp_path):
    (repository := tmp_path / "greeter").mkdir()
    (repository / "__init__.py").write_text("def register(registry): pass\n")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "First"]):
        subprocess.run(["git", *arguments], cwd=repository, check=True)
    famulus("plugins", "install", repository.as_uri(), "--yes")
    assert "Updated greeter" in famulus("plugins", "update", "greeter").stdout


def test_a_broken_plugin_adds_nothing_and_stops_nothing(famulus, model, setup):
    model.script("ok")
    (setup.home / "plugins").mkdir()
    source = (EXAMPLE / "__init__.py").read_text() + "    raise SystemExit('half done')\n"
    (setup.home / "plugins/broken.py").write_text(source)
    assert "shopping_list" not in build_registry(setup.config()).all(Tool)
    done = famulus("-z", "Hello")
    assert done.stdout == "ok\n" and "famulus plugins disable broken" in done.stderr


def test_an_entry_point_loads_once_enabled(setup, tmp_path, monkeypatch):
    (info := tmp_path / "site/moon-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: moon\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[famulus.plugins]\nmoon = moon_plugin:register\n")
    (info.parent / "moon_plugin.py").write_text(
        "from famulus.engine.registry import Backend\ndef register(registry): registry.add(Backend('moon', None))\n"
    )
    monkeypatch.syspath_prepend(info.parent)
    assert "moon" not in build_registry(setup.config()).all(Backend)
    setup.configure(plugins={"enabled": ["moon", "absent"]})
    registry = build_registry(setup.config())
    assert "moon" in registry.all(Backend) and "'absent' is enabled but not installed" in registry.problems[0]


@pytest.mark.slow
def test_toolsets_are_switched_everywhere_or_for_a_platform(famulus, model):
    model.always("ok")

    def state(*options):
        return {row["name"]: row["state"] for row in json.loads(famulus("tools", "list", "--json", *options).stdout)}

    famulus("tools", "disable", "todo")
    famulus("tools", "disable", "memory", "--platform", "cron")
    assert state("--platform", "cron").items() >= {"todo": "off", "memory": "off", "file": "on"}.items()
    famulus("-z", "Hello")
    names = {tool["function"]["name"] for tool in model.requests[0]["tools"]}
    assert "memory" in names and "todo" not in names
    assert "Did you mean 'todo'" in famulus("tools", "enable", "tood", check=False).stderr
