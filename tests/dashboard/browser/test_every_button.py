"""Every button that acts is double-clicked, against the real server, and acts once."""

import itertools
import re
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from famulus.chat import owners
from famulus.core.entries import Input
from famulus.core.model import Usage
from famulus.core.people import Principal
from famulus.engine.operation import Caller
from famulus.features.accounts import oauth
from famulus.features.instructions.held import VERSIONS, Versions
from famulus.features.jobs import operations as jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.features.routines.store import ROUTINES, Cost, Routine
from famulus.journal import ledger
from famulus.safety.people import People, Person
from famulus.ui.dashboard import waiting
from famulus.ui.dashboard.app import ROUTES
from famulus.ui.dashboard.rendering import TEMPLATES
from tests.dashboard.browser.using import CENTRE, GAPS, IN_CHROMIUM, agreeing, double_click_at, posts_of
from tests.dashboard.furnishing import Holidays, asking, furnish
from tests.fakes.chat import Call, Reply
from tests.fakes.mcp_remote import Remote
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.helpers import eventually, use

pytestmark = IN_CHROMIUM
IN_OTHER_TESTS = {"Start the gateway", "Keep it running", "Send it", "Move to trash"}
"""They need a gateway or a mail server, and are double-clicked in test_start.py and test_once.py."""
LAST = ("Remove", "Move to archive", "Shut out", "Allow more")
"""They take other buttons with them."""

BUTTONS = "button[data-post], [data-post] button:not([type=button])"
DRAWN_ANEW = """() => document.querySelector("#main, .door") && document.readyState === "complete"
    && !document.querySelector("[data-sending]") && (!document.querySelector("#main") || new Promise((resolve) => {
        addEventListener("famulus:news", resolve);
        document.dispatchEvent(new Event("visibilitychange"));
    }))"""
# The forms of the Commands page are all alike, so one stands for them.
OFFERED = """(buttons) => buttons.map((button) => {
    const isIdle = button.id === "stop" && !button.checkVisibility();
    if (isIdle || button.closest("[id^=command-]:not(#command-config-show)")) return null;
    return [button.dataset.post ?? button.form.dataset.post, button.textContent.trim() || button.ariaLabel];
})"""
# It spares the wait for which a new button is dimmed, which has a test of its own.
READY = f"""(buttons, [index, action, samples]) => {{
    const button = buttons[index];
    if (!button || (button.dataset.post ?? button.form.dataset.post) !== action) return null;
    for (let fold = button; (fold = fold.parentElement.closest("details")); ) fold.open = true;
    for (const field of button.dataset.post ? [] : button.form.elements) {{
        if (field.name in samples) field.value = samples[field.name];
        else if (field.required) field.value ||= "sample";
        field.toggleAttribute("data-edited", field.name in samples || Boolean(field.required));
    }}
    dispatchEvent(new Event("input"));
    button.removeAttribute("aria-disabled");
    return ({CENTRE})(button);
}}"""


async def bring_out_the_rare_buttons(engine, model, setup, forever):
    """Gives the pages that this adds."""
    caller, session = Caller(engine), await engine.new_session()
    await use(session, model, "write_file", path="diary.md", content="Dear diary")
    (setup.workspace / "diary.md").write_text("Edited since")
    for what in ("letters", "photos", "bills"):
        await asking(engine, model, what)
    model.script(Call("clarify", {"question": "Which ferry?"}))
    await session.submit(Input("Book it", attended=True))
    await eventually(session.open_question)
    for working in [await engine.new_session() for _ in range(2)]:
        model.script(Reply("Never ends", hold=forever))
        before = len(model.requests)
        await working.submit(Input("Think hard"))
        await eventually(lambda before=before: len(model.requests) > before)

    for id, state in (("r1", "offered"), ("r2", "on")):
        await engine.journal.space(ROUTINES).put(id, Routine(id, id, "rye-bread", (), "", Cost(), state=state))
    await engine.journal.space(VERSIONS).put("a project", Versions("owner", "AGENTS.md", held="Be brief."))
    await owners.Owners(engine).accounts()
    doubted = frozenset({"telegram:72", "telegram:73"})
    await engine.journal.db.write(lambda tx: [People(engine.journal).link_in(tx, "owner", each) for each in doubted])
    await engine.journal.space(owners._NOTES).update("notes", lambda notes: replace(notes, unconfirmed=doubted))

    (notes := setup.home.parent / "user/notes").mkdir()
    diary = (await jobs.create(caller, "every 2h", "Keep my diary", name="Diary", deliver="telegram")).data
    model.script(Call("request_access", {"folder": str(notes), "why": "For the diary"}), "I could not.")
    await jobs.run(caller, "Diary")
    all_of_today = ledger.Bill("fake-model", Usage(), 10, 10)
    await engine.journal.db.write(lambda tx: ledger.add(tx, ledger.Payer(person="bob", unattended=True), all_of_today))
    await People(engine.journal).add(Person("bob", day=5))
    bobs = await engine.new_session(person="bob")
    await bobs.submit(Input("Spend", principal=Principal("bob"), attended=True))
    for name in ("Dear", "Dearer"):
        await jobs.create(caller, "1s", "Spend", name=name)

    async def are_held():
        await engine.shared(Scheduler).tick()
        held = await waiting.gather(caller)
        return len(held.jobs) == 3 and held.turns

    await eventually(are_held)
    return [f"/chat/{working.id}", "/inbox", f"/jobs/{diary['id']}"]


def kind_of(action, label):
    return re.sub(r"(?<=errands)/\w+|/[^/]*\d[^/]*", "", action), label


def labels_in_the_templates():
    source = "".join(map(Path.read_text, TEMPLATES.iterdir()))
    return set(re.findall(r"""(?:\bact\(.*?, |<button(?: class="primary")?>{{ )_\("([^"{]+)"\)""", source))


@pytest.mark.timeout(400)
async def test_every_button_that_acts_does_so_once(page, origin, engine, model, setup, monkeypatch):
    pressed, gaps, forever = set(), itertools.cycle(GAPS), threading.Event()

    async def press_all_on(path):
        await page.goto(origin + path)
        await page.wait_for_function(DRAWN_ANEW)
        while urlsplit(page.url).path == urlsplit(path).path:
            offered = enumerate(await page.locator(f"#main :is({BUTTONS})").evaluate_all(OFFERED))
            left = [(n, *each) for n, each in offered if each and kind_of(*each) not in pressed]
            if not (left := [(n, action, label) for n, action, label in left if "/gateway/" not in action]):
                return
            await press(f"#main :is({BUTTONS})", *min(left, key=lambda each: each[2] in LAST))

    async def press(selector, index, action, label):
        """A button that moves just then takes no click, and is tried again."""
        before = len(sent)
        if place := await page.locator(selector).evaluate_all(READY, [index, action, samples.get(action, {})]):
            await double_click_at(page, place, next(gaps))
        await page.wait_for_function(DRAWN_ANEW)
        assert len(sent) <= before + 1, (label, sent[before:])
        if sent[before:] == [action]:
            pressed.add(kind_of(action, label))

    with FakeTelegram() as telegram, Holidays() as holidays, Remote([{"name": "pay"}], protected=True) as remote:
        issuer = oauth.ISSUERS["google"]._replace(start_url=holidays.origin, token_url=holidays.origin)
        monkeypatch.setitem(oauth.ISSUERS, "google", issuer)
        samples = {
            "/api/messages": {"text": "Hello"},
            "/api/jobs": {"schedule": "every 2h"},
            "/api/access/secret": {"name": "NOTES_TOKEN", "hosts": remote.origin.removeprefix("http://")},
            "/api/connections/model": {"address": model.url},
            "/api/connections/local-model": {"source": str(setup.workspace / "absent.gguf")},
            "/api/connections/platform": {"TELEGRAM_BOT_TOKEN": TOKEN},
            "/api/connections/accounts/sign-in": {"name": "work", "address": "ann@example.org"},
            "/api/operations/accounts/add": {"calendar": holidays.url},
            "/api/operations/mcp/add": {"target": remote.url},
        }
        paths = await furnish(engine, model, setup)
        variables = (f"TELEGRAM_BOT_TOKEN={TOKEN}", "TELEGRAM_OWNER=71", "TELEGRAM_HOME_CHANNEL=71")
        (setup.home / ".env").write_text("\n".join(variables))
        setup.configure(platforms={"telegram": {"base_url": telegram.origin}})
        await setup.apply(engine, mcp_servers={"notes": {"url": remote.url, "enabled": False}})
        rare = await bring_out_the_rare_buttons(engine, model, setup, forever)
        sent = posts_of(page)
        agreeing(page)
        # The settings come last, since resetting one could send the model's requests elsewhere.
        often = [path for path in paths if path.startswith("/skills/")] + ["/", "/activity", "/memory", "/skills"]
        often += ["/jobs", "/pairing", "/access", "/commands", "/connections"]
        try:
            for path in (*rare, *often, "/settings?q=mcp_servers", "/settings?section=secrets"):
                await press_all_on(path)
        finally:
            forever.set()
        await press("#sign-out", 0, "/api/sign-out", "Sign out")

    assert labels_in_the_templates() - {label for _, label in pressed} == IN_OTHER_TESTS
    unused = [each.path for each in ROUTES if "POST" in each.methods and not any(map(each.path_regex.match, sent))]
    assert [path for path in unused if "/gateway/" not in path] == []
