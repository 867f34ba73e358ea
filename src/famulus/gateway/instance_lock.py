"""Being the one gateway of a home."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from famulus.chat.gateway_status import gateway_lock
from famulus.chat.health import Order, health_file, order_file
from famulus.core.errors import Refused
from famulus.core.home import Home
from famulus.support.posix.locks import FileLock


@contextmanager
def only_instance(home: Home) -> Iterator[None]:
    lock, deadline = FileLock(gateway_lock(home)), time.monotonic() + 0.5
    while not lock.acquire():  # whoever asks if a gateway is running holds it for an instant
        if time.monotonic() > deadline:
            raise Refused(f"A gateway is already running for {home.root}. See `famulus gateway status`.")
        time.sleep(0.02)
    try:
        for stale in (health_file(home), *(order_file(home, order) for order in get_args(Order))):
            stale.unlink(missing_ok=True)
        yield
    finally:
        health_file(home).unlink(missing_ok=True)
        lock.release()
