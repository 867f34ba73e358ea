"""Piper and Whisper. These run through `offload`, so no model stays in memory."""

import io
import re
from pathlib import Path

from famulus.core.errors import BadInput, FamulusError
from famulus.features.media.sound import wav
from famulus.support.extras import needs_extra
from famulus.support.text import one_line

_CODECS = {"ogg": ("libopus", 48_000), "mp3": ("libmp3lame", 44_100)}
_WHISPER_RATE = 16_000
_MAX_MINUTES = 60


def speak(text: str, voice: str, form: str, cache: str) -> bytes:
    with needs_extra("voice"):
        from piper import PiperVoice

    chunks = list(PiperVoice.load(_voice_file(voice, cache)).synthesize(text))
    if not chunks:
        raise BadInput("There is nothing in the text that can be spoken.")
    sound = wav(b"".join(chunk.audio_int16_bytes for chunk in chunks), chunks[0].sample_rate)
    return sound if form == "wav" else _encode(sound, form)


def transcribe(data: bytes, model: str, language: str, cache: str) -> str:
    with needs_extra("voice"):
        import av
        from faster_whisper import WhisperModel, decode_audio

    too_long = BadInput(f"The recording is longer than {_MAX_MINUTES} minutes. Split it.")
    try:
        # A playlist would otherwise have FFmpeg open the files and URLs that it names.
        with av.open(io.BytesIO(data), "r", options={"protocol_whitelist": "none"}) as container:
            if (container.duration or 0) > _MAX_MINUTES * 60 * av.time_base:
                raise too_long
        samples = decode_audio(io.BytesIO(data), _WHISPER_RATE)
    except (av.FFmpegError, IndexError) as error:
        raise BadInput("It is not a recording, or it is damaged.") from error
    if len(samples) > _MAX_MINUTES * 60 * _WHISPER_RATE:
        raise too_long
    whisper = WhisperModel(_whisper_folder(model, cache), device="cpu", compute_type="int8")
    segments, _ = whisper.transcribe(samples, language=language or None, vad_filter=True)
    return "".join(segment.text for segment in segments).strip()


def _whisper_folder(model: str, cache: str) -> str:
    from faster_whisper import download_model

    if (folder := Path(model).expanduser()).is_absolute():
        if not (folder / "model.bin").exists():
            raise BadInput(f"{folder} holds no model.bin. Correct stt.local.model.")
        return str(folder)
    try:
        if (Path(kept := download_model(model, cache_dir=cache, local_files_only=True)) / "model.bin").exists():
            return str(kept)
    except (OSError, ValueError):
        pass  # not downloaded yet
    try:
        return str(download_model(model, cache_dir=cache))
    except (OSError, ValueError) as error:
        raise _not_downloaded(model, error, "stt.local.model") from error


def _voice_file(voice: str, cache: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if voice.endswith(".onnx") and Path(voice).expanduser().is_file():
        return str(Path(voice).expanduser())
    if not (match := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice)):
        raise BadInput(f"tts.piper.voice is '{voice}'. Give a name such as en_GB-cori-high, or an .onnx file's path.")
    repository, name = "rhasspy/piper-voices", f"{match[2]}/{match[1]}/{match[3]}/{match[4]}/{voice}.onnx"
    kept = [try_to_load_from_cache(repository, file, cache) for file in (name, f"{name}.json")]
    if all(isinstance(path, str) for path in kept):
        return str(kept[0])
    try:
        hf_hub_download(repository, f"{name}.json", cache_dir=cache)
        return str(hf_hub_download(repository, name, cache_dir=cache))
    except (OSError, ValueError) as error:
        raise _not_downloaded(voice, error, "tts.piper.voice") from error


def _not_downloaded(name: str, error: Exception, setting: str) -> FamulusError:
    reason = one_line(str(error), 200)
    return FamulusError(f"'{name}' could not be downloaded from huggingface.co ({reason}). Check {setting}.")


def _encode(sound: bytes, form: str) -> bytes:
    import av

    codec, rate = _CODECS[form]
    with av.open(io.BytesIO(sound), "r") as source, av.open(encoded := io.BytesIO(), "w", format=form) as target:
        stream = target.add_stream(codec, rate=rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for frame in (*source.decode(audio=0), None):
            target.mux(stream.encode(frame))
    return encoded.getvalue()
