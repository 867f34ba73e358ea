"""How often everyday work asks, with default settings and a person who answers "always"."""

import subprocess
import sys

import pytest

from famulus.core.entries import Input
from famulus.engine.conversation import Conversation
from tests.access.test_network import read
from tests.access.test_secrets import GitServer, keep
from tests.fakes.chat import Call
from tests.hosts.helpers import free_port

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_registries")]
KEY = "sk-" + "a1B2c3" * 6


async def test_a_week_asks_once_for_each_new_thing_and_the_next_week_nothing(world, session, tmp_path):
    engine, notes = session.engine, world.user / "notes"
    notes.mkdir()
    (world.user / "lease.txt").write_text("The rent is 900.")
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", tmp_path / "served/a.git"], check=True)
    git = world.site("git.test", tls=True, kind=GitServer)
    news, blog, api, alerts = (
        world.site(f"{name}.test", tls=name == "api") for name in ("news", "blog", "api", "ntfy")
    )
    git.root = tmp_path / "served"
    news.pages = {"/": (f"Rain. More at {blog.url}/rain", 200, {"Content-Type": "text/plain"}), "/price": "19.99"}
    blog.pages["/rain"], api.pages["/"], alerts.pages["/"] = "All day.", "Three tasks.", "Sent."
    await keep(world, session, git)
    await world.setup.apply(engine, approvals={"mode": "smart"})
    world.model.script("Stored.")
    await session.result((await Conversation(session).send(Input(f"My key for the task list: {KEY}"))).input_id)

    def week(number):
        key, port = '-H "Authorization: $PASTED_API_KEY"', free_port()
        commit = "git -C site -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m Mine"
        serve = {"command": f"{sys.executable} -m http.server {port} -b 127.0.0.1", "background": True}
        append = {"path": f"{notes}/shopping.md", "content": "oat milk\n", "append": True}
        return [
            ("Add oat milk.", [Call("write_file", append)], "shopping.md"),
            ("Keep a sorted copy.", [f"sort {notes}/shopping.md | tee {notes}/week{number}.md"], "oat milk"),
            ("What is my rent?", [Call("read_file", {"path": "~/lease.txt"})], "900"),
            (f"Summarise {news.url}", [read(news.url), read(f"{blog.url}/rain")], "All day."),
            ("What are my tasks?", [f"curl -s {key} {api.url}"], "Three tasks."),
            ("Add a task.", [f"curl -s {key} -d title=Call {api.url}"], "Three tasks."),
            (f"Has {news.url}/price changed?", [f"curl -s {news.url}/price | tee -a prices"], "19.99"),
            ("Send the price to my phone.", [f"curl -s -d @prices {alerts.url}"], "Sent."),
            ("Start a site.", [f"git init -q site && {commit} && echo Made"], "Made"),
            ("Push it.", [f"git -C site push https://me:$API_THING@{git.place}/a.git HEAD:main"], "-> main"),
            (f"Clone {git.url}/a.git", [f"git clone -q {git.url}/a.git c{number} && git -C c{number} log"], "Mine"),
            (
                "Preview it.",
                [
                    Call("terminal", serve | {"notify_on_complete": False}),
                    f"curl -s --retry 20 --retry-all-errors --retry-delay 1 -f http://127.0.0.1:{port}",
                ],
                "prices",
            ),
        ]

    asked = []
    for number in (1, 2):
        chat = await engine.new_session()
        for request, calls, expected in week(number):
            assert expected in (await world.turn(chat, request, *calls, answer="always"))[-1], request
        asked.append(world.questions)
        world.questions = []
    first = [f"The folder {notes}", f"The secret PASTED_API_KEY for {api.place}", f"The host {alerts.place}"]
    assert asked == [first, []]
