"""What undo adds to a command in a folder of 200,000 files and 20 GB, or as many files as the argument says.

Each command runs in the real sandbox, with undo and then without.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.core.entries import Input
from famulus.engine.dispatch import dispatch
from famulus.safety.checkpoints.store import disk_usage

TOTAL = 20 * 2**30
COMMANDS = {
    "a command that changes nothing": ("true", 21),
    "one small file changed": ("echo $RANDOM > note", 21),
    "1,000 small files made and deleted": ("mkdir new; for n in {1..1000}; do echo > new/$n; done; rm -r new", 3),
    "the largest folder renamed and back": ("mv files moved; mv moved files", 3),
}


def fill(root: Path, count: int) -> None:
    """Sparse files: half of the bytes are in ten films."""
    for number in range(count):
        folder = root / "files" / str(number // 1000)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / f"file{number}").open("wb") as file:
            file.truncate(TOTAL // 2 // 200_000)
    for number in range(10):
        with (root / f"film{number}").open("wb") as file:
            file.write(os.urandom(2**20))
            file.truncate(TOTAL // 20)


async def measure(home: Path, root: Path, *, enabled: bool) -> dict[str, float]:
    home.mkdir()
    (home / "config.yaml").write_text(f"checkpoints: {{enabled: {enabled}}}\napprovals: {{mode: 'off'}}")
    config = load_config(home, environ={"PATH": os.environ["PATH"], "HOME": str(home.parent)})
    async with open_engine(config, workspace=root) as engine:
        session = await engine.new_session()

        async def seconds(command: str) -> float:
            started = time.perf_counter()
            result = await session.call("terminal", {"command": command})
            assert not result.is_error, result.text
            return time.perf_counter() - started

        found = {"the first command": await seconds("echo > note")}
        for name, (command, rounds) in COMMANDS.items():
            found[name] = statistics.median([await seconds(command) for _ in range(rounds)])
        if enabled:
            print(f"Sandbox: {(await session.host()).protection.name}")
            print(f"Stored so far: {disk_usage(config.home.checkpoints) / 2**10:,.0f} KB")
            taken = await seconds("rm files/0/file{0..699}; : > film0")
            print(f"Deleting 700 files and emptying a film: {taken:.2f} s")
            print(f"Stored then: {disk_usage(config.home.checkpoints) / 2**10:,.0f} KB")
            started = time.perf_counter()
            await dispatch(session, Input("/rollback last"), "terminal")
            print(f"Rolling that back: {time.perf_counter() - started:.2f} s")
            assert (root / "film0").stat().st_size == TOTAL // 20
        return found


async def main(base: Path, count: int) -> None:
    (root := base / "work").mkdir()
    fill(root, count)
    print(f"{count:,} files")
    with_undo = await measure(base / "on", root, enabled=True)
    without = await measure(base / "off", root, enabled=False)
    print(f"{'':<40}{'with undo':>12}{'without':>12}")
    for name, seconds in with_undo.items():
        print(f"{name:<40}{seconds * 1000:9.1f} ms{without[name] * 1000:9.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 200_000))
