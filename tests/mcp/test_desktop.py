"""The catalog's desktop server drives a real window, on an X server of the test's own."""

import os
import re
import shutil
import subprocess

import pytest

from famulus.core.entries import Input
from famulus.core.messages import ToolResult
from famulus.features.mcp.catalog import CATALOG
from famulus.features.mcp.servers import Servers
from tests.fakes.chat import Call
from tests.helpers import bodies, eventually

pytestmark = pytest.mark.slow
SERVER = os.environ.get("FAMULUS_TEST_DESKTOP")


@pytest.fixture
def display():
    if not (SERVER and all(map(shutil.which, ("Xvfb", "xmessage", "xwininfo")))):
        pytest.skip("needs Xvfb, x11-utils and the desktop server: see .ci/setup.d/desktop.sh")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "640x480x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as screen:
        try:
            number = screen.stdout.readline().strip()
            assert number, "Xvfb did not start"
            yield f":{number}"
        finally:
            screen.terminate()


@pytest.fixture
def window(display):
    """It ends with 7 when its button is pressed."""
    command = ["xmessage", "-display", display, "-geometry", "+100+100", "-buttons", "Water:7", "The ferns are dry."]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        yield process
        process.kill()


def button_on(display):
    """Its middle, once it is shown. It is the lowest of the window's parts."""

    def ask(*options):
        return subprocess.run(["xwininfo", "-display", display, *options], capture_output=True, text=True).stdout

    if "IsViewable" not in ask("-name", "xmessage"):
        return None
    parts = [tuple(map(int, part)) for part in re.findall(r"(\d+)x(\d+)\S+\s+\+(\d+)\+(\d+)", ask("-root", "-tree"))]
    width, height, x, y = max(parts, key=lambda part: part[3])
    return [x + width // 2, y + height // 2]


async def test_the_agent_sees_a_window_and_presses_its_button(setup, engine, session, model, display, window):
    offered = next(offering.settings for offering in CATALOG if offering.name == "desktop")
    desktop = offered | {"command": SERVER, "args": [], "env": {"DISPLAY": display}}
    await setup.apply(engine, mcp_servers={"desktop": desktop})
    button = await eventually(lambda: button_on(display))
    actions = [{"action": "get_screenshot"}, {"action": "left_click", "coordinate": button}]
    await engine.shared(Servers).current()[0].connect()
    model.script(*(Call("mcp__desktop__computer", action) for action in actions), "Watered.")
    sent, asked = await session.submit(Input("Water the ferns.", attended=True)), []

    async def next_question():
        return (question := await session.open_question()) not in asked and question

    for _ in actions:
        asked.append(await eventually(next_question))
        assert window.poll() is None
        await session.answer(asked[-1].id, "once")
    await session.result(sent)
    screenshot, click = await bodies(session, ToolResult)
    assert not click.is_error and screenshot.attachments[0].media_type.startswith("image/"), screenshot.text
    assert window.wait(30) == 7
