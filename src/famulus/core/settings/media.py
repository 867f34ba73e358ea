"""Speech and pictures."""

from msgspec import Struct

from famulus.core.settings.numbers import Count

_OPENAI = "https://api.openai.com/v1"
_ELEVENLABS = "https://api.elevenlabs.io/v1"


class PiperSpeech(Struct, frozen=True):
    voice: str = "en_US-ljspeech-medium"
    """A voice from `rhasspy/piper-voices`, downloaded on first use, or the path of an `.onnx` file."""


class OpenAiSpeech(Struct, frozen=True):
    model: str = ""
    """When empty, `gpt-audio-1.5`, or `gpt-4o-mini-tts` on a server of your own."""
    voice: str = "alloy"
    base_url: str = _OPENAI


class ElevenLabsSpeech(Struct, frozen=True):
    voice_id: str = ""
    """When empty, one of the voices in your account."""
    model_id: str = "eleven_multilingual_v2"
    base_url: str = _ELEVENLABS


class SpeechSettings(Struct, frozen=True):
    provider: str = "piper"
    """`piper` (local), `openai` or `elevenlabs`."""
    piper: PiperSpeech = PiperSpeech()
    openai: OpenAiSpeech = OpenAiSpeech()
    elevenlabs: ElevenLabsSpeech = ElevenLabsSpeech()


class LocalTranscription(Struct, frozen=True):
    model: str = "base"
    """A Whisper size such as `tiny` or `large-v3`, downloaded on first use, or the folder of a CTranslate2 model."""
    language: str = ""
    """Wins over `stt.language`."""


class OpenAiTranscription(Struct, frozen=True):
    model: str = "gpt-transcribe"
    base_url: str = _OPENAI


class GroqTranscription(Struct, frozen=True):
    model: str = "whisper-large-v3-turbo"
    base_url: str = "https://api.groq.com/openai/v1"


class ElevenLabsTranscription(Struct, frozen=True):
    model_id: str = "scribe_v2"
    base_url: str = _ELEVENLABS


class TranscriptionSettings(Struct, frozen=True):
    enabled: bool = True
    provider: str = "local"
    """`local` (Whisper), `openai`, `groq` or `elevenlabs`."""
    language: str = ""
    """A code such as `de`. Detected when empty."""
    local: LocalTranscription = LocalTranscription()
    openai: OpenAiTranscription = OpenAiTranscription()
    groq: GroqTranscription = GroqTranscription()
    elevenlabs: ElevenLabsTranscription = ElevenLabsTranscription()


class ImageSettings(Struct, frozen=True):
    provider: str = ""
    """`openai` or `fal`. When empty, `fal` if `FAL_KEY` is in `.env`."""
    model: str = ""
    """When empty, `gpt-image-2.6-flare` or `fal-ai/flux-2`."""
    base_url: str = ""
    """Another address for the provider."""
    daily_limit: Count = 25
    """Images a day. Their price is not known, so `spend_limit` does not count them."""
