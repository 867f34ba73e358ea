"""Watching pages, feeds and files; scripts that the agent installs; blueprints."""

import re
from pathlib import Path

import pytest

from famulus.core.entries import Input
from famulus.core.errors import BadInput
from famulus.core.jobs import Job
from famulus.core.messages import ToolResult
from famulus.features.access.words import words_of
from famulus.features.blueprints.catalog import BUILT_IN
from famulus.features.jobs import needs
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.sights import lines_of
from famulus.journal.jobs import JobStore
from tests.fakes.chat import Call, Loopback, Reply
from tests.gateway.chatting import ask, shown
from tests.gateway.running import gateway_here
from tests.helpers import bodies, eventually, said, slash, use
from tests.jobs.test_in_chat import telegram

__all__ = ["telegram"]
pytest.importorskip("lxml", reason="needs the web extra")

PAGE = """<h1>Shop</h1><p>Visitor {visits}</p><h2>Kettle</h2><p class="price">£{price}</p>
<p><a href="/buy?token={visits}">Buy</a></p><h2>Toaster</h2><p>Sold out</p>"""


class Shop(Loopback):
    page, price, status, visits = PAGE, 40, 200, 0

    def handle(self, exchange):
        self.visits += 1
        body = self.page.format(visits=self.visits, price=self.price).encode()
        exchange.send_response(self.status)
        exchange.send_header("Content-Type", "text/html")
        exchange.send_header("Content-Length", len(body))
        exchange.end_headers()
        exchange.wfile.write(body)


@pytest.fixture
def shop(monkeypatch):
    async def here(function, *arguments, **limits):  # a process for each look would make these tests slow
        return lines_of(*arguments)

    monkeypatch.setattr("famulus.features.jobs.watching.offload", here)
    with Shop() as running:
        yield running


async def test_only_a_change_costs_a_request_and_the_model_gets_the_difference(session, model, clock, sent, shop):
    job = {"action": "create", "watch": shop.origin, "watch_part": "kettle", "deliver": "telegram"}
    model.script(Call("cronjob", job), "Watching.")
    await session.run(f"Watch {shop.origin}")
    await clock.pass_(minutes=61)
    assert shop.visits == 2 and len(model.requests) == 2
    assert [job.attach_to_session for job in await Jobs(session.engine).all()] == [True]
    shop.price = 30
    model.script("Now £30.")
    for _ in range(2):
        await clock.pass_(minutes=61)
    told = said(model.requests[-1])
    assert "- £40\n+ £30" in told and "Toaster" not in told and "from outside" in told and len(await sent()) == 1


@pytest.mark.parametrize(
    ("prompt", "asks"),
    [
        ("If {page} has it in stock, say so.", False),
        ("Look at {page}.", False),
        ("Look at {page}?more=1", True),
        ("Post the price to {page}", True),
        ("Compare {page} with https://other.example/kettle", True),
    ],
)
async def test_a_watcher_needs_no_grant_to_read_its_own_page(engine, prompt, asks):
    page = "https://shop.example/kettle"
    job = Job("j", "Kettle", prompt=prompt.format(page=page), watch=page, untrusted=True)
    assert bool(await needs.lacking(engine, job)) == asks


async def test_a_watchers_run_may_read_its_page_and_no_other_there(engine, model, jobs, clock, shop):
    job = await jobs.create("every 1h", watch=f"{shop.origin}/kettle", prompt="Is it in?")
    shop.price = 30
    model.script("It is in.")
    await clock.pass_(minutes=61)
    (run,) = await JobStore(engine.journal.db).runs(job.id)
    words = await words_of(await engine.session(run.id), job.principal.id)
    assert (words.links, words.typed) == ({job.watch}, set())


async def test_no_part_of_a_long_difference_is_lost(model, jobs, clock, shop):
    await jobs.create("every 1h", watch=shop.origin, prompt="Is the teapot in?")
    filler = "".join(f"<p>Item {number} is new in the shop.</p>" for number in range(600))
    shop.page = f"{filler}<p>{'Words. ' * 400}The teapot is in.</p>{filler}"
    model.script("It is in.")
    await clock.pass_(minutes=61)
    told = said(model.requests[0])
    assert len(told) < 15_000 and "The teapot is in." in Path(re.search(r"They are in (\S+): ", told)[1]).read_text()


async def test_a_change_whose_run_failed_is_told_by_the_next(model, jobs, clock, shop):
    await jobs.create("every 1h", watch=shop.origin, watch_part="£")
    shop.price = 30
    model.script(Reply(status=400), "Now £30.")
    for _ in range(2):
        await clock.pass_(minutes=61)
    assert "- £40\n+ £30" in said(model.requests[-1])


@pytest.mark.parametrize("stop", ["\n[STOP WATCHING]", " **[Stop watching]**\n"])
async def test_a_watcher_ends_once_it_has_reported_what_it_waited_for(model, jobs, clock, sent, shop, stop):
    job = await jobs.create("every 1h", watch=shop.origin, watch_part="£", prompt="Say when it is £30.", name="Kettle")
    model.script(f"[SILENT]{stop}", f"It is £30.{stop}", "It is £20.")
    for shop.price in (35, 30, 20):
        await clock.pass_(minutes=61)
    ending = f"This watch has ended. To go on with it: /cron resume {job.id}"
    assert await sent() == [("telegram:1", f"**Kettle**\n\nIt is £30.\n\n{ending}")] and not await jobs.all()
    assert "end your reply with [STOP WATCHING]" in said(model.requests[0])
    await jobs.resume(job.id)
    await clock.pass_(minutes=61)
    assert "- £30\n+ £20" in said(model.requests[-1]) and len(await jobs.all()) == 1


async def test_a_job_made_after_outside_text_is_held_to_that_but_told_to_do_its_task(engine, model, jobs, clock):
    job = await jobs.create("every 1h", prompt="Sum up the day.", untrusted=True)
    model.script("A quiet day. [STOP WATCHING]")
    (run,) = await clock.pass_(minutes=61)
    assert "is the job's task, so carry it out" in said(model.requests[0])
    assert (await words_of(await engine.session(run), job.principal.id)).tainted
    assert "STOP" not in said(model.requests[0]) and len(await jobs.all()) == 1


async def test_a_page_that_keeps_failing_is_reported_once_and_still_watched(jobs, clock, sent, shop):
    await jobs.create("every 1h", watch=shop.origin, watch_part="£", no_agent=True)
    shop.status, counts = 503, []
    for _ in range(5):
        await clock.pass_(minutes=61)
        counts.append(len(await sent()))
    assert counts == [0, 0, 1, 1, 1] and "keeps failing" in (await sent())[0][1]
    shop.status, shop.price = 200, 30
    await clock.pass_(minutes=61)
    assert "+ £30" in (await sent())[-1][1]


async def test_the_agent_cannot_watch_what_it_may_not_read(setup, engine, session, model, shop):
    assert (await use(session, model, "cronjob", action="create", watch=shop.origin)).is_error and not shop.visits
    if (await session.host()).protection.confined:
        assert (await use(session, model, "cronjob", action="create", watch=str(setup.home / "config.yaml"))).is_error
    await setup.apply(engine, agent={"disabled_toolsets": ["file", "terminal"]})
    assert "no 'file' tools" in (await use(session, model, "cronjob", action="create", watch="a.txt")).text
    assert not await Jobs(engine).all()


async def test_a_feed_tells_only_what_is_new(jobs, clock, sent, shop):
    def feed(*titles):
        items = "".join(
            f"<item><title>{title}</title><link>https://news.example/{title}</link></item>" for title in titles
        )
        return f'<?xml version="1.0"?><rss><channel><lastBuildDate>{{visits}}</lastBuildDate>{items}</channel></rss>'

    shop.page = feed("b", "a")
    await jobs.create("every 1h", watch=shop.origin, no_agent=True, name="News")
    for shop.page in (feed("b"), feed("c", "b")):
        await clock.pass_(minutes=61)
    assert [text for _, text in await sent()] == [f"News\n\n{shop.origin}\n\n+ c https://news.example/c"]


async def test_a_file_is_watched(setup, session, clock, sent):
    with pytest.raises(BadInput, match="no such file"):
        await slash(session, "/cron add hourly --watch orders.json")
    (file := setup.workspace / "orders.json").write_text('{"open": 1, "done": 7}')
    await slash(session, "/cron add hourly --watch orders.json --no-agent --deliver telegram")
    file.write_text('{"done": 7, "open": 2}')
    await clock.pass_(minutes=61)
    assert '-  "open": 1\n+  "open": 2' in (await sent())[0][1]


@pytest.mark.parametrize(
    ("page", "part", "lines"),
    [
        (PAGE, "css:p.price", ["£{price}"]),
        (PAGE, "in stock|SOLD OUT", ["Sold out"]),
        (PAGE, "Toaster", ["## Toaster", "Sold out"]),
        (
            '\ufeff<feed xmlns="a"><entry><title>é</title><link rel="self"/><link href="u"/></entry></feed>',
            "",
            ["é u"],
        ),
    ],
)
def test_a_part_is_a_selector_words_or_a_heading(page, part, lines):
    assert lines_of("https://shop.example", page.encode(), "text/html", "", part)[0] == lines


@pytest.mark.parametrize("answer", ["once", "no"])
async def test_a_script_is_installed_with_one_approval_that_shows_it(
    setup, engine, session, model, jobs, clock, sent, answer
):
    await setup.apply(engine, approvals={"mode": "off"})
    job = {"action": "create", "schedule": "5m", "no_agent": True, "deliver": "telegram"}
    model.script(Call("cronjob", job | {"script": "tide.sh", "script_text": "echo High\n"}), "ok")
    input = await session.submit(Input("Go", attended=True))
    question = await eventually(session.open_question)
    assert question.risk.subject == "echo High\n" and not (setup.home / "scripts/tide.sh").exists()
    await session.answer(question.id, answer)
    await session.result(input)
    await clock.pass_(minutes=5)
    assert await sent() == ([("telegram:1", "tide.sh\n\nHigh")] if answer == "once" else [])


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [("../a.sh", "echo", "plain name"), ("a.sh", "echo \u202e", "invisible"), ("job.sh", "echo", "already")],
)
async def test_a_script_that_would_mislead_or_overwrite_is_refused(session, model, script, name, text, why):
    script("echo mine")
    await use(session, model, "cronjob", action="create", schedule="5m", script=name, script_text=text)
    assert why in (await bodies(session, ToolResult))[-1].text


async def test_a_tap_sets_a_blueprint_up_and_one_that_needs_more_asks(setup, model, telegram, shop):
    async with gateway_here(setup) as gateway:
        menu = await ask(telegram, "/blueprint", "weekly-review")
        telegram.press(menu, "Weekly review")
        await shown(telegram, "Next runs")
        await ask(telegram, "/blueprint weekly", "set up already")
        await ask(telegram, "/blueprint inbox-triage", "famulus accounts add")
        command = f"/blueprint add price-watch url={shop.origin}/?a=b below=£35"
        model.script("Which page, and what price?", Call("famulus", {"command": command}), "Set up.")
        telegram.press(menu, "Price watch")
        await shown(telegram, "Which page, and")
        await ask(telegram, f"{shop.origin}/?a=b for £35", "Set up.")
        _, watch = await Jobs(gateway.engine).all()
    assert watch.watch == f"{shop.origin}/?a=b" and "for £35 or less" in watch.prompt and watch.origin.chat == "1"


async def test_the_agent_gets_no_further_with_a_blueprint_than_with_a_job(session, model, jobs, shop):
    async def add(words):
        return await use(session, model, "famulus", command=f"/blueprint add {words}")

    assert "not granted" in (await add(f"price-watch url={shop.origin} below=£35")).text and not shop.visits
    assert "approval" in (await add("weekly-review --deliver telegram:99")).text
    assert not await jobs.all()


async def test_a_skill_can_be_a_blueprint_but_cannot_choose_who_is_told(setup, session, jobs):
    (folder := setup.home / "skills/tides").mkdir(parents=True)
    declared = "blueprint: {schedule: '0 6 * * *', prompt: Tides, deliver: 'telegram:9'}"
    (folder / "SKILL.md").write_text(
        f"---\nname: tides\ndescription: Tides.\nmetadata:\n  hermes:\n    {declared}\n---\nGo."
    )
    await slash(session, "/blueprint tides when=daily at 5am")
    [job] = await jobs.all()
    assert (job.skills, job.deliver, job.schedule.text) == (("tides",), "origin", "daily at 5am")
    assert all(jobs.schedule(blueprint.when).at == 0 for blueprint in BUILT_IN)
