"""Writes a well-used home with the real command, and keeps it in homes/ with what the listings said of it.

python -m tests.released.keep_home VERSION

It needs Linux's sandbox, and Dovecot and Radicale as the tests of accounts do.
"""

import asyncio
import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from unittest.mock import patch

from ruamel.yaml import YAML

import famulus
from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.features.snapshots import taking
from famulus.journal import packed_runs
from famulus.journal.jobs import pack_old_runs
from tests.accounts.world import Diary, Post, ids, letter
from tests.channels.servers import PASSWORD, dovecot, radicale
from tests.fakes.chat import Call, FakeModel
from tests.fakes.telegram import TOKEN, FakeTelegram
from tests.gateway.chatting import GROUP
from tests.gateway.running import gateway_process
from tests.helpers import Setup, eventually
from tests.routines.test_routines import PROMPT, draft

HOMES = Path(__file__).with_name("homes")
FOLDER = Path("/tmp/bakery")
"""A home holds its own path, so that must say nothing of the machine."""
SKILL = "---\nname: flour-report\ndescription: Total the flour deliveries.\n---\n\n1. Add up the kilograms.\n"
REPLIES = [
    Call("write_file", {"path": "flour.txt", "content": "Northmill: 100 kg 黑麦\n"}),
    Call("terminal", {"command": "cat flour.txt"}),
    Call("memory", {"action": "add", "target": "user", "content": "Weighs in kilograms."}),
    Call("skill_manage", {"action": "create", "name": "flour-report", "content": SKILL}),
    Call("skill_manage", {"action": "patch", "name": "flour-report", "old_string": "Add up", "new_string": "Sum"}),
    Call("todo", {"todos": [{"id": "1", "content": "Order spelt", "status": "pending"}]}),
    Call("terminal", {"command": "git push --force nowhere"}),
    Call("terminal", {"command": "mv old/menu.txt menu.txt; echo rye > stock.txt; echo spelt > order.txt"}),
    "Northmill delivered 100 kg.",
]
FILES = {
    "work/stock.txt": b"wheat\n",
    "work/old/menu.txt": b"buns\n",
    "home/workspace/orders.txt": b"1\n2\n",
    "mill/prices.txt": b"Rye: 2\n",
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
cron create 'every 1d' 'Rye has a new price.' --watch /tmp/bakery/mill/prices.txt --no-agent --name prices
cron create 2099-01-01T09:00 'Renew the lease.' --no-agent --name lease
allow folder /tmp/bakery/mill
allow host mill.example.org --job oven
allow recipient priya@example.net
allow tool mail
allow tool calendar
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
secrets list
accounts list
mail changes
calendar changes
routines list
quiet show
cron runs bread
"""


def environment(folder):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "FAMULUS_HOME": str(folder / "home"), "TZ": "UTC"}
    return env | {"PYTHONPATH": str(Path(famulus.__file__).parents[1]), "FAMULUS_NO_DISCOVERY": "1"}


def run(folder, line, stdin=""):
    command, env = [sys.executable, "-m", "famulus", *shlex.split(line)], environment(folder)
    return subprocess.check_output(command, cwd=folder / "work", env=env, input=stdin, text=True)


def use_model(folder, model, **others):
    """The other settings stay."""
    settings = YAML().load(file) if (file := folder / "home/config.yaml").exists() else {}
    price = {"input": 1, "output": 2}
    settings["model"] = {"provider": "custom", "default": model.MODEL, "base_url": model.url, "price": price}
    settings["agent"] = {"disabled_toolsets": ["web", "browser"]}
    file.write_text(json.dumps({**settings, **others}))


def listing(folder, line):
    return json.loads(run(folder, f"{line} --json").replace(str(folder), "FOLDER"))


def make_routine(folder, model):
    run(folder, f"cron create 'every 1d' '{PROMPT}' --name orders")
    for _ in range(3):
        model.script(Call("read_file", {"path": "orders.txt"}), "Total: 3")
        run(folder, "cron run orders")
    model.script(draft())
    run(folder, "skills learn")
    run(folder, "routines on orders")


def use_accounts(folder, model):
    with dovecot() as imap, radicale(PASSWORD) as dav:
        post, diary = Post(imap), Diary(dav)
        post.receive(letter("Flour is late"))
        for name, user, server in (
            ("post", post.user, f"--imap imap://127.0.0.1:{post.port}"),
            ("diary", diary.user, f"--calendar {dav}"),
        ):
            run(folder, f"accounts add {name} --address ann@example.org --user {user} {server}", PASSWORD)
        (mail,) = ids(run(folder, "mail search"))
        move = Call("mail", {"action": "move", "id": mail, "folder": "Mill"})
        model.script(move, Call("calendar", {"action": "create", "title": "Delivery", "start": "2099-03-24T06:00"}))
        run(folder, "-z 'File the mail, and note the delivery.'")
        run(folder, "mail watch from:priya 'Say what she wants.'")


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
        model.script(Call("write_file", {"path": "rota.txt", "content": "Ada: Monday\n"}), "On the rota.")
        telegram.say("@famulus_bot I take Monday.", user=42, chat=GROUP)
        await eventually(lambda: "On the rota." in telegram.texts(GROUP))
        gateway.terminate()
        gateway.wait()


async def let_time_pass(folder):
    """What a gateway does only after days: it packs a job's old runs, and takes a snapshot."""
    config = load_config(folder / "home", environ=environment(folder) | {"TELEGRAM_BOT_TOKEN": TOKEN})
    async with open_engine(config) as engine:
        job = await Jobs(engine).create("every 1h", name="bread", prompt="Turn it.", no_agent=True, deliver="telegram")
        for _ in range(8):
            await engine.shared(Scheduler).see_through((await Jobs(engine).run_now(job.id)).id)
        with patch.object(packed_runs, "RUNS_IN_A_PACK", 4):
            assert await engine.journal.db.write(lambda tx: pack_old_runs(tx, 2))
        taking.take(config.home, time.time(), keep=1)


def write_home(folder):
    for path, content in FILES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    with FakeModel() as model, FakeTelegram() as telegram:
        model.respond = lambda body: "ok"
        use_model(folder, model, platforms={"telegram": {"base_url": telegram.origin}})
        make_routine(folder, model)
        model.script(*REPLIES)
        for line in USE.strip().splitlines():
            run(folder, line)
        run(folder, "secrets set MILL_TOKEN --host mill.example.org", "made-up-for-this-home")
        asyncio.run(pair_and_chat(folder, telegram, model))
        use_accounts(folder, model)
        asyncio.run(let_time_pass(folder))
        run(folder, "quiet set 22:00 05:00")
    listings = {line: listing(folder, line) for line in LISTINGS.strip().splitlines()}
    assert all(listings.values()), listings
    (folder / "written.json").write_text(json.dumps({"folder": str(folder), "listings": listings}, indent=1))


def check_anonymous(folder):
    places = (Path(famulus.__file__).parents[2], sys.prefix, sys.base_prefix, Path.home())
    for file in filter(Path.is_file, folder.rglob("*")):
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        found = [place for place in places if os.fsencode(f"{place}/") in data]
        assert not found, f"{file} holds a path of this machine: {found}"


def without_owner(info):
    info.uid = info.gid = 0
    info.uname = info.gname = ""
    return info


def keep(version):
    FOLDER.mkdir()
    try:
        write_home(FOLDER)
        shutil.rmtree(FOLDER / "home/cache", ignore_errors=True)
        check_anonymous(FOLDER)
        with tarfile.open(HOMES / f"{version}.tar.xz", "w:xz") as archive:
            for part in ("home", "work", "written.json"):
                archive.add(FOLDER / part, part, filter=without_owner)
    finally:
        shutil.rmtree(FOLDER)


if __name__ == "__main__":
    (version,) = sys.argv[1:]
    keep(version)
