import sqlite3
from contextlib import closing

import pytest

from famulus.core.jobs import Job
from famulus.core.people import Address
from famulus.features.jobs.jobs import Jobs
from famulus.upkeep.doctor import local
from tests.fakes.chat import Call, Reply
from tests.mcp.conftest import program  # noqa: F401
from tests.upkeep.helpers import write


@pytest.fixture(autouse=True)
def _a_model_that_calls_tools(model, setup):
    model.respond = lambda body: Call("echo", {"word": "ready"})
    setup.home.chmod(0o700)


def found(cli, *options, code=1):
    """Whether a sandbox works depends on the machine."""
    findings = cli("doctor", "--json", *options, code=code)
    assert all(finding["fix"] for finding in findings)
    return {f["check"]: f"{f['level']}: {f['problem']}" for f in findings if "No sandbox works" not in f["problem"]}


def sql(setup, statement):
    with closing(sqlite3.connect(setup.home / "state.db")) as journal, journal:
        journal.execute(statement)


def test_a_sound_home_gets_one_request_and_no_complaint(cli, model, setup):
    assert found(cli, code=0) == {}
    assert [request["tools"][0]["function"]["name"] for request in model.requests] == ["echo"]
    assert cli("doctor", "--offline") == "All is well.\n"
    assert len(model.requests) == 1
    assert not list((setup.home / "workspace").iterdir())


def test_twelve_faults_at_once_are_each_found(setup, cli, model, telegram):
    home = setup.home
    write(home / "scripts/check.sh", "true")
    cli("cron", "create", "every 1h", "Look", "--script", "check.sh", "--name", "watch")
    job = cli("cron", "list", "--json")[0]["id"]
    (home / "scripts/check.sh").unlink()
    model.script(Reply("Bad key", status=401))
    setup.env["TELEGRAM_BOT_TOKEN"] = "123456:revoked-revoked-revoked"
    write(home / ".env", "A=1\n", 0o644)
    write(home / "plugins/broken.py", "import nothing_like_it")
    write(home / "skills/odd/SKILL.md", "---\nname: [\n---\n")
    write(home / "hooks/idle/HOOK.yaml", "name: idle\n")
    (home / "SOUL.md").write_bytes(b"\x89PNG\0\0\0\x01\x02\x00\xff")
    setup.configure(
        fallback_providers=[{"provider": "custom", "model": "spare", "base_url": model.url}],
        mcp_servers={"gone": {"command": str(home / "no-such-program")}},
        terminal={"backend": "dokcer"},
        gateway={"profile_routes": [{"profile": "wrok", "platform": "telegram"}]},
        agnet={"max_turns": 3},
    )
    findings = found(cli)
    expected = {
        "model": "Bad key",
        "platform:telegram": "error",
        "mcp:gone": "no-such-program",
        "backend:dokcer": "Did you mean 'docker'",
        f"job:{job}": "check.sh",
        "permissions": ".env was open",
        "plugins": "nothing_like_it",
        "skills": "odd",
        "hooks": "names no events",
        "files": "SOUL.md is not a text file",
        "routes": "no profile 'wrok'",
        "config": "agnet",
        "gateway": "Nothing is serving Telegram and your jobs",
    }
    assert findings.keys() == expected.keys()
    assert not {check: findings[check] for check, text in expected.items() if text not in findings[check]}
    assert "revoked-revoked" not in str(findings)
    telegram.violations.clear()


async def test_a_job_whose_chat_is_on_a_platform_that_is_off(engine):
    jobs = Jobs(engine)
    origin = Address("telegram", "7")
    await jobs.adopt(Job(id="j", schedule=jobs.schedule("every 1h"), prompt="Look", deliver="origin", origin=origin))
    (finding,) = [finding async for finding in local.jobs(engine)]
    assert "Telegram is not set up" in finding.problem


def test_a_model_without_tools_and_a_sandbox_that_is_off(setup, cli, model):
    model.script("ready")
    setup.configure(terminal={"sandbox": "off"})
    findings = found(cli)
    assert "did not call the tool" in findings["model"] and "is off" in findings["sandbox"]


def test_a_broken_config_and_a_damaged_journal(setup, cli):
    cli("-z", "/title x")
    data = bytearray((database := setup.home / "state.db").read_bytes())
    with closing(sqlite3.connect(database)) as journal:
        ((page,),) = journal.execute("SELECT rootpage FROM sqlite_master WHERE name = 'sessions_by_time'")
    data[(page - 1) * 4096 : page * 4096] = b"\xff" * 4096
    database.write_bytes(data)
    assert "damaged" in found(cli, "--offline")["journal"]
    database.write_bytes(b"not a database at all" * 100)
    assert "is damaged" in found(cli)["journal"]
    setup.configure(approvals={"mode": "manaul"})
    assert "Did you mean 'manual'" in found(cli)["config"]


def test_fix_mends_what_is_safe_to_mend(setup, cli, model):
    model.script("The doctor is in.")
    cli("-z", "Where is the doctor?")
    cli("sessions", "stats")
    sql(setup, "UPDATE search_text_data SET block = x'ffffffffffffffffffff' WHERE id > 10")
    setup.configure(terminal={"cwd": str(setup.workspace / "missing")})
    (setup.home / "state.db").chmod(0o666)
    assert found(cli, "--offline").keys() == {"search", "workspace", "permissions"}
    assert [text[:5] for text in found(cli, "--offline", "--fix", code=0).values()] == ["fixed"] * 3
    assert found(cli, "--offline", code=0) == {}
    assert cli("sessions", "search", "--json", "doctor")


@pytest.mark.slow
def test_working_platforms_and_servers_pass(setup, cli, telegram, program):  # noqa: F811
    setup.configure(mcp_servers={"notes": program.settings()})
    assert found(cli, code=0).keys() == {"gateway"}


@pytest.mark.slow
def test_a_journal_in_postgresql_is_checked_too(setup, cli, postgres):
    setup.configure(journal={"url": postgres.new_database()})
    assert found(cli, code=0) == {}
    setup.configure(journal={"url": postgres.url("no_such_database")})
    assert "no_such_database" in found(cli)["journal"]
