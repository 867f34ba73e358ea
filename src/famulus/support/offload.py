"""Running one function in a process of its own: it can be timed out, and its libraries leave memory with it."""

import asyncio
import importlib
import os
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import msgpack

from famulus.core.errors import FamulusError


async def offload(
    function: str, *arguments: object, env: Mapping[str, str], seconds: float, what: str, megabytes: int = 0
) -> Any:
    """`function` is `module:name`. Arguments and result are plain values. `what` names the work in errors.

    Only Linux holds the process to `megabytes` of memory. Cancelling the call ends the process.
    """
    path = os.pathsep.join(filter(None, (str(Path(__file__).parents[2]), env.get("PYTHONPATH"))))
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env={**env, "PYTHONPATH": path},
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    try:
        request = msgpack.encode((function, arguments, megabytes))
        process.stdin.write(b"%d\n%b" % (len(request), request))
        async with asyncio.timeout(seconds):
            answer, complaints = await asyncio.gather(process.stdout.read(), process.stderr.read())
            await process.wait()
    except TimeoutError:
        raise FamulusError(f"{what} took over {seconds:g} seconds and was stopped.") from None
    finally:
        process.stdin.close()
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
        await process.wait()
    if process.returncode or not answer:
        if megabytes and (b"MemoryError" in complaints or b"memory allocation" in complaints):
            raise FamulusError(f"{what} needs over {megabytes} MB of memory and was stopped.")
        last = complaints.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise FamulusError(f"{what} failed: {last or f'its process ended with {process.returncode}'}")
    error, value = msgpack.decode(answer)
    if error:
        raise FamulusError(error)
    return value


def _serve() -> None:
    function, arguments, megabytes = msgpack.decode(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))
    if megabytes and sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # A lower limit is in force already.
            resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 2**20, megabytes * 2**20))
    threading.Thread(target=_end_with_parent, daemon=True).start()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what libraries print must not get into the answer
    module, _, name = function.partition(":")
    try:
        answer = "", getattr(importlib.import_module(module), name)(*arguments)
    except FamulusError as error:
        answer = str(error), None
    answers.write(msgpack.encode(answer))
    answers.flush()
    os._exit(0)  # without waiting for a library's threads


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    _serve()
