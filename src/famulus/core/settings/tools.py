"""The web, the browser, speech and pictures."""

from msgspec import Struct

from famulus.core.settings.numbers import Count, Positive, Seconds

_OPENAI = "https://api.openai.com/v1"
_ELEVENLABS = "https://api.elevenlabs.io/v1"


class PiperSpeech(Struct, frozen=True):
    voice: str = "en_US-ljspeech-medium"
    """A voice from `rhasspy/piper-voices`, downloaded on first use, or the path of an `.onnx` file."""


class OpenAiSpeech(Struct, frozen=True):
    model: str = ""
    """When empty, `gpt-audio-1.5`, or `gpt-4o-mini-tts` on a server of your own."""
    voice: str = "alloy"
    """The name of one of OpenAI's voices."""
    base_url: str = _OPENAI
    """The address of OpenAI's API, or of a server of your own that speaks it."""


class ElevenLabsSpeech(Struct, frozen=True):
    voice_id: str = ""
    """When empty, one of the voices in your account."""
    model_id: str = "eleven_multilingual_v2"
    """The ElevenLabs model that speaks."""
    base_url: str = _ELEVENLABS
    """The address of the ElevenLabs API."""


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
    """The OpenAI model that transcribes."""
    base_url: str = _OPENAI
    """The address of OpenAI's API, or of a server of your own that speaks it."""


class GroqTranscription(Struct, frozen=True):
    model: str = "whisper-large-v3-turbo"
    """The Groq model that transcribes."""
    base_url: str = "https://api.groq.com/openai/v1"
    """The address of Groq's API."""


class ElevenLabsTranscription(Struct, frozen=True):
    model_id: str = "scribe_v2"
    """The ElevenLabs model that transcribes."""
    base_url: str = _ELEVENLABS
    """The address of the ElevenLabs API."""


class TranscriptionSettings(Struct, frozen=True):
    enabled: bool = True
    """Whether voice messages and audio files are turned into text."""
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
    """Images a day. Each one from a paid service also counts towards `spend_limit`."""


class WebSettings(Struct, frozen=True):
    backend: str = ""
    """`ddgs` (keyless), `searxng`, `brave`, `tavily`, `exa` or `firecrawl`. When empty, the first whose variable is
    in `.env`, else `ddgs`."""
    search_backend: str = ""
    """Wins over `backend`."""
    base_url: str = ""
    """Another address for the search back end. It may be on your own network."""
    keyless_engines: tuple[str, ...] = ("duckduckgo", "brave", "mojeek", "startpage", "yahoo")
    """The search engines that `ddgs` may ask."""
    max_download_mb: Positive = 20
    """The largest page, document or image that is fetched."""


class BrowserSettings(Struct, frozen=True):
    cdp_url: str = ""
    """Drive the browser that listens here, instead of starting one. `BROWSER_CDP_URL` does the same."""
    executable: str = ""
    """Chromium, Chrome, Brave or Edge. Looked for in the usual places when empty."""
    headed: bool = False
    """Show the window, for instance to sign in to a site yourself."""
    sandbox: bool = True
    """Chromium's own sandbox, which some containers do not allow. It is always off for root."""
    inactivity_timeout: Seconds = 300
    """Seconds without a call after which the browser is closed."""
    command_timeout: Seconds = 30
    """Seconds that one step may take."""
