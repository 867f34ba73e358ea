import asyncio
import json
import re
import resource
import signal
import sys
import threading
import time
import urllib.request

import pytest

from famulus.core.entries import Input, Question, Resumed, TurnEnd, Waiting
from famulus.core.messages import AssistantMessage, ToolResult, UserMessage
from famulus.core.model import TextDelta
from famulus.core.people import Address
from famulus.features.conversations import editing
from famulus.journal.ledger import Scope
from famulus.journal.postgres import queue
from tests.fakes.chat import Call, Reply
from tests.fakes.postgres import free_port, query
from tests.gateway.chatting import ask, shown
from tests.gateway.running import gateway_here
from tests.helpers import bodies, eventually, next_event, said, use

pytestmark = pytest.mark.slow
CHAT = Address("telegram", "1")


def echo(body):
    return f"Heard {said(body).rpartition('say ')[2].split()[0]}"


async def replies_sent(engine):
    rows = await engine.journal.db.read(lambda tx: tx.rows("SELECT body FROM outbox ORDER BY id"))
    return [json.loads(body)["text"] for (body,) in rows]


async def test_a_killed_workers_turn_goes_on_elsewhere_and_repeats_no_command(front, workers, model, setup):
    await workers.start(2)
    effects = setup.home / "workspace" / "effects"
    model.script(Call("terminal", {"command": "echo once >> effects; sleep 600"}), "Carried on.")
    session = await front.new_session(source="telegram")
    input_id = await session.submit(Input("Work.", reply_to=CHAT))
    await eventually(lambda: effects.exists() and effects.read_text())
    (await workers.running(session)).kill()

    assert (await session.result(input_id)).text == "Carried on."
    assert effects.read_text() == "once\n"
    assert "unknown" in (await bodies(session, ToolResult))[0].text
    assert len(await bodies(session, Resumed)) == 1
    assert await replies_sent(front) == ["Carried on."]


async def test_a_worker_paused_past_its_lease_commits_nothing_and_then_works_again(front, workers, model):
    model.always("ok")
    both = await workers.start(2)
    model.script(Reply("Too late.", hold=(hold := threading.Event())), "In time.")
    session = await front.new_session(source="telegram")
    input_id = await session.submit(Input("Answer.", reply_to=CHAT))
    await eventually(lambda: model.requests)
    (paused := await workers.running(session)).send_signal(signal.SIGSTOP)
    assert (await session.result(input_id)).text == "In time."

    hold.set()
    paused.send_signal(signal.SIGCONT)
    await eventually(lambda: "Another process has taken over" in workers.log.read_text())
    assert [message.text for message in await bodies(session, AssistantMessage)] == ["In time."]
    assert await replies_sent(front) == ["In time."]

    model.script(Call("clarify", {"question": "Which?"}), "Thanks.")
    with session.events() as feed:
        input_id = await session.submit(Input("Ask me.", attended=True))
        question = await next_event(feed, Question)
    (paused := await workers.running(session)).send_signal(signal.SIGSTOP)
    await session.answer(question.id, "That one.")
    assert (await session.result(input_id)).text == "Thanks."
    paused.send_signal(signal.SIGCONT)

    other = next(process for process in both if process is not paused)
    other.terminate()
    assert await asyncio.to_thread(other.wait) == 0
    assert (await session.run("Again.")).text == "ok"


async def test_a_subagent_in_the_background_outlives_its_worker(front, workers, model):
    def respond(body):
        if "You are a subagent" in said(body, "system"):
            return Reply("Seven.", hold=hold)
        if "Seven." in said(body):
            return "It found seven."
        return "Begun." if said(body, "tool") else Call("delegate_task", {"goal": "Count.", "background": True})

    hold, model.respond = threading.Event(), respond
    await workers.start(2)
    session = await front.new_session(source="telegram")
    await session.run(Input("Delegate.", reply_to=CHAT))
    await eventually(lambda: len(model.requests) == 3)
    (child,) = await front.journal.sessions.children(session.id)
    (await workers.running(await front.session(child.id))).kill()
    hold.set()
    await eventually(lambda: front.journal.db.read(lambda tx: tx.value("SELECT COUNT(*) FROM outbox") == 2))
    assert await replies_sent(front) == ["Begun.", "It found seven."]


async def test_no_turn_is_lost_or_repeated_when_the_server_crashes(front, workers, model, postgres):
    both = await workers.start(2)
    model.respond = lambda body: Reply(echo(body), delay=0.2)

    async def converse(number):
        session = await front.new_session(source="telegram")
        for turn in range(4):
            await session.run(Input(f"say {number}.{turn}", reply_to=CHAT))
        return [message.text for message in await bodies(session, UserMessage | AssistantMessage)]

    conversations = asyncio.gather(*map(converse, range(12)))
    await eventually(lambda: len(model.requests) >= 18)
    await asyncio.to_thread(postgres.stop)
    try:
        await eventually(lambda: re.search("WARNING|ERROR", workers.log.read_text()))
    finally:
        await asyncio.to_thread(postgres.start)

    said_in = [[f"{verb} {n}.{turn}" for turn in range(4) for verb in ("say", "Heard")] for n in range(12)]
    assert await conversations == said_in
    assert sorted(await replies_sent(front)) == sorted(text for texts in said_in for text in texts[1::2])
    assert [process.poll() for process in both] == [None, None]


async def test_a_gateway_shows_a_workers_reply_as_it_is_written(setup, workers, model, telegram):
    async with gateway_here(setup) as gateway:
        await eventually(lambda: "No worker is running" in gateway.supervisor.parts["workers"].detail)
        model.script(Reply("It begins here and it ends there.", hold=(hold := threading.Event())))
        telegram.say("Hello")
        await eventually(gateway.engine.journal.inbox.sessions_with_work)
        await workers.start()
        await shown(telegram, "It begins")
        assert not gateway.engine.running_sessions() and "ends there" not in telegram.texts()[-1]
        hold.set()
        await shown(telegram, "ends there")
        assert telegram.texts() == ["It begins here and it ends there."]

        model.script("Stand up.")
        await ask(telegram, "/cron add 1h Remind me.")
        (job,) = query(setup.settings["journal"]["url"], "SELECT id FROM jobs")[0]
        await ask(telegram, f"/cron run {job}", "Stand up.")
        assert len(model.requests) == 2


async def test_what_a_conversation_needs_crosses_between_processes(front, workers, model, setup, famulus):
    model.always("ok")
    setup.configure(gateway={"drain_timeout": 1})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1000, limits[1]))
    try:
        (first,) = await workers.start(1, "--metrics-port", port := free_port())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    if sys.platform == "linux":
        assert resource.prlimit(first.pid, resource.RLIMIT_NOFILE)[0] > 1000
    session = await front.new_session(source="api")

    model.script(Reply("é" * 20_000, hold=(hold := threading.Event())))
    with session.events() as feed:
        await session.submit("Write.")
        assert set((await next_event(feed, TextDelta)).text) == {"é"}
        assert await session.cancel()
        assert (await next_event(feed, TurnEnd)).status == "cancelled"
    hold.set()
    await editing.undo(session)

    await use(session, model, "memory", action="add", target="user", content="Likes quinces.")
    page = await asyncio.to_thread(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode())
    assert 'famulus_turns_total{status="cancelled"} 1.0' in page
    assert 'famulus_tool_calls_total{outcome="ok",toolset="memory"} 1.0' in page
    assert json.loads(famulus("journal", "status", "--json").stdout)["workers"] == 1

    model.script(Call("clarify", {"question": "Which?"}), "Thanks.")
    with session.events() as feed:
        input_id = await session.submit(Input("Ask me.", attended=True))
        question = await next_event(feed, Question)
    first.terminate()
    assert await asyncio.to_thread(first.wait) == 0
    await workers.start()
    await session.answer(question.id, "That one.")
    assert (await session.result(input_id)).text == "Thanks."
    assert not await bodies(session, Resumed)

    await (await front.new_session(source="api")).run("Hello.")
    assert "Likes quinces." in said(model.requests[-1], "system")

    await session.configure(workspace=str(setup.workspace))
    assert "journal.shared_folders" in (await use(session, model, "terminal", command="ls")).text


async def test_a_spending_limit_holds_across_workers(front, workers, model, setup):
    price = {"input": 0.0001, "output": 100}  # a reply may cost $3.20, and does cost $1
    # With exactly $5, the money would buy a fifth reply one token too short, which counts as cut off.
    setup.configure(model={"price": price}, spend_limit={"day": 5.01})
    await workers.start(2, "--concurrency", 3)
    model.respond = lambda body: Reply("ok", usage=(10, min(10_000, body.get("max_tokens") or 10_000), 0), delay=0.1)
    sessions = [await front.new_session(source="api") for _ in range(10)]
    ends = await asyncio.gather(*(session.run("Spend.") for session in sessions))
    assert sorted(end.status for end in ends) == ["done"] * 5 + ["limit"] * 5
    assert 5 <= (await front.journal.ledger.total(Scope())).cost <= 5.01


async def test_turns_that_wait_for_an_outage_leave_their_places_free(front, workers, model, setup):
    setup.configure(agent={"api_max_retries": 0})
    await workers.start(2, "--concurrency", 1)
    model.respond = lambda body: Reply("Overloaded", status=503) if "Wait." in said(body) else "ok"
    stuck = [await front.new_session(source="telegram") for _ in range(3)]
    for session in stuck:
        with session.events() as feed:
            await session.submit(Input("Wait.", reply_to=CHAT))
            await next_event(feed, Waiting)
    last = [await session.submit(Input("And this.", reply_to=CHAT)) for session in stuck]
    assert (await (await front.new_session(source="api")).run("Hello.")).text == "ok"
    model.respond = lambda body: "Back."
    assert {(await session.result(id)).text for session, id in zip(stuck, last, strict=True)} == {"Back."}


async def test_an_input_and_its_job_are_one_commit(front, url):
    session = await front.new_session(source="api")
    for _ in range(2):
        await session.submit("Hello.", key="k")
    load = await front.journal.db.read(queue.load)
    assert (load.workers, load.sessions_with_work, load.jobs_waiting) == (0, 1, 1)
    assert 0 < load.longest_wait_seconds < time.time() - session.info.created_at
    assert query(url, "SELECT j.xmin = i.xmin, j.lock FROM procrastinate_jobs j, inputs i") == [(True, session.id)]
