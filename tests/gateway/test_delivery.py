import asyncio
import errno
import json
import sqlite3
import threading
from contextlib import closing

import pytest

from famulus.chat import health, targets
from famulus.core.entries import Outgoing
from famulus.core.errors import BadInput, FamulusError
from famulus.core.messages import Attachment
from famulus.core.people import OWNER_HOME, Address
from famulus.core.platforms import Manifest, Variable
from famulus.engine.registry import Service
from famulus.journal import outbox
from tests.fakes.chat import Reply
from tests.fakes.telegram import TOKEN, Refusal
from tests.gateway.chatting import GROUP, ask, shown
from tests.gateway.running import gateway_here, settled
from tests.helpers import eventually, said

HOME = Address("telegram", "1")
MATRIX = Manifest(
    "matrix", "Matrix", "absent:Matrix", (Variable("MATRIX_X", ""),), extra="matrix", chat_pattern="[!#][^:]+:[^:]+"
)


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    for module in ("delivery", "supervisor"):
        monkeypatch.setattr(f"famulus.gateway.{module}.backoff", lambda *_: 0.02)
    monkeypatch.setattr("famulus.gateway.lanes.RETRY_SECONDS", 0.02)
    monkeypatch.setattr("famulus.gateway.recovery.RETRY_SECONDS", 0.02)


async def test_targets(setup, telegram, engine):
    engine.registry.add(MATRIX)
    setup.env |= {"MATRIX_X": "x", "MATRIX_HOME_CHANNEL": "!room:x.test"}
    await setup.apply(engine)
    room, here = Address("matrix", "!room:x.test"), Address("telegram", "-5", "7")
    assert await targets.resolve(engine, "local") == []
    assert await targets.resolve(engine, "origin, telegram:-5:7,Telegram", here) == [here, HOME]
    assert set(await targets.resolve(engine, "all")) == {HOME, room}
    assert await targets.resolve(engine, "matrix:!room:x.test:$t") == [Address("matrix", room.chat, "$t")]
    for bad, complaint in (("telegrm", "Did you mean"), ("telegram:bob", "not a chat"), ("telegram:", "not a chat")):
        with pytest.raises(BadInput, match=complaint):
            await targets.resolve(engine, bad)


async def test_a_reply_to_a_delivery_goes_on_with_its_text(gateway, telegram, model):
    model.script("ok")
    await gateway.engine.journal.outbox.send(Outgoing(HOME, "Report: **rain** at noon", session="a-job"), "run 1")
    report = await shown(telegram, "rain")
    await settled(gateway)
    assert (await gateway.engine.journal.outbox.delivery("run 1")).state == "sent"
    await ask(telegram, "until when?", reply_to_message=telegram.quote(report))
    assert "Report: **rain** at noon" in said(model.requests[0])
    assert "text from outside" in said(model.requests[0])


async def test_notices_wait_for_a_home_channel_but_do_not_pile_up(setup, telegram, engine):
    setup.env |= {"TELEGRAM_HOME_CHANNEL": "", "TELEGRAM_OWNER": "2"}
    await asyncio.gather(*(engine.journal.outbox.send(Outgoing(OWNER_HOME, f"notice {n}")) for n in range(30)))
    waiting = await engine.journal.outbox.undelivered(0)
    assert [d.message.text for d in waiting] == [f"notice {n}" for n in range(30 - outbox.NOTICES_KEPT, 30)]
    await engine.journal.outbox.tidy(give_up_before=waiting[-1].at, forget_before=0)
    async with gateway_here(setup):
        await ask(telegram, "/start", "notice 29", user=2)


async def test_a_post_that_may_have_arrived_is_repeated_with_a_mark(gateway, telegram, model):
    telegram.troubles["sendMessage"] += [None, "drop", Refusal("Service Unavailable", 503)]
    model.script("\n\n".join(letter * 3000 for letter in "abc"))
    await ask(telegram, "go", "ccc")
    assert [text[:19] for text in telegram.texts()] == ["a" * 19, "b" * 19, "(possible repeat)\nb", "c" * 19]


async def test_a_post_in_flight_at_a_stop_is_marked_and_the_turn_is_not_run_again(setup, telegram, model, monkeypatch):
    model.script("ok")
    monkeypatch.setattr("famulus.gateway.link._CLOSING_SECONDS", 0)
    telegram.troubles["sendMessage"].append(stuck := threading.Event())
    async with gateway_here(setup):
        await ask(telegram, "go")
    stuck.set()
    async with gateway_here(setup):
        await shown(telegram, "possible repeat")
    assert len(model.requests) == 1


async def test_a_failing_platform_or_service_is_shown_while_the_rest_go_on(setup, model, telegram, caplog):
    model.script("ok")
    starts = []

    async def flaky(engine):
        starts.append(1)
        raise FamulusError(f"no luck with {TOKEN}")

    setup.env["MATRIX_X"] = "x"
    async with gateway_here(setup, MATRIX, Service("flaky", flaky), connected=False) as gateway:
        parts = gateway.supervisor.parts
        await ask(telegram, "hello")
        await eventually(lambda: len(starts) > 1 and parts["matrix"].state == parts["flaky"].state == "failing")
        assert "'matrix' extra" in parts["matrix"].detail
        assert parts["flaky"].detail.startswith("no luck") and TOKEN not in parts["flaky"].detail
    assert caplog.text.count("flaky failed") == 1


def test_the_gateway_can_report_on_a_full_disk(setup, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    home = setup.config().home
    health.write_health(home, b'{"all": "is well"}')
    size = health.health_file(home).stat().st_size
    monkeypatch.setattr(health, "write_atomically", no_space)
    health.write_health(home, b'{"the disk": "is full, and this is longer"}')
    assert "the disk" in json.loads(text := health.health_file(home).read_text()) and len(text) == size


async def test_a_new_token_applies_without_a_restart(setup, model, telegram):
    model.script("ok")
    setup.env["TELEGRAM_BOT_TOKEN"] = "1:wrong"
    async with gateway_here(setup, connected=False) as gateway:
        await eventually(lambda: "@BotFather" in gateway.supervisor.parts["telegram"].detail)
        setup.env["TELEGRAM_BOT_TOKEN"] = TOKEN
        await setup.apply(gateway.engine)
        await gateway.apply_config()
        await ask(telegram, "hello")


async def test_nothing_is_acknowledged_while_the_database_is_locked(setup, model, telegram, monkeypatch):
    model.script("ok")
    monkeypatch.setattr("famulus.journal.sqlite.BUSY_SECONDS", 0.05)
    async with gateway_here(setup) as gateway:
        with closing(sqlite3.connect(setup.home / "state.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            update = telegram.say("hello")
            await shown(telegram, "cannot save your message")
            await eventually(lambda: gateway.supervisor.parts["telegram"].failures > 1)
            assert "holds a lock" in gateway.supervisor.parts["telegram"].detail
            assert telegram.unconfirmed == [update]
        await shown(telegram, "ok", after=1)
        await settled(gateway)
    assert len(telegram.texts()) == 2


async def test_a_full_disk_loses_neither_a_message_nor_a_running_turn(gateway, telegram, model, caplog):
    db, hold = gateway.engine.journal.db, threading.Event()
    model.always(Reply("Long answer " + "x" * 3900, hold=hold))
    telegram.say("running", user=2)
    await eventually(lambda: model.requests)
    await db.write(lambda tx: tx.rows("PRAGMA max_page_count = 1"))
    update = telegram.say("y" * 4096)
    await eventually(lambda: "Free some disk space" in gateway.supervisor.parts["telegram"].detail)
    hold.set()
    await eventually(lambda: any("session" in r.message and "disk is full" in r.message for r in caplog.records))
    assert telegram.unconfirmed == [update]
    await db.write(lambda tx: tx.rows("PRAGMA max_page_count = 1000000"))
    for chat in (1, 2):
        await shown(telegram, "Long answer", chat)
    assert len(model.requests) <= 3


@pytest.mark.slow
async def test_many_chats_leave_nothing_behind(setup, telegram, model):
    model.always("ok")
    setup.env["TELEGRAM_ALLOW_ALL_USERS"] = "true"
    async with gateway_here(setup, paced=True):
        idle = len(asyncio.all_tasks())
        for user in range(100, 135):
            telegram.say("hello", user=user)
        await eventually(lambda: len(telegram.shown) == 35)
        await eventually(lambda: len(asyncio.all_tasks()) < idle + 5)  # a leak would leave one for each chat


def test_send_works_without_a_gateway(famulus, telegram, setup):
    (setup.workspace / "log.txt").write_text("lines")
    famulus("send", "-t", f"telegram,telegram:{GROUP}:57", "-a", "log.txt", "-", stdin="Backup **done** <now>")
    assert {(m.chat, m.thread, m.text, m.file.name) for m in telegram.shown} == {
        (1, None, "Backup done <now>", "log.txt"),
        (GROUP, 57, "Backup done <now>", "log.txt"),
    }


@pytest.mark.slow
def test_send_says_what_went_wrong(famulus, telegram):
    telegram.troubles["sendMessage"].append(Refusal("Bad Request: chat not found"))
    refused = famulus("send", "--json", "hello", check=False)
    assert (refused.returncode, json.loads(refused.stdout)[0]["state"]) == (1, "failed")
    assert "chat not found" in refused.stderr and "chat not found" in famulus("gateway", "status").stdout
    assert famulus("send", check=False).returncode == 2
    assert "no platform 'fax'" in famulus("send", "-t", "fax", "hi", check=False).stderr


@pytest.mark.parametrize("refused", ["a", "b"])
async def test_a_refused_file_takes_neither_the_words_nor_the_other_files_with_it(gateway, telegram, tmp_path, refused):
    for name in "abc":
        (tmp_path / name).write_text(name)
    telegram.troubles["sendDocument"] += [*[None] * "abc".index(refused), Refusal("Bad Request: bad file")]
    files = tuple(Attachment(str(tmp_path / name), "text/plain") for name in "abc")
    await gateway.engine.journal.outbox.send(Outgoing(HOME, "Three files", files))
    await settled(gateway)
    assert [message.file.name for message in telegram.messages()] == [name for name in "abc" if name != refused]
    words = " ".join(telegram.texts())
    assert words.count("Three files") == words.count("could not send a file") == 1


async def test_reports_follow_a_group_that_became_a_supergroup(gateway, telegram):
    moved = Refusal("Bad Request: group chat was upgraded to a supergroup chat", migrate_to_chat_id=GROUP)
    telegram.troubles["sendMessage"].append(moved)
    for text in ("Monday", "Tuesday"):
        await gateway.engine.journal.outbox.send(Outgoing(Address("telegram", "-5"), text))
        await settled(gateway)
    assert telegram.texts(GROUP) == ["Monday", "Tuesday"]
