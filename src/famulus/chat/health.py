"""What a running gateway says about itself, and how other processes ask it to stop.

Both go through files beside its lock, so they work while the journal does not, and no process id is ever signalled.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from famulus.chat.gateway_status import NO_GATEWAY, gateway_running
from famulus.core.home import Home
from famulus.support.files import write_atomically

Order = Literal["stop", "restart"]
_LATE_SECONDS = 30
_QUIET_SECONDS = 3
_RESERVED_BYTES = 16384


class Part(Struct):
    name: str
    kind: Literal["platform", "service", "gateway"]
    state: Literal["starting", "running", "failing", "off"] = "starting"
    detail: str = ""
    """The bot's name, or what is wrong."""
    failures: int = 0


class Health(Struct):
    pid: int
    version: str
    started_at: float
    draining: bool = False
    parts: list[Part] = []
    heartbeat_at: float = 0


def health_file(home: Home) -> Path:
    """Its modification time is the heartbeat."""
    return home.run / "gateway.json"


def order_file(home: Home, order: Order) -> Path:
    return home.run / f"gateway.{order}"


def write_health(home: Home, report: bytes) -> None:
    """It is padded, so that on a full disk there is room to say so in place."""
    padded = report.ljust(_RESERVED_BYTES)
    try:
        write_atomically(health_file(home), padded)
    except OSError:
        with health_file(home).open("r+b") as file:
            file.write(padded)
            file.truncate()


def read_health(home: Home) -> Health | None:
    """None unless a gateway is running and has reported."""
    with suppress(OSError, msgspec.DecodeError):
        if gateway_running(home):
            health = msgspec.json.decode(health_file(home).read_bytes(), type=Health)
            health.heartbeat_at = health_file(home).stat().st_mtime
            return health
    return None


def state_of(health: Health | None) -> Literal["stopped", "stuck", "stopping", "running"]:
    """At this moment, for a display that keeps looking. The heartbeat comes every second."""
    if not health:
        return "stopped"
    if time.time() - health.heartbeat_at > _QUIET_SECONDS:
        return "stuck"
    return "stopping" if health.draining else "running"


def describe(health: Health | None) -> str:
    """Services that are off are left out, as are the gateway's own parts unless they fail."""
    if not health:
        return NO_GATEWAY
    hours, minutes = divmod(int(time.time() - health.started_at) // 60, 60)
    state = "stopping" if health.draining else "running"
    lines = [f"The gateway is {state}: version {health.version}, process {health.pid}, up {hours} h {minutes} min."]
    if (silence := time.time() - health.heartbeat_at) > _LATE_SECONDS:
        lines.append(f"Its last heartbeat was {silence:.0f} seconds ago, so it is stuck or cannot write to its home.")
    for part in health.parts:
        if part.state == "failing" or (part.kind != "gateway" and part.state != "off"):
            lines.append(f"- {part.name}: {part.state}" + (f" ({part.detail})" if part.detail else ""))
    return "\n".join(lines)
