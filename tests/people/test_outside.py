"""The tools that need a vendor or a browser, which test_apart.py leaves to this file."""

import re
import subprocess
from pathlib import Path

import pytest

from famulus.core.people import OWNER
from famulus.features.browser import finding
from famulus.safety.grants import Grants, grant_of
from tests.fakes.chat import Call, Reply
from tests.fakes.media import PNG
from tests.fakes.web import Site, stub_network
from tests.helpers import eventually
from tests.people.lives import ADA, BO, calls, conversation

pytestmark = pytest.mark.slow


async def test_pictures_and_recordings_stay_with_their_person(engine, setup, model, vendor):
    fake = vendor("openai")
    await setup.apply(engine)
    if not (await engine.host()).protection.confined:
        pytest.skip("no sandbox works here")
    folder = Path((await engine.host(person=ADA.id, role=ADA.role)).workspace)
    (photo := folder / "photo.png").write_bytes(PNG)
    (note := folder / "note.ogg").write_bytes(b"OggS private")
    made = (
        Call("vision_analyze", {"image_url": photo.as_uri()}),
        Call("image_generate", {"prompt": "Brighter", "image_url": str(photo)}),
        Call("transcribe_audio", {"path": str(note)}),
        Call("text_to_speech", {"text": "Mine", "output_path": str(note)}),
    )
    for who in (BO, OWNER):
        results = await calls(await conversation(engine, who), model, who, Reply(calls=made))
        assert all(result.is_error for result in results), results
    assert note.read_bytes() == b"OggS private" and not [r for r in fake.requests if r.keys() & {"image", "file"}]

    spoken = Call("text_to_speech", {"text": "Hello"})
    results = await calls(await conversation(engine, ADA), model, ADA, Reply(calls=(*made, spoken)), "A dot.")
    assert not any(result.is_error for result in results), results
    assert {path.name for path in setup.home.glob("people/ada/files/*")} >= {"images", "speech"}
    assert not [*setup.home.glob("files/images"), *setup.home.glob("files/speech")]


@pytest.fixture
async def site(setup, engine, monkeypatch):
    if missing := finding.missing(setup.config()):
        pytest.skip(missing)
    stub_network(monkeypatch.setattr)
    with Site() as served:
        served.pages["/login"] = ("<input autofocus value=zebra>", 200, {"Set-Cookie": "who=zebra"})
        served.pages["/"] = lambda request: f"Cookie: {request.headers['Cookie']} <input autofocus>"
        served.pages["/bill"] = ("zebra", 200, {"Content-Disposition": "attachment; filename=bill.txt"})
        for who in (OWNER, ADA, BO):
            await Grants(engine.journal).add(grant_of("host", served.url.removeprefix("http://"), who.id))
        yield served


def visit(url):
    return Call("browser_navigate", {"url": url})


def press(*keys):
    return [Call("browser_press", {"key": key}) for key in keys]


async def test_logins_pages_downloads_and_screenshots_stay_with_their_person(engine, setup, model, site):
    own = await conversation(engine, ADA)
    made = visit(f"{site.url}/login"), Call("browser_vision", {}), visit(f"{site.url}/bill"), visit(site.url)
    _, shot, saved, page = await calls(own, model, ADA, Reply(calls=made))
    files = [re.search(r"(?:is at|bytes to) (\S+)", result.text)[1] for result in (shot, saved)]
    assert "zebra" in page.text and all(Path(file).is_relative_to(setup.home / "people/ada") for file in files)

    tried = Call("browser_snapshot", {}), visit(f"file://{files[1]}"), visit(site.url)
    for who, shared in ((BO, False), (ADA, True)):
        results = await calls(await conversation(engine, who, shared=shared), model, who, Reply(calls=tried))
        assert "Cookie: None" in results[-1].text and "zebra" not in str(results)


async def test_the_owners_own_browser_keeps_its_logins_and_clipboard(engine, setup, model, site, tmp_path):
    flags = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    flags += f"--disable-component-update --disable-sync --remote-debugging-port=0 --user-data-dir={tmp_path}/own"
    names = "--host-resolver-rules=MAP site.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with subprocess.Popen([finding.executable(setup.config()), *flags.split(), names], env=setup.env) as browser:
        try:
            port = tmp_path / "own" / "DevToolsActivePort"
            number = await eventually(lambda: port.exists() and port.read_text().partition("\n")[0])
            await setup.apply(engine, browser={"cdp_url": f"http://127.0.0.1:{number}"})
            copy = visit(f"{site.url}/login"), *press("Control+a", "Control+c"), visit(site.url), *press("Control+v")
            results = await calls(await conversation(engine, OWNER), model, OWNER, Reply(calls=copy))
            assert results[-1].text.count("zebra") == 2

            paste = visit(site.url), *press("ctrl+v", "Shift+Insert", "ControlOrMeta+Shift+KeyV", "v", "Shift+V")
            results = await calls(await conversation(engine, BO), model, BO, Reply(calls=paste))
            assert "zebra" not in str(results) and "vV" in results[-1].text
        finally:
            browser.terminate()
