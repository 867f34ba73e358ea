"""Finding the session that a request goes on with. Two requests never share a turn: the later one gets a branch."""

from collections.abc import Sequence
from hashlib import sha256

from msgspec.structs import replace
from starlette.exceptions import HTTPException

from famulus.config.workspace import resident_workspace
from famulus.core.entries import Entry, Input, TurnEnd
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.people import Principal
from famulus.core.sessions import SessionOptions
from famulus.engine.engine import Engine, Session
from famulus.gateway.http.messages import Message, attachments, fingerprint
from famulus.journal.records import NOBODYS, Space
from famulus.journal.sessions import new_id

SOURCE = "api_server"
_HISTORIES = Space("api_histories", int, NOBODYS)


class Conversations:
    """One person's. Its caller lets one request at a time go from choosing a session to `submit`."""

    def __init__(self, engine: Engine, who: Principal) -> None:
        self.config = engine.config.for_person(who.id)
        self._engine, self._journal = engine, engine.journal
        self._ends = engine.journal.space(_HISTORIES)

    async def remember(self, conversation: Sequence[Message], input_id: int) -> None:
        await self._ends.put(self._own(fingerprint(conversation)), input_id)

    async def with_history(self, history: Sequence[Message]) -> Session:
        """A history that Famulus wrote leads back to its session, which also has the tools' results."""
        input_id = await self._ends.get(self._own(fingerprint(history))) if history else None
        if input_id and (end := await self.end_of(input_id)):
            return await self.after(end)
        return await self.told(await self._new(), history)

    async def named(self, name: str) -> Session:
        session = await self._new(f"api_{self._own(name)[:20]}")
        if await session.is_busy():
            raise HTTPException(409, "That conversation is in the middle of a turn. Wait for it to end.")
        return session

    async def end_of(self, input_id: int) -> Entry | None:
        seq = await self._journal.inbox.outcome(input_id)
        end = await self._journal.entries.get(seq) if seq else None
        return end if end and (await self._journal.sessions.get(end.session)).person == self.config.person else None

    async def after(self, end: Entry) -> Session:
        session = await self._engine.session(end.session)
        if await self._journal.sessions.head(session.id) == end.seq and not await session.is_busy():
            return session
        branch = replace(session.info, id=new_id(), source=SOURCE, created_at=0, updated_at=0)
        return await self._engine.session((await self._journal.branch(branch, end.seq)).id)

    async def told(self, session: Session, history: Sequence[Message]) -> Session:
        """With turns added that took place elsewhere."""
        bodies = [
            AssistantMessage(message.text)
            if message.role == "assistant"
            else UserMessage(message.text, await attachments(self.config.own, message))
            for message in history
        ]
        if bodies:
            async with session.leased() as log:
                if not log:
                    raise HTTPException(409, "That conversation is in use elsewhere. Try again.")
                log.add(*bodies, TurnEnd("done", ""))
                await log.flush()
        return session

    async def submit(self, session: Session, instructions: Sequence[str], input: Input) -> int:
        if (text := "\n\n".join(instructions)) != session.info.options.instructions:
            await session.configure(instructions=text)
        return await session.submit(input)

    def _own(self, name: str) -> str:
        """The same name or history is another conversation for another person."""
        return sha256(ascii((self.config.person, name)).encode()).hexdigest()

    async def _new(self, id: str = "") -> Session:
        return await self._engine.new_session(
            SessionOptions(resident_workspace(self.config)), id=id, source=SOURCE, person=self.config.person
        )
