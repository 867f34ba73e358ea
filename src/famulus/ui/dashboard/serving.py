"""Running the dashboard, by itself or in the gateway. Its libraries are imported only once it runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from famulus.core.errors import NotFound
from famulus.engine.engine import Engine
from famulus.engine.hooks import Reconfigured
from famulus.engine.registry import Service
from famulus.support.extras import needs_extra
from famulus.support.posix.locks import FileLock


@asynccontextmanager
async def serving(engine: Engine, host: str, port: int) -> AsyncIterator[str]:
    """Gives its origin on this machine."""
    from msgspec.structs import replace

    from famulus.gateway.http.server import listening
    from famulus.ui.dashboard import address
    from famulus.ui.dashboard.site import Site

    with needs_extra("web"):
        import python_multipart  # noqa: F401

        from famulus.ui.dashboard.app import make_app

    address.check(replace(engine.config.settings.dashboard, host=host))
    site, signpost = Site(engine), FileLock(address.signpost(engine.config.home))
    async with listening(make_app(site), host, port, setting="dashboard.port") as port:
        try:
            origin = address.local_origin(host, port)
            if signpost.acquire():
                signpost.path.write_text(origin)
            yield origin
        finally:
            signpost.release()
            site.close()


async def resume_own_turns(engine: Engine) -> None:
    """Those that the last dashboard was in the middle of. A gateway does this itself."""
    from famulus.ui.dashboard.site import SOURCE

    for id in await engine.journal.inbox.sessions_with_work():
        with suppress(NotFound):
            if (session := await engine.session(id)).info.source == SOURCE:
                session.wake()


async def _run(engine: Engine) -> None:
    def place() -> tuple[str, int] | None:
        settings = engine.config.settings.dashboard
        return (settings.host, settings.port) if settings.enabled else None

    async def notice(_: Reconfigured) -> None:
        if place() != current:
            moved.set()

    moved, current = asyncio.Event(), place()
    with engine.registry.during(Reconfigured, notice):
        while current := place():
            moved.clear()
            async with serving(engine, *current):
                await moved.wait()


SERVICE = Service("dashboard", _run)
