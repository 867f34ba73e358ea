"""What an open tab is sent, without a browser."""

import asyncio
import json
import re
import threading
from contextlib import asynccontextmanager

from tests.fakes.chat import Call, Reply


@asynccontextmanager
async def tab(visitor, session_id):
    """Gives a function that waits for some words, and returns the HTML that they came in."""
    async with visitor.stream("GET", "/api/events", params={"session": session_id, "after": 0}) as response:
        updates = (json.loads(line[5:]) async for line in response.aiter_lines() if line.startswith("data:"))

        async def sees(words):
            async with asyncio.timeout(30):
                return await anext(update["html"] async for update in updates if words in update.get("html", ""))

        yield sees


async def test_a_new_conversation_streams_from_its_first_word_and_pieces_keep_their_ids(owner, model):
    hold = threading.Event()
    model.script(
        Reply("First words and then some more of them", [Call("shred", {"what": "drafts"})], hold=hold), "Gone."
    )
    session_id = (await owner.do("messages", text="Tidy up"))["go"].removeprefix("/chat/")
    async with tab(owner, session_id) as sees:
        assert "assistant draft" in await sees("First words")
        hold.set()
        asking = await sees("Allow once")
        assert "assistant draft" not in asking
        question_id = re.search(r'id="(e\d+)" class="card attention"', asking)[1]
        await owner.do("messages", session=session_id, text="yes")
        assert f'id="{question_id}" class="notice">Approved' in await sees("Approved")


async def test_a_tab_that_opens_after_the_turn_shows_nothing_twice(owner, engine, model):
    model.script(Reply("Looking.", [Call("search_files", {"pattern": "rye"})]), "None found.")
    session = await engine.session((await owner.do("messages", text="Rye?"))["go"].removeprefix("/chat/"))
    await session.wake()
    async with tab(owner, session.id) as sees:
        page = await sees("None found.")
        assert page.count("None found.") == page.count("Looking.") == page.count('class="tool ok"') == 1
        session.warn("Mind the gap")
        assert "None found." not in await sees("Mind the gap")
