"""The parts of the Dockerfile that can be tried without an engine."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

from famulus.support.extras import install_command
from tests.gateway.running import gateway_process
from tests.helpers import eventually
from tests.hosts.helpers import program

DOCKERFILE = (Path(__file__).parents[2] / "Dockerfile").read_text().replace("\\\n", "")


@pytest.mark.slow
async def test_the_health_check_follows_the_gateway_and_imports_nothing_of_the_agents(setup, tmp_path):
    check = re.search("HEALTHCHECK .* CMD (.*)", DOCKERFILE)[1]
    program(tmp_path, "python", f'#!/bin/sh\nexec {sys.executable} "$@"')
    env = setup.env | {"PATH": program(tmp_path, "famulus", '#!/bin/sh\nexec python -P -m famulus "$@"')}
    (workspace := tmp_path / "agent").mkdir()
    (workspace / "json.py").write_text("open('imported', 'w')")

    async def is_healthy():
        return not (await asyncio.to_thread(subprocess.run, check, shell=True, cwd=workspace, env=env)).returncode

    assert not await is_healthy()
    assert not (workspace / "imported").exists()
    async with gateway_process(setup):
        await eventually(is_healthy)


def test_a_missing_extra_is_added_by_building_again(tmp_path, monkeypatch):
    (tmp_path / re.search(r"touch /opt/famulus/(\S+)", DOCKERFILE)[1]).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert "slack to EXTRAS" in install_command.__wrapped__("slack")


def test_the_image_has_the_library_that_whatsapp_loads():
    assert "libmagic1" in re.search(r"apt-get install ([^&]*)", DOCKERFILE)[1].split()
