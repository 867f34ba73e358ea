"""Starting and stopping a gateway from another process."""

import subprocess
import sys
import time
from collections.abc import Callable

from famulus.chat.gateway_status import gateway_running
from famulus.chat.health import Health, health_file, order_file, read_health
from famulus.core.errors import FamulusError
from famulus.core.home import Home

START_SECONDS = 60
STOP_SECONDS = 180


def run_command(profile: str) -> list[str]:
    """The profile is always named, so that a later `profile use` does not move a service to another home."""
    return [sys.executable, "-P", "-m", "famulus", "-p", profile, "gateway", "run"]


def start_detached(home: Home, profile: str) -> Health:
    """It writes its own log. Its stderr is only kept to explain a failed start."""
    home.logs.mkdir(exist_ok=True)
    with (errors := home.logs / "gateway.stderr").open("wb") as file:
        process = subprocess.Popen(
            [*run_command(profile), "--quiet"],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    _wait(lambda: read_health(home) or process.poll() is not None, START_SECONDS)
    if health := read_health(home):
        return health
    raise FamulusError(f"The gateway did not start. {errors.read_text(errors='replace')[-1000:].strip()}")


def await_start(home: Home, *, after: float = 0) -> Health:
    _wait(lambda: (health := read_health(home)) and health.started_at > after, STOP_SECONDS if after else START_SECONDS)
    if (health := read_health(home)) and health.started_at > after:
        return health
    raise FamulusError(f"The gateway did not start. {home.logs / 'gateway.log'} may say why.")


def is_hosted(home: Home) -> bool:
    """Whether the gateway that serves it is another profile's."""
    return health_file(home).is_symlink()


def stop(home: Home) -> None:
    def stopped() -> bool:
        if running := gateway_running(home):
            order_file(home, "stop").touch()  # each time, as one that is just starting clears old orders
        return not running

    if not _wait(stopped, STOP_SECONDS):
        raise FamulusError(f"The gateway is still running after {STOP_SECONDS} seconds. See `famulus gateway status`.")


def restart(home: Home) -> Health:
    """It keeps its process, and so its environment and its service manager."""
    asked_at = await_start(home).started_at
    order_file(home, "restart").touch()
    return await_start(home, after=asked_at)


def _wait(done: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
