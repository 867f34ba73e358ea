"""What this machine can give a model: memory, cores and a GPU."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

GIB = 1 << 30
_ROOT = Path("/")

# What one core reads in a second, in tokens times billions of parameters, by the best instructions that it has.
# AVX-512's and AVX2's are measured, on EPYCs. The others are estimates. VAES marks the cores from Zen 3 on.
_CORE_SPEEDS = {"avx512_vnni": 30, "avx_vnni": 30, "vaes": 30, "i8mm": 30, "asimddp": 12, "avx2": 11}
_PLAIN_CORE_SPEED = 3
_APPLE_SPEED_PER_CORE = 80
_GPU_SPEED = 2000


class Machine(NamedTuple):
    memory: int
    speed: float
    """The tokens that a model of a billion parameters reads in a second."""
    gpu_memory: int = 0

    def speed_for(self, size: float) -> float:
        """A GPU only counts for a model that fits in it, with room for the context."""
        return _GPU_SPEED if size * 1.25 <= self.gpu_memory else self.speed


def this_machine() -> Machine:
    if _is_apple_silicon():
        return Machine(memory(), _APPLE_SPEED_PER_CORE * (os.cpu_count() or 1))
    flags = set(_read("proc/cpuinfo").split())
    per_core = next((speed for flag, speed in _CORE_SPEEDS.items() if flag in flags), _PLAIN_CORE_SPEED)
    return Machine(memory(), per_core * cores(), _gpu_memory())


def memory() -> int:
    """The machine's, or its container's if that is less."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    files = (group / name for group in _cgroups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    return min([total, *(int(text) for text in map(_read, files) if text.isdigit())])


def cores() -> int:
    """The physical cores that this process may keep busy."""
    physical = {_read(f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu for cpu in _affinity()}
    return max(1, int(min([len(physical), *_quotas()])))


def is_confined() -> bool:
    """llama.cpp counts the whole machine's cores, and its threads crawl when some of them cannot run."""
    return min([len(_affinity()), *_quotas()]) < (os.cpu_count() or 1)


def may_have_gpu() -> bool:
    return _is_apple_silicon() or any((_ROOT / "dev" / name).exists() for name in ("nvidiactl", "kfd", "dxg"))


def _is_apple_silicon() -> bool:
    return (platform.system(), platform.machine()) == ("Darwin", "arm64")


def _gpu_memory() -> int:
    """Only llama.cpp can tell whether it was built for the card. The `local` extra is not."""
    if may_have_gpu() and (program := shutil.which("llama-server")):
        with suppress(OSError, subprocess.TimeoutExpired):
            listed = subprocess.run([program, "--list-devices"], capture_output=True, timeout=20).stdout
            return sum(int(size) << 20 for size in re.findall(rb"\((\d+) MiB,", listed))
    return 0


def _affinity() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def _quotas() -> Iterator[float]:
    for group in _cgroups("cpu"):
        limit = _read(group / "cpu.max") or f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        if match := re.fullmatch(r"(\d+) (\d+)", limit):
            yield int(match[1]) / int(match[2])


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, whose limits all apply, in either version of cgroups."""
    for line in _read("proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (Path("sys/fs/cgroup", controllers, group) for group in (own, *own.parents))


def _read(path: Path | str) -> str:
    try:
        return (_ROOT / path).read_text(errors="replace").strip()
    except OSError:
        return ""
