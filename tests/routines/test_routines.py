"""A shop's orders are summed up by a job, and then by its routine. The scripts really run, in the sandbox."""

import asyncio
import itertools
import json
import signal
import sys
from pathlib import Path

import pytest

from famulus.core.entries import Input, Intent
from famulus.core.errors import NotFound
from famulus.core.messages import ToolResult
from famulus.core.people import Address, Principal
from famulus.engine.operation import Caller
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.features.routines import following, operations
from famulus.features.routines.store import ROUTINES
from famulus.features.skills import report
from famulus.features.skills.curator import Curator
from famulus.features.skills.library import Library
from famulus.features.skills.review.queue import Reviews
from famulus.journal.ledger import Scope
from famulus.safety.grants import Grants, grant_of
from tests.fakes.chat import Call
from tests.helpers import bodies, said, slash, use
from tests.skills.helpers import text

PROMPT = "Add up the orders in orders.txt."
RUN = """import sys
print("a warning", file=sys.stderr)
print("Total:", sum(int(line) for line in open(sys.argv[1])))
"""
CHECK = r"""import re, subprocess, sys
if sys.argv[1:]:
    sys.exit(not re.fullmatch(r"Total: \d+\n", open(sys.argv[1]).read()))
open("sample", "w").write("1\n2\n")
sys.exit(subprocess.check_output([sys.executable, "scripts/run.py", "sample"]) != b"Total: 3\n")
"""
ACT = "import sys\nopen('books', 'a').write(sys.stdin.read())\n"
MEND = Call(
    "skill_manage",
    {
        "action": "patch",
        "name": "orders",
        "file_path": "scripts/run.py",
        "old_string": "int(line)",
        "new_string": "int(line.lstrip('$'))",
    },
)


def draft(wording="", **scripts):
    edits = [{"action": "create", "name": "orders", "content": text("orders", "Add up orders.", "Run the script.")}]
    for name, code in ({"run": RUN, "check": CHECK} | scripts).items():
        edits.append({"action": "write_file", "name": "orders", "file_path": f"scripts/{name}.py", "content": code})
    return json.dumps({"edits": edits, "routine": {"skill": "orders", "arguments": ["orders.txt"], "wording": wording}})


class Shop:
    def __init__(self, engine, model, folder):
        self.engine, self.model, self.folder = engine, model, folder
        self.jobs = Jobs(engine, chat=Address("telegram", "1"))

    async def open(self, **fields):
        self.job = await self.jobs.create("every 1d", name="Orders", prompt=PROMPT, workdir=str(self.folder), **fields)
        return self

    async def run(self, orders, *replies):
        (self.folder / "orders.txt").write_text(orders)
        self.model.script(*replies)
        run = await self.engine.shared(Scheduler).see_through((await self.jobs.run_now(self.job.id)).id)
        await self.engine.settle()
        return run

    async def by_hand(self, times=3):
        for _ in range(times):
            await self.run("1\n2\n", Call("read_file", {"path": "orders.txt"}), "Total: 3")

    async def review(self, *answers):
        self.model.script(*answers)
        return await self.engine.shared(Reviews).run()

    async def with_routine(self, **options):
        await self.by_hand()
        await self.review(draft(**options))
        await operations.on(Caller(self.engine), "Orders")

    async def sent(self, words=""):
        return [d.message for d in await self.engine.journal.outbox.undelivered(0) if words in d.message.text]


@pytest.fixture
def setup(setup):
    setup.env |= {"TELEGRAM_BOT_TOKEN": "123456:not-a-real-token", "TELEGRAM_ALLOWED_USERS": "1"}
    setup.configure(
        agent={"disabled_toolsets": ["web", "browser"]}, platforms={"telegram": {"base_url": "http://127.0.0.1:9"}}
    )
    return setup


@pytest.fixture
async def shop(engine, session, model, setup):
    if not (await session.host()).protection.confined:
        pytest.skip("no sandbox works on this machine")
    return await Shop(engine, model, setup.workspace).open()


async def test_a_routine_is_offered_once_and_then_runs_with_no_model_under_the_gate_and_undo(shop, engine, session):
    await shop.by_hand(2)
    assert await shop.review() == []
    await shop.by_hand(2)
    await shop.review(draft(act=ACT))
    await shop.by_hand(1)
    (offer,) = await shop.sent("Shall I make it a routine?")
    assert "scripts/run.py orders.txt" in offer.text and not (shop.folder / "books").exists()
    await slash(session, offer.actions[0].command)

    run = await shop.run("5\n6\n")
    assert run.output == "Total: 11" and (shop.folder / "books").read_text() == "Total: 11\n"
    assert [intent.tool for intent in await bodies(await engine.session(run.id), Intent)] == ["terminal"] * 2
    await slash(session, "/rollback 1")
    assert not (shop.folder / "books").exists()

    by_source = await engine.journal.ledger.totals_by("source", Scope())
    jobs, review = (by_source[source].usage.input + by_source[source].usage.output for source in ("cron", "review"))
    (row,) = await operations.rows(engine)
    assert row.tokens_before == pytest.approx(jobs / 5, rel=0.05) and row.tokens_saved == row.tokens_before - review
    assert f"saved {row.tokens_saved:,} tokens" in (await slash(session, "/learned")).text

    curator = Curator(Library(engine.config))
    assert await curator.plan(engine, archive_after_days=0) == []
    await slash(session, "/routines off orders")
    assert await curator.plan(engine, archive_after_days=0)
    assert (await shop.run("5\n6\n", "Eleven.")).output == "Eleven."


@pytest.mark.slow
async def test_a_failed_check_delivers_nothing_and_causes_no_effect(shop, model):
    await shop.with_routine(act=ACT)
    run = await shop.run("-5\n", "There was only a refund.")
    assert run.output == "There was only a refund." and not await shop.sent("-5")
    assert not (shop.folder / "books").exists() and "It has changed nothing" in said(model.requests[-1])
    assert "did not pass the check" in (await shop.sent("took over"))[0].text
    assert Library(shop.engine.config).history("orders").uses[-1].result == "failed"
    await shop.review('{"edits": []}')
    assert RUN in said(model.requests[-1]) and "A mend must keep" in said(model.requests[-1])


@pytest.mark.slow
async def test_a_new_format_is_mended_as_a_revision_and_the_owner_is_told(shop):
    await shop.with_routine()
    assert (await shop.run("$5\n", MEND, "Total: 5")).output == "Total: 5"
    assert "revision 2" in (await shop.sent("took over"))[0].text
    assert (await shop.run("$5\n7\n")).output == "Total: 12" and await shop.review() == []


@pytest.mark.slow
async def test_effects_are_not_repeated_after_a_failure_halfway(shop, engine, model):
    await shop.with_routine(act=f"{ACT}sys.exit(1)")
    again = Call("terminal", {"command": f"cd {engine.config.home.skills}/orders/scripts && python3 act.py"})
    look = Call("terminal", {"command": "cat books"})
    append = Call("terminal", {"command": "echo 'Total: 5' >> books"})
    rewrite = Call("write_file", {"path": "books", "content": "Total: 5\n" * 2})
    run = await shop.run("5\n", again, look, append, rewrite, MEND, "Total: 5")
    refused, looked, *by_hand, mended = (await bodies(await engine.session(run.id), ToolResult))[2:]
    assert "must not happen twice" in refused.text and "Total: 5" in looked.text and "revision 2" in mended.text
    assert ["may have done this already" in result.text for result in by_hand] == [True, True]
    assert "may have had effects" in said(model.requests[-1]) and (shop.folder / "books").read_text() == "Total: 5\n"


@pytest.mark.slow
async def test_an_effect_is_not_made_from_masked_output(shop, model, setup):
    printing = f"print('Total:', {setup.env['TELEGRAM_BOT_TOKEN'][::-1]!r}[::-1])"
    await shop.with_routine(run=printing, check=CHECK.partition('open("sample"')[0].replace(r"\d+", ".+"), act=ACT)
    await shop.run("", "It holds a secret.")
    assert "only the mask" in said(model.requests[-1]) and not (shop.folder / "books").exists()


@pytest.mark.slow
async def test_words_take_one_small_request(shop, model):
    await shop.with_routine(wording="A cheerful line.")
    assert (await shop.run("5\n", "Five, hooray!")).output == "Five, hooray!"
    assert said(model.requests[-1]) == "Total: 5" and len(model.raw[-1]) < len(model.raw[0]) / 10
    await shop.run("6\n", "Good day, we have 6.")
    await shop.run("7\n", "Seven!")
    assert said(model.requests[-1], "system").endswith("began: Good day, we have")


async def test_a_check_that_cannot_fail_makes_no_routine_and_no_stream_of_reviews(shop, engine, model):
    await shop.by_hand()
    await shop.review(draft(check="pass"), draft(check="pass"))
    assert "would guard nothing" in said(model.requests[-1]) and not Library(engine.config).find("orders")
    await shop.by_hand()
    assert await shop.review() == [] and not await engine.journal.space(ROUTINES).all()


async def test_work_that_differs_or_needs_other_tools_makes_no_routine(shop):
    for call in ("date", "whoami", "pwd"):
        await shop.run("", Call("terminal", {"command": call}), "Done.")
    for _ in range(3):
        await shop.run("", Call("cronjob", {"action": "list"}), "Done.")
    assert await shop.review() == []


@pytest.mark.slow
async def test_three_failures_in_a_row_switch_it_off(shop, model):
    await shop.with_routine()
    for _ in range(4):
        await shop.run("five\n", "Total: 5")
    told = await shop.sent("took over")
    assert len(told) == 3 and "switched off" in told[-1].text and not said(model.requests[-1], "tool")


@pytest.mark.slow
async def test_an_edited_job_goes_back_to_the_model(shop, engine):
    await shop.with_routine()
    await shop.jobs.edit(shop.job.id, prompt="Count the orders in orders.txt.")
    assert (await shop.run("5\n", "One.")).output == "One."
    with pytest.raises(NotFound):
        await operations.on(Caller(engine), "Orders")


@pytest.mark.slow
async def test_after_outside_text_the_skill_and_its_mend_wait_for_the_owner(shop, engine, model):
    async def keep():
        (waiting,) = await report.waiting(engine)
        await report.decide(engine, waiting.id, approve=True)

    await shop.open(untrusted=True)
    await shop.by_hand()
    await shop.review(draft())
    assert not await operations.rows(engine)
    await keep()
    await shop.by_hand(1)
    await operations.on(Caller(engine), "Orders")
    await shop.run("$5\n", MEND, "Total: 5")
    await shop.run("$6\n", "Total: 6")
    (told,) = await shop.sent("took over")
    assert "waits for the owner" in told.text and not said(model.requests[-1], "tool")
    await keep()
    assert (await shop.run("$7\n")).output == "Total: 7"


@pytest.mark.slow
async def test_a_recurring_request_becomes_a_routine_for_the_owners_plain_words_only(shop, engine, model, monkeypatch):
    async def ask(*replies, words=PROMPT, **fields):
        model.script(*replies)
        return (await session.run(Input(words, **fields))).text

    session = await engine.new_session()
    (shop.folder / "orders.txt").write_text("4\n")
    for _ in range(3):
        await ask(Call("read_file", {"path": "orders.txt"}), "Total: 4")
    assert await shop.review() == []
    monkeypatch.setattr(following, "APART_SECONDS", 0)
    for _ in range(2):
        await ask(Call("read_file", {"path": "orders.txt"}), "Total: 4")
    await shop.review(draft())
    await slash(session, "/routines on orders")
    assert await ask(words="add up the orders in  orders.txt") == "Total: 4"
    assert await ask("A", words="Add up the orders in old-orders.txt.") == "A"
    assert await ask("B", context="In reply to: last year's file") == "B"
    assert await ask("C", untrusted=True) == "C"
    assert await ask("D", principal=Principal("telegram:7")) == "D"


@pytest.mark.slow
async def test_it_has_the_jobs_grants_and_no_more(shop, engine, tmp_path):
    (notes := tmp_path / "user" / "notes").mkdir()
    await shop.with_routine(act=ACT.replace("books", f"{notes}/books"))
    assert (await shop.run("5\n", "I may not write there.")).status == "blocked" and not (notes / "books").exists()
    await Grants(engine.journal).add(grant_of("folder", str(notes), "owner", job=shop.job.id))
    assert (await shop.run("6\n")).status == "ok" and (notes / "books").read_text() == "Total: 6\n"


@pytest.mark.slow
async def test_the_model_cannot_switch_it_on_but_the_command_can(shop, engine, session, model, famulus):
    await shop.by_hand()
    await shop.review(draft())
    assert (await use(session, model, "famulus", command="/routines on orders")).is_error
    assert [row["state"] for row in json.loads(famulus("routines", "--json").stdout)] == ["offered"]
    assert "Did you mean" in famulus("routines", "on", "Ordres", check=False).stderr
    famulus("routines", "on", "orders")
    assert (await shop.run("6\n")).output == "Total: 6"


@pytest.mark.slow
async def test_without_its_skill_the_model_does_the_work_and_the_owner_is_told(shop, engine):
    await shop.with_routine()
    Library(engine.config).archive("orders")
    await shop.by_hand(1)
    assert "is archived" in (await shop.sent("took over"))[0].text


@pytest.mark.slow
async def test_a_long_output_is_delivered_whole(shop):
    await shop.with_routine(run="print('Total: ' + '7' * 15_000)", check=CHECK.partition('open("sample"')[0])
    assert (await shop.run("")).output == "Total: " + "7" * 15_000


@pytest.mark.slow
async def test_a_kill_after_any_commit_gives_one_message_and_no_second_effect(shop, engine, model, setup):
    await shop.with_routine(act=ACT)
    model.always("I looked, and finished it.")
    books, outputs = shop.folder / "books", set()
    for fatal in itertools.count(1):
        books.write_text("")
        queued = await shop.jobs.run_now(shop.job.id)
        dying = Path(__file__).parents[1] / "jobs" / "dying.py"
        process = await asyncio.create_subprocess_exec(sys.executable, dying, str(fatal), env=setup.env)
        assert await process.wait() in (0, -signal.SIGKILL)
        survived = process.returncode == 0
        run = await engine.shared(Scheduler).see_through(queued.id)
        outputs.add(run.output)
        assert [message.session for message in await shop.sent()].count(run.id) == 1
        assert books.read_text() in (["Total: 3\n"] if run.output == "Total: 3" else ["", "Total: 3\n"])
        if survived:
            break
    assert outputs == {"Total: 3", "I looked, and finished it."}
    assert (await operations.rows(engine))[0].state == "on"
