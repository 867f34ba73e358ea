import json
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import famulus
from famulus.ui.cli.output import print_listing, printable, verbatim
from famulus.ui.cli.root import root


@pytest.fixture
def place(tmp_path):
    (tmp_path / "place").mkdir()
    return tmp_path / "place"


@pytest.fixture
def cli(place):
    return lambda *arguments, input=None: CliRunner(env={"FAMULUS_HOME": str(place)}).invoke(root, arguments, input)


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("terminal.writable", "/a, /b", ["/a", "/b"]),
        ("terminal.writable", '["/a, b"]', ["/a, b"]),
        ("terminal.network", "off", False),
        ("terminal.timeout", "30", 30),
        ("approvals.mode", "OFF", "off"),
        ("model.default", "3.10", "3.10"),
        ("spend_limit.job", "none", None),
        ("model.price", "{input: 1, output: 2}", {"input": 1, "output": 2, "cached_input": None, "cache_write": None}),
    ],
)
def test_set_then_get(cli, key, typed, value):
    assert cli("config", "set", key, typed).exit_code == 0
    assert json.loads(cli("config", "get", key, "--json").stdout) == value


def test_a_price_can_be_set_one_key_at_a_time(cli):
    assert cli("config", "set", "model.price.input", "1").exit_code == 0
    assert "output" in cli("config", "check").stderr
    assert cli("config", "set", "model.price.output", "2").exit_code == 0
    assert cli("config", "get", "model.price.input").stdout == "1.0\n"


def test_secrets_go_to_dotenv_and_are_not_shown(cli, place):
    cli("config", "set", "MY_API_KEY", input="sk-very-secret\r\n".encode("utf-16"))
    cli("config", "set", "model.api_key", "${MY_API_KEY}")
    cli("config", "set", "model.base_url", "https://me:pass-word@example.com/${MY_API_KEY}")
    assert "sk-very" not in (place / "config.yaml").read_text()
    for arguments in (["show"], ["show", "--all", "--json"], ["get", "model"], ["get", "MY_API_KEY"]):
        shown = cli("config", *arguments).stdout
        assert "(hidden)" in shown and "sk-very" not in shown and "pass-word" not in shown
    assert cli("config", "get", "model.api_key", "--reveal").stdout == "sk-very-secret\n"


def test_a_secret_under_a_harmless_name_is_known_by_its_option_or_its_shape(cli, place):
    token = "ghp_" + "a1B2" * 9
    (place / ".env").write_text("FOLDER=/srv/my-notes\n")
    (place / "config.yaml").write_text(f"mcp_servers:\n  x:\n    args: [--api-key, sesame, {token}, '${{FOLDER}}']\n")
    for arguments in (["show"], ["show", "--json"], ["get", "mcp_servers.x.args"]):
        shown = cli("config", *arguments).stdout
        assert "/srv/my-notes" in shown and "sesame" not in shown and token not in shown


def test_check_and_mend_a_broken_file(cli, place):
    (place / "config.yaml").write_text("agent:\n  max_turns: lots\n")
    broken = cli("config", "check")
    assert (broken.exit_code, broken.stdout) == (1, "")
    assert "config.yaml, line 2" in broken.stderr and "Traceback" not in broken.stderr
    assert len(json.loads(cli("config", "check", "--json").stdout)["errors"]) == 1
    assert cli("config", "path").stdout == f"{place / 'config.yaml'}\n"
    cli("config", "unset", "agent.max_turns")
    assert cli("config", "check", "--strict").exit_code == 0


def test_a_rejected_edit_is_kept_beside_the_untouched_file(cli, place, monkeypatch):
    (place / "config.yaml").write_text("timezone: UTC\n")
    monkeypatch.setattr("famulus.ui.cli.commands.config.interactive", lambda: True)
    drafts = iter(["agent: {max_turns: x}\n", "timezone: Asia/Tokyo\n"])
    monkeypatch.setattr(click, "edit", lambda *_, **__: next(drafts))
    assert cli("config", "edit", input="n\n").exit_code == 1
    assert (place / "config.yaml").read_text() == "timezone: UTC\n"
    assert (place / "config.rejected.yaml").read_text() == "agent: {max_turns: x}\n"
    assert cli("config", "edit").exit_code == 0
    assert cli("config", "get", "timezone").stdout == "Asia/Tokyo\n"


def test_the_profile_option_works_before_and_after_a_command(cli, place):
    (place / "profiles" / "work").mkdir(parents=True)
    expected = f"{place}/profiles/work/config.yaml\n"
    assert cli("-p", "work", "config", "path").stdout == cli("config", "path", "-p", "work").stdout == expected


def test_wrong_usage_exits_2_with_a_suggestion(cli):
    wrong = cli("confg")
    assert wrong.exit_code == 2 and "Did you mean 'config'?" in wrong.stderr


def test_every_command_loads_and_has_a_summary(cli):
    listed = cli("--help").stdout.partition("Commands:\n")[2]
    for name in root.list_commands(click.Context(root)):
        assert cli(name, "--help").exit_code == 0
        assert f"  {name}  " in listed


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from famulus.ui.cli.root import root; root(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    source = Path(famulus.__file__).parents[1]
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=source, text=True).splitlines()[-1].split()
    assert not {"asyncio", "msgspec", "ruamel", "httpx2", "rich", "prompt_toolkit"} & set(modules)


def test_shell_completion(cli):
    assert "_FAMULUS_COMPLETE" in cli("completion", "zsh").stdout
    env = {"_FAMULUS_COMPLETE": "bash_complete", "COMP_WORDS": "famulus config un", "COMP_CWORD": "2"}
    assert CliRunner(env=env).invoke(root, prog_name="famulus").stdout.split() == ["plain,unset"]


def test_untrusted_text_cannot_drive_the_terminal(capsys):
    hostile = "a\x1b[2J\x1b]0;title\x07b\rc\x9b\u202e"
    assert printable(hostile) == "abc"
    assert verbatim("ls\r\x1b[K") == r"ls\r\x1b[K"
    print_listing([{"id": 1, "name": hostile + "\nd"}], ["id", "name"], as_json=False)
    assert capsys.readouterr().out == "ID  NAME\n1   abc d\n"
    print_listing([{"name": hostile}], ["name"], as_json=True)
    assert json.loads(out := capsys.readouterr().out) == [{"name": hostile}] and out.isascii()


def test_a_narrow_terminal_cuts_words_and_not_times(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "44")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    row = {"id": 1, "name": "Watch the price of the green bike", "next": "2031-09-01T09:00:00+01:00"}
    print_listing([row], list(row), as_json=False)
    assert capsys.readouterr().out.splitlines()[1] == "1   Watch the price of th…  2031-09-01 09:00"
