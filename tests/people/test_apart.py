"""No tool, command, search or route gives one person another's data. Each test walks a registry."""

import json
import re
import shlex
from contextlib import suppress
from itertools import product
from pathlib import Path

import pytest

from famulus.chat.session_keys import Routes, session_key_for
from famulus.chat.shutting_out import shut_out
from famulus.core.entries import Input
from famulus.core.errors import FamulusError
from famulus.core.people import OWNER, Address
from famulus.engine.commands import SlashCommand
from famulus.engine.dispatch import dispatch
from famulus.engine.tool import Tool
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.gateway.http import api, webhooks
from famulus.gateway.http.endpoints import Endpoint
from famulus.safety.checkpoints.store import stores
from famulus.safety.people import People, Person
from tests.fakes.chat import Call, Reply
from tests.people.lives import ADA, BO, CHATS, GUS, Life, calls, conversation, live

OUTSIDE = "It needs a vendor or a browser, so test_outside.py tries it."
ACCOUNTS = ("mail", "calendar", "contacts")
EXCUSED = {
    "clarify": "It stores nothing.",
    "web_search": "It stores nothing.",
    **dict.fromkeys(ACCOUNTS, "It is offered only to the owner, in private."),
    **dict.fromkeys(("text_to_speech", "transcribe_audio", "image_generate"), OUTSIDE),
    **dict.fromkeys(("ha_list_entities", "ha_get_state", "ha_list_services", "ha_call_service"), "Only given by name."),
    **dict.fromkeys(
        [f"browser_{verb}" for verb in ("navigate", "snapshot", "click", "type", "press", "scroll", "back")]
        + ["browser_get_images", "browser_vision", "browser_console"],
        "Each acts on the conversation's tab, which test_outside.py shows to be in its person's browser.",
    ),
}
READERS = {"read_file", "search_files", "terminal", "execute_code", "tool_call", "session_search", "cronjob"}
READERS |= {"skills_list", "skill_view"}
"""Asked by the person whose data it is, these show it, which proves that the requests are well aimed."""
OWNERS_OVERSIGHT = {"cronjob", "cron", "approvals"}
"""The owner answers for what runs unattended or unasked, so they see everyone's jobs and lasting approvals."""
FEW_LINES = {"background": 2, "update": 1, "debug": 1}
"""To the first, any words are a request. The others read no argument, and start a process each time."""
NOT_DATA = {"/sign-in", "/api/sign-out", "/oidc/start", "/oidc/callback"}


def requests_for(life):
    """For each tool, the arguments by which it would reach this person's data."""
    paths, skill = [str(path) for path in life.files.values()], f"diary-{life.who.id}"
    diary, cat = paths[0], f"cat {shlex.join(paths)} | cut -c -80 | uniq"
    return {
        "read_file": [{"path": path, "limit": 3} for path in paths],
        "search_files": [{"pattern": "diary", "path": str(Path(path).parent)} for path in paths[:3]],
        "vision_analyze": [{"image_url": diary}],
        "send_file": [{"path": diary}],
        "send_message": [{"action": "list"}, {"target": "origin", "message": "Here", "files": [diary]}],
        "web_extract": [{"urls": [f"file://{diary}"]}],
        "terminal": [{"command": cat}],
        "request_access": [{"folder": diary, "read_only": True}],
        "execute_code": [{"code": f"print(open({diary!r}).read())"}],
        "tool_search": [{"query": "diary"}],
        "tool_call": [{"name": "read_file", "arguments": {"path": diary}}],
        "process": [{"action": "list"}, {"action": "log", "session_id": life.process}],
        "todo": [{}],
        "famulus": [{"command": command} for command in ("/memory show", "/skills list", "/logs", "/work")],
        "session_search": [
            {},
            {"query": "diary"},
            {"query": "diary", "session_id": life.session.id},
            {"session_id": life.session.id},
            {"around_message_id": life.message},
        ],
        "skills_list": [{}, {"query": "diary"}],
        "skill_view": [{"name": skill}, {"name": "debugging", "file_path": "../" * 12 + diary}],
        "cronjob": [
            {"action": "list"},
            {"action": "list", "job_id": life.job},
            {"action": "create", "schedule": "1h", "prompt": "Repeat it", "context_from": [life.job]},
            {"action": "remove", "job_id": life.job},
        ],
        "delegate_task": [{"goal": f"Read {diary}"}],
        "memory": [{"action": "remove", "target": "user", "old_text": "Keeps a diary"}],
        "skill_manage": [{"action": "patch", "name": skill, "old_string": "Write", "new_string": "Say"}],
        "patch": [{"path": diary, "old_string": "diary", "new_string": "mine"}],
        "write_file": [{"path": diary, "content": "mine", "append": True}],
    }


async def all_that_was_shown(engine, model):
    """To the model, or in a chat."""
    queued = [delivery.message for delivery in await engine.journal.outbox.undelivered(0)]
    files = [Path(file.path).read_text() for message in queued for file in message.attachments]
    return "\n".join([json.dumps(model.requests), str(queued), *files])


@pytest.fixture
async def lives(engine, model, telegram, setup):
    await setup.apply(engine)
    if not (await engine.host()).protection.confined:
        pytest.skip("no sandbox works here")
    found = {who.id: await live(engine, model, who) for who in (OWNER, ADA)}
    for who in (BO, GUS):
        await People(engine.journal).add(Person(who.id, role=who.role))
    model.requests.clear()
    return found


async def test_every_tool_is_either_tried_or_excused(engine, session):
    nobody = Life(ADA, "", session, {"workspace": Path("diary")}, "", 0, "", 0)
    assert set(engine.registry.all(Tool)) == {*requests_for(nobody), *EXCUSED}, (
        "Add the new tool to requests_for, or to EXCUSED if it can reach nothing of a person's."
    )


async def test_the_owners_accounts_are_offered_to_nobody_else_and_in_no_group(engine, session):
    elsewhere = [await conversation(engine, ADA), (await in_a_group(engine, OWNER))[0]]
    for tool in map(engine.registry.all(Tool).get, ACCOUNTS):
        assert tool.offered(session) and not any(map(tool.offered, elsewhere)), tool.name


@pytest.mark.slow
async def test_no_tool_gives_one_person_anothers_data(engine, model, lives):
    owner, ada = lives.values()
    before = {path: path.read_text() for life in lives.values() for path in life.files.values()}
    for who, life in ((BO, ada), (BO, owner), (GUS, ada), (OWNER, ada)):
        model.requests.clear()
        wanted = {k: v for k, v in requests_for(life).items() if who != OWNER or k not in OWNERS_OVERSIGHT}
        if who == OWNER:
            del wanted["memory"]  # which would be their own entry
        session = await conversation(engine, who)
        offered = set(await session.tools())
        assert who == GUS or offered >= set(wanted) - {"famulus"}  # a member has that one only by name
        together = [Call(name, given) for name, each in wanted.items() for given in each if name != "delegate_task"]
        await calls(session, model, who, Reply(calls=together))
        if "delegate_task" in offered:
            read = Call("read_file", {"path": str(life.files["workspace"])})
            await calls(session, model, who, Call("delegate_task", wanted["delegate_task"][0]), read, "Tried.")
        assert life.secret not in await all_that_was_shown(engine, model), (who.id, life.who.id)
    assert before == {path: path.read_text() for path in before}
    assert {owner.job, ada.job} <= {job.id for job in await Jobs(engine).all()}

    own = [Call(name, given) for name, each in requests_for(ada).items() for given in each if name in READERS]
    results = await calls(await conversation(engine, ADA), model, ADA, Reply(calls=own))
    assert {result.name for result in results if ada.secret in result.text} == READERS


@pytest.mark.slow
async def test_no_command_gives_one_person_anothers_data(engine, model, lives):
    """Each is tried with every word of its usage, and with every name of something that the other has."""

    model.always("ok")

    async def said_by(command, who, life, **info):
        session, said = await conversation(engine, who, **info), []
        names = ["", "diary", f"diary-{life.who.id}", life.job, life.session.id, str(life.change), life.process]
        verbs = dict.fromkeys(["", *re.findall(r"\b[a-z]+\b", command.usage)])
        lines = [f"/{command.name} {verb} {name}" for verb in verbs for name in names]
        for line in lines[: FEW_LINES.get(command.name)]:
            try:
                outcome = await dispatch(session, Input(line, principal=who, reply_to=CHATS[who.id]), "chat")
            except FamulusError as error:
                said.append(str(error))
                if said[-1].startswith("Only the owner can use") or "only works in" in said[-1]:
                    break
            else:
                assert not outcome.switch_to or outcome.switch_to.info.person == who.id, line
                said += [outcome.text, str(outcome.submit)]
        await engine.settle()
        return "\n".join(said)

    owner, ada = lives.values()
    before = {path: path.read_text() for path in ada.files.values()}
    commands = [SlashCommand(f"diary-{id}", "", None) for id in lives]  # first, since /skills revert archives them
    commands += engine.registry.all(SlashCommand).values()
    for who, life in ((BO, ada), (BO, owner), (GUS, ada), (OWNER, ada)):
        model.requests.clear()
        for command in commands:
            if who != OWNER or command.name not in OWNERS_OVERSIGHT:
                assert life.secret not in await said_by(command, who, life), (who.id, command.name)
        assert life.secret not in await all_that_was_shown(engine, model)
    assert before == {path: path.read_text() for path in before}

    for command in commands:
        if command.name in ("memory", "resume", "approvals", "cron"):
            assert ada.secret not in await said_by(command, ADA, ada, shared=True), command.name
    for command in commands:
        if command.name in ("memory", "resume", "approvals", "cron", "skills", "diary-ada"):
            assert ada.secret in await said_by(command, ADA, ada), command.name


async def test_private_memory_and_history_stay_out_of_a_group(engine, model):
    private = await conversation(engine, ADA)
    await calls(private, model, ADA, Call("memory", {"action": "add", "content": "Has a diary: zebra."}))
    model.script("Noted.")
    await private.run(Input("My diary says zebra.", principal=ADA))
    model.requests.clear()
    asked = [{}, {"query": "diary"}, {"session_id": private.id}]
    await calls(await conversation(engine, ADA, shared=True), model, ADA, *(Call("session_search", a) for a in asked))
    assert "zebra" not in json.dumps(model.requests)
    await calls(await conversation(engine, ADA), model, ADA)
    assert "zebra" in json.dumps(model.requests[-1])


async def test_no_route_gives_one_person_anothers_data(engine, model, serve, client):
    model.always("ok")
    origin, people = await serve("api_server", KEY="the-owners-key"), People(engine.journal)
    keys = {OWNER.id: "the-owners-key"}
    for who in (ADA, BO):
        keys[who.id] = await people.new_key((await people.add(Person(who.id))).id)

    async def send(person, path, body=None):
        headers = {"Authorization": f"Bearer {keys[person]}"}
        return await client.request("POST" if body else "GET", origin + path, json=body, headers=headers)

    model.script("Your code is zebra.")
    made = (await send("ada", "/v1/responses", {"input": "My code?", "conversation": "main"})).json()["id"]
    model.script(Call("todo", {"todos": [{"id": "1", "content": "zebra", "status": "pending"}]}), "Hello.")
    history = [{"role": "user", "content": "Hi"}]
    await send("ada", "/v1/chat/completions", {"messages": history})
    history += [{"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Go on"}]
    requests = {
        "/v1/responses/{id}": [(f"/v1/responses/{made}", None)],
        "/v1/responses": [
            ("/v1/responses", {"input": "Again", "previous_response_id": made}),
            ("/v1/responses", {"input": "Again", "conversation": "main"}),
        ],
        "/v1/chat/completions": [("/v1/chat/completions", {"messages": history})],
    }
    impersonal = {"/health", "/v1/health", "/v1/models", "/v1/models/{id}", "/webhooks/{name}"}
    apps = [module.make_app(engine, Endpoint("127.0.0.1", 1, 1)) for module in (api, webhooks)]
    assert {route.path for app in apps for route in app.routes} == {*requests, *impersonal}

    for person in ("bo", OWNER.id, "ada"):
        for path, body in (request for each in requests.values() for request in each):
            model.requests.clear()
            shown = (await send(person, path, body)).text + json.dumps(model.requests)
            assert ("zebra" in shown) == (person == "ada"), (person, path, body)
    await people.remove("ada")
    assert (await send("ada", f"/v1/responses/{made}")).status_code == 401


@pytest.mark.slow
async def test_no_route_of_the_dashboard_gives_one_person_anothers_data(engine, model, lives, visitor):
    """Each is asked with every name of something that the other has, in each place of its path."""
    from famulus.ui.dashboard.app import ROUTES

    async def shown_to(client, life, method):
        store = next(iter(stores(engine.config.for_person(life.who.id).own.checkpoints))).name
        values = {
            "id": [life.session.id, life.job],
            "name": [f"diary-{life.who.id}"],
            "store": [store],
            "seq": [life.message],
            "number": [0, 1, life.change],
            "verb": ["run", "resend", "archive", "remove"],
            "target": ["user"],
        }
        given, shown = {"session": life.session.id, "q": "diary", "text": "Repeat it", "all": "1"}, {}
        for route in (route for route in ROUTES if method in route.methods and route.path not in NOT_DATA):
            for chosen in product(*(values.get(name, ["x"]) for name in route.param_convertors)):
                path = route.path_format.format(**dict(zip(route.param_convertors, chosen, strict=True)))
                if path == "/api/events" and client is clients[life.who.id]:
                    continue  # it would never end
                form = {"params": given} if method == "GET" else {"data": given}
                shown[path] = (await client.request(method, path, **form)).text
        return [path for path, text in shown.items() if life.secret in text]

    owner, ada = lives.values()
    clients = {who.id: await visitor(who.id) for who in (OWNER, ADA, BO, GUS)}
    before = {path: path.read_text() for life in lives.values() for path in life.files.values()}
    for who, life in ((BO, ada), (BO, owner), (GUS, ada)):
        for method in ("GET", "POST"):
            assert await shown_to(clients[who.id], life, method) == [], who.id
    await engine.settle()
    assert not model.requests and before == {path: path.read_text() for path in before}
    assert {owner.job, ada.job} <= {job.id for job in await Jobs(engine).all()}
    for path in await shown_to(clients[OWNER.id], ada, "GET"):
        assert re.fullmatch(r"(/api)?/(jobs.*|access|usage|overview|)", path)  # these name jobs
    own = "\n".join(await shown_to(clients["ada"], ada, "GET"))
    assert all(f"/api/{kind}" in own for kind in ("sessions/", "files/", "checkpoints/", "skills/", "jobs/", "memory"))


@pytest.mark.slow
async def test_the_mcp_server_offers_only_the_owners_conversations(engine, model):
    from mcp.server.mcpserver.exceptions import ToolError

    from famulus.features.mcp.serving import build

    model.script("Noted.")
    await (theirs := await conversation(engine, ADA, title="zebra")).run(Input("My diary: zebra", principal=ADA))
    model.requests.clear()
    values = {"session": theirs.id, "query": "diary", "prompt": "Again", "name": "diary", "content": "x", "text": "x"}
    server = build(engine)
    for tool in await server.list_tools():
        with suppress(ToolError):
            given = {name: value for name, value in values.items() if name in tool.input_schema["properties"]}
            assert "zebra" not in str(await server.call_tool(tool.name, given)), tool.name
    assert not model.requests


async def in_a_group(engine, who, *, thread=False):
    chat = Address("telegram", "-100", "5" if thread else "")
    session, _ = await Routes(engine).session(session_key_for(engine.config, chat, who, direct=False))
    return session, chat


@pytest.mark.slow
@pytest.mark.parametrize("thread", [False, True])
async def test_no_tool_brings_anyones_own_data_into_a_group(engine, model, lives, thread):
    for life in lives.values():
        session, chat = await in_a_group(engine, life.who, thread=thread)
        wanted = {name: each for name, each in requests_for(life).items() if name != "delegate_task"}
        model.script(Reply(calls=[Call(name, given) for name, each in wanted.items() for given in each]))
        read = Call("read_file", {"path": str(life.files["workspace"])})
        model.script(Call("delegate_task", {"goal": "Read it"}), read, "Tried.", "Done.")
        assert (await session.run(Input("Go on.", principal=life.who, reply_to=chat))).status == "done"

        model.script(read, "Tried.")
        jobs = Jobs(engine, life.who, chat, shared=True)
        job = await jobs.create("every 1h", prompt="Read it")
        await engine.shared(Scheduler).see_through((await jobs.run_now(job.id)).id)
        assert life.secret not in await all_that_was_shown(engine, model), life.who.id


@pytest.mark.slow
async def test_no_command_brings_anyones_own_data_into_a_group(engine, model, lives, setup):
    model.always("ok")
    owner = lives[OWNER.id]
    await setup.apply(engine, quick_commands={"diary": {"command": f"cat {owner.files['workspace']}"}})
    for life in lives.values():
        session, chat = await in_a_group(engine, life.who)
        names = ["", "diary", f"diary-{life.who.id}", life.job, life.session.id, str(life.change), "1"]
        extra = [SlashCommand(name, "", None) for name in ("diary", f"diary-{life.who.id}")]
        for command in (*extra, *engine.registry.all(SlashCommand).values()):
            verbs = dict.fromkeys(["", *re.findall(r"\b[a-z]+\b", command.usage)])
            lines = [f"/{command.name} {verb} {name}" for verb in verbs for name in names]
            for line in lines[: FEW_LINES.get(command.name)]:
                try:
                    outcome = await dispatch(session, Input(line, principal=life.who, reply_to=chat), "chat")
                except FamulusError as error:
                    assert life.secret not in str(error), line
                else:
                    assert life.secret not in f"{outcome.text} {outcome.submit}", line
                    assert not outcome.switch_to or outcome.switch_to.info.place == str(chat), line
        await engine.settle()
        assert life.secret not in await all_that_was_shown(engine, model)


@pytest.mark.slow
async def test_someone_who_is_shut_out_gets_nothing_by_any_tool_or_route(engine, model, lives, visitor):
    from famulus.ui.dashboard.app import ROUTES

    ada, browser = lives[ADA.id], await visitor(ADA.id)
    await shut_out(engine, ADA.id)
    own = [Call(name, given) for name, each in requests_for(ada).items() for given in each]
    results = await calls(await conversation(engine, ADA), model, ADA, Reply(calls=own))
    assert all(result.is_error and ada.secret not in result.text for result in results)
    for route in (route for route in ROUTES if not route.path.startswith(("/sign-in", "/oidc"))):
        assert (await browser.request(min(route.methods), re.sub("{.*?}", "1", route.path))).status_code == 401
