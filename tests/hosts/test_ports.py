"""Finding the servers that commands have started."""

import os
import sys

import pytest

from famulus.hosts.local import LocalHost
from famulus.support.posix import ports
from tests.helpers import eventually
from tests.hosts.helpers import make_config, sh


async def test_the_kernels_tables_are_read_only_once_a_command_has_a_socket(tmp_path, monkeypatch):
    read, listeners = [], ports.listeners
    monkeypatch.setattr(ports, "listeners", lambda table: read.append(table) or listeners(table))
    (workspace := tmp_path / "project").mkdir()
    host = LocalHost(make_config(tmp_path, env={"PATH": os.environ["PATH"]}), workspace)
    try:
        if host.protection.name != "bubblewrap":
            pytest.skip("bubblewrap does not work here")
        await sh(host, "sleep 0.6")
        assert not read
        await sh(host, f"{sys.executable} -m http.server -b 127.0.0.1 0 &")
        await eventually(lambda: read)
    finally:
        await host.aclose()
