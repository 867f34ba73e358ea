"""The desktop's clipboard, and long pastes."""

import asyncio
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from famulus.core.errors import NotFound
from famulus.support.images import media_type
from famulus.support.text import unix_lines, well_formed

_COPY = ("pbcopy", "wl-copy", "xclip -selection clipboard", "xsel --input --clipboard")
_PASTE_IMAGE = ("pngpaste -", "wl-paste --type image/png", "xclip -selection clipboard -t image/png -o")


async def copy(text: str, env: Mapping[str, str]) -> bool:
    """False if there is no clipboard here, or it would be that of the machine logged in to."""
    return "SSH_TTY" not in env and await asyncio.to_thread(_first_that_works, _COPY, env, text.encode()) is not None


async def image(env: Mapping[str, str]) -> bytes:
    data = await asyncio.to_thread(_first_that_works, _PASTE_IMAGE, env, b"")
    if not data or media_type(data) != "image/png":
        raise NotFound("No image was found on the clipboard. Reading one needs pngpaste, wl-paste or xclip.")
    return data


def _first_that_works(commands: tuple[str, ...], env: Mapping[str, str], data: bytes) -> bytes | None:
    for name, *arguments in map(str.split, commands):
        if program := shutil.which(name, path=env.get("PATH")):
            # A program that copies stays behind to serve the text, so it must not hold a pipe of ours.
            output = subprocess.DEVNULL if data else subprocess.PIPE
            with suppress(OSError, subprocess.SubprocessError):
                done = subprocess.run(
                    [program, *arguments], input=data, stdout=output, stderr=subprocess.DEVNULL, timeout=5, check=True
                )
                return done.stdout or b""
    return None


_LONG_LINES, _LONG_CHARACTERS = 8, 1500
_LABEL = re.compile(r"\[paste \d+: [\d,]+ \w+\]")


class Pastes:
    def __init__(self) -> None:
        self._by_label: dict[str, str] = {}

    def shorten(self, pasted: str) -> str:
        text = unix_lines(pasted)
        lines = len(text.splitlines())
        if lines <= _LONG_LINES and len(text) <= _LONG_CHARACTERS:
            return text
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        label = f"[paste {len(self._by_label) + 1}: {size}]"
        self._by_label[label] = text
        return label

    def expand(self, typed: str) -> str:
        text = _LABEL.sub(lambda match: self._by_label.get(match[0], match[0]), typed)
        return well_formed(text)  # bytes that were not UTF-8 arrive as lone surrogates
