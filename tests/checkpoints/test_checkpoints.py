import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import time

import msgspec
import pytest

from famulus.core.errors import FamulusError, NotFound
from famulus.safety.checkpoints import Action, local, report
from famulus.safety.checkpoints.model import Stat
from famulus.safety.checkpoints.store import disk_usage, stores
from famulus.support.posix import open_files
from tests.checkpoints.conftest import LiveDatabase, tag, traits

only_local = pytest.mark.parametrize("place", ["local"], indirect=True)
BIG = bytes(2**20 + 1)


async def test_later_edits_are_kept_unless_forced(place):
    place.write({"mine": "1", "theirs": "1", "untouched": "1"})
    await place.act({"mine": "2", "theirs": "2", "new/file": "2"})
    place.write({"theirs": "user", "untouched": "user", "new/own": "user"})
    rollback = await place.rollback(1)
    assert (rollback.edited, rollback.occupied, rollback.failed) == ({b"theirs"}, {b"new"}, {})
    assert "theirs. To overwrite them: again" in report.outcome(rollback, "", force="again")
    contents = {name: content for name, (_, content) in place.picture().items()}
    assert contents == {"mine": b"1", "theirs": b"user", "untouched": b"user", "new": None, "new/own": b"user"}

    forced = await place.rollback(1, force=True)
    assert (place / "theirs").read_text() == "1"
    assert (place / "untouched").read_text() == (place / "new/own").read_text() == "user"
    await place.checkpoints.rollback([forced.record.number])
    assert (place / "theirs").read_text() == "user"


@only_local
async def test_an_edit_between_two_actions_survives(place):
    await place.act({"notes": "agent 1"})
    place.write({"notes": "user"})
    await place.act({"notes": "agent 2"})
    assert (await place.rollback(1)).edited == {b"notes"}
    assert (place / "notes").read_text() == "user"


async def test_nothing_is_restored_through_a_link(place, tmp_path):
    place.write({"docs/a": "1"})
    async with place.action():
        (place / "docs/a").unlink()
    (place / "docs").rmdir()
    (outside := tmp_path / "outside").mkdir()
    (place / "docs").symlink_to(outside)
    assert (await place.rollback(1, force=True)).edited == {b"docs/a"}
    assert not list(outside.iterdir())


async def test_owners_and_extended_attributes_come_back(place):
    place.write({"tagged/a": "1", "b": "1"})
    for name in ("tagged", "tagged/a", "b"):
        tag(place / name, attribute=place.backend == "local")
    before = traits(place.root)
    async with place.action():
        shutil.rmtree(place / "tagged")
        os.chown(place / "b", os.getuid(), os.getgid())
    await place.rollback(1)
    assert traits(place.root) == before


async def test_git_data_and_ignored_files_are_covered(place):
    place.write({".git/HEAD": "1", ".gitignore": ".env", ".env": "KEY=1", "sub/.git/HEAD": "1", "sub/code": "1"})
    async with place.action():
        place.write({".git/HEAD": "2", "sub/code": "2"})
        (place / ".env").unlink()
    await place.rollback(1)
    assert [(place / name).read_text() for name in (".git/HEAD", ".env", "sub/code")] == ["1", "KEY=1", "1"]


async def test_a_database_that_a_program_has_open_is_left_alone(place):
    with LiveDatabase(place / "app.db") as database:
        async with place.action():
            place.write({"note.txt": "hi"})
            await asyncio.sleep(0.1)
    assert not (await place.rollback(1, force=True)).kept
    assert list(place.picture()) == ["app.db"]
    assert database.is_whole()


@pytest.mark.skipif(not shutil.which("lsof"), reason="needs lsof")
def test_without_proc_lsof_names_the_writers(tmp_path, monkeypatch):
    (tmp_path / "read").touch()
    with (tmp_path / "written").open("w"), (tmp_path / "read").open():
        monkeypatch.setattr(sys, "platform", "darwin")
        found = open_files.writers()
    assert found[str(tmp_path / "written")] == {os.getpid()}
    assert str(tmp_path / "read") not in found


@only_local
async def test_the_checkpoints_of_the_first_release_roll_back(place):
    """As 0.1.0 stored them: an edit, its rollback, that one's rollback, and a move of a file without a copy."""
    place.write({"a": "new", "moved": BIG})
    await place.checkpoints.snapshot([])
    [folder] = stores(place.config.home.checkpoints)
    old, new = ([0o100644, 3, hashlib.sha256(data).hexdigest(), ""] for data in (b"old", b"new"))
    (folder / "objects" / old[2]).write_text("old")
    info = (place / "moved").stat()
    film = [info.st_mode, info.st_size, "", f"{info.st_ino} {info.st_size} {info.st_mtime_ns}"]
    history = [
        (0, [[b"a", old, new, False]]),
        (1, [[b"a", new, old, False]]),
        (2, [[b"a", old, new, False]]),
        (0, [[b"film", film, None, False], [b"moved", None, film, False]]),
    ]
    for number, (undoes, changes) in enumerate(history, start=1):
        action = {"label": "old", "session": "s", "turn": "", "call": "", "background": False, "undoes": undoes}
        record = {"number": number, "at": time.time(), "action": action, "changes": changes, "interrupted": False}
        (folder / "history" / str(number)).write_bytes(msgspec.msgpack.encode(record))
    assert [each.undone for each in await place.checkpoints.timeline()] == [False, False, True, False]
    assert not (await place.rollback(1)).kept
    assert {name: data for name, (_, data) in place.picture().items()} == {"a": b"old", "film": BIG}


async def test_what_has_no_copy_is_moved_back_and_never_removed(place):
    place.configure(max_file_mb=1)
    place.write({"repo/.git/HEAD": "1", "repo/film": BIG, "doomed": BIG, "small": "1", "other": BIG + b"x"})
    before = place.picture()
    async with place.action() as recording:
        (place / "repo").rename(place / "moved")
        (place / "other").rename(place / "small")
        place.write({"download": BIG})
        (place / "doomed").unlink()
    assert "doomed" in report.gaps(recording.before)
    assert report.losses(recording.checkpoint) == "doomed"
    rollback = await place.rollback(1)
    assert (rollback.lost, rollback.uncopied, rollback.failed) == ({b"doomed"}, {b"download"}, {})
    before["download"] = before.pop("doomed")
    assert place.picture() == before


async def test_a_huge_folder_says_so_and_named_files_are_still_covered(place):
    place.configure(max_files=20)
    place.write({"notes": "1"} | {f"photos/{number}": "1" for number in range(50)})
    async with place.action() as recording:
        pass
    assert ("photos/" if place.backend == "local" else "too many files") in report.gaps(recording.before)
    before = place.picture()
    async with place.action("photos/7", "photos/deep/new"):
        place.write({"photos/7": "2", "photos/deep/new": "2"})
    await place.rollback(1)
    assert place.picture() == before


@only_local
async def test_in_a_huge_folder_the_small_folders_are_covered_whole(place):
    place.configure(max_files=60)
    place.write({"code/a/b/c/d/e/f": "1"} | {f"photos/{number // 5}/{number}": "" for number in range(100)})
    place.write({".venv/a": "", "env/pyvenv.cfg": ""})
    for text in "23":
        async with place.action() as recording:
            place.write({"code/a/b/c/d/e/f": text, "photos/0/0": text, "env/a": text})
        assert report.gaps(recording.before).startswith("changes to photos/ (")
        assert [change.name for change in recording.checkpoint.changes] == ["code/a/b/c/d/e/f"]


@only_local
async def test_a_background_commands_changes_need_force(place):
    place.write({"a": "1"})
    async with place.checkpoints.record(Action("server", background=True)):
        (place / "a").unlink()
    assert (await place.rollback(1)).edited == {b"a"}
    await place.rollback(1, force=True)
    assert (place / "a").read_text() == "1"


@pytest.mark.parametrize("place", ["shell"], indirect=True)
async def test_a_containers_other_volumes_are_named_as_gaps(place):
    place.backend = "docker"
    place.configure(volumes=(f"~/code:{place.root}", "~/photos:/photos", "~/books:/books:ro"))
    for text in "12":
        assert [change.name for change in (await place.act({"a": text})).changes] == ["a"]
    assert report.gaps(await place.checkpoints.snapshot()) == "changes to /photos/ (outside the workspace)"


async def test_read_only_folders_and_files(place):
    place.write({"locked/a": "1", "sealed/b": "1"})
    (place / "locked").chmod(0o555)
    before = place.picture()
    async with place.action():
        (place / "locked").chmod(0o755)
        place.write({"locked/a": "2", "new/c": "2"})
        for name, mode in [("locked", 0o555), ("new", 0o500), ("sealed", 0)]:
            (place / name).chmod(mode)
    assert not (await place.rollback(1)).failed
    assert place.picture() == before


async def test_an_action_that_makes_the_folder_huge_is_still_undone(place):
    place.configure(max_files=10)
    place.write({"notes": "1", "sub/a": "1"})
    async with place.action():
        shutil.rmtree(place / "sub")
        place.write({"notes": "2"} | {str(number): "" for number in range(50)})
    assert (await place.rollback(1)).uncopied == {b"."}
    assert (place / "notes").read_text() == (place / "sub/a").read_text() == "1"


@only_local
async def test_a_deleted_workspace_comes_back(place):
    place.write({"a/b": "1"})
    async with place.action():
        shutil.rmtree(place.root)
    await place.rollback(1)
    assert (place / "a/b").read_text() == "1"


@only_local
async def test_own_home_and_credentials_are_never_copied(place):
    place.home = place / ".famulus"
    place.configure()
    place.write({".famulus/.env": "secret", ".ssh/id_ed25519": "secret", ".aws/credentials": "secret"})
    checkpoint = await place.act({"a": "1", ".famulus/.env": "secret 2"})
    async with place.action(".ssh/id_ed25519"):
        pass
    assert [change.name for change in checkpoint.changes] == ["a"]
    assert not any(b"secret" in path.read_bytes() for path in place.home.glob("checkpoints/*/objects/*"))


@only_local
async def test_an_edit_within_one_timestamp_tick_is_noticed(place, monkeypatch):
    tick = time.time_ns() // 10**9 * 10**9 + 60 * 10**9
    monkeypatch.setattr(local, "stat_of", lambda info: Stat(info.st_mode, info.st_size, tick, tick, info.st_ino))
    place.write({"a": "1"})
    await place.act({"a": "2"})
    await place.rollback(1)
    assert (place / "a").read_text() == "1"


async def test_only_changed_files_are_read_again(place, monkeypatch):
    place.write({"a": "1", "b": "1"})
    await asyncio.sleep(0.06)
    assert await place.act({}) is None
    kept, keep = [], place.checkpoints._store.keep
    monkeypatch.setattr(place.checkpoints._store, "keep", lambda data: kept.append(data) or keep(data))
    await place.act({"b": "2"})
    assert kept == [b"2"]


@only_local
async def test_overlapping_actions_each_keep_their_own_changes(place):
    async with place.action() as outer:
        place.write({"outer": "1"})
        async with place.action("inner"):
            place.write({"inner": "1"})
    assert [change.name for change in outer.checkpoint.changes] == ["outer"]

    async def edit(name):
        async with place.action(name):
            place.write({name: "1"})

    await asyncio.gather(*(edit(f"f{number}") for number in range(5)))
    assert [each.number for each in await place.checkpoints.timeline()] == [7, 6, 5, 4, 3, 2, 1]
    await place.rollback(1)
    assert place.picture() == {}


CRASH = """
import asyncio, os, sys
from pathlib import Path
from famulus.core.settings.safety import CheckpointSettings
from famulus.safety.checkpoints import Action, Checkpoints
from famulus.safety.checkpoints.local import LocalDisk
from famulus.safety.checkpoints.store import Store
async def main(store, root):
    store = Store.of(Path(store), root)
    checkpoints = Checkpoints(store, LocalDisk(root.encode(), frozenset(), store.copies), CheckpointSettings())
    async with checkpoints.record(Action("crash")):
        Path(root, "deleted").unlink()
        Path(root, "changed").write_text("agent")
        os.kill(os.getpid(), 9)
asyncio.run(main(*sys.argv[1:]))
"""


@only_local
async def test_a_crash_is_undoable_and_spares_what_the_user_did_afterwards(place):
    place.write({"deleted": "1", "changed": "1", "later": "1"})
    command = [sys.executable, "-c", CRASH, place.config.home.checkpoints, place.checkpoints.place]
    assert subprocess.run(command, env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}).returncode == -9
    await asyncio.sleep(0.6)
    place.write({"later": "user"})
    [checkpoint] = await place.checkpoints.timeline()
    assert checkpoint.interrupted
    assert (await place.rollback(1)).edited == {b"later"}
    assert [(place / name).read_text() for name in ("deleted", "changed", "later")] == ["1", "1", "user"]


@only_local
async def test_storage_is_bounded(place):
    place.configure(max_snapshots=3, max_size_mb=2)
    for number in range(6):
        await place.act({"a": str(number)})
    assert [each.number for each in await place.checkpoints.timeline()] == [6, 5, 4]
    with pytest.raises(NotFound, match="from 4 to 6"):
        await place.rollback(1)
    for number in range(5):
        await place.act({"a": str(number)}, turn="one request")
    assert len(await place.checkpoints.timeline()) == 5
    for _ in range(6):
        await place.act({"a": os.urandom(900_000)})
    assert disk_usage(place.config.home.checkpoints) < 2 * 2**20


@only_local
async def test_the_least_used_workspaces_make_room(place, tmp_path):
    for name in "abc":
        place.root = tmp_path / name
        place.root.mkdir()
        place.configure(max_workspaces=2)
        await place.act({"a": "1"})
    assert sorted(each[-1] for each in stores(place.config.home.checkpoints).values()) == ["b", "c"]


async def test_a_damaged_copy_is_reported_and_not_restored(place):
    place.write({"a": "1"})
    await place.act({"a": "2"})
    for path in place.home.glob("checkpoints/*/objects/*"):
        path.write_text("x")
    assert "damaged" in (await place.rollback(1)).failed[b"a"]
    assert (place / "a").read_text() == "2"


@only_local
async def test_an_action_does_not_start_without_its_checkpoint(place):
    place.home.mkdir(exist_ok=True)
    place.config.home.checkpoints.write_text("in the way")
    with pytest.raises(FamulusError, match=r"checkpoints\.enabled"):
        await place.act({"a": "1"})
    assert place.picture() == {}


@only_local
async def test_diff(place):
    place.write({"text": "".join(f"{number}\n" for number in range(1, 21)), "blob": b"\0\1\2\0\0\0"})
    async with place.action():
        place.write({"text": (place / "text").read_text().replace("15\n", "x\n")})
        (place / "blob").unlink()
    diff = await place.checkpoints.diff(await place.checkpoints.timeline())
    assert diff.startswith("deleted blob: 6 bytes")
    assert diff.endswith("--- a/text\n+++ b/text\n@@ -12,7 +12,7 @@\n 12\n 13\n 14\n-15\n+x\n 16\n 17\n 18\n")
