"""Writes a well-used home with the real command, and keeps it in homes/ with what the listings said of it.

python -m tests.released.keep_home FOLDER    # a new folder, whose name ends up in the archive
"""

import asyncio
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import famulus
from tests.fakes.chat import Call, FakeModel
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.gateway.running import gateway_process
from tests.helpers import Setup, eventually

HOMES = Path(__file__).with_name("homes")
SKILL = "---\nname: flour-report\ndescription: Total the flour deliveries.\n---\n\n1. Add up the kilograms.\n"
REPLIES = [
    Call("write_file", {"path": "flour.txt", "content": "Northmill: 100 kg 黑麦\n"}),
    Call("terminal", {"command": "cat flour.txt"}),
    Call("memory", {"action": "add", "target": "user", "content": "Weighs in kilograms."}),
    Call("skill_manage", {"action": "create", "name": "flour-report", "content": SKILL}),
    Call("skill_manage", {"action": "patch", "name": "flour-report", "old_string": "Add up", "new_string": "Sum"}),
    Call("todo", {"todos": [{"id": "1", "content": "Order spelt", "status": "pending"}]}),
    Call("terminal", {"command": "git push --force nowhere"}),
    Call("terminal", {"command": "echo rye > stock.txt; echo spelt > order.txt"}),
    "Northmill delivered 100 kg.",
]
FILES = {
    "work/stock.txt": b"wheat\n",
    "home/scripts/till.sh": b"echo '- 5 in the till'\n",
    "home/memories/MEMORY.md": "Owes £5".encode("cp1252"),
}
GRANTED = Call("terminal", {"command": "echo granted", "outside_sandbox": True})
USE = """
-z 'How much flour came from Northmill?'
-c -z '/title Flour'
-c -z 'And a question that is taken back'
-c -z /undo
cron create 'weekdays at 9 Europe/Oslo' 'Check the oven.' --name oven
cron run oven
cron pause oven
cron create 'every 2h' --script till.sh --no-agent --name till --deliver local
cron run till
users add ada telegram:42
users add bo telegram:43 --role guest --name Bo --day 2
webhook subscribe bell --deliver-only --prompt 'Ring {who}' --events ring --secret abcdef0123456789abcdef0123456789
webhook subscribe orders --secret 0123456789abcdef0123456789abcdef
auth add groq --api-key gsk_made_up_for_this_home
curator pin flour-report
"""
LISTINGS = """
sessions list
sessions search Northmill
sessions search 黑麦 kg
memory show
memory log
skills log flour-report
curator status
cron list
cron runs
audit
approvals list
checkpoints status
users list
pairing list
webhook list
auth list
"""


def environment(folder):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "FAMULUS_HOME": str(folder / "home"), "TZ": "UTC"}
    return env | {"PYTHONPATH": str(Path(famulus.__file__).parents[1]), "FAMULUS_NO_DISCOVERY": "1"}


def run(folder, line):
    command, env = [sys.executable, "-m", "famulus", *shlex.split(line)], environment(folder)
    return subprocess.check_output(command, cwd=folder / "work", env=env, stdin=subprocess.DEVNULL, text=True)


def use_model(folder, model, **others):
    settings = {"provider": "custom", "default": model.MODEL, "base_url": model.url, "price": {"input": 1, "output": 2}}
    others["agent"] = {"disabled_toolsets": ["web", "browser"]}
    (folder / "home/config.yaml").write_text(json.dumps({"model": settings, **others}))


def listing(folder, line):
    return json.loads(run(folder, f"{line} --json").replace(str(folder), "FOLDER"))


async def pair_and_chat(folder, telegram, model):
    setup = Setup(folder / "home", folder / "work", environment(folder) | {"TELEGRAM_BOT_TOKEN": TOKEN})
    async with gateway_process(setup) as gateway:
        telegram.say("Let me in")
        (invitation,) = await eventually(telegram.texts)
        run(folder, f"pairing approve --owner telegram {re.search('approve telegram ([A-Z0-9]+)', invitation)[1]}")
        telegram.say("Is the oven on?")
        await eventually(lambda: "ok" in telegram.texts())
        model.script(GRANTED, "It ran.")
        telegram.say("Leave the sandbox.")
        await eventually(lambda: any("echo granted" in text for text in telegram.texts()))
        telegram.say("/approve always")
        await eventually(lambda: "It ran." in telegram.texts())
        gateway.terminate()
        gateway.wait()


if __name__ == "__main__":
    folder = Path(name := sys.argv[1])
    with FakeModel(*REPLIES) as model, FakeTelegram() as telegram:
        model.respond = lambda body: "ok"
        for path, content in FILES.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        use_model(folder, model, platforms={"telegram": {"base_url": telegram.origin}})
        for line in USE.strip().splitlines():
            run(folder, line)
        asyncio.run(pair_and_chat(folder, telegram, model))
        listings = {line: listing(folder, line) for line in LISTINGS.strip().splitlines()}
        (folder / "written.json").write_text(json.dumps({"folder": name, "listings": listings}, indent=1))
        with tarfile.open(HOMES / f"{famulus.__version__}.tar.xz", "w:xz") as archive:
            for part in ("home", "work", "written.json"):
                archive.add(folder / part, part, filter=lambda info: None if info.name == "home/cache" else info)
