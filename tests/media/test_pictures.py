import base64
import json
from pathlib import Path

import pytest

from famulus.core.messages import ToolResult
from tests.fakes.chat import Call
from tests.fakes.media import PNG
from tests.fakes.web import Site, stub_network
from tests.helpers import bodies, use

ENCODED = base64.b64encode(PNG).decode()


@pytest.fixture
def site(monkeypatch):
    stub_network(monkeypatch.setattr)
    with Site() as served:
        served.pages["/dot"] = PNG
        yield served


@pytest.mark.parametrize("source", ["dot.png", "{url}/dot", f"data:image/png;base64,{ENCODED}"])
async def test_the_vision_model_is_shown_the_picture(setup, session, model, site, source):
    (setup.workspace / "dot.png").write_bytes(PNG)
    model.script(
        Call("vision_analyze", {"image_url": source.format(url=site.url), "question": "Colour?"}), "Green.", "Ok"
    )
    await session.run("Look")
    (result,) = await bodies(session, ToolResult)
    assert result.untrusted and result.text.endswith("Green.")
    assert ENCODED in json.dumps(model.requests[1]) and "Colour?" in json.dumps(model.requests[1])


async def test_what_is_not_shown(setup, engine, session, model, site, vendor):
    fake = vendor("openai")
    await setup.apply(engine)
    (setup.workspace / "notes.png").write_text("Not a picture")
    assert "is not a PNG" in (await use(session, model, "vision_analyze", image_url="notes.png")).text
    assert "does not exist" in (await use(session, model, "vision_analyze", image_url="absent.png")).text
    for tool, more in (("vision_analyze", {}), ("image_generate", {"prompt": "Brighter"})):
        assert "private" in (await use(session, model, tool, image_url=f"{site.inside}/dot", **more)).text
    assert not site.logins and not fake.requests


@pytest.mark.parametrize("name", ["openai", "fal"])
async def test_drawing_and_editing_up_to_the_daily_limit(setup, engine, session, model, vendor, name):
    assert "image_generate" not in await session.tools()
    fake = vendor(name)
    await setup.apply(engine, image_gen={"daily_limit": 2})
    path = (await use(session, model, "image_generate", prompt="A fern")).text.removeprefix("Saved at ")
    assert Path(path).read_bytes() == PNG
    edited = await use(session, model, "image_generate", prompt="Greener", aspect_ratio="square", image_url=path)
    assert not edited.is_error and fake.requests[1].keys() & {"image", "image_urls"}
    assert "daily_limit" in (await use(session, model, "image_generate", prompt="More")).text
    assert len(fake.requests) == 2
