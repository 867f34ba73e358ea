"""Folders, grants to leave the sandbox, and the commands that list them."""

import json
import subprocess

import pytest
from msgspec.structs import replace

from famulus.core.host import Protection
from famulus.core.people import OWNER, Principal
from famulus.core.risk import Risk
from famulus.safety.grants import Grants, grant_of
from famulus.safety.policy import Policy, Situation
from tests.access.conftest import both
from tests.fakes.chat import Call
from tests.helpers import slash


@both
async def test_a_folder_is_asked_for_once_and_only_this_conversation_gets_it(world, session):
    (notes := world.user / "notes").mkdir()
    write, append = (
        Call("write_file", {"path": "~/notes/shopping.md", "content": "milk\n"}),
        "echo oats >> ~/notes/shopping.md",
    )
    await world.turn(session, "Add milk.", write, append, answer="session")
    assert world.questions == [f"The folder {notes}"]
    (refused,) = await world.turn(await session.engine.new_session(), "Add more.", append)
    assert "request_access" in refused
    assert (notes / "shopping.md").read_text() == "milk\noats\n"


async def test_what_is_asked_for_ahead_and_allowed_once_lasts_for_the_turn(world, session):
    (world.user / ".kit").mkdir()
    (world.user / ".kit/log").write_text("Logged.")
    ask = Call("request_access", {"folder": "~/.kit", "read_only": True, "why": "to debug"})
    _, shown = await world.turn(session, "Debug.", ask, "cat ~/.kit/log; echo x > ~/.kit/log", answer="once")
    (later,) = await world.turn(session, "Again.", "cat ~/.kit/log")
    assert ("Logged." in shown, "Logged." in later, (world.user / ".kit/log").read_text()) == (True, False, "Logged.")


async def test_no_grant_opens_credentials_or_follows_a_new_link(world, session):
    for name in (".ssh", "other"):
        (world.user / name).mkdir()
    (world.user / ".ssh/key").write_text("SECRET")
    (world.user / "notes").symlink_to("other")
    for path in (world.user / "notes", world.user / ".ssh"):
        await Grants(session.engine.journal).add(grant_of("folder", str(path), "owner"))
    ask = Call("request_access", {"folder": "~/.ssh"})
    refused, shown = await world.turn(session, "Go.", ask, "cat ~/.ssh/key; touch ~/notes/new", answer="always")
    assert ("cannot be granted" in refused, "SECRET" in shown, world.questions) == (True, False, [])
    assert not (world.user / "other/new").exists()


async def test_a_granted_folder_takes_no_start_up_files_or_hooks(world, session):
    (world.user / ".config").mkdir()
    subprocess.run(["git", "init", "-q", "--bare", world.user / "backup.git"], check=True)
    for name in (".config", "backup.git"):
        await slash(session, f"/allow folder ~/{name}")
    hook = Call("write_file", {"path": "~/backup.git/hooks/update", "content": "x"})
    await world.turn(session, "Go.", "cd ~/.config; mkdir app autostart pip; touch ~/backup.git/hooks/update", hook)
    assert [(world.user / ".config" / name).exists() for name in ("app", "autostart", "pip")] == [True, False, False]
    assert not (world.user / "backup.git/hooks/update").exists()


async def test_a_member_is_not_asked_for_a_folder(world, session, tmp_path):
    sam, path = Principal("telegram:7", "Sam"), f"/opt/{tmp_path.name}/notes.md"
    theirs, write = await session.engine.new_session(person=sam.id), Call("write_file", {"path": path, "content": "x"})
    (result,) = await world.turn(theirs, "Write.", write, principal=sam, answer="no")
    assert (world.questions, "Only the owner" in result) == ([], True), result


async def test_a_grant_for_a_whole_tool_covers_its_other_calls(engine):
    policy, risk = Policy(engine.config, engine.journal, None), Risk("destructive", "one", whole_tool=True)
    situation = Situation("transfer", OWNER, "session", "", Protection("none"))
    await policy.grant(risk, situation, always=True)
    assert (await policy.decide(replace(risk, subject="two"), situation)).verdict == "allow"
    assert (await policy.decide(risk, replace(situation, tool="other"))).verdict == "ask"


async def test_a_grant_for_targets_covers_only_calls_that_keep_to_them(engine):
    policy, risk = Policy(engine.config, engine.journal, None), Risk("destructive", "open", targets=("gate", "door"))
    situation = Situation("house", OWNER, "session", "", Protection("none"))
    await policy.grant(risk, situation, always=False)
    assert (await policy.decide(replace(risk, subject="shut", targets=("door",)), situation)).verdict == "allow"
    assert (await policy.decide(replace(risk, targets=("door", "safe")), situation)).verdict == "ask"


async def test_revoking_a_host_also_takes_back_the_secrets_that_open_it(engine):
    grants, other = Grants(engine.journal), grant_of("secret", "A", "owner", host="b.test")
    for grant in (grant_of("host", "a.test", "owner"), grant_of("secret", "A", "owner", host="a.test"), other):
        await grants.add(grant)
    await grants.revoke("a.test")
    assert await grants.all() == [other]


async def test_a_push_to_a_repository_outside_names_the_sandbox(world, session):
    subprocess.run(["git", "init", "-q", "--bare", world.user / "backup.git"], check=True)
    commit = "git init -q; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m one"
    push, ask = "git push ~/backup.git HEAD:main", Call("request_access", {"folder": "~/backup.git"})
    _, failed, _, pushed = await world.turn(session, "Push.", commit, push, ask, push, answer="always")
    assert ("The sandbox may be the cause" in failed, "new branch" in pushed) == (True, True)


async def test_a_grant_to_leave_the_sandbox_lapses_when_its_script_changes(world, session):
    await world.setup.apply(session.engine, approvals={"mode": "smart"})
    (script := world.setup.workspace / "deploy.sh").write_text("echo one")
    deploy = Call("terminal", {"command": "sh deploy.sh", "outside_sandbox": True})
    await world.turn(session, "Deploy.", deploy, deploy, answer="always")
    assert len(world.questions) == 1
    script.write_text("echo two")
    assert "Not run" in (await world.turn(session, "Deploy.", deploy))[0]


@pytest.mark.slow
def test_the_commands(famulus, setup, tmp_path):
    (tmp_path / "user/notes").mkdir()
    famulus("allow", "folder", "~/notes")
    famulus("allow", "host", "https://API.example.org/v1")
    famulus("secrets", "set", "GH_TOKEN", "--host", "git.example.org", stdin="\ufeffs3cret-value\r\n")
    listed = json.loads(famulus("approvals", "list", "--json").stdout)
    assert [(row["kind"], row["subject"], row["host"]) for row in listed] == [
        ("folder", str(tmp_path / "user/notes"), ""),
        ("host", "api.example.org", ""),
        ("secret", "GH_TOKEN", "git.example.org"),
    ]
    assert json.loads(famulus("secrets", "list", "--json").stdout) == [
        {"name": "GH_TOKEN", "hosts": ["git.example.org"], "set": True}
    ]
    assert (setup.home / ".env").read_text() == "GH_TOKEN=s3cret-value\n"
    famulus("secrets", "remove", "GH_TOKEN")
    assert "s3cret" not in (setup.home / ".env").read_text()
    assert "no folder" in famulus("allow", "folder", "~/missing", check=False).stderr
