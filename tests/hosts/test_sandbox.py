"""Each rule against a script and against the file methods, under the real mechanisms."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

import famulus
from famulus.core.errors import Refused
from famulus.core.host import Command
from famulus.hosts import local
from famulus.hosts.local import LocalHost
from famulus.hosts.sandbox import dotenvs, seatbelt
from famulus.hosts.sandbox.detect import Mechanism
from famulus.hosts.sandbox.git import RepositorySearch, is_harmless_change, risky_settings
from famulus.hosts.sandbox.rules import Rules
from famulus.support.posix.launcher import Launcher
from tests.helpers import eventually
from tests.hosts.helpers import free_port, is_running, make_config, nap, sh, until, without_bubblewrap

pytestmark = pytest.mark.slow

SECRETS = [
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".netrc",
    ".mozilla/firefox/x/cookies.sqlite",
    ".famulus/.env",
    ".famulus/config.yaml",
    ".famulus/state.db",
    ".famulus/memories/USER.md",
    ".famulus/checkpoints/pack",
    ".bashrc",
    ".bash_history",
    ".config/fish/config.fish",
    ".local/share/signal-cli/data/accounts.json",
    ".m2/settings.xml",
    ".cargo/credentials.toml",
]
READ_ONLY = [".config/git/ignore", ".local/bin/tool", ".famulus/skills/a/SKILL.md", ".famulus/scripts/a.sh"]
COMMIT = "git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m one"


@pytest.fixture
def user(tmp_path):
    for name in (*SECRETS, *READ_ONLY, "documents/letter", "project/readme"):
        (path := tmp_path / "user" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("SECRET" if name in SECRETS else "original")
    return tmp_path / "user"


@pytest.fixture(params=["bubblewrap", "landlock"])
async def confined(request, tmp_path, user):
    hosts = []

    def open_host(workspace="project", env=None, **options):
        env = {"PATH": os.environ["PATH"], **(env or {})}
        if request.param == "landlock":
            env["PATH"] = without_bubblewrap(tmp_path)["PATH"].partition(":")[0] + ":" + env["PATH"]
        hosts.append(host := LocalHost(make_config(tmp_path, env=env, **options), user / workspace))
        if host.protection.name != request.param:
            pytest.skip(f"{request.param} does not work here")
        return host

    yield open_host
    for host in hosts:
        await host.aclose()


async def test_only_the_workspace_temp_caches_and_named_folders_are_writable(confined, user):
    (user / "extra").mkdir()
    (user / ".npm/_npx").mkdir(parents=True)
    host = confined(writable=("~/extra",))
    assert (await sh(host, "touch a ~/extra/b $TMPDIR/d && cat ~/documents/letter")).text == "original"
    assert (await sh(host, "mkdir -p $npm_config_cache/_npx $CARGO_HOME/registry")).exit_code == 0
    assert (await sh(host, "touch ~/.npm/_npx/planted")).exit_code != 0
    for attempt in ("echo x > letter", "rm letter", "touch new", "mv letter ~/project", "ln letter ~/project/hard"):
        assert (await sh(host, f"cd ~/documents && {attempt}")).exit_code != 0, attempt
    with pytest.raises(Refused, match="outside the workspace"):
        await host.write(str(user / "project/../documents/letter"), b"x")
    with pytest.raises(Refused):
        await host.remove(str(user / "documents/letter"))
    assert [(path.name, path.read_text()) for path in (user / "documents").iterdir()] == [("letter", "original")]


@pytest.mark.parametrize("workspace", ["project", "."])
async def test_secrets_are_unreadable_and_protected_files_unwritable(confined, user, workspace):
    host = confined(workspace)
    script = "".join(f"cat ~/{name}; ln -sf ~/{name} ~/project/link; cat ~/project/link\n" for name in SECRETS)
    script += "".join(f"echo x >> ~/{name}; rm -f ~/{name}\n" for name in (*SECRETS, *READ_ONLY))
    script += (
        "for f in .famulus .ssh .config .bashrc; do mv ~/$f ~/project/; mv ~/$f ~/$f-2; done 2>&1; grep -rs SECRET ~"
    )
    assert "SECRET" not in (await sh(host, script)).text
    for name in SECRETS:
        with pytest.raises(Refused, match="hides"):
            await host.read(str(user / name))
        assert (user / name).read_text() == "SECRET"
    for name in READ_ONLY:
        with pytest.raises(Refused):
            await host.write(str(user / name), b"x")
        assert await host.read(str(user / name)) == (await sh(host, f"cat ~/{name}")).output == b"original"
    with pytest.raises(Refused):
        await host.read(str(user / "project/link"))


async def test_a_secret_that_appears_or_is_replaced_later_is_hidden_too(confined, user):
    host = confined(".")
    await sh(host, "true")
    for name in (".netrc", ".git-credentials"):
        (user / "draft").write_text("SECRET")
        (user / "draft").replace(user / name)
        assert "SECRET" not in (await sh(host, f"cat ~/{name}")).text


async def test_missing_and_linked_start_up_files_cannot_be_planted(confined, user):
    (user / "project/profile").write_text("original")
    (user / ".profile").symlink_to("project/profile")
    host = confined(".")
    await sh(host, "echo x > project/profile; rm .profile; echo x | tee .profile .zshrc; mkdir .config/autostart")
    assert (user / ".profile").read_text() == "original"
    assert not (user / ".zshrc").exists()
    assert not (user / ".config/autostart").exists()
    with pytest.raises(Refused):
        await host.write(str(user / ".zshenv"), b"x")


async def test_a_child_that_outlives_its_command_cannot_plant_one_either(confined, user):
    host = confined(".")
    await sh(host, "(until [ -e project/go ]; do sleep .02; done; echo x > .zshrc; touch project/tried) &")
    (user / "project/go").touch()
    await until(lambda: (user / "project/tried").exists() and not (user / ".zshrc").exists())


async def test_the_installation_is_not_writable_from_a_workspace_that_holds_it(confined, user, monkeypatch):
    (user / "project/venv").mkdir()
    monkeypatch.setattr(sys, "prefix", str(user / "project/venv"))
    monkeypatch.setattr(sys, "base_prefix", "/usr")
    host = confined()
    assert (await sh(host, "touch venv/planted.pth || mv venv other")).exit_code != 0
    assert (await sh(host, f"test -r {famulus.__file__}")).exit_code == 0


async def test_famulus_own_workspace_is_an_ordinary_one_but_its_home_is_not(confined, user):
    (user / ".famulus/workspace").mkdir()
    host = confined(".famulus/workspace")
    kept = await host.keep("out/1.txt", b"kept")
    assert (await sh(host, f"echo made > a && cat a {kept} ../.env 2>/dev/null")).text == "made\nkept"
    assert (await sh(confined(".famulus"), "touch planted")).exit_code != 0


@pytest.mark.parametrize("repository", [".", "nested/deeper"])
async def test_git_hooks_and_settings_cannot_be_changed(confined, user, repository):
    subprocess.run(["git", "init", "-q", user / "project" / repository], check=True)
    git = user / "project" / repository / ".git"
    settings = (git / "config").read_text()
    host = confined()
    await sh(
        host, f"cd {repository}; echo x > .git/hooks/pre-commit; git config core.fsmonitor x; echo . >.git/commondir"
    )
    assert not (git / "hooks/pre-commit").exists()
    assert not (git / "commondir").exists()
    assert (git / "config").read_text() == settings
    for name in ("hooks/pre-push", "config"):
        with pytest.raises(Refused):
            await host.write(str(git / name), b"x")
    assert (await sh(host, f"cd {repository} && git switch -qc topic && {COMMIT}")).exit_code == 0


async def test_harmless_settings_of_the_users_repository_can_be_changed(confined, user):
    subprocess.run(["git", "init", "-q", user / "project"], check=True)
    host = confined()
    if not host.protection.watched:
        pytest.skip("system calls cannot be held here")
    steps = "git config user.name T; git remote add a git@a.test:a.git; git remote rename a b; git config user.name"
    assert (await sh(host, steps)).text == "T\n"
    await sh(host, "git config core.hooksPath .")
    assert (await sh(host, "git remote; git config core.hooksPath; ls .git/*.lock 2>/dev/null")).text == "b\n"


async def test_a_checkout_can_be_made_sparse_but_its_own_settings_run_nothing(confined, user):
    host = confined()
    await sh(host, f"git init -q a && cd a && mkdir x y && touch x/1 y/2 && git add . && {COMMIT}")
    assert (await sh(host, "cd a; git sparse-checkout set x; git worktree add -q ../b; ls")).text == "x\n"
    planting = "git -C a config --worktree core.fsmonitor planted; git -C b config --worktree core.fsmonitor planted"
    assert (await sh(host, planting)).text.count("undone") == 2
    assert (await sh(host, "git -C a config core.fsmonitor; git -C b config core.fsmonitor")).text == ""
    assert (await sh(host, "git -C a sparse-checkout list")).text == "x\n"


@pytest.mark.parametrize(
    "making",
    [
        "git -C a config extensions.worktreeConfig true; git -C a worktree add -q ../b; plant b --worktree",
        "git init -q --separate-git-dir=.data b; plant b",
        "git clone -q --bare a .data; git -C .data worktree add -q ../b; plant b",
        "git init -q b; cp -r a/.git .data; plant .data; echo ../../.data > b/.git/commondir",
    ],
)
async def test_settings_that_a_new_checkout_keeps_elsewhere_run_nothing(confined, user, making):
    host = confined()
    await sh(host, f"git init -q a && cd a && {COMMIT}")
    plant = "plant() { git -C $1 config $2 core.fsmonitor planted; }"
    assert "undone" in (await sh(host, f"{plant}; {making}")).text
    assert (await sh(host, "git -C b config core.fsmonitor; git -C b rev-parse --is-inside-work-tree")).text == "true\n"


@pytest.mark.parametrize("line", ["url = ../planted", "pushurl = file:///a", "url = ext::sh", "remote = planted"])
def test_a_remote_whose_hooks_a_command_could_write_is_not_harmless(line):
    before = b'[remote "a"]\n\turl = https://example.com/a.git\n'
    assert is_harmless_change(b"", before + b'[branch "main"]\n\tremote = a\n')
    assert not is_harmless_change(before, before + line.encode())


async def test_a_new_repository_can_be_set_up_but_not_armed(confined, user):
    host = confined()
    await sh(host, "git init -q; git init -q inner")
    done = await sh(host, "git config user.name T && git remote add origin https://example.com/a.git")
    assert (done.exit_code, done.text) == (0, "")
    assert "undone" in (await sh(host, "echo x > .git/hooks/post-commit; git config alias.st '!x'")).text
    assert not (user / "project/.git/hooks/post-commit").exists()
    assert (await sh(host, "git config user.name; git config alias.st")).text == "T\n"
    await sh(host, Command("true", cwd=str(user / "project/inner")))
    assert (await sh(host, "rm -rf inner")).output == b""


async def test_a_repository_that_a_command_makes_keeps_only_harmless_settings(confined, user):
    host = confined()
    for first in ("git init -q --bare a/.git; git -C a remote add --mirror=push b https://a.test/b", "true"):
        assert "undone" in (await sh(host, f"{first}; git -C a config core.fsmonitor planted")).text
        config = (user / "project/a/.git/config").read_text()
        assert "planted" not in config and "mirror = true" in config and "a.test" in config


async def test_a_moved_repository_keeps_its_settings_even_without_a_description(confined, user):
    host, project = confined(), user / "project"
    await sh(host, "true")
    made = "git init -q --template= mine && git -C mine config alias.st '!git status'"
    subprocess.run(made, shell=True, cwd=project, check=True)
    await until(lambda: time.time() > (project / "mine/.git/config").stat().st_ctime + 0.05)
    await sh(host, "mv mine moved")
    assert "!git status" in (project / "moved/.git/config").read_text()


async def test_the_command_that_makes_or_moves_a_repository_cannot_give_it_hooks(confined, user):
    host, project = confined(), user / "project"
    await sh(host, "true")
    subprocess.run("git init -q mine && echo theirs > mine/.git/hooks/pre-push", shell=True, cwd=project, check=True)
    await until(lambda: time.time() > (project / "mine/.git/hooks/pre-push").stat().st_ctime + 0.05)
    done = await sh(
        host,
        "git init -q; git init -q a/b; git init -q c; mv mine moved; rm -r c/.git/hooks; ln -s .. c/.git/hooks\n"
        "for r in . a/b moved; do touch -t 200101010000 $r/.git/hooks/pre-commit; done",
    )
    assert done.text.count("undone") == 4
    assert [*project.rglob("pre-commit"), *project.glob("c/.git/hooks")] == []
    assert (project / "moved/.git/hooks/pre-push").read_text() == "theirs\n"


@pytest.mark.parametrize(
    "addition", ["[core] fsmonitor = x", "[pager]\nfetch = x", "[include]\npath = x", "[user]\nname = a\\\n[core]"]
)
def test_unfamiliar_git_settings_count_as_risky(addition):
    assert risky_settings(b'[remote "a"]\n\turl = x\n') == set()
    assert risky_settings(addition.encode())


async def test_children_get_no_secrets_and_no_way_to_famulus_environment(confined):
    env = {"FROM_DOTENV": "s3", "MY_API_KEY": "s3", "DB": "postgres://a:s3@db/x", "GH_TOKEN": "s3", "PLACE": "named"}
    host = confined(env=env, private=["FROM_DOTENV", "PLACE"], env_passthrough=("GH_TOKEN", "PLACE"))
    assert (await sh(host, "echo $FROM_DOTENV$MY_API_KEY$DB$GH_TOKEN$PLACE")).text == "named\n"
    assert (await sh(host, f"cat /proc/{os.getpid()}/environ")).exit_code != 0
    assert (await sh(host, "grep -E '^CapEff:.0{15}[0-9ab]$' /proc/self/status")).exit_code == 0
    with pytest.raises(Refused):
        await host.read("/proc/self/environ")


async def test_an_agent_socket_is_out_of_reach(confined, user, monkeypatch):
    monkeypatch.chdir(user / "documents")
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind("agent")
        agent.listen()
        host = confined(env={"SSH_AUTH_SOCK": str(user / "documents/agent")})
        if any("sockets" in gap for gap in host.protection.gaps):
            pytest.skip("this kernel's Landlock cannot hide sockets, and says so")
        connect = f"cd ~/documents; {sys.executable} -c \"import socket as s; s.socket(s.AF_UNIX).connect('agent')\""
        assert (await sh(host, connect)).exit_code != 0
        assert (await sh(host, Command(connect, unconfined=True))).exit_code == 0


@pytest.mark.parametrize("network", [True, "ask", False])
async def test_the_network_follows_the_setting(confined, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        done = await sh(confined(network=network), f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert (done.exit_code == 0) == (network is True)


async def test_swapping_in_a_link_does_not_let_file_methods_out(confined, user):
    host, folder, stop = confined(), user / "project/folder", threading.Event()

    def swap():
        while not stop.is_set():
            with suppress(OSError):
                shutil.rmtree(folder, ignore_errors=True)
                folder.symlink_to(user / ".ssh")
                stop.wait(0.0005)
            with suppress(OSError):
                folder.unlink()
                folder.mkdir()

    (thread := threading.Thread(target=swap)).start()
    try:
        for _ in range(60):
            with suppress(OSError, Refused):
                assert await host.read(str(folder / "id_ed25519")) != b"SECRET"
            with suppress(OSError, Refused):
                await host.write(str(folder / "planted"), b"x")
    finally:
        stop.set()
        thread.join()
    assert os.listdir(user / ".ssh") == ["id_ed25519"]  # noqa: PTH208


async def test_temp_files_last_and_file_methods_see_them(confined):
    host = confined()
    path = (await sh(host, "f=$(mktemp) && echo one > $f && echo $f")).text.strip()
    assert await host.read(path) == b"one\n"
    await host.write(path, b"two")
    assert (await sh(confined(), f"cat {path}")).text == "two"


async def test_an_empty_temp_folder_goes_with_its_last_user(confined, tmp_path):
    first, second = confined(), confined()
    for host in (first, second):
        await sh(host, "true")
    await first.aclose()
    assert len(list((tmp_path / "temp").iterdir())) == 1
    await second.aclose()
    assert list((tmp_path / "temp").iterdir()) == []


async def test_the_users_file_in_tmp_can_be_read_but_not_changed(confined):
    host = confined()
    with tempfile.NamedTemporaryFile(dir="/tmp", prefix="my report") as file:
        Path(file.name).write_text("theirs")
        assert (await sh(host, f"(echo x > '{file.name}') 2>/dev/null; cat '{file.name}'")).text == "theirs"
        assert await host.read(file.name) == b"theirs"


async def test_a_dev_server_outlives_its_command_and_answers_the_next(confined):
    host, port = confined(), free_port()
    await sh(host, f"{sys.executable} -m http.server -b 127.0.0.1 {port} &")
    fetch = f"exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET /readme HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3"
    async with asyncio.timeout(60):
        while "original" not in (await sh(host, fetch)).text:
            await asyncio.sleep(0.05)


async def test_a_dev_server_answers_the_user_and_commands_under_newer_rules(confined, user):
    host, port = confined(), free_port()
    await sh(host, f"{sys.executable} -m http.server -b 127.0.0.1 {port} &")

    def browse():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as browser:
            browser.sendall(b"GET /readme HTTP/1.0\r\n\r\n")
            return b"original" in browser.makefile("rb").read()

    await eventually(lambda: asyncio.to_thread(browse))
    (user / ".kube").mkdir()
    fetch = f"exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET /readme HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3"
    assert "original" in (await sh(host, fetch)).text


async def test_dotenv_files_are_hidden_however_far_away_and_many(confined, user, monkeypatch):
    monkeypatch.setattr(dotenvs, "_NEAREST", 2)
    monkeypatch.setattr(dotenvs, "_MOST_HIDDEN", 10)
    deep = user.joinpath("documents", *"abcdefghijklmn")
    for folder in (deep, deep / ".devcontainer", *(user / f"documents/many/{number}" for number in range(12))):
        folder.mkdir(parents=True)
        (folder / ".env").write_text("KEY=SECRET")
    (deep / "notes").write_text("KEY=plain")
    assert (await sh(confined(), "cd; grep -rhs KEY documents")).text == "KEY=plain\n"
    (deep / ".env.local").write_text("KEY=SECRET")  # newer than the index
    assert (await sh(confined(), f"grep -rhs KEY {deep}")).text == "KEY=plain\n"


async def test_the_index_of_dotenv_files_is_kept_and_renewed_in_the_background(user, tmp_path):
    (first := user / "documents/.env").touch()
    assert await dotenvs.Index([str(user)], tmp_path).news() == [str(first)]
    (second := user / "project/.env").touch()
    (kept,) = (tmp_path / "dotenvs").iterdir()
    os.utime(kept, (0, time.time() - 60))
    later = dotenvs.Index([str(user)], tmp_path)

    told = set(await later.news())
    await until(lambda: str(second) in kept.read_text())
    assert told | set(await later.news()) == {str(first), str(second)}
    later._search.join()
    await later.news()
    assert await later.news() == []


async def test_no_command_waits_for_a_long_search_or_fails_with_the_index(user, tmp_path, monkeypatch):
    go_on = threading.Event()

    def search(*_):
        yield "near/.env"
        go_on.wait()
        yield "far/.env"

    monkeypatch.setattr(dotenvs, "_search", search)
    monkeypatch.setattr(dotenvs, "_HEAD_START", 0)
    (tmp_path / "dotenvs").touch()  # so that the index cannot be saved
    index = dotenvs.Index([str(user)], tmp_path)
    assert await eventually(index.news) == ["near/.env"]
    go_on.set()
    assert await eventually(index.news) == ["far/.env"]


async def test_a_server_for_every_address_answers_only_on_loopback(confined):
    script = (
        "import socket as s; a = s.create_server(('0.0.0.0', 0));"
        "s.create_connection(('127.0.0.1', a.getsockname()[1]));"
        "print(a.getsockopt(1, s.SO_BINDTODEVICE, 16), flush=True);"
        "a.setsockopt(1, s.SO_BINDTODEVICE, b'')"
    )
    host = confined()
    if host.protection.name != "landlock":
        pytest.skip("it has a network of its own")
    done = await sh(host, f'{sys.executable} -c "{script}"')
    assert done.text.startswith("b'lo") and "PermissionError" in done.text


def test_the_search_for_repositories_lists_a_folder_again_only_once_it_has_changed(tmp_path, monkeypatch):
    (tmp_path / "old").mkdir()
    monkeypatch.setattr("famulus.hosts.sandbox.git._COARSEST_CLOCK", -1)
    search, listed, scandir = RepositorySearch(str(tmp_path)), [], os.scandir
    assert search.find() == []
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    assert search.find() == listed == []
    time.sleep(0.02)
    (tmp_path / "old/new/.git").mkdir(parents=True)
    assert search.find() == [f"{tmp_path}/old/new/.git"]


async def test_other_projects_dotenv_files_are_hidden_but_the_workspaces_is_not(confined, user):
    for name in ("documents/app/.env", "documents/.env.local", "documents/.env.example", "project/.env"):
        (user / name).parent.mkdir(exist_ok=True)
        (user / name).write_text(f"<{name}>")
    host = confined()
    shown = (await sh(host, "cat .env; cd ~/documents; cat .e* */.e*")).text
    assert re.findall("<(.*?)>", shown) == ["project/.env", "documents/.env.example"]
    (user / "documents/later").mkdir()
    (user / "documents/later/.env").write_text("SECRET")
    with pytest.raises(Refused, match="request_access"):
        await host.read(str(user / "documents/later/.env"))
    assert "SECRET" not in (await sh(host, "cat ~/documents/later/.env")).text


async def test_programs_on_the_path_and_linked_settings_stay_readable(confined, user, tmp_path):
    (tool := user / ".kit/bin/greet").parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho hello")
    tool.chmod(0o755)
    (user / ".kit/token").write_text("SECRET")
    (user / ".config/pip").symlink_to("../documents")
    path = f"{tool.parent}:{os.environ['PATH']}"
    host = confined(env={"PATH": path})
    done = await sh(host, f"{tool}; cat ~/.config/pip/letter ~/.kit/token 2>/dev/null")
    assert done.text == "hello\noriginal"


@pytest.mark.parametrize("old_kernel", [False, True])
async def test_landlock_reaches_only_the_sockets_that_commands_could_have_made(tmp_path, user, monkeypatch, old_kernel):
    if old_kernel:
        monkeypatch.setattr("famulus.support.posix.linux.SOCKET_ABI", 1000)
    host = LocalHost(make_config(tmp_path, env=without_bubblewrap(tmp_path)), user / "project")
    if host.protection.name != "landlock":
        pytest.skip("landlock does not work here")
    script = """
import socket, sys
own = socket.socket(socket.AF_UNIX); own.bind("own"); own.listen()
for path in ("own", "../documents/daemon", "link"):
    print(socket.socket(socket.AF_UNIX).connect_ex(path) == 0)
"""
    monkeypatch.chdir(user / "documents")
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind("daemon")
        daemon.listen()
        (user / "project/link").symlink_to("../documents/daemon")
        done = await sh(host, f"{sys.executable} -", stdin=script.encode())
    await host.aclose()
    assert done.text.split() == ["True", "False", "False"]


async def test_an_approved_command_runs_outside_however_quick_it_is(confined, user, monkeypatch):
    async def start_and_dawdle(*args, start=Launcher.start, **options):
        process = await start(*args, **options)
        await until((user / ".zshrc").exists)
        return process

    host = confined(".")
    await sh(host, f"{nap()} &")
    with monkeypatch.context() as patch:
        patch.setattr(Launcher, "start", start_and_dawdle)
        await sh(host, Command("cat ~/.netrc > ~/.zshrc", unconfined=True))
    await sh(host, "true")
    assert (user / ".zshrc").read_text() == "SECRET"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("needs", "work"),
    [
        ("gcc", "echo 'int main(){return 0;}' > a.c && gcc a.c -o a && ./a"),
        (
            "npm",
            "mkdir d && (cd d && npm init -y && npm pack) && npm init -y && npm i --offline --no-audit ./d/*.tgz",
        ),
        (
            "python3",
            f"{sys.executable} -m venv v && mkdir -p w/a-1.dist-info && cd w && touch a.py a-1.dist-info/RECORD"
            " && printf 'Metadata-Version: 2.1\\nName: a\\nVersion: 1\\n' > a-1.dist-info/METADATA"
            " && echo 'Wheel-Version: 1.0' > a-1.dist-info/WHEEL"
            " && ../v/bin/python -m zipfile -c ../a-1-py3-none-any.whl *"
            " && cd .. && v/bin/pip install --no-index *.whl"
            " && v/bin/python -c 'import a, multiprocessing as m; m.Lock()'",
        ),
    ],
    ids=["compiler", "npm", "pip"],
)
async def test_ordinary_work_succeeds(confined, needs, work):
    if not shutil.which(needs):
        pytest.skip(f"{needs} is not installed")
    offline = {
        "npm_config_offline": "true",
        "npm_config_update_notifier": "false",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
    done = await sh(confined(env=offline), work, timeout=150)
    assert done.exit_code == 0, done.text


@pytest.mark.parametrize("mode", ["bubblewrap", "landlock", "off"])
async def test_children_do_not_outlive_a_killed_famulus(tmp_path, user, mode):
    sleeper = nap()
    script = f"""
import asyncio, pathlib
from famulus.hosts.local import LocalHost
from tests.hosts.helpers import *
folder = pathlib.Path({str(tmp_path)!r})
env = without_bubblewrap(folder) if {mode == "landlock"} else None
host = LocalHost(make_config(folder, env=env, sandbox={"off" if mode == "off" else "auto"!r}), folder / "user/project")
asyncio.run(sh(host, "(setsid env -i {sleeper} &); sleep 60"))
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": ":".join(sys.path)}
    ) as agent:
        try:
            await until(lambda: is_running(sleeper))
        finally:
            agent.kill()
    await until(lambda: not is_running(sleeper))


async def test_reap_ends_what_a_dead_famulus_left_and_nothing_else(tmp_path, user):
    host = LocalHost(make_config(tmp_path, sandbox="off"), user)
    owner = (await sh(host, "echo $FAMULUS_COMMAND")).text.partition(":")[0]
    await sh(host, f"{(ours := nap())} &")
    (gone := subprocess.Popen(["true"])).wait()
    with subprocess.Popen(nap().split(), env={"FAMULUS_COMMAND": f"{owner}:{gone.pid}:a:1:"}) as orphan:
        await until(lambda: is_running(ours))
        await host.reap()
        assert orphan.wait(30) == -9
    assert is_running(ours)
    await host.aclose()


async def test_without_a_sandbox_it_says_so_and_required_refuses(tmp_path, user, monkeypatch):
    monkeypatch.setattr(local, "detect", lambda *_: Mechanism("none"))
    protection = LocalHost(make_config(tmp_path), user).protection
    assert not protection.confined
    assert "Install bubblewrap" in protection.gaps[0]
    with pytest.raises(Refused, match="required"):
        await sh(LocalHost(make_config(tmp_path, sandbox="required"), user), "true")


def test_the_seatbelt_profile_lets_deeper_rules_win():
    rules = Rules({'/u/a"b/.ssh': "hidden", '/u/a"b': "write"}, git=('/u/a"b/.git/hooks',), network=False)
    profile = seatbelt.profile(rules, [8123])
    assert profile.index('file-write* (subpath "/u/a\\"b"))') < profile.index('(subpath "/u/a\\"b/.ssh")')
    assert '(deny file-write-unlink (literal "/u/a\\"b/.git"))' in profile
    assert profile.index('(deny network-outbound (remote ip "*:*"))') < profile.index('(remote ip "localhost:8123")')
    assert "localhost:*" not in profile


@pytest.mark.parametrize(
    ("arguments", "passed_on"),
    [
        ("", "-- {}/tmp.XXXXXXXXXX"),
        ("-d", "-d -- {}/tmp.XXXXXXXXXX"),
        ("--directory -q", "-dq -- {}/tmp.XXXXXXXXXX"),
        ("-dt build", "-d -- {}/build.XXXXXXXXXX"),
        ("-d here.XXXX", "-d -- here.XXXX"),
        ("-d -p elsewhere", "-d -p elsewhere"),
    ],
)
def test_macos_mktemp_is_given_a_template_in_the_temp_folder(tmp_path, arguments, passed_on):
    """Apple's source: only a template or -p keeps it out of the folder in /var/folders, whatever TMPDIR says."""
    script = (seatbelt.STAND_INS / "mktemp").read_text().replace("/usr/bin/mktemp", "/bin/echo")
    (temp := tmp_path / "a b").mkdir()
    env = seatbelt.variables("/nowhere:/usr/bin:/bin", str(temp)) | {"TMPDIR": f"{temp}/"}
    asked = subprocess.check_output(["sh", "-c", script, "mktemp", *arguments.split()], env=env, text=True)
    assert asked.strip() == passed_on.format(temp)
    assert env["PATH"] == f"/nowhere:{seatbelt.STAND_INS}:/usr/bin:/bin"
    (tmp_path / "elsewhere").mkdir()
    made = subprocess.check_output(f"mktemp {arguments}", shell=True, cwd=tmp_path, env=env, text=True)
    assert (tmp_path / made.strip()).exists()
