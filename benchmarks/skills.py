"""What a large skill library costs: looking for changes to its index, and a search."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from famulus.core.config import Config
from famulus.core.home import Home
from famulus.features.skills import index, matching
from famulus.features.skills.library import Library

SKILLS = 1500
NESTED = "metadata:\n  hermes:\n    tags: [one, two]\n"


def milliseconds(work: Callable[[], object], runs: int = 15) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def write_skills(root: Path, count: int) -> None:
    for number in range(count):
        (folder := root / f"group-{number % 20}" / f"task-{number}").mkdir(parents=True)
        head = f"name: task-{number}\ndescription: {f'Do chore {number} well. ' * 8}\n{NESTED * (number % 2)}"
        (folder / "SKILL.md").write_text(f"---\n{head}---\n{'A step. ' * 500}")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        library = Library(Config(Home(Path(home))))
        print(f"Bundled only: {len(index.render(library, {'terminal', 'cronjob', 'skill_manage'}).encode())} bytes")
        print(f"  looking for changes: {milliseconds(lambda: index.render(library, set())):.1f} ms")
        write_skills(library.root, SKILLS)
        first = milliseconds(lambda: index.render(library, set()), runs=1)
        later = milliseconds(lambda: index.render(library, set()))
        print(f"With {SKILLS:,} more: {len(index.render(library, set()).encode())} bytes")
        print(f"  first sight: {first:.0f} ms\n  looking for changes: {later:.1f} ms ({later / first:.3f} of that)")
        print(f"  search: {milliseconds(lambda: matching.search(library.enabled(), 'chore 77')):.0f} ms")


if __name__ == "__main__":
    main()
