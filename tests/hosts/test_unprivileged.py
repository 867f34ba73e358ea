"""When the suite runs as root, run the tests for which that matters again as `nobody`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def as_nobody() -> list[str]:
    """Python and the checkout may be in root's private folders, so show them in a mount namespace of our own."""
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, ROOT, os.environ.get("APPTAINER", "/"))}
    needed = {path.parents[1] if path.is_file() else path for path in needed}
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    view = [word for folder in sorted(closed) for word in ("--perms", "755", "--tmpfs", folder)]
    for path in sorted(path for path in needed if closed.intersection(path.parents)):
        view += ["--perms", "755", "--dir", path, "--ro-bind", path, path]
    return ["bwrap", "--dev-bind", "/", "/", *view, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="the suite already runs without privileges")
@pytest.mark.skipif(not (shutil.which("bwrap") and shutil.which("setpriv")), reason="needs bwrap and setpriv")
@pytest.mark.parametrize("selection", ["test_sandbox", "apptainer", "test_network or test_secrets"])
def test_as_an_ordinary_user(selection):
    env = {"PATH": f"/usr/local/bin:{os.defpath}", "HOME": "/nonexistent", "USER": "nobody", "LANG": "C.UTF-8"}
    env |= {name: os.environ[name] for name in ["APPTAINER"] if name in os.environ}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qrs",
        "--tb=short",
        "-m",
        "",
        "-p",
        "no:cacheprovider",
        "tests/hosts",
        "tests/access",
        "-k",
        f"({selection}) and not ordinary_user",
    ]
    done = subprocess.run([*as_nobody(), *command], cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    if " passed" not in done.stdout:
        pytest.skip(done.stdout[-300:])
    print(done.stdout)
