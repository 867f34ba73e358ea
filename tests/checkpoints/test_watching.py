"""Undo in the sandbox, where each change is seen before it is made."""

import asyncio
import os
import shutil
import subprocess
import sys
import threading

import pytest

from famulus.core.entries import Denied
from famulus.core.errors import NotFound
from famulus.safety.checkpoints import checkpoints_of
from famulus.safety.checkpoints.store import disk_usage
from famulus.support.posix import file_calls, flushing
from famulus.support.posix.held_calls import HeldCall
from famulus.support.posix.open_files import is_being_written
from tests.checkpoints.conftest import WRITER, LiveDatabase, both, git, picture, tag, traits
from tests.fakes.chat import Call
from tests.helpers import bodies, eventually, slash, use

pytestmark = pytest.mark.slow

MB = 2**20


def large(path, megabytes=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.urandom(MB) * megabytes)


async def test_copies_and_their_record_reach_the_device(desk, monkeypatch):
    flushed = set()
    monkeypatch.setattr(flushing, "_flush", lambda path, **_: flushed.add(path))
    (desk / "note").write_text("old")
    large(desk / "film")
    await desk.run("rm note; echo > film")

    def kept():
        return {*desk.engine.config.home.root.glob("checkpoints/*/[oh]*/*")}

    await eventually(lambda: len(kept()) >= 3 and kept() | {path.parent for path in kept()} <= flushed)


@both
async def test_another_programs_database_is_neither_booked_nor_reverted(desk):
    with LiveDatabase(desk / "app.db") as database:
        await desk.run("echo hi > note.txt; sleep 0.2")
        assert await desk.changed() == [["note.txt"]]
        assert "Removed: note.txt" in await desk.slash("/rollback last")
    assert database.is_whole()
    assert not desk.questions


@both
async def test_a_database_in_use_is_read_only_until_a_person_agrees(desk):
    script = (
        "import sqlite3, sys; db = sqlite3.connect('app.db'); print(db.execute(sys.argv[1]).fetchall()); db.commit()"
    )
    (desk / "sql.py").write_text(script)
    with LiveDatabase(desk / "app.db") as database:
        assert "[(1,)]" in (await desk.run("python3 sql.py 'select min(n) from t'")).text
        refused = await desk.run(
            "python3 sql.py 'delete from t'; sh -c 'mv app.db-wal x; chmod u+w app.db; : > app.db'", answer="no"
        )
        assert "readonly" in refused.text
        [_, question] = desk.questions
        assert "app.db" in question.risk.subject
        assert "KB, and python" in question.text
        assert "undo could not take it back" in str(desk.model.requests[-1])
        assert await desk.changed() == []
        await desk.run("python3 sql.py 'create table mine (n)'", answer="once")
        assert len(desk.questions) == 3
        assert "has them open" in await desk.slash("/rollback last force")
    assert database.is_whole()


async def test_a_database_goes_back_whole_and_not_under_a_program(desk):
    with LiveDatabase(desk / "app.db"):
        pass
    before = picture(desk.root)
    crash = "import os, sqlite3; db = sqlite3.connect('app.db'); db.execute('delete from t'); db.commit(); os._exit(0)"
    (desk / "crash.py").write_text(crash)
    await desk.run("python3 crash.py")
    (desk / "crash.py").unlink()
    assert (desk / "app.db-wal").stat().st_size
    with (desk / "app.db").open("r+b"):
        assert "has them open (close it and try again): app.db-shm, app.db-wal" in await desk.slash("/rollback last")
        assert (desk / "app.db-wal").exists()
    await desk.slash("/rollback last")
    assert picture(desk.root) == before


async def test_a_journal_that_somebody_left_since_keeps_its_database(desk):
    (desk / "app.db").write_text("1")
    await desk.run("echo 2 > app.db")
    (desk / "app.db-wal").write_text("newer rows")
    assert "belong with" in await desk.slash("/rollback last force")
    assert (desk / "app.db").read_text() == "2\n"


@pytest.fixture
def repository(desk):
    (desk / "a").write_text("1")
    git(desk.root, "init -qb main", "add a", "commit -qm one", "checkout -qb feat", "commit -qm two --allow-empty")
    (desk / "a").write_text("2")
    git(desk.root, "checkout -q main", "stash -q")
    (desk / "b").write_text("staged")
    git(desk.root, "add b")

    def state():
        return git(desk.root, "fsck --no-dangling", "for-each-ref", "stash list -p", "reflog --all", "ls-files -s")

    return state


@pytest.mark.parametrize(
    ("mechanism", "script"),
    [
        (
            "bubblewrap",
            "git stash drop; git branch -D feat; git reset -q; git reflog expire --expire=now --all"
            "; git gc -q --prune=now",
        ),
        ("landlock", "rm -rf .git/objects .git/refs"),
        ("landlock", "git -c user.name=a -c user.email=a@example.org commit -qm three"),
    ],
)
async def test_git_history_comes_back(desk, repository, script):
    before = repository()
    (desk / "tidy.sh").write_text(script)
    assert not (await desk.run("sh tidy.sh")).exit_code
    # The user's editor does this all the time, and it rewrites the index.
    (desk / "a").touch()
    subprocess.run(["git", "status"], cwd=desk.root, capture_output=True)
    await desk.run("git status")
    assert "Restored: .git/" in await desk.slash("/rollback last")
    assert repository() == before
    assert not desk.questions


async def test_what_the_user_built_on_the_agents_commit_stays_sound(desk, repository):
    await desk.run("git -c user.name=a -c user.email=a@example.org commit -qm three")
    git(desk.root, "branch mine")
    await desk.slash("/rollback last")
    assert "three" in git(desk.root, "fsck", "log mine")
    await desk.slash("/rollback redo")
    git(desk.root, "commit -qm four --allow-empty")
    before = repository()
    assert "Kept" in await desk.slash("/rollback last")
    assert repository() == before


async def test_a_repository_that_the_agent_made_goes_whole(desk):
    await desk.run(
        "git init -q new && cd new && touch a && git add a && git -c user.name=a -c user.email=a@b.c commit -qm a"
    )
    await desk.slash("/rollback last")
    assert picture(desk.root) == {}


@both
async def test_large_files_and_trees_come_back(desk):
    await desk.limit(max_size_mb=4, max_file_mb=1, max_files=5)
    for name in ("data.csv", "b.mp4", "wedding.mp4", *(f"photos/{number}.jpg" for number in range(9))):
        large(desk / name, 2 if "photos" not in name else 1)
    before, taken = picture(desk.root), (desk / "photos/3.jpg").stat().st_mtime_ns
    (desk / "tidy.sh").write_text(
        "sort data.csv > data.csv; mv b.mp4 wedding.mp4; mv photos old; rm old/[0-6].jpg tidy.sh"
    )
    await desk.run("sh tidy.sh")
    await desk.run("touch next")
    assert not desk.questions
    await desk.slash("/rollback 1")
    (desk / "tidy.sh").unlink()
    assert picture(desk.root) == before
    assert (desk / "photos/3.jpg").stat().st_mtime_ns == taken


async def test_a_moved_file_that_is_then_rewritten_keeps_its_old_contents(desk):
    large(desk / "film")
    before = picture(desk.root)
    await desk.run("mv film other")
    await desk.run("echo more >> other; chmod 400 other")
    await desk.slash("/rollback 1")
    assert picture(desk.root) == before
    await desk.run("echo more >> film")
    await desk.slash("/rollback last")
    assert picture(desk.root) == before


async def test_a_rewrite_that_keeps_size_and_time_is_undone(desk):
    large(desk / "film")
    before = picture(desk.root)
    await desk.run(
        "touch -r film /tmp/when; printf abcd | dd of=film bs=1 seek=5000 conv=notrunc; touch -r /tmp/when film"
    )
    await desk.slash("/rollback last")
    assert picture(desk.root) == before


async def test_closed_folders_and_unreadable_files_go_back(desk):
    """Only an ordinary user can fail this."""
    large(desk / "old/film")
    (desk / "note").write_text("1")
    before = picture(desk.root)
    await desk.run("mkdir new; echo 1 > new/a; echo 2 >> old/film; echo 2 > note; chmod 000 new old/film old note")
    assert "Not everything" not in await desk.slash("/rollback last")
    assert picture(desk.root) == before


async def test_times_come_back_and_do_not_spoil_a_copy(desk):
    large(desk / "film")
    (desk / "photo").write_text("1")
    os.utime(desk / "photo", (1e9, 1e9))
    before = picture(desk.root)
    await desk.run("mv film other")
    await desk.run("touch -c other photo")
    await desk.slash("/rollback last")
    assert (desk / "photo").stat().st_mtime == 1e9
    await desk.slash("/rollback 1")
    assert picture(desk.root) == before
    taken = (desk / "film").stat().st_mtime_ns
    await desk.run("touch -c film; rm film")
    await desk.slash("/rollback last")
    assert (picture(desk.root), (desk / "film").stat().st_mtime_ns) == (before, taken)


async def test_a_file_that_was_written_and_then_dated_goes_back_after_a_redo(desk):
    (desk / "note").write_text("old")
    await desk.run("echo new > note")
    await desk.run("touch -d yesterday note")
    for line, text in (("1", "old"), ("redo", "new\n"), ("1", "old")):
        assert "Not everything" not in await desk.slash(f"/rollback {line}")
        assert (desk / "note").read_text() == text


@both
async def test_owners_and_extended_attributes_come_back(desk):
    for name in ("dir/film", "dir/clip"):
        large(desk / name)
    for name in ("a", "b", "c"):
        (desk / name).write_text("1")
    for name in ("dir", "dir/film", "dir/clip", "a", "b", "c"):
        tag(desk / name)
    before = traits(desk.root)
    script = "import os; os.removexattr('a', 'user.tag'); os.setxattr('clip', 'user.new', b'1')"
    await desk.run(f'mv dir/clip .; python3 -c "{script}"; chgrp {os.getgid()} b; echo 2 > c; rm -r dir')
    assert traits(desk.root)["a"] != before["a"]
    os.setxattr(desk / "c", "user.tag", b"the user's")
    await desk.slash("/rollback last")
    assert traits(desk.root) == before | {"c": before["c"]._replace(attributes=((b"user.tag", b"the user's"),))}


@pytest.fixture
def reflinks(tmp_path):
    """Makes the test's folder an XFS of its own."""
    if os.geteuid() or not shutil.which("mkfs.xfs"):
        pytest.skip("needs root and xfsprogs")
    with (image := tmp_path.with_suffix(".xfs")).open("wb") as file:
        file.truncate(2**30)
    subprocess.run(["mkfs.xfs", "-q", image], check=True)
    if subprocess.run(["mount", "-o", "loop", image, tmp_path]).returncode:
        pytest.skip("a loop device cannot be mounted here")
    yield
    subprocess.run(["umount", "--lazy", tmp_path], check=True)
    image.unlink()


@pytest.mark.slow
async def test_with_reflinks_storage_follows_what_changed(reflinks, desk):
    await desk.limit(max_size_mb=2)
    large(desk / "film", 20)
    before = picture(desk.root)
    await desk.run("printf x | dd of=film bs=1 seek=5000 conv=notrunc")
    os.sync()
    await desk.run("touch next")
    assert not desk.questions
    assert disk_usage(desk.engine.config.home.checkpoints) < MB
    await desk.slash("/rollback 1")
    assert picture(desk.root) == before


async def test_what_is_too_large_to_copy_gets_one_question(desk, monkeypatch):
    monkeypatch.setattr("famulus.safety.checkpoints.copies._clone", lambda source, target: False)
    await desk.limit(max_size_mb=1)
    for name in "ab":
        large(desk / name, 2)
    before = picture(desk.root)
    (desk / "empty.sh").write_text("true > a; true > b")
    assert "Permission denied" in (await desk.run("bash empty.sh")).text
    [question] = desk.questions
    assert question.risk.subject == "Change a without undo"
    assert "it has 2 MB" in question.text
    assert picture(desk.root).items() >= before.items()

    await use(desk.session, desk.model, "terminal", command="bash empty.sh")
    assert (await bodies(desk.session, Denied))[-1].denied_by == "unattended"
    await desk.run("bash empty.sh", answer="once")
    assert len(desk.questions) == 2
    assert "undo had no copy of them: a, b" in await desk.slash("/rollback last")


@both
@pytest.mark.parametrize("way", ["setting", "grant"])
async def test_other_writable_folders_are_covered(desk, tmp_path, way):
    (notes := tmp_path / "notes").mkdir()
    (notes / "a").write_text("1")
    if way == "setting":
        await desk.setup.apply(desk.engine, terminal={"writable": [str(notes)]})
    await desk.call("write_file", answer="always", path=str(notes / "b"), content="2")
    (desk / "edit.sh").write_text(f"echo 2 > {notes}/a; mkdir {notes}/new")
    await desk.run("sh edit.sh")
    assert len(picture(notes)) == 3
    await desk.slash("/rollback 1")
    assert picture(notes) == {"a": ("-rw-r--r--", b"1")}


@both
async def test_every_route_to_a_file_is_seen(desk):
    for name in ("a", "b", "c", "d", "sub/e", "f", "twin"):
        (desk / name).parent.mkdir(exist_ok=True)
        (desk / name).write_text(name)
    os.link(desk / "twin", desk / "sub/twin")
    (desk / "routes.py").write_text(
        """
import mmap, os, tempfile, threading
away = tempfile.mkdtemp() + "/link"
os.symlink(os.path.abspath("a"), away)
open(away, "w").write("through a link in /tmp")
open(f"/dev/fd/{os.open('b', os.O_RDONLY)}", "w").write("opened again")
with open("c", "r+b") as file:
    mmap.mmap(file.fileno(), 0)[0] = 0
os.fchmod(os.open("d", os.O_RDONLY), 0o700)
threading.Thread(target=lambda: os.unlink("e", dir_fd=os.open("sub", os.O_RDONLY))).start()
os.system("env -i setsid -w sh -c 'cd sub; echo x > ../f'")
os.system("mkdir node_modules; mv d node_modules; echo x >> twin; rm twin")
"""
    )
    before = picture(desk.root)
    assert not (await desk.run("python3 routes.py; mv node_modules /tmp/$$ || mv node_modules $TMPDIR")).is_error
    assert await desk.changed() == [["a", "b", "c", "d", "f", "sub/e", "sub/twin", "twin"]]
    await desk.slash("/rollback last")
    assert picture(desk.root) == before


@pytest.mark.parametrize("rival", ["ln -sfT letter note", "ln -sfT letter link", "rm link"])
async def test_a_link_that_changes_in_mid_call_leads_no_write_past_undo(desk, monkeypatch, rival):
    proceed = HeldCall.proceed

    def dawdle(call):
        """As on a busy machine, where a caller waits for a core after it has been let go."""
        is_opening = file_calls.NAMES.get(call.number) == "openat"
        threading.Timer(0.3 if is_opening else 0, proceed, [call]).start()

    monkeypatch.setattr(HeldCall, "proceed", dawdle)
    (desk / "note").write_text("note")
    (desk / "letter").write_text("letter")
    (desk / "link").symlink_to("note")
    before = picture(desk.root)
    await desk.run(f"echo late > link & sleep 0.1; {rival}; wait")
    assert "Not everything" not in await desk.slash("/rollback last")
    assert picture(desk.root) == before


async def test_folders_that_can_be_made_again_stay_outside(desk):
    await desk.run("mkdir -p node_modules/a __pycache__ && touch node_modules/a/b __pycache__/c /tmp/d")
    assert await desk.changed() == []
    await desk.call("write_file", path="node_modules/a/fix.js", content="1")
    assert await desk.changed() == [["node_modules/a/fix.js"]]


async def test_the_space_that_deleted_files_still_take_is_mentioned(desk):
    with (desk / "film").open("wb") as file:
        file.truncate(2**31)
    assert "Undo keeps" not in str((await desk.run("mv film other"), desk.model.requests[-1]))
    await desk.run("rm other")
    assert "Undo keeps the 2 GB" in str(desk.model.requests[-1])


async def test_its_own_servers_log_may_be_cleared_but_not_its_database(desk):
    (desk / "server.py").write_text(WRITER)
    await desk.call("terminal", command="python3 server.py app.db > log", background=True, notify_on_complete=False)
    await eventually(lambda: (desk / "log").exists() and (desk / "log").read_text())
    await desk.run("true > log")
    assert not desk.questions
    await desk.run("true > app.db")
    assert "another command has it open" in desk.questions[0].text
    assert (desk / "app.db").stat().st_size


@pytest.mark.parametrize("mechanism", ["landlock"])
async def test_a_mode_outside_cannot_be_changed(desk, tmp_path):
    (outside := tmp_path / "outside").touch(0o600)
    (desk / "open.sh").write_text(f"chmod 666 {outside}")
    assert (await desk.run("sh open.sh")).exit_code
    assert outside.stat().st_mode & 0o777 == 0o600


async def test_conversations_own_their_changes(desk):
    other = await desk.engine.new_session()
    await other.configure(yolo=True)
    await desk.session.configure(yolo=True)
    first = desk.session.call("terminal", {"command": "touch a; until [ -e b ]; do sleep 0.01; done; touch c"})
    second = other.call(
        "terminal", {"command": "until [ -e a ]; do sleep 0.01; done; touch b; until [ -e c ]; do sleep 0.01; done"}
    )
    await asyncio.gather(first, second)
    assert sorted(await desk.changed()) == [["a", "c"], ["b"]]
    with pytest.raises(NotFound, match="Nothing to undo"):
        await slash(await desk.engine.new_session(), "/rollback turn")
    await desk.slash("/rollback turn")
    assert list(picture(desk.root)) == ["b"]


async def test_an_edit_during_a_command_is_not_the_commands(desk, monkeypatch):
    monkeypatch.setattr("famulus.safety.checkpoints.following._FIRST_LOOK", 5)  # however soon it comes
    (desk / "shared").write_text("")

    async def edit():
        await eventually(lambda: (desk / "mine").exists() and (desk / "mine").read_text())
        with (desk / "shared").open("a") as file:
            file.write("user\n")
        (desk / "mine").write_text("user")
        (desk / "draft").write_text("user")
        (desk / "draft").replace(desk / "saved")
        (desk / "go").touch()

    command = "exec 3>> shared; echo agent >&3; touch saved; echo agent > mine; until [ -e go ]; do sleep 0.02; done"
    await asyncio.gather(desk.run(command), edit())
    assert "changed them too: mine, saved, shared." in await desk.slash("/rollback last")
    assert [(desk / name).read_text() for name in ("mine", "shared", "go")] == ["user", "agent\nuser\n", ""]


@pytest.mark.parametrize("background", [True, False])
async def test_what_goes_on_after_the_call_is_undone_without_force(desk, background):
    (desk / "a").write_text("1")
    command = "until [ -e go ]; do sleep 0.02; done; rm a"
    command = command if background else f"({command}) > /dev/null 2>&1 &"
    await desk.call("terminal", command=command, background=background, notify_on_complete=False)
    await desk.run("touch unrelated")
    (desk / "go").touch()

    async def is_recorded():
        return await desk.changed() == [["unrelated"], ["a"]]

    await eventually(is_recorded)
    await desk.slash("/rollback last")
    assert sorted(picture(desk.root)) == ["a", "go", "unrelated"]


@pytest.mark.slow
@both
async def test_a_crash_in_mid_command_leaves_it_undoable(desk):
    for name in ("gone", "open", "sub/inner"):
        large(desk / name)
    (desk / "work.sh").write_text("rm gone; mv sub moved; exec > open; echo half; touch ready; sleep 30")
    before = picture(desk.root)
    desk.model.script(Call("terminal", {"command": "sh work.sh"}))
    with subprocess.Popen(
        [sys.executable, "-m", "famulus", "-z", "Work"], cwd=desk.root, env=desk.setup.env
    ) as process:
        await eventually((desk / "ready").exists, 30)
        process.kill()
    await eventually(lambda: not is_being_written(str(desk / "open")))
    [checkpoint] = await desk.timeline()
    assert checkpoint.interrupted
    await checkpoints_of(await desk.session.host(), desk.engine.config).rollback([checkpoint.number])
    assert picture(desk.root) == before
