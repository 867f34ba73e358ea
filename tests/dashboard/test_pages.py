import re
from pathlib import Path

import pytest

from famulus.chat.pairing import Pairing
from famulus.core.channel import Incoming
from famulus.core.entries import Input
from famulus.safety.people import People, Person
from famulus.ui.dashboard import rendering, web
from famulus.ui.dashboard.language import PLAIN, chinese
from famulus.ui.dashboard.pages import activity, settings
from tests.dashboard.furnishing import SKILL
from tests.dashboard.visiting import PAGES
from tests.fakes.chat import Call, Reply
from tests.helpers import eventually, use


async def test_every_page_loads_on_a_new_home_in_both_languages(owner):
    for path in PAGES:
        for language, word in (("en-GB", "Overview"), ("fr, zh-CN;q=0.8", "概览")):
            response = await owner.get(path, headers={"Accept-Language": language})
            assert response.status_code == 200 and word in response.text, path
    assert (await owner.get("/chat/none")).status_code == 404
    assert "whole number" in (await owner.get("/usage?days=many")).text


async def test_scripts_can_rely_on_the_fields(owner, session, model):
    """These may grow, and never shrink."""
    await use(session, model, "write_file", path="plan.txt", content="a plan")
    job = (await owner.do("jobs", schedule="every 1h", prompt="Hi"))["go"].removeprefix("/")
    promised = {
        "overview": "paused gateway sandbox questions jobs failures limits",
        "sessions": "more sessions hits",
        "sessions?q=write_file": "more sessions hits",
        f"sessions/{session.id}": "earlier session status blocks",
        "effects": "before rows",
        "memory": "more files changes waiting",
        "skills": "archived skills waiting",
        "skills/research": "text digest files skill revisions",
        "jobs": "jobs",
        job: "job runs",
        "usage": "days total by_day by_model by_job limits",
        "pairing": "pending approved",
        "settings": "secrets rows",
        "logs": "files file records",
    }
    given = {path: (await owner.get(f"/api/{path}")).json() for path in promised}
    assert {path: " ".join(data) for path, data in given.items()} == promised
    assert " ".join(given["sessions"]["sessions"][0]) == "id title source created_at updated_at"
    assert given["sessions?q=write_file"]["hits"][0]["session"]["id"] == session.id
    assert given["usage"]["total"]["usage"]["cache_write"] == 0


def test_every_text_has_a_translation_with_the_same_fields():
    files = [path for path in rendering.TEMPLATES.parent.rglob("*") if path.suffix in (".py", ".html")]
    found = re.findall(r"""(?:\b_|language)\(\s*(["'])(.+?)\1""", "".join(map(Path.read_text, files)))
    texts = {PLAIN.get(text, text) for _, text in found} | {*PLAIN.values(), *activity.RULES.values()}
    texts |= {text for topic in settings.TOPICS.values() for text in (topic.title, topic.about)}
    assert len(texts) > 150 and texts - chinese().keys() == set()
    for english, translated in chinese().items():
        assert set(re.findall("{.+?}", english)) == set(re.findall("{.+?}", translated))


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "![a](https://example.org/a.png) [![b](https://example.org/b.png)](https://example.org)",
        "[a](javascript:alert(1)) [b](data:text/html,x) [c](/api/sign-out) [d](//example.org) <vbscript:x>",
        '[a](https://example.org "x\\" onclick=\\"y") ```"><b>\n',
        "| a |\n|--:|\n| <i> |",
    ],
)
def test_markdown_gives_only_harmless_markup(text):
    for tag, attributes in re.findall(r"<(\w+)([^>]*)>", rendering.markdown(text)):
        assert tag in ("p", "a", "code", "table", "thead", "tbody", "tr", "th", "td")
        for name, value in re.findall(r'(\S+)="([^"]*)"', attributes):
            assert name in ("rel", "target", "title", "class") or (name == "href" and value.startswith("https://"))


async def test_a_message_that_is_sent_twice_is_taken_once(owner, model, engine):
    model.script("ok")
    first, second = [await owner.do("messages", text="Hello", key="k") for _ in range(2)]
    await engine.settle()
    assert first["go"] == second["go"] and len(model.requests) == 1
    assert "/undo" in (await owner.do("messages", text="/help", session=first["go"].removeprefix("/chat/")))["html"]


async def test_an_attachment_is_stored_safely_and_never_shown_as_a_page(owner, model, engine, setup, monkeypatch):
    model.script("ok")
    files = {"files": ("../../evil.html", b"<script>alert(1)</script>", "image/png")}
    session = (await owner.post("/api/messages", files=files)).json()["go"].removeprefix("/chat/")
    await engine.settle()
    (file,) = (await owner.data(f"sessions/{session}"))["blocks"][0]["files"]
    assert [path.name for path in (setup.home / "files").rglob("*.html")] == ["evil.html"]
    response = await owner.get(f"/api/files/{file['place']}")
    assert response.headers["content-disposition"].startswith("attachment") and response.content == files["files"][1]
    monkeypatch.setattr(web, "MAX_BODY", 20)
    assert (await owner.post("/api/messages", files=files)).status_code == 413


async def test_history_search_and_failures(owner, session, model):
    model.script("Rye needs a sourdough.", Reply("bad key", status=401))
    await session.run("How do I bake?")
    await session.run("Again")
    assert "<mark>sourdough</mark>" in (await owner.get("/history?q=sourdough")).text
    assert [failure["link"] for failure in (await owner.data("overview"))["failures"]] == [f"/chat/{session.id}"]
    assert "bad key" in (await owner.get(f"/chat/{session.id}")).text
    assert (await owner.data("usage"))["total"]["cost"] > 0
    assert 'aria-label="Cost by day"' in (await owner.get("/usage")).text


async def test_memory_edits_lose_nothing(owner, setup):
    file = setup.home / "memories" / "USER.md"
    for entry in ("Likes tea.", "Has a cat.\r\nIt is grey."):
        await owner.do("memory/user", new=entry)
    await owner.do("memory/user", old="Has a cat.\r\nIt is grey.", new="Has a dog.")
    assert "in the meantime" in (await owner.do("memory/user", 403, old="Has a cat.", new="Has a fish."))["error"]
    await owner.do("memory/user", 400, new="long " * 274)
    assert file.read_text() == "Likes tea.\n§\nHas a dog."
    await owner.do(f"memory/changes/{(await owner.data('memory'))['changes'][0]['id']}/revert")
    assert file.read_text() == "Likes tea.\n§\nHas a cat.\nIt is grey."


async def test_a_skill_is_reviewed_edited_reverted_and_pinned(owner, setup, engine, session, model):
    await setup.apply(engine, skills={"write_approval": True})
    await use(session, model, "skill_manage", action="create", name="rye-bread", content=SKILL)
    (waiting,) = (await owner.data("skills"))["waiting"]
    await owner.do(f"review/{waiting['id']}", approve=1)
    opened = await owner.data("skills/rye-bread")
    await owner.do("skills/rye-bread/save", digest=opened["digest"], text=opened["text"] + "Wait.\n")
    await owner.do("skills/rye-bread/save", 403, digest=opened["digest"], text=opened["text"] + "Stale.\n")
    assert '"added">+Wait.' in (await owner.get("/api/skills/rye-bread/revisions/2")).text
    await owner.do("skills/rye-bread/revert", number=1)
    await owner.do("skills/rye-bread/pin")
    now = await owner.data("skills/rye-bread")
    assert (now["text"], now["skill"]["pinned"], len(now["revisions"])) == (opened["text"], True, 3)
    assert (await owner.get("/skills/rye-bread")).status_code == 200


async def test_a_rollback_keeps_later_edits_unless_forced(owner, session, model, setup):
    await use(session, model, "write_file", path="plan.txt", content="the agent's")
    (file := setup.workspace / "plan.txt").write_text("mine")
    point = (await owner.data("effects"))["rows"][0]["point"]
    rollback = f"checkpoints/{point['store']}/{point['number']}/rollback"
    kept = await owner.do(rollback)
    assert file.read_text() == "mine" and "Overwrite my edits" in (await owner.get(kept["go"])).text
    await owner.do(rollback, force=1)
    assert not file.exists()
    undo = (await owner.data("effects"))["rows"][0]["point"]
    await owner.do(f"checkpoints/{undo['store']}/{undo['number']}/rollback")
    assert file.read_text() == "mine"


async def test_the_timeline_is_paged_without_gaps(owner, session, model, monkeypatch):
    monkeypatch.setattr(activity, "_PAGE", 2)
    for name in "abc":
        await use(session, model, "write_file", path=name, content=name)
    first = await owner.data("effects")
    last = await owner.data("effects", before=first["before"])
    points = [(row["point"]["changes"][0][1], row["point"]["later"]) for row in first["rows"] + last["rows"]]
    assert (points, last["before"]) == ([("c", 0), ("b", 1), ("a", 2)], 0)


async def test_secrets_are_write_only(owner, setup, engine):
    await owner.do("secrets", name="ODD_NAME", value="correct horse battery")
    await owner.do("settings", key="terminal.ssh_user", value="${ODD_NAME}")
    await owner.do("settings", key="model.api_key", value="plain-words-key")
    assert engine.config.settings.terminal.ssh_user == "correct horse battery"
    for path in ("/settings", "/api/settings", "/settings?section=secrets", "/settings?q=e"):
        text = (await owner.get(path)).text
        assert "ODD_NAME" in text and "correct horse" not in text and "plain-words" not in text
    await owner.do("settings", 400, key="model.api_key", value="(hidden)")
    await owner.do("settings", 400, key="terminal.timeout", value="soon")
    await owner.do("settings", key="terminal.ssh_user", reset=1)
    await owner.do("secrets", name="ODD_NAME", remove=1)
    assert "ODD_NAME" not in (setup.home / ".env").read_text() + (setup.home / "config.yaml").read_text()


async def test_without_a_model_it_opens_on_the_guided_start(owner, setup):
    assert (await owner.get("/")).status_code == 200
    (setup.home / "config.yaml").write_text("{}")
    assert (await owner.get("/")).headers["location"] == "/start"
    assert (await owner.data("overview"))["jobs"] == []


async def test_a_broken_config_is_shown_and_the_old_one_stays(owner, setup):
    (setup.home / "config.yaml").write_text("terminal: {timeout: soon}")
    assert "terminal.timeout" in (await owner.get("/")).text


async def test_pairing_and_logs(owner, engine, setup):
    await Pairing(engine.journal).offer_code("telegram", Incoming("1", "9", "9001", user_name="<b>Rui", direct=True))
    code = re.search("`(\\w{8})`", (await engine.journal.outbox.undelivered(0))[0].message.text)[1]
    page = (await owner.get("/pairing")).text
    assert "&lt;b&gt;Rui" in page and code not in page
    await owner.do("pairing/approve", platform="telegram", code=code)
    assert [row["owner"] for row in (await owner.data("pairing"))["approved"]] == [False]
    await owner.do("pairing/revoke", platform="telegram", user="9001")
    assert await Pairing(engine.journal).approved() == []

    (setup.home / "logs").mkdir(exist_ok=True)
    lines = "2026-01-02 03:04:05,006 INFO famulus[1]: fine\n2026-01-02 03:04:06,006 ERROR famulus[1]: broke\n    here\n"
    (setup.home / "logs" / "agent.log").write_text(lines)
    assert [r["text"] for r in (await owner.data("logs", file="../.env", q="error"))["records"]] == ["broke\n    here"]


async def test_nobody_reaches_another_persons_data(owner, visitor, engine, session, model):
    model.always("ok")
    people = People(engine.journal)
    await people.add(Person("bob"))
    await people.add(Person("gus", role="guest"))
    bob, guest = await visitor("bob"), await visitor("gus")
    await use(session, model, "write_file", path="zebra.txt", content="zebra")
    await use(
        session, model, "skill_manage", action="create", name="zebra", content=SKILL.replace("rye-bread", "zebra")
    )
    await owner.do("memory/user", new="Owns a zebra.")
    job = (await owner.do("jobs", schedule="every 1h", prompt="Feed the zebra"))["go"].removeprefix("/jobs/")
    model.script(Call("shred", {"what": "zebra"}))
    await session.submit(Input("zebra", attended=True))
    question = await eventually(session.open_question)
    point = next(row["point"] for row in (await owner.data("effects"))["rows"] if row["point"])

    for client in (bob, guest):
        for path in PAGES:
            response = await client.get(path)
            assert "zebra" not in response.text and response.status_code in (200, 403), path
        assert (await client.data("sessions", q="zebra"))["hits"] == []
        assert (await client.data("usage"))["total"]["requests"] == 0
        paths = (f"sessions/{session.id}", f"events?session={session.id}", f"jobs/{job}", "skills/zebra", "settings")
        for path in (*paths, "logs", "pairing", f"checkpoints/{point['store']}/{point['number']}"):
            assert (await client.get(f"/api/{path}")).status_code in (403, 404), path
        form = {"session": session.id, "question": question.id, "value": "once", "text": "Hi"}
        for path in ("messages", "answers", "stop", f"jobs/{job}/run", "memory/changes/1/revert", "secrets", "pause"):
            assert (await client.post(f"/api/{path}", data=form)).status_code in (403, 404), path
    await guest.do("jobs", 403, schedule="every 1h", prompt="Hi")
    await bob.do("jobs", schedule="every 1h", prompt="Hi")
    await bob.do("memory/user", new="Owns a llama.")
    own = (await bob.do("messages", text="My llama"))["go"]
    assert [(await client.get(own)).status_code for client in (bob, owner)] == [200, 404]
    assert "llama" not in (await owner.get("/memory")).text

    await people.remove("bob")
    assert (await bob.get("/api/sessions")).status_code == 401
