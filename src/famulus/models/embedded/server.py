"""One llama.cpp server for each model, shared by all the Famulus processes of a home.

Each user of the server holds a lock file. The keeper stops it once none is held, so even a killed Famulus leaves
nothing running.
"""

import asyncio
import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from pathlib import Path

from famulus.core.config import Config
from famulus.core.errors import ModelError, NotFound
from famulus.core.model import Delta, Request
from famulus.models.embedded import machine
from famulus.models.embedded.choice import model_file, usual_window
from famulus.models.embedded.keeper import Ready
from famulus.models.embedded.slot import Slot, States
from famulus.models.provider import Endpoint
from famulus.support.extras import install_command, is_installed
from famulus.support.posix.locks import FileLock, is_locked

_PASSED_ON = (
    "PATH",
    "HOME",
    "TMPDIR",
    "PYTHON",
    "LD_",
    "DYLD_",
    "LLAMA_ARG_",
    "GGML_",
    "CUDA_",
    "HIP_",
    "OMP_",
    "MKL_",
)


def program(config: Config) -> str:
    """The path of `llama-server`, or else "" for the `local` extra."""
    found = shutil.which("llama-server", path=config.env.get("PATH", "")) or ""
    if not found and not is_installed("xllamacpp"):
        fix = f"Put its llama-server on the PATH, or run: {install_command('local')}"
        raise NotFound(f"A local model needs llama.cpp. {fix}")
    return found


def _tuning(env: Mapping[str, str]) -> dict[str, str]:
    """llama.cpp's options, as the variables with which the user can overrule them."""
    # Unless told, it keeps up to 8 GiB of old prompts, which a small machine does not have.
    options = {"LLAMA_ARG_CACHE_RAM": str(min(8192, machine.memory() // 8 >> 20))}
    if machine.is_confined():
        options |= dict.fromkeys(("LLAMA_ARG_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(machine.cores()))
    if not machine.may_have_gpu():
        # It only reports progress, or notices a stop, between batches. To fit a GPU, it would load the model twice.
        options |= {"LLAMA_ARG_BATCH": "64", "LLAMA_ARG_UBATCH": "64", "LLAMA_ARG_FIT": "off"}
        # On a CPU, flash attention slows short messages and writing. Only a quantised cache needs it.
        if "LLAMA_ARG_CACHE_TYPE_V" not in env:
            options["LLAMA_ARG_FLASH_ATTN"] = "off"
    return options


class EmbeddedServer:
    def __init__(self, config: Config, model: str) -> None:
        self._config = config
        self._model = model
        self._folder = config.home.run / f"llama-{hashlib.sha256(os.fsencode(model)).hexdigest()[:12]}"
        self._states = States(config.home.cache / "prompts")
        self._user: FileLock | None = None

    @property
    def is_ready(self) -> bool:
        return self._ready() is not None

    async def start(self) -> tuple[str, str]:
        """The server's address and key, once it is ready."""
        ready = await self._started()
        return ready.url, ready.key

    async def stream(self, endpoint: Endpoint, request: Request) -> AsyncGenerator[Delta]:
        """A `Wire`. A request for no tokens only has its start read and saved."""
        slot = Slot(endpoint, self._folder, self._states, await self._started())
        async with aclosing(slot.stream(request)) as deltas:
            async for delta in deltas:
                yield delta

    def leave(self) -> None:
        if self._user:
            self._user.path.unlink(missing_ok=True)
            self._user.release()
            self._user = None

    @property
    def _log(self) -> Path:
        return self._config.home.logs / "llama.log"

    async def _started(self) -> Ready:
        if self._user is None:
            self._user = FileLock(self._folder / f"user-{os.urandom(6).hex()}")
            self._user.acquire(wait=True)
        keeper: subprocess.Popen[bytes] | None = None
        patience = self._config.settings.agent.gateway_timeout
        deadline = time.monotonic() + patience
        while not (ready := self._ready()):
            if time.monotonic() > deadline:
                problem = f"llama.cpp has not loaded {self._model} after {patience:g} seconds (agent.gateway_timeout)."
                raise ModelError("request", f"{problem} Details are in {self._log}.")
            if keeper and keeper.returncode:
                raise self._failure()
            if (keeper is None or keeper.returncode == 0) and not is_locked(self._folder / "keeper"):
                keeper = self._launch()
            await asyncio.sleep(0.02)
        return ready

    def _ready(self) -> Ready | None:
        try:
            ready = Ready(**json.loads((self._folder / "ready").read_bytes()))
        except FileNotFoundError:
            return None
        return ready if is_locked(self._folder / "keeper") else None

    def _launch(self) -> "subprocess.Popen[bytes]":
        settings, file = self._config.settings.model, model_file(self._config.home, self._model)
        found, window = program(self._config), settings.context_length or usual_window()
        arguments = (self._folder, found, file, window, self._states.folder, settings.keep_loaded)
        (self._folder / "ready").unlink(missing_ok=True)  # left by a keeper that was killed
        self._log.parent.mkdir(parents=True, exist_ok=True)
        self._states.folder.mkdir(0o700, parents=True, exist_ok=True)
        env = {**_tuning(self._config.env), **self._config.env}
        with self._log.open("wb") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.keeper", *map(str, arguments)],
                env={name: value for name, value in env.items() if name.startswith(_PASSED_ON)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=keeper.wait, daemon=True).start()  # it may outlive the event loop
        return keeper

    def _failure(self) -> ModelError:
        lines = self._log.read_text(errors="replace").strip().splitlines() or ["it gave no reason"]
        reason = next((line for line in lines if "error" in line.lower()), lines[-1])[:300]
        fix = f"Try a smaller model, a lower model.context_length or a newer llama.cpp. Details are in {self._log}."
        return ModelError("request", f"llama.cpp could not load {self._model} ({reason}). {fix}")
