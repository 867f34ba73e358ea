"""`site`: everything that one back end needs, set up for one test."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from famulus.core.host import HostSpec
from famulus.hosts.backends import BACKENDS
from tests.fakes import clouds, machine
from tests.fakes.sshd import SSHD, sshd
from tests.hosts.helpers import MemoryState, make_config, program, without_bubblewrap

UTILITIES = (
    "bash sh cat tail head base64 tr fold rm mktemp mkdir mv cp chmod wc stat readlink grep cut sed tar gzip sleep "
    "env seq yes setsid script stty ln ls touch find sort xargs dirname date realpath rmdir python3 curl"
)


@dataclass
class Site:
    folder: Path
    stack: AsyncExitStack
    backend: str = "local"
    terminal: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    state: MemoryState = field(default_factory=MemoryState)
    cloud: clouds.Cloud | None = None

    async def open(self, env=None, workspace="work", **terminal):
        (self.folder / workspace).mkdir(exist_ok=True)
        settings = {"backend": self.backend, **self.terminal, **terminal}
        config = make_config(self.folder, env=self.env | (env or {}), **settings)
        host = await BACKENDS[self.backend](HostSpec(config, str(self.folder / workspace), self.state))
        self.stack.push_async_callback(host.aclose)
        return host


@pytest.fixture
async def site(request, tmp_path, monkeypatch):
    async with AsyncExitStack() as stack:
        site, kind = Site(tmp_path, stack), request.param
        if kind in ("docker", *clouds.INSTALL) and not machine.available():
            pytest.skip("the stand-ins need bubblewrap and nsenter")
        if kind == "landlock":
            site.env = without_bubblewrap(tmp_path)
        elif kind == "unconfined":
            site.terminal = {"sandbox": "off"}
        elif kind == "ssh":
            if not SSHD:
                pytest.skip("sshd is not installed")
            site.backend, site.terminal = kind, stack.enter_context(sshd(tmp_path / "sshd"))
            # Keep the config of whoever runs the tests out of it.
            (config := tmp_path / "sshd/config").touch()
            site.env = {"PATH": program(tmp_path, "ssh", f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"')}
        elif kind == "docker":
            stand_in = f'{sys.executable} -S {Path(machine.__file__).with_name("docker.py")} {tmp_path}/engine "$@"'
            site.backend, site.env = kind, {"PATH": program(tmp_path, "docker", f"#!/bin/sh\nexec {stand_in}")}
        elif kind == "docker-engine":
            _use_engine(site)
        elif kind == "apptainer":
            site.backend, (site.env, image) = kind, request.getfixturevalue("apptainer")
            site.terminal = {"singularity_image": str(image)}
        elif kind in clouds.INSTALL:
            pytest.importorskip("vercel.sandbox" if kind == "vercel" else kind)
            site.backend, site.cloud = kind, clouds.Cloud(tmp_path / "cloud")
            site.env = clouds.INSTALL[kind](site.cloud, monkeypatch)
            stack.push_async_callback(site.cloud.aclose)
        yield site


def _has_engine():
    """Told without contacting anything."""
    return shutil.which("docker") and (os.environ.get("DOCKER_HOST") or os.access("/var/run/docker.sock", os.W_OK))


def _use_engine(site):
    if not _has_engine():
        pytest.skip("needs a Docker engine")
    image = os.environ.get("FAMULUS_TEST_DOCKER_IMAGE", "debian:stable-slim")
    site.backend, site.terminal = "docker", {"docker_image": image}
    site.env = {name: value for name, value in os.environ.items() if name.startswith("DOCKER_") or name == "HOME"}

    def remove_what_was_made():
        from famulus.hosts.remote.tenancy import digest

        name = f"famulus-{digest(str(site.folder / 'user/.famulus'), str(site.folder / 'work'))}"
        subprocess.run(f"docker rm -f $(docker ps -aqf name={name}); docker volume rm {name}", shell=True)

    site.stack.callback(remove_what_was_made)


@pytest.fixture(scope="session")
def apptainer(tmp_path_factory):
    """Its environment, and an image."""
    if not (found := os.environ.get("APPTAINER") or shutil.which("apptainer")):
        pytest.skip("apptainer is not installed")
    folder = tmp_path_factory.mktemp("apptainer")
    env = {"PATH": f"{Path(found).parent}:{os.defpath}", "APPTAINER_CONFIGDIR": str(folder / "config")}
    root = _root_folder(folder / "root")
    if (
        trial := subprocess.run([found, "exec", "-C", root, "bash", "-c", ":"], capture_output=True, env=env)
    ).returncode:
        pytest.skip(f"apptainer does not work for this user: {trial.stderr[-200:]}")
    subprocess.run([found, "build", "--disable-cache", "--sandbox", folder / "image", root], env=env, check=True)
    return env, folder / "image"


def _root_folder(root):
    """This machine's own programs, with their libraries."""
    root.mkdir()
    programs = [shutil.which(name, path=os.defpath) for name in UTILITIES.split()]
    for path in programs:
        (root / "bin").mkdir(exist_ok=True)
        shutil.copy(path, root / "bin")
    needed = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    for library in set(re.findall(r"(/\S+) \(", needed)):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    where = "import os; print(os.path.dirname(os.__file__), end='')"
    modules = subprocess.check_output([shutil.which("python3", path=os.defpath), "-Ic", where], text=True)
    unused = shutil.ignore_patterns("__pycache__", "config-*", "*-packages", "test", "sitecustomize.py")
    shutil.copytree(modules, root / modules[1:], ignore=unused)
    for folder in ("etc", "proc", "sys", "dev", "tmp", "var/tmp", "home/famulus", "workspace"):
        (root / folder).mkdir(parents=True)
    for file in ("passwd", "group", "resolv.conf", "hosts"):
        (root / "etc" / file).touch()
    return root
