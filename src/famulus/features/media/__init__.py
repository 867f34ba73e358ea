"""Voice notes become text, and `/voice` has replies spoken."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from famulus.chat.hooks import ChatMessage
from famulus.core.entries import Input, Outgoing
from famulus.core.errors import BadInput, FamulusError, Refused
from famulus.core.people import Address
from famulus.core.platforms import Manifest
from famulus.engine.commands import Invocation, Outcome, command
from famulus.engine.engine import Engine, Session
from famulus.engine.hooks import InputTaken, Stopped, TurnEnded
from famulus.engine.registry import Registry
from famulus.features.media import providers
from famulus.journal.records import KEY, Records, Space, Whose

_SPOKEN = "The user spoke this message. It was transcribed by machine, so a word may be wrong."
_VOICE_MODES = Space("voice", str, Whose(session=KEY, chat=KEY))
_MODES = {
    "off": "Replies are not spoken.",
    "on": "Replies to voice messages are also spoken.",
    "tts": "All replies are also spoken.",
}
_LISTEN_SECONDS = 15


def register(registry: Registry) -> None:
    registry.add(voice)
    registry.on(ChatMessage, _transcribe)
    registry.on(TurnEnded, _speak)
    registry.on(InputTaken, _hush, order="first")
    registry.on(Stopped, _hush, order="first")


@command("voice", usage="[on|tts|off|listen [SECONDS]]", toolset="tts")
async def voice(call: Invocation) -> Outcome | str:
    """Have replies spoken: `on` for voice messages, `tts` for all. In the terminal, `listen` records a message."""
    word, _, rest = call.argument.lower().partition(" ")
    engine, chat = call.engine, call.input.reply_to
    if word in ("", "status"):
        return _MODES[await _modes(engine).get(_place(call.session, chat)) or "off"]
    at_the_machine = call.surface == "terminal" and call.principal.has_owner_rights
    if word == "listen" and at_the_machine:
        return await _listen(call, rest.strip() or str(_LISTEN_SECONDS))
    if word not in _MODES:
        raise BadInput(f"Use /voice on, /voice tts{', /voice listen' if at_the_machine else ''} or /voice off.")
    if word != "off":
        from famulus.features.media import devices

        if missing := providers.no_speech(engine.config):
            raise Refused(missing)
        if chat:
            if not (manifest := engine.registry.all(Manifest).get(chat.platform)) or "files" not in manifest.abilities:
                raise Refused("This platform cannot carry audio.")
        elif at_the_machine:
            devices.player(engine.config)
            word = "tts"
        else:
            raise Refused("Replies can only be spoken in a chat or the terminal.")
    await _modes(engine).put(_place(call.session, chat), word)
    await _hush(Stopped(call.session))
    return _MODES[word]


async def _listen(call: Invocation, seconds: str) -> Outcome:
    from famulus.features.media import devices, speech

    if not (seconds.isdecimal() and 0 < int(seconds) <= 300):
        raise BadInput("Give the longest time to listen, from 1 to 300 seconds: /voice listen 20")
    if missing := providers.no_transcription(call.engine.config):
        raise Refused(missing)
    await _hush(Stopped(call.session))
    text = await speech.transcribe(call.engine, await devices.record(call.engine.config, int(seconds)), call.session)
    if not text:
        return Outcome("No speech was heard.")
    return Outcome(f"Heard: {text}", submit=_with(replace(call.input, text=""), text, _SPOKEN))


async def _transcribe(message: ChatMessage) -> None:
    for note in message.voice_notes:
        from famulus.features.media import speech

        try:
            sound = await asyncio.to_thread(Path(note.path).read_bytes)
            text = await speech.transcribe(message.session.engine, sound, message.session)
            remark = _SPOKEN if text else "No speech was heard in the voice message."
        except FamulusError as error:
            text, remark = "", f"The voice message was not transcribed. Tell the user why: {error}"
        message.input = _with(message.input, text, remark)


def _with(input: Input, transcript: str, remark: str) -> Input:
    words, context = f"{input.text}\n{transcript}".strip(), f"{input.context}\n{remark}".strip()
    return replace(input, text=words, context=context, spoken=input.spoken or bool(transcript))


async def _speak(turn: TurnEnded) -> None:
    session, chat = turn.session, turn.input.reply_to
    if turn.end.status != "done" or not turn.input.attended:
        return
    mode = await _modes(session.engine).get(_place(session, chat))
    if mode == "tts" or (mode == "on" and turn.input.spoken):
        task = session.engine.spawn(_say(turn), "speak a reply", wait_on_exit=chat is not None)
        if not chat:
            session.engine.shared(_playing).add(task)


async def _say(turn: TurnEnded) -> None:
    from famulus.features.media import devices, speech

    session, engine, chat = turn.session, turn.session.engine, turn.input.reply_to
    if not (text := speech.spoken_form(turn.end.text)):
        return
    if len(text) > (room := speech.MAX_CHARACTERS - 100):
        text = f"{text[:room].rsplit(maxsplit=1)[0]}… The rest is in the text."
    key = f"voice {session.id} {turn.entries[-1].seq}"
    try:
        if chat:
            file = await speech.store(session.config, await speech.speak(engine, text, "ogg", session), "ogg")
            await engine.journal.outbox.send(Outgoing(chat, "", (file,), session=session.id), key)
        else:
            await devices.play(engine.config, await speech.speak(engine, text, "wav", session))
    except FamulusError as error:
        complaint = engine.redactor.redact(f"That reply could not be spoken: {error} `/voice off` stops the attempts.")
        if chat:
            await engine.journal.outbox.send(Outgoing(chat, complaint, session=session.id), key)
        else:
            session.warn(complaint)


async def _hush(moment: InputTaken | Stopped) -> None:
    playing = moment.session.engine.shared(_playing)
    while playing:
        playing.pop().cancel()


def _playing(engine: Engine) -> set[asyncio.Task[None]]:
    return set()


def _modes(engine: Engine) -> Records[str]:
    return engine.journal.space(_VOICE_MODES)


def _place(session: Session, chat: Address | None) -> str:
    return str(chat or session.id)
