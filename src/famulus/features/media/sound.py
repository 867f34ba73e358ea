"""Raw sound as a file that players accept."""

import io
import wave


def wav(samples: bytes, rate: int) -> bytes:
    """From 16-bit mono samples."""
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples)
    return sound.getvalue()
