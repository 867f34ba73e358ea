"""What a checkpoint costs in a tree of 10,000 files, or as many as the argument says.

The floor is one `lstat` of every entry, which any snapshot that notices changes must pay.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from famulus.core.settings.safety import CheckpointSettings
from famulus.safety.checkpoints import Action, Checkpoints
from famulus.safety.checkpoints.local import LocalDisk


async def measure(name, work, rounds=9):
    wall, cpu = [], []
    for _ in range(rounds):
        started = time.perf_counter(), time.process_time()
        await work()
        wall.append(time.perf_counter() - started[0])
        cpu.append(time.process_time() - started[1])
    print(f"{name:<42}{statistics.median(wall) * 1000:8.1f} ms{statistics.median(cpu) * 1000:8.1f} ms CPU")
    return statistics.median(cpu)


async def main(base: Path, files: int):
    root = base / "work"
    root.mkdir()
    for number in range(files):
        folder = root / str(number // 1000) / str(number // 50)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_bytes(os.urandom(2000))
    await asyncio.sleep(0.1)
    checkpoints = Checkpoints(base / "store", str(root), LocalDisk(bytes(root), frozenset()), CheckpointSettings())

    async def floor():
        for folder, _, names in os.walk(root):
            for name in names:
                os.lstat(f"{folder}/{name}")

    async def unchanged():
        async with checkpoints.record(Action("nothing")):
            pass

    async def edit(paths=None):
        async with checkpoints.record(Action("edit"), paths):
            (root / "edited").write_bytes(os.urandom(100))

    print(f"{files:,} files of 2 KB")
    await measure("first action (copies every file)", unchanged, rounds=1)
    least = await measure("floor: one walk with lstat", floor)
    pair = await measure("unchanged tree, before and after", unchanged)
    await measure("one file changed by a command", edit)
    await measure("one file changed by a file tool", lambda: edit([str(root / "edited")]))
    print(f"one snapshot of the unchanged tree: {pair * 500:.1f} ms CPU, {pair / 2 / least:.1f} x the floor")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 10_000))
