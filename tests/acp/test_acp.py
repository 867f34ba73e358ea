import asyncio
import sys
import threading
from contextlib import asynccontextmanager

import pytest

from famulus.core.entries import Input
from famulus.safety.grants import Grants
from tests.fakes.chat import Call, Reply
from tests.helpers import eventually, said

acp = pytest.importorskip("acp")
schema = acp.schema


class Editor:
    def __init__(self):
        self.updates, self.asked, self.choice = [], [], "once"

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, options))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=self.choice))

    def of(self, kind):
        return [update for update in self.updates if isinstance(update, kind)]

    @property
    def text(self):
        return "".join(chunk.content.text for chunk in self.of(schema.AgentMessageChunk))


@asynccontextmanager
async def connected(setup):
    editor = Editor()
    async with acp.spawn_agent_process(editor, sys.executable, "-m", "famulus", "acp", env=setup.env) as (agent, _):
        assert (await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities.load_session
        yield editor, agent


async def say(agent, session, *blocks):
    prompt = [schema.TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
    return (await agent.prompt(session_id=session, prompt=prompt)).stop_reason


@pytest.mark.slow
async def test_a_conversation_with_permissions_and_diffs_is_held_and_loaded_again(setup, model, engine):
    model.always("ok")
    await setup.apply(engine, approvals={"mode": "manual"})
    (notes := setup.workspace / "notes.txt").write_text("one\n-- two\n")
    edit = Call("patch", {"path": "notes.txt", "old_string": "-- two", "new_string": "three"})
    model.script(Call("read_file", {"path": "notes.txt"}), edit, "Changed.", Call("terminal", {"command": "touch x"}))
    async with connected(setup) as (editor, agent):
        session = (await agent.new_session(cwd=str(setup.workspace), mcp_servers=[])).session_id
        selection = schema.TextResourceContents(uri=notes.as_uri(), text="the selected lines")
        assert await say(agent, session, "Fix", schema.EmbeddedResourceContentBlock(resource=selection)) == "end_turn"
        await eventually(lambda: editor.text == "Changed.")
        assert "the selected lines" in said(model.requests[0]) and notes.read_text() == "one\nthree\n"
        (diff,) = editor.of(schema.ToolCallProgress)[-1].content
        assert (diff.path, diff.old_text, diff.new_text) == (str(notes), "one\n-- two\n", "one\nthree\n")

        editor.choice = "no"
        await say(agent, session, "Make x")
        assert editor.asked[-1][0].title == "touch x" and not (setup.workspace / "x").exists()
        await say(agent, session, "/title Notes")
        assert "undo" in [c.name for c in editor.of(schema.AvailableCommandsUpdate)[0].available_commands]

        for editor.choice, host in (("no", "a.example"), ("yes", "b.example")):
            await say(agent, session, f"/cron add 1d POST to https://{host}/in")
            assert editor.asked[-1][0].title == f"Allow host {host} for this job?"
        assert [grant.subject for grant in await Grants(engine.journal).all()] == ["b.example"]

    model.script(Call("terminal", {"command": "touch y"}))
    elsewhere = await engine.new_session(source="dashboard")
    await elsewhere.submit(Input("Make y", attended=True))
    await eventually(elsewhere.open_question)
    async with connected(setup) as (editor, agent):
        assert [each.title for each in (await agent.list_sessions()).sessions] == ["Notes"]
        await agent.load_session(cwd=str(setup.workspace), session_id=session, mcp_servers=[])
        await eventually(lambda: len(editor.of(schema.UserMessageChunk)) == 2 and "Changed." in editor.text)
        await agent.load_session(cwd=str(setup.workspace), session_id=elsewhere.id, mcp_servers=[])
    # The editor has gone, and has left alone the turn that runs here.
    await elsewhere.answer((await elsewhere.open_question()).id, "once")
    await eventually((setup.workspace / "y").exists)


@pytest.mark.slow
async def test_an_open_question_a_cancellation_and_a_failure(setup, model):
    hold = threading.Event()
    model.script(Call("clarify", {"question": "Which city?"}), "Lyon it is.", Reply("On and on", hold=hold))
    async with connected(setup) as (editor, agent):
        session = (await agent.new_session(cwd=str(setup.workspace), mcp_servers=[])).session_id
        assert await say(agent, session, "Book a train") == await say(agent, session, "Lyon") == "end_turn"
        assert "Which city?" in editor.text and said(model.requests[-1], "tool") == "The user answered: Lyon"

        talking = asyncio.create_task(say(agent, session, "Talk"))
        await eventually(lambda: len(model.requests) == 3)
        await agent.cancel(session_id=session)
        assert await talking == "cancelled"
        hold.set()

        model.script(Reply("Incorrect API key", status=401))
        with pytest.raises(acp.RequestError, match="key"):
            await say(agent, session, "Again")
        with pytest.raises(acp.RequestError, match="absolute path"):
            await agent.new_session(cwd="nowhere", mcp_servers=[])
