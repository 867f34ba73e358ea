import json
import os
import shutil
import sys

import pytest

from tests.fakes import mcp_server

UNASKED = {"tools": {"allow": ["*"]}}
"""For a server whose tools should run with nobody to ask."""


@pytest.fixture(autouse=True)
def _needs_the_sdk():
    pytest.importorskip("mcp", reason="needs the mcp extra")


class Program:
    """The fake server as a child process."""

    def __init__(self, folder):
        self._spec = folder / "tools.json"

    def settings(self, *tools, env=(), **more):
        self._spec.write_text(json.dumps([{"name": tool} if isinstance(tool, str) else tool for tool in tools]))
        env = {"SPEC": str(self._spec), **dict(env)}
        return {"command": sys.executable, "args": ["-IS", mcp_server.__file__], "env": env, **UNASKED, **more}

    @property
    def pids(self):
        return self._logged("start")

    @property
    def calls(self):
        return self._logged("call")

    def all_ended(self):
        return not any(map(_runs, self.pids))

    def _logged(self, kind):
        log = self._spec.with_suffix(".log")
        lines = log.read_text().splitlines() if log.exists() else []
        return [line.partition(" ")[2] for line in lines if line.startswith(kind)]


def _runs(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


@pytest.fixture
def serve(setup, engine, program):
    """Configures the fake as the server `notes`."""
    return lambda *tools, **more: setup.apply(engine, mcp_servers={"notes": program.settings(*tools, **more)})


@pytest.fixture
def npm(setup):
    """Finds a program of the official packages, and puts the Node.js that they need on the PATH."""
    if not (folder := os.environ.get("FAMULUS_TEST_MCP")):
        pytest.skip("needs the official MCP servers and conformance runner: see .ci/setup.d/mcp.sh")
    setup.env["PATH"] = f"{folder}/node/bin:{folder}/npm/node_modules/.bin:{setup.env['PATH']}"
    return lambda name: shutil.which(name, path=setup.env["PATH"])
