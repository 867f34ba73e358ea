import hmac
import os
import sqlite3
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from famulus.core.entries import Input, Outgoing, Prompt
from famulus.core.errors import NotFound
from famulus.core.jobs import Job, Run
from famulus.core.messages import AssistantMessage, Attachment, ToolResult, UserMessage
from famulus.core.people import Address
from famulus.core.sessions import SessionInfo
from famulus.features.retention import files
from famulus.features.retention.deleting import delete_sessions
from famulus.features.retention.sweeping import DAY, sweep
from famulus.features.snapshots import taking
from famulus.gateway.http import signatures
from famulus.journal import packed_runs, survey
from famulus.journal.jobs import JobStore
from tests.fakes.chat import Call, Reply
from tests.helpers import bodies, said
from tests.storage.helpers import import_history, query, size_of

CHAT = Address("test", "1")


async def job_run(engine, model, id, answer, printed=""):
    session = await engine.new_session(id=id, source="cron", job="j")
    model.script(answer)
    await session.run(Input("Check the log.", context=printed), key=id)
    return session


async def test_old_runs_keep_only_what_was_said_and_delivered(each_database, engine, model):
    printed = os.urandom(50_000).hex()
    await job_run(engine, model, "silent", "[SILENT]", printed)
    report = await job_run(engine, model, "report", "The pump is down.", printed)
    talked = await job_run(engine, model, "talked", "[SILENT]")
    model.script("Nothing was wrong.")
    await talked.run("Why so quiet?")
    await job_run(engine, model, "listed", "[SILENT]")
    await JobStore(engine.journal.db).queue(Run("listed", Job("j"), 0), backlog=1)
    chat = await engine.new_session()
    model.script("[SILENT]")
    await chat.run("Say nothing.")

    await sweep(engine, time.time() + DAY)
    assert await engine.journal.sessions.get("silent")
    await sweep(engine, time.time() + 400 * DAY)

    with pytest.raises(NotFound):
        await engine.journal.sessions.get("silent")
    for id in ("talked", "listed", chat.id):
        assert await bodies(await engine.session(id), Prompt)
    assert await bodies(report, UserMessage) == [UserMessage("Check the log.")]
    assert [message.text for message in await bodies(report, AssistantMessage)] == ["The pump is down."]
    model.script("Since noon.")
    assert (await report.run("Since when?")).text == "Since noon."
    assert "The pump is down." in said(model.requests[-1], "assistant")


async def test_what_a_silent_run_sent_by_itself_is_kept(engine, model):
    sending = Call("tool_call", {"name": "send_message", "arguments": {"message": "The pump is down."}})
    model.script(Reply(calls=[Call("read_file", {"path": "log"}), sending]))
    run = await job_run(engine, model, "run", "[SILENT]")
    await sweep(engine, time.time() + 400 * DAY)
    (call,), (result,) = (await bodies(run, AssistantMessage))[0].calls, await bodies(run, ToolResult)
    assert "The pump is down." in call.arguments and result.call_id == call.id and not await bodies(run, Prompt)


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["[SILENT]", "All is in order."])
async def test_a_run_that_printed_100_kb_leaves_little_behind(setup, engine, model, answer):
    async def size_after(runs):
        for _ in range(runs):
            await job_run(engine, model, os.urandom(14).hex(), answer, os.urandom(50_000).hex())
        await sweep(engine, time.time() + 20 * DAY)
        return size_of(setup.home / "files") + (setup.home / "state.db").stat().st_size

    if setup.settings.get("journal"):
        pytest.skip("measures the file")
    before = await size_after(2)
    a_year_of_them = (await size_after(16) - before) / 16 * 365 * 288
    assert a_year_of_them < 400e6


async def deliver_readings(engine, count):
    """As a job without a model does."""
    store, job = JobStore(engine.journal.db), Job("j", no_agent=True)
    for number in range(count):
        run = Run(f"run{number}", job, 0, status="ok", ended_at=1, targets=(CHAT,), output=f"{number} bar")
        await store.queue(run, backlog=1)
        await store.claim([run.id])
        await store.finish(run, lambda job: (None, {}), keep=2)
    return store, await store.runs("j", limit=count)


async def test_old_deliveries_are_packed_and_stay_within_reach(each_database, setup, engine, monkeypatch):
    monkeypatch.setattr(packed_runs, "RUNS_IN_A_PACK", 4)
    await setup.apply(engine, cron={"output_retention": 2})
    store, runs = await deliver_readings(engine, 12)
    await sweep(engine, time.time())
    assert await engine.journal.db.read(lambda tx: tx.value("SELECT COUNT(*) FROM job_runs")) == 4
    assert await store.runs("j", limit=99) == runs and await store.runs(limit=6) == runs[:6]
    assert await store.run("run1") == runs[-2] and not await store.run("run")

    await store.resend(again := replace(runs[-2], resent=1), {})
    assert await store.runs("j", limit=99) == [*runs[:-2], again, runs[-1]]
    await engine.journal.db.write(lambda tx: tx.run("UPDATE packed_runs SET body = REPLACE(body, 'Td6', 'Td7')"))
    assert "of packed_runs cannot be read" in (await survey.damage(engine.journal.db))[0]
    await store.remove("j")
    assert not await store.runs()


async def test_a_year_of_long_deliveries_every_five_minutes_takes_little_room(engine):
    db = engine.journal.db
    page, size = [os.urandom(20).hex() for _ in range(390)], packed_runs.RUNS_IN_A_PACK
    runs = []
    for number in range(size):
        page[number] = os.urandom(20).hex()
        runs.append(Run(f"cron_{number:030}", Job("j"), number, output="\n".join(page)))
    await db.write(lambda tx: packed_runs.add(tx, 1, runs))
    stored = await db.read(lambda tx: tx.value("SELECT LENGTH(body) + LENGTH(ids) FROM packed_runs"))
    assert stored / size * 365 * 288 < 50e6


async def test_files_expire_by_kind_and_outputs_by_size(setup, engine, monkeypatch):
    now = time.time()
    ages = {
        "files/s1/call.txt": (15, False),
        "files/web-1.md": (15, False),
        "files/s2/call.txt": (13, True),
        "files/chat/ab/notes.txt": (15, True),
        "files/chat/cd/photo.jpg": (91, False),
        "people/ida/files/s3/call.txt": (15, False),
        "workspace/old.txt": (999, True),
    }
    for name, (days, _) in ages.items():
        (path := setup.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(600_000))
        os.utime(path, (now - days * DAY,) * 2)
    await sweep(engine, now)
    assert {name: (setup.home / name).exists() for name in ages} == {name: stays for name, (_, stays) in ages.items()}
    assert not (setup.home / "files/s1").exists()

    (newer := setup.home / "files/output-1.bin").write_bytes(bytes(600_000))
    monkeypatch.setattr("famulus.features.retention.files.OUTPUT_BYTES", 10**6)
    for days, stays in ((0, True), (14, False)):
        await setup.apply(engine, retention={"output_days": days})
        await sweep(engine, now)
        assert newer.exists() and (setup.home / "files/s2/call.txt").exists() == stays


async def test_the_outbox_is_bounded_by_size_too(each_database, engine, monkeypatch):
    monkeypatch.setattr("famulus.features.retention.sweeping.OUTBOX_BYTES", 2500)
    outbox, chat = engine.journal.outbox, Address("telegram", "1")
    for key in "abcde":
        await outbox.send(Outgoing(chat, key * 1000), key)
        if key != "a":
            await outbox.posted(await outbox.delivery(key), 0, key, last=True)
    await sweep(engine, time.time() + 2 * DAY)
    assert [key for key in "abcde" if await outbox.delivery(key)] == ["a", "d", "e"]


async def test_deleting_removes_the_files_that_nothing_else_names(each_database, setup, engine, model):
    root = setup.home / "files"
    paths = [root / name for name in ("gone/call.txt", "chat/a/my photo.txt", "web-1.md", "web-2.md", "other.md")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("private")
    gone, stays = await engine.new_session(id="gone"), await engine.new_session()
    model.script(f"See {paths[2]}, {paths[3]}. Or {root}/../config.yaml", f"Saved in {paths[3]}: read it.")
    await gone.run(Input("Look.", (Attachment(str(paths[1]), "text/plain"),)))
    await stays.run("Look.")
    await engine.journal.outbox.send(Outgoing(Address("telegram", "1"), "private", session="gone"), "copy")
    await engine.journal.outbox.posted(await engine.journal.outbox.delivery("copy"), 0, "7", last=True)

    await delete_sessions(engine, [gone.info])

    assert [path.exists() for path in paths] == [False, False, False, True, True]
    assert (setup.home / "config.yaml").exists() and not await engine.journal.outbox.delivery("copy")


async def test_a_branch_keeps_the_outputs_that_it_inherited(setup, engine, model):
    (saved := setup.home / "files/first/call.txt").parent.mkdir(parents=True)
    saved.write_text("long")
    first = await engine.new_session(id="first")
    model.script(f"It is in {saved}.")
    await first.run("Run it.")
    branch = await engine.journal.branch(SessionInfo("branch"), first.head)
    await delete_sessions(engine, [first.info])
    assert saved.exists()
    await delete_sessions(engine, [branch])
    assert not saved.exists()


async def test_the_owner_hears_once_a_day_of_a_disk_that_fills_up(setup, engine, monkeypatch):
    monkeypatch.setattr("famulus.features.retention.disk.LOW_BYTES", 2**70)
    (setup.home / "backups").mkdir()
    (setup.home / "backups/old.zip").write_bytes(bytes(3_000_000))
    for _ in range(2):
        await sweep(engine, 1e9)
    (notice,) = await engine.journal.outbox.undelivered(0)
    assert "backups (3.0 MB) can be moved to another disk" in notice.message.text


def test_a_link_in_files_leads_nowhere(tmp_path):
    (root := tmp_path / "files").mkdir()
    (outside := tmp_path / "keep.txt").write_text("mine")
    (root / "link").symlink_to(tmp_path)
    files.remove(root, root / "link/keep.txt")
    assert outside.exists()


@pytest.mark.parametrize("as_released", [False, True], ids=["new", "0.1.0"])
def test_pruning_gives_the_space_back_and_leaves_no_words(setup, cli, as_released, tmp_path):
    import_history(cli, size=20_000)
    database, home = setup.home / "state.db", setup.config().home
    if as_released:
        with closing(sqlite3.connect(database)) as old:
            old.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    assert query(database, "PRAGMA auto_vacuum") == [(0 if as_released else 2,)]
    taking.take(home, time.time(), keep=3)
    before = database.stat().st_size

    cli("sessions", "delete", "s0", "--yes")
    assert database.stat().st_size < before * 0.9
    cli("sessions", "prune", "--yes")
    assert database.stat().st_size < before / 8

    assert len(taking.listed(home)) == 1 and taking.unpack_latest(home, copy := tmp_path / "copy")
    assert b"word-" not in database.read_bytes() + copy.read_bytes()


async def test_the_same_webhook_body_is_new_again_after_an_hour(each_database, engine):
    async def accepted(after, headers):
        keys = signatures.verify("secret", headers, b"open", 1e9 + after)
        return await JobStore(engine.journal.db).queue(Run(f"r{after}", Job("j"), 1e9 + after), backlog=99, keys=keys)

    untimed = {"x-hub-signature-256": "sha256=" + hmac.digest(b"secret", b"open", "sha256").hex()}
    assert [await accepted(after, untimed) for after in (0, 3000, 3700, 3800)] == [True, False, True, False]
    retries = {after: signatures.sign("secret", "id-7", b"open", 1e9 + after) for after in (4000, 3 * DAY, 8 * DAY)}
    assert [await accepted(*retry) for retry in retries.items()] == [True, False, True]
