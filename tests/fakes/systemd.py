"""A real `systemd --user`, apart from the machine's own: it has its own control group, /run and runtime folder."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PROGRAM = "/lib/systemd/systemd"
_ENTER = 'echo $$ >"$1/cgroup.procs" && shift && exec unshare --mount --cgroup sh -ec "$@"'
# It runs only where it finds /run/systemd/system, and takes charge of the control group that it sees as the root.
_BOOT = f"""
mount -t tmpfs tmpfs /run
mkdir -p /run/systemd/system
mount -t tmpfs tmpfs /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
exec {PROGRAM} --user --log-target=console
"""


@contextmanager
def user_manager(env):
    """Yields the words that go before a command to run it as in a login of that user."""
    if not (Path(PROGRAM).exists() and shutil.which("nsenter") and os.geteuid() == 0):
        pytest.skip("needs systemd, and root to give it namespaces")
    with _control_group() as group, tempfile.TemporaryDirectory() as runtime, tempfile.TemporaryFile("w+") as log:
        manager = subprocess.Popen(
            ["sh", "-c", _ENTER, "sh", group, _BOOT],
            env=env | {"XDG_RUNTIME_DIR": runtime},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            while not Path(runtime, "systemd/private").exists():
                if manager.poll() is not None:
                    log.seek(0)
                    pytest.skip(f"systemd cannot run here: {log.read()}")
                time.sleep(0.02)
            yield ["nsenter", f"--target={manager.pid}", "--mount", "env", f"XDG_RUNTIME_DIR={runtime}"]
        finally:
            manager.terminate()  # which stops its units
            manager.wait()


@contextmanager
def _control_group():
    """A new one, below this process's own."""
    try:
        mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
        root = next(fields[1] for fields in mounts if fields[2] == "cgroup2")
        own = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
        group = Path(tempfile.mkdtemp(prefix="famulus-test-", dir=root + own))
    except (OSError, StopIteration) as error:
        pytest.skip(f"needs a control group of its own: {error!r}")
    try:
        yield group
    finally:
        while "populated 1" in (group / "cgroup.events").read_text():
            (group / "cgroup.kill").write_text("1")
            time.sleep(0.02)
        for folder, _, _ in os.walk(group, topdown=False):
            Path(folder).rmdir()
