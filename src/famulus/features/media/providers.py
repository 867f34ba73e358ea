"""Which speech and image providers are in use, and what they lack. Light enough to ask at every start."""

from famulus.core.config import Config
from famulus.support.extras import MissingExtra, is_installed

_KEYS = {
    "openai": ("OPENAI_API_KEY",),
    "groq": ("GROQ_API_KEY",),
    "elevenlabs": ("ELEVENLABS_API_KEY",),
    "fal": ("FAL_KEY",),
}
_VOICE_KEYS = _KEYS | {"openai": ("VOICE_TOOLS_OPENAI_KEY", "OPENAI_API_KEY")}
TITLES = {"openai": "OpenAI", "groq": "Groq", "elevenlabs": "ElevenLabs", "fal": "fal"}
CHOICES = {
    "tts": ("piper", "openai", "elevenlabs"),
    "stt": ("local", "openai", "groq", "elevenlabs"),
    "image_gen": ("openai", "fal"),
}
"""The values of each section's `provider`."""
OPENAI_HOST = "api.openai.com"


def key(config: Config, provider: str, *, voice: bool) -> tuple[str, str]:
    """The variable that holds it, and its value."""
    names = (_VOICE_KEYS if voice else _KEYS)[provider]
    name = next((name for name in names if config.env.get(name)), names[-1])
    return name, config.env.get(name, "")


def is_paid(config: Config, provider: str, *, voice: bool) -> bool:
    """A server that wants no key sends no bill."""
    return bool(key(config, provider, voice=voice)[1])


def is_own_server(openai_url: str) -> bool:
    return bool(openai_url) and OPENAI_HOST not in openai_url


def image_provider(config: Config) -> str:
    has_fal = "FAL_KEY" in config.private and config.env.get("FAL_KEY")
    return config.settings.image_gen.provider or ("fal" if has_fal else "")


def no_speech(config: Config) -> str:
    tts = config.settings.tts
    if tts.provider == "piper":
        return _no_extra("piper", "tts")
    return _no_key(config, "tts", tts.provider, tts.openai.base_url)


def no_transcription(config: Config) -> str:
    stt = config.settings.stt
    if not stt.enabled:
        return "Transcription is off. Set stt.enabled to true."
    if stt.provider == "local":
        return _no_extra("faster_whisper", "stt")
    return _no_key(config, "stt", stt.provider, stt.openai.base_url)


def no_images(config: Config) -> str:
    return _no_key(config, "image_gen", image_provider(config), config.settings.image_gen.base_url)


def _no_extra(module: str, section: str) -> str:
    return (
        "" if is_installed(module) else f"Set {section}.provider to a service, or work locally. {MissingExtra('voice')}"
    )


def _no_key(config: Config, section: str, provider: str, openai_url: str) -> str:
    if provider not in CHOICES[section]:
        return f"Set {section}.provider to one of: {', '.join(CHOICES[section])}."
    name, value = key(config, provider, voice=section != "image_gen")
    own_server = provider == "openai" and is_own_server(openai_url)
    return "" if value or own_server else f"Put {name} in .env."
