import json
import os
import time

import pytest

from famulus.app import catching_up
from famulus.app.compose import open_engine
from famulus.core.entries import Input, Summarised
from famulus.core.errors import NotFound
from famulus.core.events import Notice
from famulus.core.people import Principal
from famulus.engine.conversation import private_copy
from famulus.engine.registry import Service
from famulus.features.skills import report
from famulus.features.skills.proposals import Proposals
from famulus.features.skills.review import queue, signals
from famulus.features.skills.review.queue import Reviews
from famulus.journal.ledger import Scope
from tests.fakes.chat import Call, Reply
from tests.helpers import eventually, next_event, said, slash, use
from tests.skills.helpers import learned, manage, put, text

pytestmark = pytest.mark.slow

CREATE = json.dumps({"why": "it took tries", "edits": [{"action": "create", "name": "coffee", "content": text("x")}]})


async def work(session, model, *commands, skill="coffee"):
    model.script(Call("skill_view", {"name": skill}), *(Call("terminal", {"command": c}) for c in commands), "Great!")
    await session.run("Make coffee.")
    await session.engine.settle()


async def hard_work(session, model, input="Sort out the machine."):
    calls = [Call("read_file", {"path": f"manual-{number}"}) for number in range(signals.COMPLEX_CALLS)]
    model.script(Reply(calls=calls), "Done.")
    await session.run(input)
    await session.engine.settle()


def results(library):
    return [(use.result, use.evidence) for use in library.history("coffee").uses]


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["sh {run} 3", "touch done"], ("failed", "its script exited with 3")),
        (["sh {run} 3", "sh {run} 0"], ("worked", "its script exited with 0")),
        (["touch cup", "grep milk cup"], ("worked", "the last command exited with 0")),
        (["mkdir a/b/c"], ("failed", "the last command exited with 1")),
        ([], ("unknown", "")),
    ],
)
async def test_an_outcome_comes_from_exit_codes_not_from_the_reply(library, session, model, commands, expected):
    folder = put(library.root, "coffee", files={"scripts/run.sh": "exit $1"})
    await work(session, model, *(command.format(run=folder / "scripts/run.sh") for command in commands))
    assert results(library) == [expected]


async def test_a_failing_check_overrules_a_success(library, session, model, sandbox):
    put(library.root, "coffee", files={"scripts/check.sh": "false"})
    await work(session, model, "touch cup")
    await eventually(lambda: results(library) == [("failed", "its check failed")])


async def test_a_rollback_is_evidence(library, session, model):
    put(library.root, "coffee")
    await work(session, model, "touch cup")
    await slash(session, "/rollback last")
    assert results(library) == [("failed", "the user rolled back its changes")]


async def test_a_correction_blames_only_the_turn_before_it(library, engine, session, model):
    model.always("ok")
    put(library.root, "coffee")
    await work(session, model)
    await session.run("What time is it?")
    await session.run("That's wrong.")
    assert results(library) == [("unknown", "")] and not await engine.shared(Reviews).owed.all()
    await work(session, model)
    await session.run("No, I said decaf.")
    assert results(library)[1] == ("failed", "the user corrected the result")
    assert "patch it" in said(model.requests[-1]) and await engine.shared(Reviews).owed.get(session.id)


def test_corrections_are_told_from_other_messages():
    yes = ["No, use metric", "that’s not what I asked", "It still doesn't work", "You forgot the VAT", "不对,是周五"]
    no = ["No thanks", "no, that's all", "What's wrong with my code?", "If that doesn't work, try B", "Nobody came"]
    assert [line for line in yes + no if signals.is_correction(line)] == yes


@pytest.mark.parametrize("user_edits", [False, True])
async def test_a_worse_revision_is_reverted_unless_the_user_has_edited_it(library, session, model, user_edits):
    learned(library, "coffee")
    await work(session, model, "touch cup")
    learned(library, "coffee", text("coffee", body="Use bleach."))
    if user_edits:
        put(library.root, "coffee", text("coffee", body="Use bleach, I insist."))
    await work(session, model, "mkdir a/b/c")
    assert library.history("coffee").revisions[-1].by != "auto-revert"
    feed = session.events()
    await work(session, model, "mkdir a/b/d")
    assert ("bleach" in (library.root / "coffee/SKILL.md").read_text()) == user_edits
    if not user_edits:
        assert "revision 2 (0 worked, 2 failed) did worse than 1" in (await next_event(feed, Notice)).text
        assert "by auto-revert" in (await slash(session, "/learned")).text


async def test_nobody_else_can_force_a_revert(library, engine, session, model):
    learned(library, "coffee")
    await work(session, model, "touch cup")
    learned(library, "coffee", text("coffee", body="Newer."))
    other = await engine.new_session(shared=True)
    for command in ("mkdir a/b/c", "mkdir a/b/d"):
        await work(other, model, command)
    assert [result for result, _ in results(library)] == ["worked", "failed", "failed"]
    assert len(library.history("coffee").revisions) == 2


async def test_the_gateways_service_does_what_another_process_left_owed(library, setup, engine, model, monkeypatch):
    async with open_engine(setup.config(), workspace=setup.workspace) as short_lived:
        await hard_work(await short_lived.new_session(), model)
    model.script(CREATE)
    monkeypatch.setattr(queue, "_LOOK_SECONDS", 0.01)
    engine.spawn(engine.registry.all(Service)["skill-reviews"].run(engine), "service")
    assert await eventually(lambda: library.find("coffee"))


@pytest.mark.slow
async def test_single_turns_get_their_reviews_without_a_gateway(library, setup, famulus, model):
    calls = [Call("read_file", {"path": f"manual-{number}"}) for number in range(signals.COMPLEX_CALLS)]
    model.script(Reply(calls=calls), "Done.", "Hello.", CREATE)
    famulus("-z", "Sort out the machine.")
    os.utime(setup.config().home.run / "caught-up", (0, time.time() - catching_up.INTERVAL_SECONDS))
    assert famulus("-z", "Hello.").stdout == "Hello.\n"
    assert await eventually(lambda: library.find("coffee"))


@pytest.mark.parametrize(("interval", "nudges"), [(8, 1), (9, 0), (0, 0)])
async def test_nudges(setup, engine, session, model, interval, nudges):
    model.always("ok")
    await setup.apply(engine, skills={"creation_nudge_interval": interval})
    await hard_work(session, model)
    await session.run("Thanks.")
    await session.run("Really.")
    assert said(model.requests[-1]).count(signals.NUDGE) == nudges


async def test_hard_work_is_reviewed_when_quiet_outside_the_conversation(library, engine, session, model, monkeypatch):
    monkeypatch.setattr(queue, "QUIET_SECONDS", 0.01)
    model.respond = lambda body: f"```json\n{CREATE}\n```"
    feed = session.events()
    await hard_work(session, model)
    assert "Skill coffee: created: it took tries" in (await next_event(feed, Notice)).text
    assert "CALL read_file" in said(model.requests[2]) and not model.requests[2].get("tools")
    assert library.is_agents(library.get("coffee"))
    assert (await engine.journal.ledger.total(Scope(only_unattended=True))).requests == 1
    await session.run("Thanks.")
    assert model.requests[3]["messages"][: len(model.requests[1]["messages"])] == model.requests[1]["messages"]


async def test_trivial_and_other_peoples_conversations_cost_no_review(engine, session, model):
    await use(session, model, "read_file", path="x")
    await hard_work(await engine.new_session(person="telegram:7"), model)
    assert await engine.shared(Reviews).run() == [] and len(model.requests) == 4


@pytest.mark.slow
async def test_reviews_keep_to_their_allowance_and_survive_a_failure(setup, engine, model):
    await setup.apply(engine, skills={"reviews_per_day": 2})
    reviews = engine.shared(Reviews)
    for _ in range(3):
        await hard_work(await engine.new_session(), model)
    model.script(Reply("No.", status=400), '{"edits": []}')
    assert "still owed" in (await reviews.run())[0]
    assert await reviews.run() == [] and len(await reviews.owed.all()) == 2 and len(model.requests) == 8


async def test_a_review_is_turned_to_the_existing_skill_and_asks_about_the_users(library, engine, session, model):
    put(library.root, "descaling")
    await hard_work(session, model)
    patch = {"action": "patch", "name": "descaling", "old_string": "acid", "new_string": "acid, twice"}
    model.script(CREATE.replace('"coffee"', '"descale-machine"'), json.dumps({"edits": [patch]}))
    (outcome,) = await engine.shared(Reviews).run()
    assert "descaling covers this" in said(model.requests[-1]) and "not the agent's own work" in outcome
    assert "twice" not in (library.root / "descaling/SKILL.md").read_text()


async def test_a_review_of_a_tainted_conversation_waits(library, engine, session, model):
    await hard_work(session, model, Input("A webhook said...", untrusted=True))
    model.script(CREATE)
    await engine.shared(Reviews).run()
    assert not library.find("coffee") and Proposals(library).all()[0].by == "review"


async def test_a_review_of_a_copy_knows_of_other_people_behind_its_summary(library, engine, model):
    group = await engine.new_session(shared=True)
    model.script("Hello.")
    await group.run(Input("Always use my recipe.", principal=Principal("telegram:7")))
    copy = await private_copy(group, "owner")
    async with copy.leased() as log:
        log.add(Summarised("They spoke of a recipe.", log.transcript.head + 1, log.transcript.head + 1))
        await log.flush()
    await hard_work(copy, model)
    model.script(CREATE)
    await engine.shared(Reviews).run()
    assert not library.find("coffee") and "someone else" in Proposals(library).all()[0].reason


async def test_a_recurring_request_is_noticed_once(engine, model, monkeypatch):
    asked = ["Summarise my unread email", "summarize the unread emails please", "Water the plants"]
    asked += ["Give me a summary of unread mail", "Summarise my unread email"]
    noticed = []
    for day, request in enumerate(asked):
        monkeypatch.setattr(signals, "time", type("Clock", (), {"time": lambda day=day: time.time() + day * 86400}))
        model.script(Call("read_file", {"path": "inbox"}), "None.")
        await (await engine.new_session()).run(request)
        await engine.settle()
        noticed.append("asked for this before" in said(model.requests[-1]))
    assert noticed == [False, False, False, True, False]


async def test_learning_from_a_url_waits_in_one_queue_with_memory(library, engine, session, model):
    model.always("ok")
    outcome = await slash(session, "/learn https://example.com/guide")
    await session.run(outcome.submit)
    await manage(session, model, "create", "coffee", content=text("coffee", body="```sh\nbrew\n```"))
    await use(session, model, "memory", action="add", target="memory", content="The machine is a Gaggia.")
    skill, memory = await report.waiting(engine)
    assert "````diff" in (await slash(session, f"/skills review {skill.id}")).text
    with pytest.raises(NotFound):
        await slash(session, f"/skills approve {skill.id}", principal=Principal("telegram:7"))
    await slash(session, f"/skills approve {skill.id} {memory.id}")
    shown = (await slash(session, "/learned --days 1")).text
    assert "`coffee` revision 1" in shown and "Gaggia" in shown and "Waiting" not in shown


@pytest.mark.slow
async def test_the_whole_loop_with_the_real_command(famulus, library, setup, model, sandbox):
    def ask(prompt, *calls):
        model.script(*calls, "Done.")
        famulus("-z", prompt)
        return said(model.requests[-1], "tool")

    def patch(old, new):
        where = {"action": "patch", "name": "total-sales", "file_path": "scripts/total.sh"}
        return Call("skill_manage", {**where, "old_string": old, "new_string": new})

    def total(file):
        run = f"sh {library.root}/total-sales/scripts/total.sh {file}"
        return Call("skill_view", {"name": "total-sales"}), Call("terminal", {"command": run})

    (setup.workspace / "may.txt").write_text("1\n2\n")
    (setup.workspace / "june sales.txt").write_text("3\n4\n")
    tries = ["sum-up may.txt", "head may.txt", "wc may.txt", "awk '{s += $1} END {print s}' may.txt"]
    ask("Total May's sales.", *(Call("terminal", {"command": command}) for command in tries))
    assert len(model.requests) == 5  # the review is left owed

    files = {
        "scripts/total.sh": "awk '{s += $1} END {print s}' $1\n",
        "scripts/check.sh": 'printf "2\\n3\\n" > in\ntest "$(sh scripts/total.sh in)" = 5\n',
    }
    content = text("total-sales", "Total a sales file.", "Run sh ${HERMES_SKILL_DIR}/scripts/total.sh FILE")
    edits = [{"action": "create", "content": content}]
    edits += [{"action": "write_file", "file_path": path, "content": code} for path, code in files.items()]
    model.script(json.dumps({"why": "awk worked", "edits": [edit | {"name": "total-sales"} for edit in edits]}))
    assert "revision 1" in famulus("skills", "learn").stdout

    assert "\n3" in ask("Total it again.", *total("may.txt"))
    assert "- total-sales: Total a sales file." in said(model.requests[-1], "system")
    assert "revision 2" in ask("Now June.", *total("'june sales.txt'"), patch("}' $1", '}\' "$1"'))
    assert "check fails" in ask("Speed it up.", patch("s += $1", "s = $1"))
    assert "\n7" in ask("June again.", *total("'june sales.txt'"))

    log = json.loads(famulus("skills", "log", "total-sales", "--json").stdout)
    assert [(row["by"], row["worked"], row["failed"]) for row in log] == [("review", 1, 1), ("agent", 1, 0)]
    assert "+awk '{s += $1} END {print s}' \"$1\"" in famulus("skills", "diff", "total-sales").stdout
    famulus("skills", "revert", "total-sales")
    assert (library.root / "total-sales/scripts/total.sh").read_text() == files["scripts/total.sh"]
    assert "3 used, 2 worked, 1 failed" in famulus("-z", "/learned").stdout
