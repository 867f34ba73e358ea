"""Which model suits this machine, and where its file is."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from famulus.core.errors import BadInput, NotFound
from famulus.core.home import Home
from famulus.models.embedded.machine import GIB, Machine, may_have_gpu, memory

SLOWEST_READING = 20
"""Tokens a second. Below this, one page of a tool's output holds the reply up for most of a minute."""


class Suggestion(NamedTuple):
    repository: str
    gigabytes: float
    """The size of the download."""
    memory: int
    """The GiB that leave room for the context and for other programs."""
    active: float
    """The billions of parameters that work on each token."""

    def reading_speed(self, machine: Machine) -> float:
        """In tokens a second."""
        return machine.speed_for(self.gigabytes * 1e9) / self.active

    def suits(self, machine: Machine) -> bool:
        return machine.memory >= self.memory * GIB and self.reading_speed(machine) >= SLOWEST_READING


# Apache-2.0, trained to call tools, and light on memory for long contexts. The best comes first.
SUGGESTIONS = (
    Suggestion("unsloth/Qwen3.6-35B-A3B-GGUF", 22, 44, 3),
    Suggestion("unsloth/Qwen3.5-9B-GGUF", 5.7, 14, 9),
    Suggestion("unsloth/Qwen3.5-4B-GGUF", 2.7, 7, 4),
    Suggestion("unsloth/Qwen3.5-2B-GGUF", 1.3, 3, 2),
    Suggestion("ibm-granite/granite-4.0-350m-GGUF:Q8_0", 0.4, 0, 0.35),
)
SHARD = re.compile(r"-(\d{5})-of-\d{5}(?=\.gguf$)")


def suggestion(machine: Machine) -> Suggestion:
    return next((each for each in SUGGESTIONS if each.suits(machine)), SUGGESTIONS[-1])


def usual_window() -> int:
    """All of it is allocated at each start, and a few cores would need an hour to fill the larger one."""
    is_modest = memory() < 7 * GIB or ((os.cpu_count() or 1) <= 4 and not may_have_gpu())
    return 16_384 if is_modest else 32_768


def folder(home: Home) -> Path:
    return home.cache / "models"


def name_of(file: Path) -> str:
    return SHARD.sub("", file.name).removesuffix(".gguf")


def downloaded(home: Home) -> dict[str, Path]:
    """By name, with the latest download winning. A model in several files goes by its first."""
    files = sorted(folder(home).rglob("*.gguf"), key=lambda file: file.stat().st_mtime)
    return {name_of(file): file for file in files if not (shard := SHARD.search(file.name)) or int(shard[1]) == 1}


def model_file(home: Home, name: str) -> Path:
    """`name` is that of a download, or a path."""
    path = downloaded(home).get(name) or Path(name).expanduser()
    if not path.is_file():
        raise NotFound(f"The local model '{name}' is not on this machine. `famulus model local` downloads one.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise BadInput(f"{path} is not a GGUF file, which is the only kind of model that llama.cpp runs.")
    return path.absolute()
