import os
import re
import shutil
import subprocess
import sys
from functools import reduce

import pytest

from famulus.core.errors import FamulusError
from famulus.features.media import speech
from famulus.support.extras import is_installed
from tests.fakes.media import KEY
from tests.fakes.web import Site
from tests.gateway.chatting import ask
from tests.gateway.running import gateway_here
from tests.helpers import eventually, said, slash, use


@pytest.mark.parametrize(
    ("name", "file", "expected"),
    [
        ("openai", "a.mp3", b"as mp3"),
        ("openai", "a.OGG", b"as opus"),
        ("compatible", "a.ogg", b"as opus"),
        ("elevenlabs", "a.opus", b"as opus_48000_64"),
        ("elevenlabs", "a.wav", b"WAVEfmt"),
    ],
)
async def test_speaking_into_a_file(setup, engine, session, model, vendor, name, file, expected):
    fake = vendor(name)
    await setup.apply(engine)
    result = await use(session, model, "text_to_speech", text=f"The key is {KEY}", output_path=file)
    assert expected in (setup.workspace / file).read_bytes(), result.text
    assert KEY not in str(fake.requests)


@pytest.mark.parametrize("name", ["openai", "groq", "elevenlabs"])
async def test_transcribing_a_file(setup, engine, session, model, vendor, name):
    fake = vendor(name)
    await setup.apply(engine, stt={"language": "en"})
    (setup.workspace / "note.oga").write_bytes(b"OggS....")
    assert (await use(session, model, "transcribe_audio", path="note.oga")).text.endswith("Water the ferns.")
    assert "en" in fake.requests[0].values() and fake.requests[0]["file"][0] == "recording.ogg"


@pytest.mark.parametrize(
    ("text", "spoken", "faithful"),
    [
        ("I'm at gate 12.", "I am at gate twelve", True),
        ("明天早上请给花园浇水。", "明天早上，请给花园浇水", True),
        ("What is the capital of France?", "The capital of France is Paris.", False),
        ("明天早上请给花园浇水。", "好的，我会的。", False),
    ],
)
async def test_an_answer_does_not_pass_for_a_reading(setup, engine, session, model, vendor, text, spoken, faithful):
    vendor("openai").improvises = spoken
    await setup.apply(engine)
    result = await use(session, model, "text_to_speech", text=text, output_path="a.mp3")
    assert (setup.workspace / "a.mp3").exists() == faithful == ("did not read" not in result.text)


async def test_a_reading_that_was_cut_short_is_an_error(setup, engine, session, model, vendor):
    vendor("openai").finish_reason = "length"
    await setup.apply(engine)
    assert "did not read" in (await use(session, model, "text_to_speech", text="Hello")).text


async def test_the_voice_is_one_that_the_account_has(setup, engine, session, model, vendor):
    fake = vendor("elevenlabs")
    for chosen, expected in (("", "designed"), ("mine", "mine")):
        await setup.apply(engine, tts={"elevenlabs": {"voice_id": chosen, "base_url": fake.origin}})
        assert not (await use(session, model, "text_to_speech", text="Hello")).is_error
        assert fake.spoken_by == expected


@pytest.mark.parametrize("voices", [{}, {"old": "premade"}, None])
async def test_without_a_voice_the_setting_is_named(setup, engine, session, model, vendor, voices):
    vendor("elevenlabs").voices = voices
    await setup.apply(engine)
    assert "tts.elevenlabs.voice_id" in (await use(session, model, "text_to_speech", text="Hello")).text


@pytest.mark.parametrize(
    ("name", "setting", "retired"),
    [
        ("openai", "tts.openai.model", "gpt-4o-mini-tts"),
        ("openai", "tts.openai.model", "gpt-audio-mini"),
        ("openai", "stt.openai.model", "whisper-1"),
        ("openai", "image_gen.model", "dall-e-3"),
        ("groq", "stt.groq.model", "distil-whisper-large-v3-en"),
        ("elevenlabs", "tts.elevenlabs.voice_id", "pNInz6obpgDQGcFmaJgB"),
        ("elevenlabs", "tts.elevenlabs.model_id", "eleven_monolingual_v1"),
        ("elevenlabs", "stt.elevenlabs.model_id", "scribe_v1"),
        ("fal", "image_gen.model", "fal-ai/gone"),
    ],
)
async def test_what_was_retired_names_its_setting(setup, engine, session, model, vendor, name, setting, retired):
    *sections, key = setting.split(".")
    chosen = {key: retired, "base_url": vendor(name).origin}
    (setup.workspace / "note.ogg").write_bytes(b"OggS....")
    await setup.apply(engine, **reduce(lambda inner, section: {section: inner}, reversed(sections), chosen))
    tool, arguments = {
        "tts": ("text_to_speech", {"text": "Hello"}),
        "stt": ("transcribe_audio", {"path": "note.ogg"}),
        "image_gen": ("image_generate", {"prompt": "A fern"}),
    }[sections[0]]
    result = await use(session, model, tool, **arguments)
    assert result.is_error and setting in result.text


def test_marks_code_and_links_are_not_read_out():
    text = "**Done**: see [the list](https://example.org/a).\n\n```sh\nrm a\n```\n\n- one\n- two"
    assert re.findall(r"\w+", speech.spoken_form(text)) == ["Done", "see", "the", "list", "one", "two"]


async def test_talking_in_a_chat(setup, telegram, model, vendor):
    model.always("ok")
    fake = vendor("openai")
    note = {"voice": telegram.file(b"OggS....", duration=1, mime_type="audio/ogg")}
    async with gateway_here(setup) as gateway:
        await ask(telegram, "/voice on", "voice messages")
        model.script("Typed.", "**Watered**.")
        await ask(telegram, "Hello", "Typed")
        await ask(telegram, "", "Watered", **note)
        assert said(model.requests[1]).endswith("Water the ferns.")
        (spoken,) = await eventually(lambda: [message for message in telegram.messages() if message.file])
        assert spoken.kind == "voice"
        assert [r["messages"][-1]["content"] for r in fake.requests if "audio" in r] == ["Watered."]

        await setup.apply(gateway.engine, stt={"enabled": False})
        await ask(telegram, "", "ok", **note)
        assert "stt.enabled" in said(model.requests[-1])


async def test_talking_in_the_terminal(setup, engine, session, model, vendor, tmp_path):
    model.script("ok")
    vendor("openai")
    (programs := tmp_path / "bin").mkdir()
    for name, script in {"afplay": f'cp "$1" {tmp_path}/played', "rec": 'echo RIFF > "$6"'}.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    setup.env["PATH"] = f"{programs}:{setup.env['PATH']}"
    await setup.apply(engine)
    await slash(session, "/voice on")
    heard = await slash(session, "/voice listen 5", attended=True)
    assert heard.submit.text == "Water the ferns."
    await session.run(heard.submit)
    await eventually(lambda: (played := tmp_path / "played").exists() and played.read_bytes() == b"sound as wav")


@pytest.mark.slow
async def test_real_piper_speaks_and_real_whisper_listens(setup, engine, session, model):
    whisper = os.environ.get("FAMULUS_TEST_WHISPER")
    if not (whisper and is_installed("piper") and shutil.which("espeak-ng")):
        pytest.skip("needs the voice extra, espeak-ng and FAMULUS_TEST_WHISPER: see .ci/setup.d/web.sh")
    setup.env |= {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
    await setup.apply(engine, stt={"local": {"model": whisper}})

    await use(session, model, "text_to_speech", text="Please water the garden tomorrow morning.", output_path="a.ogg")
    assert b"OpusHead" in (setup.workspace / "a.ogg").read_bytes()[:64]
    assert "garden tomorrow morning" in (await use(session, model, "transcribe_audio", path="a.ogg")).text.lower()

    robot = subprocess.run(["espeak-ng", "-s120", "--stdout", "Good morning, what time is it?"], capture_output=True)
    await setup.apply(engine, stt={"language": "en"})
    assert "morning" in (await speech.transcribe(engine, robot.stdout)).lower()
    assert len(await speech.speak(engine, "Hello.", "mp3")) > 1000
    with pytest.raises(FamulusError, match="not a recording"):
        await speech.transcribe(engine, b"Just some text")
    with Site() as site, pytest.raises(FamulusError, match="not a recording"):
        await speech.transcribe(engine, f"ffconcat version 1.0\nfile {site.origin}/a.mp3\n".encode())
    assert not site.logins
    assert not {"piper", "faster_whisper", "ctranslate2"} & sys.modules.keys()
