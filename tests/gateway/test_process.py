import asyncio
import json
import os
import random
import subprocess
import sys
import threading

import pytest

from tests.fakes.chat import Reply
from tests.fakes.telegram import TOKEN
from tests.gateway.chatting import ask, shown
from tests.gateway.running import gateway_process
from tests.helpers import eventually, said

STUCK = """
import asyncio, time
from famulus.__main__ import main
from famulus.gateway import recovery

async def block(engine):
    await asyncio.sleep(0.1)
    time.sleep(100)

recovery.resume_sessions = block
main()
"""


def status(famulus):
    return json.loads(famulus("gateway", "status", "--json").stdout)


@pytest.mark.slow
async def test_seeded_kills_lose_nothing_and_repeat_nothing_unmarked(setup, telegram, model):
    rng, users = random.Random(4), iter(range(100, 1000))
    setup.env["TELEGRAM_ALLOW_ALL_USERS"] = "true"
    delays = random.Random(5)
    model.respond = lambda body: Reply(f"answer {said(body).split()[-1]}", delay=delays.uniform(0, 0.05))
    asked = []
    for _ in range(8):
        async with gateway_process(setup):
            # What the last kill cut off comes first: a turn that is cut off three times is set aside on purpose.
            await eventually(lambda: all(map(telegram.texts, asked)))
            for _ in range(rng.randint(2, 8)):
                asked.append(user := next(users))
                telegram.say(f"question {user}", user=user)
                await asyncio.sleep(rng.uniform(0, 0.05))
        asked.append(user := next(users))
        telegram.say(f"question {user}", user=user)
    async with gateway_process(setup) as process:
        await eventually(lambda: all(map(telegram.texts, asked)))
        process.terminate()
        assert await asyncio.to_thread(process.wait) == 0
    for user in asked:
        first, *repeats = telegram.texts(user)
        assert first.endswith(f"answer {user}")
        assert set(repeats) <= {f"(possible repeat)\nanswer {user}"}


@pytest.mark.slow
async def test_a_turn_that_brings_it_down_three_times_is_set_aside(setup, telegram, model):
    model.respond = lambda body: Reply("never", delay=120)
    telegram.say("poison")
    for attempt in (1, 2, 3):
        async with gateway_process(setup):
            await eventually(lambda attempt=attempt: len(model.requests) == attempt)
    async with gateway_process(setup):
        await shown(telegram, "set this request aside")


@pytest.mark.slow
async def test_one_instance_that_reloads_its_config_and_drains(setup, telegram, model, famulus):
    async with gateway_process(setup) as process:
        second = famulus("gateway", "run", check=False)
        assert second.returncode == 1 and "already running" in second.stderr
        assert "telegram: running (@famulus_bot)" in famulus("gateway", "status").stdout

        (setup.home / "config.yaml").write_text("model: [")
        await eventually(lambda: "config: failing" in famulus("gateway", "status").stdout)
        await ask(telegram, "/restart", "would not come up")
        setup.configure(model={"default": "another-model"})
        await eventually(lambda: "config: failing" not in famulus("gateway", "status").stdout)

        model.script(Reply("Finished in time", hold=(hold := threading.Event())))
        telegram.say("go")
        await eventually(lambda: model.requests)
        process.terminate()
        await eventually(lambda: "stopping" in famulus("gateway", "status").stdout)
        hold.set()
        assert await asyncio.to_thread(process.wait) == 0
    assert telegram.texts()[-1] == "Finished in time"
    assert model.requests[0]["model"] == "another-model"
    assert f"Workspace: {setup.home / 'workspace'}" in said(model.requests[0], "system")
    assert TOKEN not in (setup.home / "logs" / "gateway.log").read_text()


@pytest.mark.slow
async def test_start_restart_pause_send_and_stop(telegram, model, famulus):
    model.always("ok")
    try:
        famulus("gateway", "start")
        before = status(famulus)
        famulus("gateway", "restart")
        after = status(famulus)
        assert after["pid"] == before["pid"] and after["started_at"] > before["started_at"]
        await ask(telegram, "/restart", "Restarting")
        await eventually(lambda: (status(famulus)["started_at"] or 0) > after["started_at"])
        famulus("pause")
        await ask(telegram, "hello", "paused")
        famulus("send", "from a script")
        famulus("resume")
        await shown(telegram, "ok")
    finally:
        famulus("gateway", "stop")
    assert not status(famulus)["running"]
    assert [text for text in telegram.texts() if "paused" not in text] == ["Restarting.", "from a script", "ok"]


@pytest.mark.slow
async def test_the_watchdog_ends_a_stuck_loop(setup):
    setup.configure(gateway={"watchdog_timeout": 2})
    async with gateway_process(setup, program=("-c", STUCK), wait=False) as process:
        assert await asyncio.to_thread(process.wait) == 75
    assert "in block" in (setup.home / "logs" / "gateway.log").read_text()


@pytest.mark.slow
def test_setup_checks_the_token_and_platforms_lists_it(setup, telegram, famulus):
    assert "@famulus_bot" in famulus("gateway", "setup", "telegram").stdout
    listed = {row["id"]: row for row in json.loads(famulus("gateway", "platforms", "--json").stdout)}
    assert listed["telegram"]["enabled"]
    del setup.env["TELEGRAM_BOT_TOKEN"]
    assert "Set TELEGRAM_BOT_TOKEN" in famulus("gateway", "setup", "telegram", check=False).stderr


@pytest.mark.slow
def test_setup_at_a_terminal_saves_the_token_unseen(setup, telegram):
    for name in ("TELEGRAM_BOT_TOKEN", "TELEGRAM_ALLOWED_USERS", "TELEGRAM_HOME_CHANNEL"):
        del setup.env[name]
    ours, theirs = os.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command, screen = [sys.executable, "-m", "famulus", "gateway", "setup"], b""
    with (
        subprocess.Popen(command, env=setup.env, start_new_session=True, **ends) as process,
        os.fdopen(ours, "r+b", 0) as tty,
    ):
        os.close(theirs)
        answers = {b"Platform [": "", b"BOT_TOKEN)": TOKEN, b"WEBHOOK_URL": "", b"_OWNER": "7"}
        for prompt, answer in answers.items():
            while prompt not in screen:
                screen += tty.read(4096)
            tty.write(f"{answer}\n".encode())
        while b"gateway start" not in screen:
            screen += tty.read(4096)
        assert process.wait() == 0
    assert b"@famulus_bot" in screen and TOKEN.encode() not in screen
    assert setup.config().env.items() >= {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_OWNER": "7"}.items()
