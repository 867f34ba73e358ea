"""Commands about the chat itself: who and where you are, approvals, and moving a conversation."""

from msgspec.structs import replace

from famulus.channels.dialects import as_typed
from famulus.chat import targets
from famulus.chat.gateway_status import NO_GATEWAY, gateway_running, is_paused
from famulus.core.entries import Outgoing, Question
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.events import Notice
from famulus.core.people import FORGEABLE, NO_PROOF, OWNER, Address, is_the_owner
from famulus.engine.choices import understood
from famulus.engine.commands import Invocation, Outcome, command
from famulus.engine.engine import Session
from famulus.engine.registry import Registry
from famulus.engine.state import StateKey
from famulus.support.text import one_line

SIDES = StateKey("background_sessions", list[str])
"""The conversations that were begun on the side of this one."""
_BEGUN_IN = StateKey("background", str)


def _chat(call: Invocation) -> Address:
    if not call.input.reply_to:
        raise Refused("This only works on a chat platform.")
    return call.input.reply_to


@command("start", only_on="chat")
async def start(call: Invocation) -> str:
    """Say hello."""
    return "Hello! Just tell me what you need. /new starts afresh, /stop stops me, and /help lists the rest."


@command("whoami")
async def whoami(call: Invocation) -> str:
    """Show who Famulus takes you for, and this chat's address."""
    who, chat = call.principal, call.input.reply_to
    role = {"owner": "an owner", "member": "a member", "guest": "a guest"}[who.role]
    lines = ["You are the owner." if is_the_owner(who.id) else f"You are {role}: `{who.id}`."]
    if chat:
        lines.append(f"This chat is `{chat}`.")
        if ":" in who.id:
            lines.append(f"If this is your Famulus, run `famulus users link owner {who.id}` where it is installed.")
    if who.forgeable:
        lines.append(NO_PROOF if call.session.info.shared else FORGEABLE)
    return "\n".join(lines)


@command("sethome", aliases=("set-home",), only_on="chat", owner_only=True)
async def sethome(call: Invocation) -> str:
    """Have jobs and notices on this platform come to this chat."""
    chat = _chat(call)
    await targets.chosen_homes(call.engine.journal).put(chat.platform, chat)
    if call.session.info.shared:
        return "This is now the home channel. Everyone here will see what is sent to it."
    return "This is now the home channel."


@command("approve", usage="[session | always]")
async def approve(call: Invocation) -> str:
    """Allow what is waiting for approval: once, in this conversation, or always."""
    return await _answer(call, call.argument or "yes")


@command("deny")
async def deny(call: Invocation) -> str:
    """Refuse what is waiting for approval."""
    return await _answer(call, "no")


async def _answer(call: Invocation, word: str) -> str:
    session, question = await _waiting_for_approval(call)
    value = understood(question, word) or word
    await session.answer(question.id, value, call.principal)
    return "Denied." if value == "no" else "Approved."


async def _waiting_for_approval(call: Invocation) -> tuple[Session, Question]:
    """A chat may show the questions of several sessions. Any other front end shows only its own."""
    from famulus.chat import questions

    if chat := call.input.reply_to:
        waiting = [a for a in await questions.open_in(call.engine, chat) if a.question.kind != "clarify"]
        own = [asked for asked in waiting if asked.is_for(call.principal)]
        if len(own) > 1:
            raise BadInput('Several things are waiting. Use the buttons, or reply "yes" or "no" to the one you mean.')
        if waiting:
            asked = (own or waiting)[0]
            return asked.session, asked.question
    elif not call.input.attended:
        raise Refused("Only a person who is shown the question can answer it. Open the conversation to do so.")
    elif (question := await call.session.open_question()) and question.kind != "clarify":
        return call.session, question
    raise NotFound("Nothing is waiting for approval.")


@command("background", aliases=("bg", "btw"), usage="[REQUEST | stop]")
async def background(call: Invocation) -> Outcome | str:
    """Work on a request in a conversation of its own, and show the result here."""
    if call.argument.lower() in ("", "stop"):
        running = await _in_background(call)
        for side in running if call.argument else ():
            await side.cancel()
        heading = "Stopped:" if call.argument else "Running on the side:"
        lines = [heading, *(f"- {as_typed(side.info.title, call.surface)}" for side in running)]
        return "\n".join(lines) if running else "Nothing runs on the side. /background REQUEST starts something."
    if not (call.input.attended or call.input.reply_to):  # a one-shot run would end before the result
        return Outcome(submit=replace(call.input, text=call.argument))
    if call.input.reply_to and await is_paused(call.engine.journal):
        raise Refused("New work is paused until `famulus resume`.")
    info, title = call.session.info, one_line(call.argument, 60)
    options = info.options
    if info.person != call.principal.id:  # in a thread, which keeps its files
        options = replace(options, group=info.place, yolo=False)
    side = await call.engine.new_session(
        options, source=info.source, person=call.principal.id, shared=info.shared, title=title
    )
    await _BEGUN_IN.of(side).put(_place(call))
    await SIDES.of(call.session).update(lambda ids: [*(ids or ()), side.id])
    # Only a chat can show another conversation's questions.
    request = replace(call.input, text=call.argument, attended=call.input.reply_to is not None, patient=True)
    input_id = await side.submit(request)
    if not call.input.reply_to:
        call.engine.spawn(_report(side, input_id, call.session), "background result", wait_on_exit=True)
    return f'Working on "{as_typed(title, call.surface)}" on the side. `/background stop` stops it.'


async def _report(side: Session, input_id: int, to: Session) -> None:
    end = await side.result(input_id)
    to.publish(Notice(f'On the side, "{side.info.title}" (/resume {side.id}):\n{end.text}'))


def _place(call: Invocation) -> str:
    return str(call.input.reply_to or call.session.id)


async def _in_background(call: Invocation) -> list[Session]:
    """Those begun here: your own, or for the owner everyone's."""
    busy = [await call.engine.session(id) for id in await call.engine.journal.inbox.sessions_with_work()]
    own = [side for side in busy if call.principal.has_owner_rights or side.info.person == call.principal.id]
    return [side for side in own if await _BEGUN_IN.of(side).get() == _place(call)]


@command("handoff", usage="[platform]", owner_only=True)
async def handoff(call: Invocation) -> str:
    """Carry this conversation to your DM on a platform, or from a chat to the terminal."""
    from famulus.chat.session_keys import Routes, session_key_for

    engine, session = call.engine, call.session
    if not session.info.private_to_owner:
        raise Refused("Only a private conversation of your own can be handed off.")
    if call.surface == "chat" and call.argument.lower() in ("", "cli", "terminal"):
        return f"In a terminal, run `famulus -r {session.id}`."
    chat = await _owner_chat(call)
    await Routes(engine).point(session_key_for(engine.config, chat, OWNER, direct=True), session)
    greeting = f"Going on here with: {session.info.title or 'your conversation'}. /resume goes back to an earlier one."
    await engine.journal.outbox.send(Outgoing(chat, greeting, verbatim=True))
    return f"Go on in your DM on {chat.platform}. {'' if gateway_running(engine.config.home) else NO_GATEWAY}".strip()


async def _owner_chat(call: Invocation) -> Address:
    from famulus.chat.access import private_chat_of_owner

    named = [targets.platform(call.engine, call.argument)] if call.argument else []
    if chat := await private_chat_of_owner(call.engine, *named):
        return chat
    raise NotFound("I do not know your DM there yet. Run `famulus gateway setup`, and write to the bot once.")


def register(registry: Registry) -> None:
    registry.add(start, whoami, sethome, approve, deny, background, handoff)
