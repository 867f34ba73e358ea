"""Random changes roll back byte for byte, to any point, and so does each rollback."""

import os
import random
import shutil

import pytest

from tests.checkpoints.conftest import LiveDatabase, both, git, picture, tag, traits

pytestmark = pytest.mark.slow

NAMES = ["a", "b.txt", ".env", "with space", "-rf", "new\nline", "名前", "*?[x]", "q'\"$(x)\\", "n" * 200]
if os.uname().sysname == "Linux":
    NAMES.append(os.fsdecode(b"caf\xe9"))


def remove(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def mutate(rng, place):
    picture = place.picture()
    folder = rng.choice([place.root, *(place / name for name in sorted(picture) if picture[name][0][0] == "d")])
    path = folder / rng.choice(NAMES[:-1] if len(str(folder)) > 400 else NAMES)
    old = place / rng.choice(sorted(picture)) if picture else path
    match rng.choice(["file", "file", "folder", "folder", "link", "edit", "chmod", "remove", "move"]):
        case "file":
            remove(path)
            path.write_bytes(rng.randbytes(rng.choice([0, 1, 8, 3000])))
        case "folder":
            remove(path)
            path.mkdir()
        case "link":
            remove(path)
            os.symlink(rng.choice([*NAMES, "..", "./a/", "/nowhere"]), path)  # noqa: PTH211
        case "edit" if not old.is_symlink() and old.is_file():
            was = old.stat()
            old.chmod(0o644)
            old.write_bytes(rng.randbytes(was.st_size))
            old.chmod(was.st_mode)
            os.utime(old, ns=(was.st_atime_ns, was.st_mtime_ns))
        case "chmod" if not old.is_symlink() and old.exists():
            old.chmod(rng.choice([0o700, 0o755, 0o1777] if old.is_dir() else [0o400, 0o600, 0o755]))
        case "remove":
            remove(old)
        case "move" if old not in (path, *path.parents) and path not in old.parents:
            remove(path)
            old.rename(path)


CASES = [
    pytest.param("local" if seed < 15 else "shell", seed, marks=() if seed in (0, 1, 2, 15) else pytest.mark.slow)
    for seed in range(17)
]


@pytest.mark.parametrize(("place", "seed"), CASES, indirect=["place"])
async def test_random_changes_roll_back_exactly(place, seed):
    rng = random.Random(seed)
    for _ in range(30):
        mutate(rng, place)
    first = place.picture()
    before = {}
    for step in range(8):
        picture = place.picture()
        if before and step % 3 == 2:
            number = rng.choice(sorted(before))
            rollback = await place.rollback(number)
            assert place.picture() == before[number]
            assert not rollback.kept
            if rng.random() < 0.5:
                await place.checkpoints.rollback([rollback.record.number])
                assert place.picture() == picture
            else:
                before = {each: before[each] for each in before if each < number}
            continue
        async with place.action() as recording:
            for _ in range(rng.randint(1, 12)):
                mutate(rng, place)
        if recording.checkpoint:
            before[recording.checkpoint.number] = picture
            await place.checkpoints.diff([recording.checkpoint])
    await place.rollback(1)
    assert place.picture() == first


# In the sandbox: real scripts, beside a repository, large files and a database that another program writes.

PLACES = [
    "a",
    "b c",
    "film",
    "clip",
    "twin",
    "link",
    "dir",
    "dir/x",
    "dir/big",
    "dir/deep",
    "dir/deep/y",
    "new",
    "new/z",
]
STEPS = [
    "echo $RANDOM > {a}",
    "echo $RANDOM >> {a}",
    "sort {a} > {a}",
    "head -c 400000 /dev/urandom > {a}",
    "printf x | dd of={a} bs=1 seek=300000 conv=notrunc",
    "truncate -s 3 {a}",
    "sed -i s/1/2/ {a}",
    "cp -a {a} {b}",
    "mv {a} {b}",
    "mv -T {a} {b}",
    "rm -rf {a}",
    "mkdir -p {a}",
    "ln -f {a} {b}",
    "ln -sfT {a} {b}",
    "chmod 750 {a}",
    "touch -c {a}",
    "chgrp -h $(id -g) {a}",
    "(sleep 0.05; echo late) > {a} & sleep 0.02; mv -T {a} {b}; wait",
    "(cat {a} >> {b} & rm -f {b} & wait)",
    "git add a dir; git commit -qm $RANDOM",
    "git stash -q",
    "git stash drop; git branch -D feat",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
    "rm -rf .git/objects",
]
ON_DATABASE = ["echo > app.db", "rm -f app.db-wal", "mv app.db {a}", "cp {a} app.db"]

SEEDS = int(os.environ.get("FAMULUS_TEST_SEEDS", "4"))


def furnish(root):
    for name in ("a", "b c", "dir/x", "dir/deep/y", "film", "clip", "dir/big"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(os.urandom(600_000) if name in ("film", "clip", "dir/big") else b"1\n0\n")
    for name in ("dir", "dir/deep/y", "film"):
        tag(root / name)
    os.link(root / "clip", root / "twin")
    (root / "link").symlink_to("dir/x")
    git(
        root,
        "init -qb main",
        "config user.name Ida",
        "config user.email ida@example.org",
        "add a dir/x",
        "commit -qm one",
    )
    (root / "a").write_text("stashed")
    git(root, "branch feat", "stash -q")


def state(root):
    """Git keeps the objects that it was given, and refreshes its index at will. `fsck` shows that none is missing."""
    unstable = ("app.db", ".git/objects/", ".git/index")
    owned = traits(root)
    files = {name: (found, owned[name]) for name, found in picture(root).items() if not name.startswith(unstable)}
    return files, git(root, "fsck --no-dangling", "ls-files -s")


@both
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, SEEDS))])
async def test_random_scripts_are_undone_or_ask_first(desk, seed, mechanism):
    rng = random.Random(f"{seed} {mechanism}")
    await desk.limit(max_size_mb=rng.choice([2, 600]))
    furnish(desk.root)
    before = state(desk.root)
    with LiveDatabase(desk / "app.db") as database:
        for _ in range(4):
            steps = rng.choices(STEPS, k=14) + rng.choices(ON_DATABASE, k=rng.randint(0, 1))
            rng.shuffle(steps)
            script = [step.format(a=repr(rng.choice(PLACES)), b=repr(rng.choice(PLACES))) for step in steps]
            # As a file, the script tells the classifier nothing. Whatever is asked in mid-command is refused.
            (desk.setup.workspace / "script").write_text("\n".join(script))
            await desk.run("bash script")
            (desk / "script").unlink()
            assert len(desk.questions) >= any(step in ON_DATABASE[:2] for step in steps)
            after = {
                name: found for name, found in picture(desk.root).items() if not name.startswith(("app.db", ".git"))
            }
            print(*script, sep="\n")
            for line in ("/rollback turn", "/rollback redo", "/rollback turn"):
                print(said := await desk.slash(line))
                assert "Not everything" not in said
                assert picture(desk.root).items() >= after.items() if "redo" in line else state(desk.root) == before
            desk.questions.clear()
    assert database.is_whole()
