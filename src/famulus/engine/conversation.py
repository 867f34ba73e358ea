"""What becomes of something that a person says, whichever front end it comes through."""

from msgspec import Struct
from msgspec.structs import replace

from famulus.config.pasted import input_without_keys
from famulus.core.entries import Action, Input, Question, TurnEnd
from famulus.core.errors import NotFound
from famulus.core.sessions import SessionInfo
from famulus.engine.choices import understood
from famulus.engine.commands import Surface
from famulus.engine.dispatch import dispatch
from famulus.engine.engine import Session
from famulus.journal.sessions import new_id

_NOTHING = Input("")
_FOR_THE_RUNNING_TURN = ("/stop", "/approve", "/deny")


class Sent(Struct, frozen=True):
    text: str = ""
    """A command's result, in Markdown."""
    input_id: int | None = None
    """For `Session.result`, if a turn has been given something to do."""
    answered: bool = False
    """The words answered the question."""
    offers: tuple[Action, ...] = ()
    """A command's."""


class Conversation:
    """A person's place, which a command such as /new moves from one session to another.

    A front end that has more to do at a step extends `switch_to` or `submit`.
    """

    def __init__(self, session: Session, surface: Surface = "terminal", extras: Input = _NOTHING) -> None:
        self.session = session
        self.surface: Surface = surface
        self.extras = extras
        """What the next message carries: images, and skills named at launch."""

    async def send(self, input: Input, *, question: Question | None = None, key: str | None = None) -> Sent:
        """Run a slash command, answer the `question` that the person has before them, or else submit a message.

        What is said to a group's conversation from outside the group goes to a private copy.
        """
        if not input.text.lstrip().startswith("/config "):  # which stores a key where it is told to
            input = input_without_keys(self.session.engine, input)
        if self.session.info.shared and not input.reply_to and input.text.strip() not in _FOR_THE_RUNNING_TURN:
            if question and await self.answer(question, input):
                return Sent(answered=True)
            await self.switch_to(await private_copy(self.session, input.principal.id))
            question = None
        if outcome := await dispatch(self.session, input, self.surface):
            if outcome.switch_to:
                await self.switch_to(outcome.switch_to)
            input_id = await self.submit(outcome.submit, key) if outcome.submit else None
            return Sent(outcome.text, input_id, offers=outcome.offers)
        if question and await self.answer(question, input):
            return Sent(answered=True)
        return Sent(input_id=await self.submit(input, key))

    async def answer(self, question: Question, input: Input) -> bool:
        """False if the input is no answer, and so is an ordinary message."""
        if input.attachments or input.untrusted or (value := understood(question, input.text)) is None:
            return False
        try:
            await self.session.answer(question.id, value, input.principal)
        except NotFound:
            if question.kind == "clarify":  # it has lapsed, but the words are still worth reading
                return False
            raise
        return True

    async def switch_to(self, session: Session) -> None:
        """A turn in the session that is left goes on."""
        self.session = session

    async def submit(self, input: Input, key: str | None = None) -> int | None:
        context = "\n\n".join(filter(None, (self.extras.context, input.context)))
        input = replace(input, attachments=self.extras.attachments + input.attachments, context=context)
        input_id = await self.session.submit(input, key=key)
        self.extras = _NOTHING
        return input_id


async def private_copy(session: Session, person: str) -> Session:
    """Of a conversation that others can read, up to its last whole turn, with the person's own files and memory."""
    engine, info, old = session.engine, session.info, session.info.options
    config = engine.config.for_person(person)
    workspace = engine.workspace if config.is_owners else str(config.own.workspace)
    options = replace(old, group="", yolo=False, prompt_revision=old.prompt_revision + 1)
    if info.place != person:
        options = replace(options, workspace=workspace, cwd="")
    copy = SessionInfo(new_id(), info.source, person, title=info.title, options=options)
    ends = [entry.seq for entry in await session.history() if isinstance(entry.body, TurnEnd)]
    await (engine.journal.branch(copy, ends[-1]) if ends else engine.journal.sessions.create(copy))
    return await engine.session(copy.id)
