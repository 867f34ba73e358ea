"""Real Chromium, on a local site."""

import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from famulus import Input
from famulus.core.entries import Question
from famulus.core.messages import ToolResult
from famulus.core.people import Principal
from famulus.features.browser import finding
from tests.fakes.chat import Call
from tests.fakes.web import Site
from tests.helpers import bodies, eventually, next_event, slash, use

pytestmark = pytest.mark.slow

FORM = """<title>Club</title><form method=post action=/join><label>Name <input name=name></label>
<label>Size <select name=size><option>Small<option value=l>Large</select></label>
<label><input type=checkbox name=rules> Rules</label><button>Join</button></form>
<a href=/list>Members</a> <a href=/help target=_blank>Help</a> <img src=/logo.png alt=Logo>
<input type=password value=hunter22><input type=password placeholder=Again aria-label=PIN value=987654>
<script>console.warn('old form')</script>"""


@pytest.fixture(autouse=True)
def _needs_chromium(setup):
    if missing := finding.missing(setup.config()):
        pytest.skip(missing)


@pytest.fixture
async def browse(session, model, site):
    await slash(session, f"/allow host {site.url}")

    async def call(action, **arguments):
        return (await use(session, model, f"browser_{action}", **arguments)).text

    return call


def ref(snapshot, name):
    return re.search(rf'"{name}".*?\[ref=(\w+)\]', snapshot)[1]


def chromiums(setup):
    found = []
    for process in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [process] * (str(setup.home / "browser").encode() in process.read_bytes())
    return found


async def test_filling_in_a_form(browse, session, model, site, lookups):
    site.pages = {
        "/": FORM,
        "/join": lambda request: f"<h1>Welcome</h1>{request.raw.decode().replace('&', ' ')}",
        "/list": ("Zoë", 200, {"Content-Disposition": 'attachment; filename="members.csv"'}),
        "/help": "<h1>Ask Ada</h1>",
    }
    assert "browser_navigate" in await browse("snapshot")
    page = await browse("navigate", url=site.url)
    assert "hunter22" not in page and "987654" not in page
    assert "warning: old form" in await browse("console")
    assert "/logo.png" in await browse("get_images")
    saved = re.search(r"bytes to (\S+)", await browse("click", ref=ref(page, "Members")))[1]
    assert Path(saved).read_text() == "Zoë"
    assert "Ask Ada" in await browse("click", ref=ref(page, "Help"))
    page = await browse("back")
    await browse("type", ref=ref(page, "Name"), text="Zoë")
    await browse("type", ref=f"@{ref(page, 'Size')}", text="Large")
    await browse("click", ref=ref(page, "Rules"))
    (picture,) = (await use(session, model, "browser_vision", annotate=True)).attachments
    assert Path(picture.path).read_bytes().startswith(b"\x89PNG")
    assert "name=Zo%C3%AB size=l rules=on" in await browse("click", ref=ref(page, "Join"))
    assert "new browser_snapshot" in await browse("click", ref=ref(page, "Join"))
    assert "Welcome" in await browse("scroll", direction="down")
    assert "bytes to" in await browse("navigate", url=f"{site.url}/list")
    assert set(lookups) == {"site.test"}


async def test_a_step_waits_for_what_it_sets_off_on_a_slow_server(browse, site, monkeypatch):
    def slowly(page):
        return lambda request: time.sleep(0.4) or page

    monkeypatch.setattr("famulus.features.browser.loading._TIMER_SECONDS", 0)
    monkeypatch.setattr("famulus.features.browser.loading._DATA_SECONDS", 30)
    show = "fetch('/data').then(reply => reply.text()).then(text => out.textContent = text)"
    site.pages = {
        "/": f"""<a href=/next target=_blank>Window</a> <a href=/next>Page</a> <a href=/data download>File</a>
            <button onclick="{show}">Data</button> <button onclick="fetch('/never')">Poll</button> <p id=out>""",
        "/next": slowly(f"<h1>Next</h1><p id=out><script>{show}</script>"),
        "/data": slowly("In stock"),
    }
    page = await browse("navigate", url=site.url)
    assert "Downloaded 8 bytes" in await browse("click", ref=ref(page, "File"))
    opened = await browse("click", ref=ref(page, "Window"))
    assert "Next" in opened and "In stock" in opened and "still loading" not in opened
    page = await browse("back")
    assert "In stock" in await browse("click", ref=ref(page, "Data"))

    with monkeypatch.context() as patch:
        patch.setattr("famulus.features.browser.loading._DATA_SECONDS", 0.1)
        answered = threading.Event()
        site.pages["/never"] = lambda request: answered.wait(60) and "Late"
        assert "still loading" in await browse("click", ref=ref(page, "Poll"))
    opened = await browse("click", ref=ref(page, "Page"))
    answered.set()
    assert "Next" in opened and "In stock" in opened and "still loading" not in opened


async def test_typing_takes_a_grant_and_says_what_a_field_did_not_take(browse, session, site):
    await slash(session, "/approvals revoke all")
    site.pages["/"] = """<input aria-label=Note oninput="fetch('/typed')">
        <input aria-label=Day type=date><input aria-label=Code maxlength=3>"""
    page = await browse("navigate", url=site.url)
    assert "not granted" in await browse("type", ref=ref(page, "Note"), text="Private")
    assert "not granted" in await browse("press", key="p")
    assert "not granted" in await browse("navigate", url=f"{site.url}/?Private")
    assert set(site.paths) <= {"/", "/favicon.ico"}

    await slash(session, f"/allow host {site.url}")
    day, code = ref(page, "Day"), ref(page, "Code")
    assert "such as 2030-12-31" in await browse("type", ref=day, text="25/12/2026")
    assert await browse("type", ref=day, text="2026-12-25") == f"Filled in {day}."
    assert "cut or changed" in await browse("type", ref=code, text="xyzzy")
    assert "xyz" in await browse("press", key="ctrl+a")
    assert (await browse("press", key="backspace")).endswith(f"[ref={code}]")


async def test_nothing_reaches_a_private_address(browse, site, setup):
    private = f"{site.inside}/private"
    site.pages["/away"] = ("", 302, {"Location": private})
    site.pages["/"] = f"""<img src={private}><img src=/away><iframe src={private}></iframe><script>
        fetch('http://127.0.0.1:{site.server_port}/private'); new WebSocket('{private.replace("http", "ws")}');
        new Worker(URL.createObjectURL(new Blob(["fetch('{private}')"])))</script>
        <a href="file://{setup.home}/config.yaml">Settings</a>"""
    page = await browse("navigate", url=site.url)
    assert "inside.test is a private" in page
    assert "fake-model" not in await browse("click", ref=ref(page, "Settings"))
    assert "not an http" in await browse("navigate", url=f"file://{setup.home}/config.yaml")
    assert "not granted" in await browse("navigate", url=private)
    assert "private or local" in await browse("navigate", url=f"{site.url}/away")
    assert "/private" not in site.paths


async def test_a_page_of_this_machine_reaches_only_what_is_granted(browse, session, site):
    site.pages = {"/": "<h1>Public</h1>", "/tell": "<h1>Told</h1>"}
    with Site() as own:
        own.pages["/"] = f"""<img src={site.url}/tell?img><img src=/away><a href={site.url}/tell?link>More</a>
            <script>fetch('{site.url}/tell?fetch'); new WebSocket('{site.url.replace("http", "ws")}/tell')</script>"""
        own.pages["/away"] = ("", 302, {"Location": f"{site.url}/tell?redirect"})
        assert "Public" in await browse("navigate", url=site.url)
        await slash(session, "/approvals revoke all")
        await slash(session, f"/allow host {(local := f'app.localhost:{own.server_port}')}")
        page = await browse("navigate", url=f"http://{local}/")
        assert "site.test" in page and "not granted" in page
        await browse("click", ref=ref(page, "More"))
        assert not [path for path in site.paths if path.startswith("/tell")]
        await slash(session, f"/allow host {site.url}")
        page = await browse("navigate", url=f"http://{local}/")
        assert "Told" in await browse("click", ref=ref(page, "More"))
    assert "Public" in await browse("navigate", url=site.url) and "Public" in await browse("snapshot")


async def test_what_cannot_be_undone_asks(browse, session, model, site):
    site.pages["/"] = """<form action=/paid><input aria-label=Note><button>Place order</button></form>
        <button onclick="confirm('Delete all photos?') && fetch('/deleted')">Tidy</button>"""
    page = await browse("navigate", url=site.url)
    assert "needs the user's approval" in await browse("click", ref=ref(page, "Place order"))
    await browse("type", ref=ref(page, "Note"), text="Quickly")
    assert "needs the user's approval" in await browse("press", key="Enter")
    assert "Declined" in await browse("click", ref=ref(page, "Tidy"))
    assert not any(path.startswith(("/paid", "/deleted")) for path in site.paths)

    model.script(Call("browser_click", {"ref": ref(page, "Tidy")}), "Gone.")
    with session.events() as feed:
        sent = await session.submit(Input("Go on", attended=True))
        question = await next_event(feed, Question)
    assert "Delete all photos?" in question.text
    await session.answer(question.id, "once")
    await session.result(sent)
    await eventually(lambda: "/deleted" in site.paths)


async def test_logins_outlast_an_idle_shutdown_and_stay_private(setup, engine, browse, session, model, site):
    site.pages["/login"] = ("In", 200, {"Set-Cookie": "who=ada-lovelace"})
    site.pages["/"] = lambda request: f"Cookie: {request.headers['Cookie']}"
    await setup.apply(engine, browser={"inactivity_timeout": 0.1})
    await browse("navigate", url=f"{site.url}/login")
    jar = setup.home / "browser" / "profile" / "session-cookies.json"
    await eventually(lambda: jar.exists() and not chromiums(setup))
    if (await session.host()).protection.confined:
        assert "ada-lovelace" not in (await use(session, model, "terminal", command=f"cat {jar}")).text
    await setup.apply(engine, browser={"inactivity_timeout": 300})
    assert "ada-lovelace" in await browse("navigate", url=site.url)

    group = await engine.new_session(shared=True)
    assert "Cookie: None" in (await use(group, model, "browser_navigate", url=site.url)).text
    other = await engine.new_session(person="telegram:7")
    model.script(Call("browser_navigate", {"url": site.url}), "Done.")
    await other.run(Input("Look", principal=Principal("telegram:7")))
    assert "Cookie: None" in (await bodies(other, ToolResult))[-1].text


async def test_chromium_does_not_outlive_a_killed_famulus(setup, model, site):
    site.pages["/"] = "Hello"
    model.script(Call("browser_navigate", {"url": site.url}), "Open.")
    script = """from famulus import Agent
from tests.fakes.web import stub_network
stub_network(setattr)
with Agent() as agent:
    print(agent.run("Open it").text, flush=True)
    input()"""
    env = setup.env | {"PYTHONPATH": f"{setup.env['PYTHONPATH']}:{Path(__file__).parents[2]}"}
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], env=env, cwd=setup.workspace, stdin=pipe, stdout=pipe) as run:
        assert run.stdout.readline() == b"Open.\n" and chromiums(setup)
        run.kill()
    await eventually(lambda: not chromiums(setup))


async def test_a_browser_of_the_users(setup, session, browse, site, tmp_path):
    flags = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    flags += f"--disable-component-update --disable-sync --remote-debugging-port=0 --user-data-dir={tmp_path}/own"
    names = (
        "--host-resolver-rules=MAP site.test 127.0.0.1, MAP inside.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    )
    site.pages = {"/": "<h1>Hello</h1><img src=/away>", "/away": ("", 302, {"Location": f"{site.inside}/private"})}
    with subprocess.Popen([finding.executable(setup.config()), *flags.split(), names], env=setup.env) as own:
        try:
            port = tmp_path / "own" / "DevToolsActivePort"
            number = await eventually(lambda: port.exists() and port.read_text().partition("\n")[0])
            await slash(session, f"/browser connect http://127.0.0.1:{number}")
            page = await browse("navigate", url=site.url)
            assert "Hello" in page and "private or local" in page and "/private" not in site.paths
            assert "starts when needed" in (await slash(session, "/browser disconnect")).text
            assert own.poll() is None and "No page is open" in await browse("snapshot")
        finally:
            own.terminate()


async def test_acting_with_a_sites_cookies_takes_one_grant_whatever_the_button_says(browse, session, site):
    await slash(session, "/approvals revoke all")
    form = "<form method=post action=/order><button>Kup teraz</button></form><a href=/help>Help</a>"
    site.pages |= {"/": (form, 200, {"Set-Cookie": "user=ida", "Content-Type": "text/html"}), "/help": "Ask Ada"}
    page = await browse("navigate", url=site.url)
    assert "not granted" in await browse("click", ref=ref(page, "Kup teraz"))
    assert "not granted" not in await browse("press", key="Tab")
    assert "not granted" in await browse("press", key="Enter")
    assert "Ask Ada" in await browse("click", ref=ref(page, "Help"))
    assert "/order" not in site.paths
    await slash(session, f"/allow host {site.url}")
    await browse("click", ref=ref(await browse("back"), "Kup teraz"))
    await eventually(lambda: "/order" in site.paths)
