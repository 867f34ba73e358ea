"""Pages say what is so, in plain words, with names, and in the reader's zone."""

import html
import json
import re
import threading
import time

from msgspec.structs import replace

from famulus.chat import health
from famulus.core.entries import Input
from famulus.core.people import OWNER, Principal
from famulus.engine.budget import limits_for
from famulus.engine.operation import Caller, Result, Yes, operation
from famulus.features.instructions.held import VERSIONS, Versions
from famulus.features.jobs import operations as jobs
from famulus.features.jobs.jobs import Jobs
from famulus.features.routines.store import ROUTINES, Cost, Routine
from famulus.features.skills import operations as skills
from famulus.gateway.process import TICK_SECONDS
from famulus.journal.ledger import Payer
from famulus.ui.dashboard.advice import link_for
from famulus.ui.dashboard.rendering import version_of
from famulus.ui.dashboard.web import PULSE_SECONDS
from tests.dashboard.furnishing import SKILL, asking, knocking
from tests.engine.test_outages import begin_waiting
from tests.fakes.chat import Call, Reply
from tests.helpers import eventually, use


async def words(client, path):
    main = (await client.get(path)).text.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"(?s)^.*?>|<[^>]*>", " ", main)).split())


def test_a_frozen_gateway_is_noticed_within_five_seconds():
    def after(silence):
        return health.state_of(health.Health(1, "", 0, heartbeat_at=time.time() - silence))

    assert (after(2 * TICK_SECONDS), after(4.8 - PULSE_SECONDS)) == ("running", "stuck")


async def test_what_a_person_wrote_is_shown_as_typed(owner, session, model):
    model.script("It is 2*3*4.")
    await session.run("# comment\nsrc/__init__.py")
    assert "# comment src/__init__.py It is 2*3*4." in await words(owner, f"/chat/{session.id}")


async def test_history_finds_titles_files_and_parts_of_words(owner, engine, model):
    model.always("Noted.")
    trip = await engine.new_session(title="Übernachtung im Mai")
    await trip.run("We fly to Zanzibar.")
    await owner.post("/api/messages", files={"files": ("Lease-2031.txt", b"x")})
    await engine.settle()
    assert "Übernachtung im Mai" in await words(owner, "/history?q=übernacht")
    assert [hit["text"] for hit in (await owner.data("sessions", q="lease-20"))["hits"]] == ["Lease-2031.txt"]
    assert [hit["session"]["id"] for hit in (await owner.data("sessions", q="zanz"))["hits"]] == [trip.id]


async def test_an_open_search_follows_what_is_said_and_deleted(owner, engine, session, model, monkeypatch):
    monkeypatch.setattr("famulus.ui.dashboard.web.PULSE_SECONDS", 0.02)
    async with owner.stream("GET", "/history?q=zanzibar", headers={"Accept": "text/event-stream"}) as response:
        pages = (line async for line in response.aiter_lines() if '"page"' in line)
        assert "Nothing found" in await anext(pages)
        model.always("Noted.")
        await session.run("We fly to Zanzibar.")
        await anext(page async for page in pages if "We fly to" in page)
        await engine.settle()
        await engine.journal.sessions.delete(session.id)
        await anext(page async for page in pages if "Nothing found" in page)


async def test_advice_to_run_a_command_comes_with_the_page_that_does_the_same(owner, engine, session, model):
    def path(command, person=OWNER):
        link = link_for(f"It failed. Run `famulus {command}`.", Caller(engine, person, way="dashboard"), str.format)
        return link and link.path

    assert path("gateway setup weixin") == "/connections?platform=weixin#step-platform"
    assert path("config set spend_limit.day DOLLARS") == "/settings?q=spend_limit.day"
    assert path("config set ACME_KEY VALUE") == "/settings?section=secrets"
    assert path("curator restore rye-bread") == "/commands#command-curator-restore"
    assert not any([path("sessions repair"), path("checkpoints clear"), path("model", Principal("bob", "member"))])

    assert (await owner.do("operations/mcp/test", 404, name="none"))["link"]["path"] == "/connections#step-mcp"
    assert path("tools disable web") == "/settings?q=toolsets"
    assert 'href="/connections#step-platform"' in (await owner.get("/connections?platform=none")).text
    model.script(Reply("Incorrect API key provided.", status=401))
    await session.run("Hello")
    assert 'href="/connections#step-model"' in (await owner.get(f"/chat/{session.id}")).text


async def test_usage_adds_up_and_names_a_removed_job(owner, engine, setup, model):
    await setup.apply(engine, spend_limit={"day": 0.4}, model={"price": None})
    model.script(Reply("Sunny.", usage=(1000, 10, 0)))
    await jobs.create(Caller(engine), "every 2h", "Weather?", name="Forecast")
    await jobs.run(Caller(engine), "Forecast")
    await jobs.remove(Caller(engine), "Forecast")
    (limit,) = (each for each in limits_for(engine.config, Payer()) if each.setting == "day")
    await engine.meter.extend(limit.key, 0.4)
    page = await words(owner, "/usage")
    spent = re.search(r"Cost ≈ (\$[\d.]+)", page)[1]
    assert f"today {spent} / $0.80" in page and f"Forecast (removed) ≈ {spent}" in page and "unknown" not in page


async def test_activity_has_plain_words_and_traces_of_grants_and_partial_rollbacks(owner, engine, model, setup):
    session = await asking(engine, model, "drafts")
    model.script(Call("shred", {"what": "drafts"}), Call("terminal", {"command": "ls; echo 1 | tee a b"}), "Done.")
    await session.answer((await session.open_question()).id, "always")
    await engine.settle()
    await use(session, model, "terminal", command="ls")
    (setup.workspace / "b").write_text("mine")
    point = next(row["point"] for row in (await owner.data("effects"))["rows"] if row["point"])
    await owner.do(f"checkpoints/{point['store']}/{point['number']}/rollback", 409, seen=version_of(3))
    await owner.do(f"checkpoints/{point['store']}/{point['number']}/rollback", seen=version_of(0))
    page = await words(owner, "/activity")
    for plain in ("It only reads", "It was allowed earlier", "Allowed from now on by you", "Left as they were: b"):
        assert plain in page
    assert not re.search(r"[0-9a-f]{12}|Decided by", page)


async def test_logs_are_in_the_readers_zone(owner, setup):
    (setup.home / "logs").mkdir(exist_ok=True)
    written = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(1767323045))  # 03:04:05 UTC, on 2 January
    (setup.home / "logs/agent.log").write_text(f"{written},006 INFO famulus[1]: fine\n")
    for zone, shown in (("America%2FNew_York", "22:04:05"), ("../nowhere", "03:04:05")):
        owner.cookies["zone"] = zone
        assert shown in await words(owner, "/logs")


async def test_a_jobs_delivery_is_edited_but_not_over_a_later_change(owner, engine, setup):
    (setup.home / ".env").write_text("TELEGRAM_BOT_TOKEN=1:a\nTELEGRAM_HOME_CHANNEL=7\n")
    path = (await owner.do("jobs", schedule="in 2h", prompt="Hi"))["go"]
    page, (before,) = (await owner.get(path)).text, await Jobs(engine).all()
    assert '<option value="telegram">Telegram' in page
    form = {"seen": re.search('name="seen" value="(.+?)"', page)[1], "schedule": "in 2h", "deliver": "telegram"}
    await owner.do(f"{path[1:]}/edit", **form)
    await owner.do(f"{path[1:]}/edit", 409, prompt="Stale", **form)
    assert [(job.deliver, job.prompt, job.next_run_at) for job in await Jobs(engine).all()] == [
        ("telegram", "Hi", before.next_run_at)
    ]


async def test_a_skill_that_was_archived_twice_comes_back_under_its_name(owner, engine, session, model, setup):
    for step in ("First.", "Second."):
        await use(session, model, "skill_manage", action="create", name="rye-bread", content=SKILL + step)
        await skills.archive(Caller(engine), "rye-bread")
    assert "rye-bread an earlier copy" in await words(owner, "/skills")
    await owner.do(f"skills/{(await owner.data('skills'))['archived'][1]}/restore")
    assert next(setup.home.glob("skills/rye-bread/SKILL.md")).read_text().strip().endswith("First.")


async def test_an_answer_is_for_the_question_that_was_seen(owner, engine, model):
    """Some models give every call the same id."""
    session = await asking(engine, model, "drafts")
    question = await session.open_question()
    earlier = version_of(question.id, question.expires_at - 1)
    await owner.do("answers", 409, session=session.id, question=question.id, value="once", seen=earlier)
    model.always("Well.")
    await owner.do("messages", session=session.id, text="yes", question=earlier)
    assert await session.open_question() == question


async def test_the_inbox_gathers_all_and_unblocks_a_job(owner, engine, setup, session, model, tmp_path):
    assert "Nothing is waiting" in await words(owner, "/inbox")
    await setup.apply(engine, skills={"write_approval": True}, memory={"write_approval": True})
    await use(session, model, "skill_manage", action="create", name="rye-bread", content=SKILL)
    await use(session, model, "memory", action="add", target="user", content="Likes tea.")
    (notes := tmp_path / "user/notes").mkdir()
    await jobs.create(Caller(engine), "every 2h", "Keep my diary", name="Diary")
    model.script(Call("request_access", {"folder": str(notes), "why": "For the diary"}), "I could not.")
    run = (await jobs.run(Caller(engine), "Diary")).data
    await knocking(engine)
    waiting = await engine.new_session()
    model.script(Call("shred", {"what": "drafts"}))
    await waiting.submit(Input("Go", attended=True))
    await eventually(waiting.open_question)

    page = await words(owner, "/inbox")
    for item in ("shred drafts", "Rui asks to be let in", "“Diary” cannot go on", "The skill rye-bread", "Likes tea."):
        assert item in page
    assert '<span class="count">5<' in (await owner.get("/usage")).text
    await owner.do(f"runs/{run['id']}/allow", 404, grant="folder /")
    await owner.do(f"runs/{run['id']}/allow", grant=f"folder {notes}")
    assert "Diary" not in await words(owner, "/inbox") and "Diary" in await words(owner, "/access")


async def test_held_instructions_and_a_turn_over_its_limit_wait_in_the_inbox(owner, engine, setup, session, model):
    (setup.workspace / "AGENTS.md").touch()
    for path in (setup.workspace / "AGENTS.md", setup.workspace / "deleted/AGENTS.md"):
        change = Versions("owner", str(path), "Be brief.", "Be <b>long</b>.")
        await engine.journal.space(VERSIONS).put(f"owner::{path}", change)
    await setup.apply(engine, model={"price": {"input": 0, "output": 1000}}, spend_limit={"day": 1})
    model.script(Reply("Half", length=True, usage=(10, 1000, 0)), "All of it.")
    turn = await begin_waiting(session)
    page = await words(owner, "/inbox")
    assert "waits for a spending limit" in page and page.count("-Be brief. +Be <b>long</b>.") == 1
    buttons = re.findall(r"/api/(operations/\S+)\" data-values='(.+?)'", (await owner.get("/inbox")).text)
    for action, values in buttons:
        await owner.do(action, **json.loads(values))
    assert (await session.result(turn)).text == "All of it." and "Nothing is waiting" in await words(owner, "/inbox")


async def test_long_work_is_shown_with_its_checklist_and_can_be_stopped(owner, session, model):
    todos = [{"id": "1", "content": "Count the ferries", "status": "in_progress"}]
    model.script(Call("todo", {"todos": todos}), Reply("Never ends", hold=(forever := threading.Event())))
    turn = await session.submit(Input("Go"))
    await eventually(lambda: len(model.requests) == 2)
    for path in ("/", f"/chat/{session.id}"):
        assert "▸ Count the ferries" in await words(owner, path)
    stop = re.search("work/stop\" data-values='(.+?)'", (await owner.get("/")).text)[1]
    shown = int(re.search(r'data-turn="(\d+)"', (await owner.get(f"/chat/{session.id}")).text)[1])
    await owner.do("stop", 404, session=session.id, turn=shown + 1)
    assert json.loads(stop)["turn"] == shown
    await owner.do("operations/work/stop", **json.loads(stop))
    assert (await session.result(turn)).status == "cancelled"
    forever.set()


async def test_a_routine_is_offered_in_the_inbox_and_shows_its_savings(owner, engine, session, model):
    await use(session, model, "skill_manage", action="create", name="rye-bread", content=SKILL)
    routine = Routine("r1", "Tide table", "rye-bread", (), "", Cost(tokens=9000, dollars=0.05), state="offered")
    await engine.journal.space(ROUTINES).put("r1", routine)
    assert "Tide table offered Revision 1 The model takes about 9k tokens" in await words(owner, "/inbox")
    shown = json.loads(re.search("routines/on\" data-values='(.+?)'", (await owner.get("/inbox")).text)[1])
    await skills.save(Caller(engine), "rye-bread", SKILL + "Changed since.")
    assert "from revision 1 to 2" in (await owner.do("operations/routines/on", 403, **shown))["error"]
    await engine.journal.space(ROUTINES).put("r1", replace(routine, state="on", runs=10))
    assert "Saved 90k tokens and $0.50" in await words(owner, "/jobs") and "Tide" not in await words(owner, "/inbox")


async def test_agreeing_covers_only_what_the_question_named(engine, owner):
    pantry = ["rye"]

    @operation("pantry empty", effect="change")
    async def empty(caller, *, yes: Yes = False) -> Result:
        """Throw it all out."""
        if not yes:
            return Result(question=f"Throw out {' and '.join(pantry)}?")
        pantry.clear()
        return Result("Emptied.")

    async def send(**form):
        return (await owner.post("/api/operations/pantry/empty", data=form, headers={"X-Famulus-Page": "true"})).json()

    engine.registry.add(empty)
    first = await send()
    pantry.append("saffron")
    second = await send(agreed_to=first["version"])
    assert (second["question"], pantry) == ("Throw out rye and saffron?", ["rye", "saffron"])
    assert ((await send(agreed_to=second["version"]))["message"], pantry) == ("Emptied.", [])
