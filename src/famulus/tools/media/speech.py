"""Text to speech and back, with whichever provider is set."""

import asyncio
import os
import re
from pathlib import PurePath
from typing import Any

from msgspec import Struct

from famulus.channels import markdown
from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.core.messages import Attachment
from famulus.engine.engine import Engine
from famulus.hosts.environment import child_environment
from famulus.support.files import write_atomically
from famulus.support.offload import offload
from famulus.tools.media import providers, vendors, voices

MAX_CHARACTERS = 4000
MEDIA_TYPES = {"ogg": "audio/ogg", "mp3": "audio/mpeg", "wav": "audio/wav"}
_MAX_UPLOAD = 25 * 10**6
# OpenAI goes by a file's name, and rejects the .oga and .opus that chat apps use.
_SUFFIXES = {b"OggS": "ogg", b"RIFF": "wav", b"fLaC": "flac", b"\x1aE\xdf\xa3": "webm", b"ftyp": "m4a"}


class _Transcript(Struct, frozen=True):
    text: str


def spoken_form(text: str) -> str:
    """Markdown without its marks, code blocks and URLs."""
    prose = re.sub(r"^(`{3,}|~{3,}).*?(^\1|\Z)", "", text, flags=re.DOTALL | re.MULTILINE)
    return re.sub(r"https?://\S+|•", "", "".join(run.text for run in markdown.parse(prose))).strip()


def form_of(path: str) -> str:
    if (form := PurePath(path).suffix[1:].lower().replace("opus", "ogg")) not in MEDIA_TYPES:
        raise BadInput("output_path must end in .mp3, .ogg or .wav.")
    return form


async def speak(engine: Engine, text: str, form: str) -> bytes:
    """`form` is a key of `MEDIA_TYPES`."""
    config, tts = engine.config, engine.config.settings.tts
    if missing := providers.no_speech(config):
        raise FamulusError(missing)
    if not 0 < len(text := engine.redactor.redact(text).strip()) <= MAX_CHARACTERS:
        raise BadInput(f"The text must have 1 to {MAX_CHARACTERS:,} characters. Speak a longer one in parts.")
    if tts.provider == "piper":
        return bytes(await _locally(engine, "speak", text, tts.piper.voice, form))
    return await (voices.openai if tts.provider == "openai" else voices.elevenlabs)(config, text, form)


async def store(config: Config, sound: bytes, form: str) -> Attachment:
    path = config.own.files / "speech" / f"{os.urandom(6).hex()}.{form}"
    await asyncio.to_thread(write_atomically, path, sound, mode=0o600)
    return Attachment(str(path), MEDIA_TYPES[form], f"speech.{form}")


async def transcribe(engine: Engine, sound: bytes) -> str:
    config, stt = engine.config, engine.config.settings.stt
    if missing := providers.no_transcription(config):
        raise FamulusError(missing)
    if stt.provider == "local":
        return str(await _locally(engine, "transcribe", sound, stt.local.model, stt.local.language or stt.language))
    if len(sound) > _MAX_UPLOAD:
        raise BadInput(f"The recording is larger than {_MAX_UPLOAD // 10**6} MB. Compress or split it.")
    if stt.provider == "elevenlabs":
        url, path = stt.elevenlabs.base_url, "/speech-to-text"
        fields = {"model_id": stt.elevenlabs.model_id, "language_code": stt.language}
    else:
        chosen = stt.groq if stt.provider == "groq" else stt.openai
        hint = "languages[]" if chosen.model.startswith("gpt-transcribe") else "language"
        url, path, fields = chosen.base_url, "/audio/transcriptions", {"model": chosen.model, hint: stt.language}
    files = {"file": (f"recording.{_SUFFIXES.get(sound[:4]) or _SUFFIXES.get(sound[4:8], 'mp3')}", sound)}
    service, data = vendors.service(config, stt.provider, url, voice=True), {k: v for k, v in fields.items() if v}
    with vendors.chosen_by("stt.elevenlabs.model_id" if stt.provider == "elevenlabs" else f"stt.{stt.provider}.model"):
        return (await service.json(_Transcript, "POST", path, data=data, files=files)).text.strip()


async def _locally(engine: Engine, function: str, *arguments: object) -> Any:
    config = engine.config
    hub = {name: value for name, value in config.env.items() if name.startswith("HF_")}
    env = child_environment(config) | hub | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    name, cache = f"famulus.tools.media.local:{function}", str(config.home.cache / "speech")
    async with engine.shared(_one_model_at_a_time):
        return await offload(name, *arguments, cache, env=env, seconds=1800, what="The speech model")


def _one_model_at_a_time(engine: Engine) -> asyncio.Lock:
    return asyncio.Lock()
