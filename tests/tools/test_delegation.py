import threading

import pytest

from famulus import Input
from famulus.app.compose import open_engine
from famulus.core.entries import Question
from famulus.core.messages import UserMessage
from famulus.core.sessions import SessionOptions
from famulus.features.subagents import Subagents
from famulus.journal.ledger import Scope
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies, eventually, next_event, said


def is_child(body):
    return "You are a subagent" in said(body, "system")


def play(model, call, child=lambda body: f"did {said(body).split()[-1]}"):
    """The parent makes `call`, then repeats what it hears."""

    def respond(body):
        if is_child(body):
            return child(body)
        return f"Heard: {body['messages'][-1]['content']}" if said(body, "tool") else call

    model.respond = respond


def tools_of(body):
    return {tool["function"]["name"] for tool in body.get("tools", ())}


async def test_a_batch_runs_three_at_once_in_fresh_contexts_on_the_parents_bill(engine, session, model):
    running, most, three = [], [], threading.Barrier(3)

    def child(body):
        running.append(1)
        most.append(len(running))
        three.wait(30)
        running.pop()
        return f"did {said(body).split()[-1]}"

    play(model, Call("delegate_task", {"tasks": [{"goal": f"part{n}"} for n in range(6)]}), child)
    answer = (await session.run("A private thought")).text
    assert [f"did part{n}" in answer for n in range(6)] == [True] * 6 and max(most) == 3
    for body in filter(is_child, model.requests):
        assert "private thought" not in said(body) and not tools_of(body) & {"clarify", "memory", "skill_manage"}
    assert (await engine.journal.ledger.total(Scope(root=session.id))).requests == 8


async def test_a_subagent_gets_no_more_than_its_parent_has(setup, engine, model):
    await setup.apply(engine, delegation={"model": "small-model"})
    session = await engine.new_session(SessionOptions(toolsets=("delegation", "todo", "read_file")))
    play(model, Call("delegate_task", {"goal": "x", "toolsets": ["file"]}))
    await session.run("Go")
    (child,) = filter(is_child, model.requests)
    assert tools_of(child) == {"read_file"} and child["model"] == "small-model"
    play(model, Call("delegate_task", {"goal": "x", "toolsets": ["code_execution"]}))
    other = await engine.new_session(session.info.options)
    assert "no toolset 'code_execution'" in (await other.run("Go")).text


async def test_delegation_stops_at_depth_two(session, model):
    call = Call("delegate_task", {"goal": "deeper"})
    model.respond = lambda body: said(body, "tool") or call
    answer = (await session.run("Go")).text
    assert answer.count("Subagent") == 2 and "There is no tool 'delegate_task'" in answer


async def test_cancelling_the_parent_cancels_its_subagents(engine, session, model):
    hold = threading.Event()
    play(model, Call("delegate_task", {"tasks": [{"goal": "a"}] * 5}), lambda body: Reply("working", hold=hold))
    await session.submit("Go")
    await eventually(lambda: sum(map(is_child, model.requests)) == 3)
    await session.cancel()
    hold.set()
    await engine.settle()
    assert await engine.journal.inbox.sessions_with_work() == [] and len(model.requests) == 4


async def test_a_subagents_approval_is_put_to_the_parents_person(setup, engine, session, model):
    await setup.apply(engine, approvals={"mode": "manual"})
    write = Call("write_file", {"path": "note", "content": "x"})
    play(model, Call("delegate_task", {"goal": "write"}), lambda body: said(body, "tool") or write)
    with session.events() as feed:
        sent = await session.submit(Input("Go", attended=True))
        await session.answer((await next_event(feed, Question)).id, "once")
    await session.result(sent)
    assert (setup.workspace / "note").read_text() == "x"


async def test_a_task_without_a_goal_starts_nobody(session, model):
    play(model, Call("delegate_task", {"tasks": [{"goal": "dig"}, {"goal": " "}]}))
    assert "each have one" in (await session.run("Go")).text
    assert not any(map(is_child, model.requests))


async def test_a_timeout_is_reported(setup, engine, session, model):
    await setup.apply(engine, delegation={"child_timeout_seconds": 0.2})
    play(model, Call("delegate_task", {"goal": "slow"}), lambda body: Reply("late", delay=60))
    assert "stopped after 0.2 seconds" in (await session.run("Go")).text


async def test_a_background_subagent_survives_a_restart_and_reports_once(setup, model):
    hold = threading.Event()
    play(model, Call("delegate_task", {"goal": "dig", "background": True}), lambda body: Reply("found it", hold=hold))
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        session = await engine.new_session()
        assert "Started in the background" in (await session.run("Go")).text
        await eventually(lambda: any(map(is_child, model.requests)))
        tasks = await engine.shared(Subagents).background.all()
    hold.set()
    for _ in range(2):  # the second time as if it had died between reporting and forgetting the task
        async with open_engine(setup.config(), workspace=setup.workspace) as engine:
            await engine.shared(Subagents).background.put(*next(iter(tasks.items())))
            await engine.shared(Subagents).resume(lambda task: True)
            await engine.settle()
            messages = await bodies(await engine.session(session.id), UserMessage)
        assert [message.text for message in messages if message.notice] == ['Subagent "dig" reports:\nfound it']


async def test_stop_drops_background_subagents(engine, session, model):
    call = Call("delegate_task", {"tasks": [{"goal": "a"}] * 5, "background": True})
    play(model, call, lambda body: Reply("late", delay=60))
    await session.run("Go")
    await eventually(lambda: sum(map(is_child, model.requests)) == 3)
    assert await session.cancel()
    await engine.settle()
    assert len(model.requests) == 5


@pytest.mark.slow
def test_one_shot_waits_for_a_background_subagent(famulus, model):
    play(model, Call("delegate_task", {"goal": "dig", "background": True}), lambda body: Reply("found it", delay=0.3))
    assert famulus("-z", "Go").stdout.endswith("found it\n")


async def test_a_report_for_a_busy_parent_waits_and_comes_once(engine, session, model):
    parent_busy, parent_free = threading.Event(), threading.Event()

    def respond(body):
        if is_child(body):
            parent_busy.wait(60)
            return "found it"
        if not said(body, "tool"):
            return Call("delegate_task", {"goal": "dig", "background": True})
        parent_busy.set()
        return "Heard." if "found it" in said(body) else Reply("Still talking.", hold=parent_free)

    model.respond = respond
    sent = await session.submit(Input("Go"))
    await eventually(parent_busy.is_set)
    await eventually(lambda: engine.journal.inbox.pending(session.id))
    parent_free.set()
    assert (await session.result(sent)).text == "Still talking."
    await engine.settle()
    reports = [message.text for message in await bodies(session, UserMessage) if message.notice]
    assert reports == ['Subagent "dig" reports:\nfound it'] and "found it" in said(model.requests[-1])
