"""What `famulus dashboard` and `famulus desktop` do."""

import asyncio
import subprocess
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from famulus.app.compose import open_engine
from famulus.app.logs import start_logging
from famulus.core.config import Config
from famulus.engine.engine import Engine
from famulus.features.browser.finding import executable
from famulus.safety.people import People
from famulus.support.posix.nofollow import user_id
from famulus.support.posix.signals import stop_requests
from famulus.ui.cli.context import debugging
from famulus.ui.cli.output import say, warn
from famulus.ui.dashboard import address
from famulus.ui.dashboard.login_sessions import LoginSessions
from famulus.ui.dashboard.serving import resume_own_turns, serving


def run_resident(config: Config, work: Callable[[Engine], Awaitable[None]]) -> None:
    async def run() -> None:
        async with open_engine(config, resident=True) as engine:
            await work(engine)

    start_logging(config, debug=debugging())
    asyncio.run(run())


async def dashboard(engine: Engine, host: str, port: int | None, user: str, *, browse: bool) -> None:
    person, logins = await People(engine.journal).find(user), LoginSessions(engine)
    with stop_requests() as stopped:
        async with _running(engine, host, port) as (origin, ours):
            say(f"Sign in with this link, which works once:\n{await logins.link(origin, person.id)}")
            if public := address.public_origin(engine.config.settings.dashboard):
                say(f"Or, from elsewhere:\n{await logins.link(public, person.id)}")
            say("Ctrl+C stops the dashboard." if ours else "The dashboard was running already.")
            sys.stdout.flush()
            if browse and _has_screen(engine.config):
                _browse(await logins.link(origin, person.id), wait=not ours)
            if ours:
                await stopped


async def local_desktop(engine: Engine) -> None:
    """A dashboard that was started for the window ends with it."""
    with stop_requests() as stopped:
        async with _running(engine, "", None) as (origin, ours):
            window = open_window(engine.config, await LoginSessions(engine).link(origin), wait_for_browser=not ours)
            while ours and not stopped.done() and (not window or _is_open(window, engine.config)):
                await asyncio.wait([stopped], timeout=0.5)
            if window and ours and window.poll() is None:
                window.terminate()
            elif window and window.poll():
                warn(f"The window ended with status {window.returncode}. `famulus dashboard` works with any browser.")


def open_window(config: Config, url: str, *, wait_for_browser: bool = True) -> subprocess.Popen[bytes] | None:
    """In a profile of its own, which keeps the sign-in. None if the usual browser had to do."""
    if not (program := executable(config)) or not _has_screen(config):
        say(f"A window of its own needs a screen, and Chromium, Chrome, Edge or Brave. The address is:\n{url}")
        sys.stdout.flush()
        if _has_screen(config):
            _browse(url, wait=wait_for_browser)
        return None
    flags = ["--no-first-run", "--no-default-browser-check", "--disable-background-networking", "--class=Famulus"]
    flags += ["--no-sandbox"] if user_id() == 0 else []  # or it does not start
    environment = {name: value for name, value in config.env.items() if name not in config.private}
    return subprocess.Popen(
        [program, f"--app={url}", f"--user-data-dir={_profile(config)}", *flags],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _is_open(window: subprocess.Popen[bytes], config: Config) -> bool:
    """If a browser has the profile already, the new one hands it the address and ends at once."""
    return window.poll() is None or (not window.returncode and (_profile(config) / "SingletonLock").is_symlink())


def _profile(config: Config) -> Path:
    return config.home.root / "desktop"


@asynccontextmanager
async def _running(engine: Engine, host: str, port: int | None) -> AsyncIterator[tuple[str, bool]]:
    """Its origin, and whether this process serves it."""
    settings, origin = engine.config.settings.dashboard, address.running_at(engine.config.home)
    if origin and not host and (port is None or origin.endswith(f":{port}")):
        yield origin, False
        return
    async with serving(engine, host or settings.host, settings.port if port is None else port) as origin:
        await resume_own_turns(engine)
        yield origin, True


def _has_screen(config: Config) -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return sys.platform != "linux" or bool(config.env.get("DISPLAY") or config.env.get("WAYLAND_DISPLAY"))


def _browse(url: str, *, wait: bool) -> None:
    threading.Thread(target=webbrowser.open, args=(url,), daemon=not wait).start()
