"""The process that holds neonize. It works in the session's folder, and ends when its parent does."""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import msgspec

from famulus.channels.whatsapp.wire import Answer, Ended, Event, Request
from famulus.support.posix.locks import locked

Tell = Callable[[Answer | Event], None]


def _private_stdout() -> Tell:
    """The Go core prints, so from now on what is printed goes to the log."""
    pipe, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)

    def tell(news: Answer | Event) -> None:
        with lock:
            pipe.write(msgspec.json.encode(news) + b"\n")
            pipe.flush()

    return tell


def _serve(obey: Callable[[Request], None]) -> None:
    for line in sys.stdin.buffer:
        threading.Thread(target=obey, args=(msgspec.json.decode(line, type=Request),), daemon=True).start()
    os._exit(0)


def main() -> None:
    os.umask(0o077)
    tell = _private_stdout()
    try:
        from famulus.channels.whatsapp.device import Device
    except ImportError as error:
        advice = " Install libmagic1 with apt, or libmagic with brew." if "magic" in str(error) else ""
        tell(Ended("auth", f"neonize cannot be loaded: {error}.{advice}"))
        return
    device = Device(tell)
    threading.Thread(target=_serve, args=(device.obey,), daemon=True).start()
    with locked(Path("bridge.lock")):  # two connections with one device's keys would throw each other out
        device.run()


if __name__ == "__main__":
    main()
    os._exit(0)
