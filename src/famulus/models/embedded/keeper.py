"""The program that runs a llama.cpp server for as long as some Famulus uses it. See `server`."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NamedTuple

from famulus.support.files import write_atomically
from famulus.support.posix.locks import FileLock, is_locked

_TICK, _TICK_WHILE_LOADING = 0.2, 0.02
_ONLY_FOR_SPEED = ("LLAMA_ARG_THREADS", "LLAMA_ARG_CACHE_RAM", "LLAMA_ARG_N_PREDICT")


class Ready(NamedTuple):
    """What the keeper tells the server's users."""

    url: str
    key: str
    identity: str = ""
    """All that decides which state a prompt leads to: the model's file, llama.cpp's build and its options."""


class _Job(NamedTuple):
    model: str
    window: int
    states: str
    port: int
    key: str


def keep(folder: Path, program: str, job: _Job, linger: float) -> int:
    lock, ready = FileLock(folder / "keeper"), folder / "ready"
    if not lock.acquire():
        return 0
    options = sorted(item for item in os.environ.items() if item[0].startswith("LLAMA_ARG_"))
    facts = [_stamp(job.model), job.window, [item for item in options if item[0] not in _ONLY_FOR_SPEED]]
    with _program(program, job) if program else _library(job) as (file, is_running):
        last_used = time.monotonic()
        try:
            while is_running():
                if any(map(is_locked, folder.glob("user-*"))):
                    last_used = time.monotonic()
                elif time.monotonic() - last_used >= linger:
                    return 0
                if not ready.exists() and (build := _build(job)):
                    news = Ready(f"http://127.0.0.1:{job.port}/v1", job.key, repr([*facts, _stamp(file), build]))
                    write_atomically(ready, json.dumps(news._asdict()), mode=0o600)
                time.sleep(_TICK if ready.exists() else _TICK_WHILE_LOADING)
        finally:
            ready.unlink(missing_ok=True)
    return 1


@contextmanager
def _program(program: str, job: _Job) -> Iterator[tuple[str, Callable[[], bool]]]:
    options = ["--host", "127.0.0.1", "--port", str(job.port), "-c", str(job.window), "-np", "1", "--jinja"]
    options += ["--no-webui", "--no-warmup", "--slot-save-path", job.states]
    server = subprocess.Popen([program, "-m", job.model, *options], env={**os.environ, "LLAMA_API_KEY": job.key})
    try:
        yield program, lambda: server.poll() is None
    finally:
        server.kill()
        server.wait()


@contextmanager
def _library(job: _Job) -> Iterator[tuple[str, Callable[[], bool]]]:
    import xllamacpp

    def given(name: str, usual: int) -> int:
        """Unlike the program, the library reads no variables."""
        return int(os.environ.get(f"LLAMA_ARG_{name}") or usual)

    options = xllamacpp.CommonParams()
    options.model.path, options.n_ctx, options.n_parallel = job.model, job.window, 1
    options.hostnames, options.port, options.api_keys, options.ui = ["127.0.0.1"], job.port, [job.key], False
    options.warmup, options.slot_save_path = False, job.states + os.sep
    options.fit_params = os.environ.get("LLAMA_ARG_FIT") != "off"
    if os.environ.get("LLAMA_ARG_FLASH_ATTN") == "off":
        options.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    options.cache_ram_mib = given("CACHE_RAM", options.cache_ram_mib)
    options.n_predict = given("N_PREDICT", options.n_predict)
    options.n_batch, options.n_ubatch = given("BATCH", options.n_batch), given("UBATCH", options.n_ubatch)
    for threads in (options.cpuparams, options.cpuparams_batch):
        threads.n_threads = given("THREADS", threads.n_threads)
    server = xllamacpp.Server(options)
    yield xllamacpp.__file__, lambda: bool(server.listening_address)


def _stamp(file: str) -> tuple[str, int, int]:
    found = Path(file).stat()
    return file, found.st_size, found.st_ctime_ns


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _build(job: _Job) -> str:
    """llama.cpp's version, which it tells once the model is loaded."""
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", job.port, timeout=5)) as connection:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {job.key}"})
        if (reply := connection.getresponse()).status == 200:
            return str(json.load(reply).get("build_info") or "unknown")
    return ""


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    os.umask(0o077)  # for the states that the server saves
    place, server_program, model_path, tokens, states_folder, seconds = sys.argv[1:]
    secret = secrets.token_urlsafe(24)  # without a key, any web page could use the server
    order = _Job(model_path, int(tokens), states_folder, _free_port(), secret)
    sys.exit(keep(Path(place), server_program, order, float(seconds)))
