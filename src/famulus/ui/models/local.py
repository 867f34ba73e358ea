"""Setting up a model on this machine: llama.cpp, the download, and the choice."""

import asyncio
import subprocess
import sys
from pathlib import Path

from famulus.core.config import Config
from famulus.core.errors import NotFound
from famulus.core.settings.model import ModelChoice
from famulus.models.embedded.choice import downloaded, model_file, name_of, suggestion
from famulus.models.embedded.download import Progress, download
from famulus.models.embedded.machine import this_machine
from famulus.models.embedded.server import program
from famulus.support import extras
from famulus.ui.models.selection import adopt, tell

_PAGE_TOKENS = 700


async def set_up_local(config: Config, source: str = "") -> Config:
    return await adopt(config, await fetch_local(config, source))


async def fetch_local(config: Config, source: str = "", progress: Progress | None = None) -> ModelChoice:
    """`source` is a path, the name of an earlier download or a repository; else the model that suits the machine."""
    source = source or _suggest()
    path = Path(source).expanduser()
    if source in downloaded(config.home):
        name = source
    elif path.is_file():
        name = str(model_file(config.home, source))
    elif source.startswith(("/", ".", "~")) or (source.endswith(".gguf") and source.count("/") < 2):
        raise NotFound(f"There is no file {path}. Give the path of a GGUF file, or a repository such as owner/name.")
    else:
        name = ""
    await asyncio.to_thread(_ensure_llama, config)
    if not name:
        name = name_of(await (download(config, source, progress) if progress else _download(config, source)))
    return ModelChoice("local", name)


def warm_in_background(config: Config) -> None:
    """In a process of its own, so that the user can go on to the next command."""
    null = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", "famulus.ui.models.warm_up", str(config.home.root)]
    subprocess.Popen(command, stdin=null, stdout=null, stderr=null, start_new_session=True)
    tell("It is reading its instructions in the background, which it only has to do once.")


def _suggest() -> str:
    machine = this_machine()
    chosen = suggestion(machine)
    speed = chosen.reading_speed(machine)
    tell(
        f"{chosen.repository} suits this machine's memory and speed. Expect it to read roughly {speed:.0f} tokens a "
        f"second, or a page of text in {max(1, _PAGE_TOKENS / speed):.0f} s, and to write several times slower."
    )
    return chosen.repository


def _ensure_llama(config: Config) -> None:
    try:
        program(config)
    except NotFound:
        if not extras.installs_itself():
            raise
        tell("Installing llama.cpp…")
        extras.install("local")
        program(config)


async def _download(config: Config, source: str) -> Path:
    from rich import progress
    from rich.console import Console

    tell(f"Downloading {source}. If it is interrupted, the same command resumes it.")
    columns = (progress.BarColumn, progress.DownloadColumn, progress.TransferSpeedColumn, progress.TimeRemainingColumn)
    with progress.Progress(*(column() for column in columns), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        return await download(config, source, lambda done, total: bar.update(task, completed=done, total=total))
