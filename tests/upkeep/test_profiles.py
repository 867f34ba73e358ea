import json
import threading

import pytest

from famulus.app.compose import open_engine
from famulus.chat.gateway_status import gateway_running
from famulus.chat.health import order_file
from famulus.config import load_config
from famulus.core.home import Home
from famulus.features.jobs.jobs import Jobs
from famulus.hosts.run import run
from tests.fakes.chat import Call, Reply
from tests.gateway.chatting import GROUP, ask, shown
from tests.gateway.running import gateway_here, gateway_process, shred
from tests.helpers import eventually, said
from tests.upkeep.helpers import state_of, write


@pytest.fixture
def work(setup, model):
    """A profile, which the model tells from the default one by its persona."""
    home = setup.home / "profiles/work"
    write(home / "config.yaml", json.dumps({"model": setup.settings["model"]}))
    write(home / "SOUL.md", "You are WORKER.")
    model.respond = lambda body: "from work" if "WORKER" in said(body, "system") else "from default"
    return home


def route(setup, **where):
    setup.configure(gateway={"profile_routes": [{"profile": "work", "platform": "telegram", **where}]})


def test_a_profile_from_cradle_to_grave(setup, model, cli, tmp_path):
    model.script("ok")
    write(setup.home / ".env", "GROQ_API_KEY=gsk-1\nTELEGRAM_BOT_TOKEN=1:abc\n")
    write(setup.home / "memories/MEMORY.md", "Private.")
    setup.configure(health={"ping_url": "http://127.0.0.1:9/ping"})
    cli("profile", "create", "work", "--clone")
    assert "ping_url" not in (setup.home / "profiles/work/config.yaml").read_text()
    assert (setup.home / "profiles/work/.env").read_text() == "GROQ_API_KEY=gsk-1\n"
    assert not (setup.home / "profiles/work/memories").exists()
    for name in ("work", "default", "../out", ""):
        cli("profile", "create", name, code=1)

    cli("profile", "use", "work")
    cli("-z", "Only at work.")
    assert (len(cli("sessions", "list", "--json")), cli("-p", "default", "sessions", "list", "--json")) == (1, [])
    cli("profile", "route", "work", "telegram:-100:7")
    assert "not a chat's address" in cli("profile", "route", "work", "telegrm:1", code=1)
    cli("profile", "rename", "work", "job")
    listed = [(row["name"], row["active"], row["chats"]) for row in cli("profile", "list", "--json")]
    assert listed == [("default", False, []), ("job", True, ["telegram:-100:7"])]

    cli("profile", "export", "job", "-o", archive := tmp_path / "job.zip")
    assert "is routed" in cli("profile", "delete", "job", "--yes", code=1)
    cli("profile", "route", "default", "telegram:-100:7")
    assert "--yes" in cli("profile", "delete", "job", code=1)
    cli("profile", "delete", "default", "--yes", code=1)
    cli("profile", "delete", "job", "--yes")
    assert "'default'" in cli("-z", "/profile")
    cli("profile", "import", archive)
    assert cli("-p", "job", "sessions", "search", "--json", "work")[0]["content"] == "Only at work."


async def test_a_topic_is_answered_by_its_profile_and_stored_only_there(setup, telegram, work):
    route(setup, chat_id=GROUP, thread_id=7)
    setup.configure(platforms={"telegram": {"base_url": telegram.origin, "require_mention": False}})
    async with gateway_here(setup) as gateway:
        await eventually(lambda: gateway.profiles.running)
        assert (await ask(telegram, "Quarterly figures?", "from", chat=GROUP, topic=7)).text == "from work"
        assert (await ask(telegram, "Dinner?", "from", chat=GROUP, topic=8)).text == "from default"
        assert "'work', in" in (await ask(telegram, "/profile", "profile", chat=GROUP, topic=7)).text

        assert gateway_running(Home(work))
        order_file(Home(work), "restart").touch()
        assert order_file(Home(setup.home), "restart").exists()

        await setup.apply(gateway.engine, gateway={"profile_routes": []})
        await gateway.apply_config()
        assert (await ask(telegram, "And now?", "from", chat=GROUP, topic=7)).text == "from default"
        assert not gateway_running(Home(work))
    at_work, at_home = str(state_of(work)["state.db"]), str(state_of(setup.home)["state.db"])
    assert "Quarterly" in at_work and "Quarterly" not in at_home and "Dinner" not in at_work


async def test_a_routed_profile_asks_runs_jobs_and_lets_in_whom_the_host_does(setup, telegram, model, work):
    route(setup)
    async with gateway_here(setup) as gateway:
        engine = (await eventually(lambda: gateway.profiles.running.get("work"))).engine
        engine.registry.add(shred)
        model.script(Call("shred", {"what": "it"}), "Shredded.")
        await ask(telegram, "Shred it.", "it shreds")
        await ask(telegram, "/approve", "Shredded.")

        job = await Jobs(engine).create("every 1h", prompt="Stand-up!", no_agent=True, deliver="telegram")
        await Jobs(engine).run_now(job.id)
        await shown(telegram, "Stand-up!")

        await ask(telegram, "Let me in.", "pairing approve", user=99)
        assert len(model.requests) == 2
    assert "99" in str([row for row in state_of(setup.home)["state.db"]["records"] if "pair" in row[0]])


async def test_messages_wait_for_a_profile_that_cannot_start(setup, telegram, model, work):
    route(setup, chat_id=1)
    good = (work / "config.yaml").read_text()
    write(work / "config.yaml", "model: [")
    async with gateway_here(setup) as gateway:
        await eventually(lambda: gateway.supervisor.parts["profile work"].failures)
        await ask(telegram, "Confidential.", "Your messages are saved")
    write(work / "config.yaml", good)
    async with gateway_here(setup):
        await shown(telegram, "from work")
    assert ["WORKER" in said(request, "system") for request in model.requests] == [True]


@pytest.mark.slow
async def test_a_routed_turn_outlives_a_kill_and_the_logs_hide_the_profiles_keys(setup, telegram, model, work, famulus):
    write(work / ".env", "WORK_TOKEN=w0rk-1a2b3c4d5e\n")
    model.script(Reply("Cut off.", hold=threading.Event()), Reply("w0rk-1a2b3c4d5e", status=503), "Second try.")
    async with gateway_process(setup):
        famulus("profile", "route", "work", "telegram:1")
        await eventually(lambda: gateway_running(Home(work)))
        telegram.say("Take your time.")
        await eventually(lambda: model.requests)
    async with gateway_process(setup) as process:
        await shown(telegram, "Second try.")
        assert "WORKER" in said(model.requests[-1], "system")
        assert f"process {process.pid}" in famulus("-p", "work", "status").stdout
        famulus("-p", "work", "gateway", "stop")
        assert process.wait(60) == 0
    assert "w0rk-1a2b3c4d5e" not in famulus("logs", "gateway", "-n", "1000").stdout


async def test_a_profiles_commands_cannot_read_the_other_homes(setup, work):
    write(setup.home / ".env", "KEY=default-only\n")
    write(setup.home / "profiles/other/.env", "KEY=other-only\n")
    write(work / "workspace/mine", "my-own")
    async with open_engine(load_config(work, environ=setup.env), workspace=work / "workspace") as engine:
        if not (host := await engine.host()).protection.confined:
            pytest.skip("no sandbox works here")
        done = await run(host, "cat ../../../.env ../../other/.env mine; echo new > new", timeout=60)
    assert "my-own" in done.text and "-only" not in done.text
    assert (work / "workspace/new").exists()
