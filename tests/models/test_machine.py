"""Fitting the embedded model to the machine, and keeping its saved states within bounds."""

import os

import pytest

from famulus.core.errors import ModelError
from famulus.models.embedded import machine, slot
from famulus.models.embedded.choice import suggestion
from famulus.models.embedded.machine import GIB, Machine
from famulus.models.embedded.server import EmbeddedServer
from famulus.support.posix.locks import FileLock

V2, V1 = "0::/a/b", "4:cpu,cpuacct:/docker/gone\n0::/"


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Eight cores with two threads each, and these other files."""

    def system(files, affinity=range(16)):
        cpus = {
            f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 8},{n % 8 + 8}" for n in range(16)
        }
        for name, text in (cpus | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(machine, "_ROOT", tmp_path)
        monkeypatch.setattr(machine, "_is_apple_silicon", lambda: False)
        monkeypatch.setattr(os, "cpu_count", lambda: 16)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(affinity), raising=False)

    return system


@pytest.mark.parametrize(
    ("groups", "limits", "affinity", "cores", "confined"),
    [
        (V2, {"a/b/cpu.max": "max 100000"}, range(16), 8, False),
        (V2, {}, [0, 1, 8], 2, True),
        (V2, {"a/b/cpu.max": "400000 100000", "a/cpu.max": "250000 100000"}, range(16), 2, True),
        (V2, {"cpu.max": "50000 100000"}, range(16), 1, True),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": 300000, "cpu,cpuacct/cpu.cfs_period_us": 100000}, range(16), 3, True),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000}, range(16), 8, False),
    ],
)
def test_cores_follow_the_affinity_and_the_quota(system, groups, limits, affinity, cores, confined):
    system({"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}, affinity)
    assert (machine.cores(), machine.is_confined()) == (cores, confined)


def test_the_machine_is_its_container_its_instructions_and_the_gpu_that_llama_can_use(system, tmp_path, monkeypatch):
    lister = "#!/bin/sh\necho 'Available devices:'\necho '  CUDA0: RTX 3060 (12288 MiB, 11000 MiB free)'"
    files = {"proc/self/cgroup": V2, "sys/fs/cgroup/a/memory.max": GIB, "proc/cpuinfo": "flags\t: fpu avx avx2"}
    system(files | {"dev/nvidiactl": "", "bin/llama-server": lister})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert machine.this_machine() == Machine(GIB, 88)
    (tmp_path / "bin/llama-server").chmod(0o700)
    assert machine.this_machine() == Machine(GIB, 88, 12 * GIB)


@pytest.mark.parametrize(
    ("gib", "speed", "gpu", "name"),
    [
        (24, 22, 0, "350m"),
        (1, 3, 0, "350m"),
        (16, 44, 0, "2B"),
        (4, 640, 0, "2B"),
        (16, 88, 0, "4B"),
        (16, 44, 4, "4B"),
        (16, 44, 12, "9B"),
        (16, 640, 0, "9B"),
        (62, 88, 0, "35B"),
    ],
)
def test_the_suggested_model_leaves_room_and_is_quick_enough(gib, speed, gpu, name):
    chosen = suggestion(Machine(gib * GIB, speed, gpu * GIB))
    assert f"-{name}-" in chosen.repository
    assert chosen.gigabytes * 1e9 < gib * GIB / 2


def test_the_states_that_were_used_longest_ago_go_first(tmp_path, monkeypatch):
    monkeypatch.setattr(slot, "MOST_FILES", 3)
    monkeypatch.setattr(slot, "MOST_BYTES", 100)
    kept = slot.States(tmp_path / "prompts")

    def save(key, size):
        for file in kept.folder.glob("*"):
            os.utime(file, (0, file.stat().st_mtime - 10))
        kept.draft(key).write_bytes(bytes(size))
        kept.keep(key)
        return "".join(sorted(file.name[0] for file in kept.folder.iterdir()))

    assert [save(key, 10) for key in "abc"] == ["a", "ab", "abc"]
    assert kept.find("a")
    assert [save("d", 10), save("e", 85), save("f", 200)] == ["acd", "de", "f"]


async def test_a_server_that_never_finishes_loading_is_given_up(configure):
    server = EmbeddedServer(configure(agent={"gateway_timeout": 0.05}), "stuck")
    (keeper := FileLock(server._folder / "keeper")).acquire()
    with pytest.raises(ModelError, match="has not loaded stuck"):
        await server.start()
    server.leave()
    keeper.release()
