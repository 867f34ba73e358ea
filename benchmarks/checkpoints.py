"""What undo adds to a command in a folder of 200,000 files and 20 GB, or as many files as the argument says.

Each command runs in the real sandbox, with undo and without in turn.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.core.entries import Input
from famulus.engine.dispatch import dispatch
from famulus.engine.engine import Session
from famulus.safety.checkpoints.store import disk_usage

TOTAL = 20 * 2**30
COMMANDS = {
    "the first command": ("echo > note", 1),
    "a command that changes nothing": ("true", 41),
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


async def open_session(stack: AsyncExitStack, home: Path, root: Path, *, enabled: bool) -> Session:
    home.mkdir()
    (home / "config.yaml").write_text(f"checkpoints: {{enabled: {enabled}}}\napprovals: {{mode: 'off'}}")
    config = load_config(home, environ={"PATH": os.environ["PATH"], "HOME": str(home.parent)})
    return await (await stack.enter_async_context(open_engine(config, workspace=root))).new_session()


async def milliseconds(session: Session, command: str) -> float:
    started = time.perf_counter()
    result = await session.call("terminal", {"command": command})
    assert not result.is_error, result.text
    return (time.perf_counter() - started) * 1000


async def main(base: Path, count: int) -> None:
    (root := base / "work").mkdir()
    fill(root, count)
    os.sync()
    async with AsyncExitStack() as stack:
        on = await open_session(stack, base / "on", root, enabled=True)
        off = await open_session(stack, base / "off", root, enabled=False)
        print(f"{f'{count:,} files, {(await on.host()).protection.name}':<40}{'with undo':>12}{'without':>12}")
        for name, (command, rounds) in COMMANDS.items():
            pairs = [(await milliseconds(on, command), await milliseconds(off, command)) for _ in range(rounds)]
            print(f"{name:<40}", *(f"{statistics.median(each):9.1f} ms" for each in zip(*pairs, strict=True)), sep="")

        store = on.config.home.checkpoints
        print(f"Stored so far: {disk_usage(store) / 2**10:,.0f} KB")
        taken = await milliseconds(on, "rm files/0/file{0..699} film1; : > film0")
        print(f"Deleting 700 files and a film, and emptying another: {taken:.0f} ms")
        print(f"Stored then: {disk_usage(store) / 2**10:,.0f} KB")
        started = time.perf_counter()
        await dispatch(on, Input("/rollback last"), "terminal")
        print(f"Rolling that back: {(time.perf_counter() - started) * 1000:.0f} ms")
        assert (root / "film0").stat().st_size == (root / "film1").stat().st_size == TOTAL // 20


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 200_000))
