"""Choosing which browser the model drives."""

import asyncio

from famulus.config import set_setting
from famulus.core.errors import BadInput
from famulus.engine.commands import Invocation, command
from famulus.engine.registry import Registry
from famulus.features.browser import finding
from famulus.features.settings.commands import reload
from famulus.support.extras import is_installed

_USUAL_CDP_URL = "http://127.0.0.1:9222"


@command("browser", usage="[connect [URL]|disconnect|close]", only_on="terminal", owner_only=True)
async def browser(call: Invocation) -> str:
    """Show which browser is used, switch to a running one of your own or back, or close it."""
    match call.argument.split():
        case [] | ["status"]:
            return _status(call)
        case ["connect"]:
            await _use(call, _USUAL_CDP_URL)
        case ["connect", url] if url.startswith(("http://", "https://", "ws://", "wss://")):
            await _use(call, url)
        case ["disconnect"]:
            await _use(call, "")
        case ["close"]:
            pass
        case _:
            raise BadInput(f"Use /browser connect {_USUAL_CDP_URL}, /browser disconnect or /browser close.")
    if is_installed("playwright"):
        from famulus.features.browser.pool import Browsers

        await call.engine.shared(Browsers).aclose()
    return _status(call)


async def _use(call: Invocation, cdp_url: str) -> None:
    await asyncio.to_thread(set_setting, call.engine.config.home, "browser.cdp_url", cdp_url)
    await reload.run(call)


def _status(call: Invocation) -> str:
    current = call.engine.config
    if url := finding.cdp_url(current):
        return finding.missing(current) or f"Pages open in the browser at {call.engine.redactor.redact(url)}."
    return finding.missing(current) or f"Pages open in {finding.executable(current)}, which starts when needed."


def register(registry: Registry) -> None:
    registry.add(browser)
