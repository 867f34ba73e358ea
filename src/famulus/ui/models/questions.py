"""At most three questions: where the model runs, the key, and which model."""

import asyncio
import signal
import sys
import threading
import webbrowser
from contextlib import suppress

import click

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, ModelError
from famulus.core.settings.model import ModelChoice
from famulus.models.embedded.choice import suggestion
from famulus.models.embedded.machine import this_machine
from famulus.models.provider import Provider
from famulus.models.providers import CHATGPT
from famulus.models.routes import Router
from famulus.models.sign_in import Paste, Show, sign_in
from famulus.models.vault import Credential, Vault
from famulus.ui.models.local import set_up_local
from famulus.ui.models.lookup import router_for
from famulus.ui.models.selection import OFFERED, adopt, before_sign_in, can_sign_in, choice_at, listed, tell

_MOST_SHOWN = 25


async def ask_for_model(config: Config, *, after: FamulusError | None = None) -> Config:
    """Starts over after each failure, until a choice works or the person gives up with Ctrl+C."""
    while True:
        if after:
            tell(f"{after}\n")
        try:
            choice = _ask_where(router_for(config))
            return await ask_with(config, choice, new_key=isinstance(after, ModelError) and after.fault == "auth")
        except FamulusError as error:
            after = error


async def run_sign_in(config: Config, provider: Provider, *, browser: bool = True, label: str = "") -> Credential:
    if notice := before_sign_in(provider):
        tell(notice)
    return await sign_in(config, provider, *ways_to_sign_in(config, browser=browser), label)


def ways_to_sign_in(config: Config, *, browser: bool = True) -> tuple[Show, Paste | None]:
    # Without a desktop, `webbrowser` would start a text browser in this terminal.
    desktop = any(config.env.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "__CFBundleIdentifier"))
    browser = browser and desktop

    def show(url: str, code: str) -> None:
        tell(f"Open this address{f' and enter the code {code}' if code else ''}:\n  {url}")
        if browser and url.startswith("https://"):
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    return show, None if browser else _paste


async def _paste() -> str:
    """It does not block, since the browser may reach this machine after all."""
    tell("Once you have approved, paste the address that the browser ends up at, even if its page does not load:")
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    with suppress(OSError):  # a file cannot be waited for, and need not be
        loop.add_reader(sys.stdin.fileno(), typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(sys.stdin.fileno())
    if not (line := sys.stdin.readline()):
        raise BadInput("No address was pasted. Start the sign-in again at a terminal.")
    return line if line.strip() else await _paste()


def ask(question: str, default: str | None = None, *, hidden: bool = False) -> str:
    # asyncio's own handler would hold Ctrl+C back until Enter is pressed.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return str(click.prompt(question, default, hide_input=hidden, show_default=bool(default), err=True)).strip()
    finally:
        signal.signal(signal.SIGINT, previous)


async def ask_with(config: Config, choice: ModelChoice, *, new_key: bool = False) -> Config:
    """The questions that remain once the provider is chosen."""
    router = router_for(config)
    if choice.provider == "local":
        return await set_up_local(config)
    provider, signed_in = router.providers[choice.provider], None
    names, refused = ([], True) if new_key and provider.auth == "key" else await listed(config, choice)
    if refused:
        signs_in = can_sign_in(config, provider)
        question = f"API key for {provider.name}{' (or Enter to sign in)' if signs_in else ''}"
        key = ask(question, "" if signs_in else None, hidden=True) if provider.takes_keys else ""
        if not key and (signed_in := await run_sign_in(config, provider)).refresh_token:
            Vault(config.home).add(choice.provider, signed_in)
        else:
            choice = ModelChoice(choice.provider, choice.model, choice.base_url, signed_in.key if signed_in else key)
        names, _ = await listed(config, choice)
    model = _ask_model(names, provider.default_model)
    return await adopt(config, ModelChoice(choice.provider, model, choice.base_url, choice.api_key))


def _ask_where(router: Router) -> ModelChoice:
    with_keys, local = router.with_keys(), suggestion(this_machine())
    offered = list(dict.fromkeys([*with_keys, *OFFERED]))
    tell("Where should the model run?")
    for number, name in enumerate(offered, 1):
        remark = "key found" if name in with_keys else ""
        if name == CHATGPT:
            remark = "signed in" if remark else "sign in, to use a Plus or Pro plan"
        if name == "local":
            remark = f"free and private; downloads {local.repository}, about {local.gigabytes} GB, from huggingface.co"
        tell(f"  {number}. {router.providers[name].name}{f' ({remark})' if remark else ''}")
    answer = _pick(ask("A number, an id from `famulus providers list`, or a server's address", "1"), offered)
    return choice_at(router, answer)


def _ask_model(names: list[str], usual: str) -> str:
    shown = list(dict.fromkeys([*([usual] if usual in names else []), *names]))[:_MOST_SHOWN]
    for number, name in enumerate(shown, 1):
        tell(f"  {number}. {name}")
    if len(names) > len(shown):
        tell(f"  and {len(names) - len(shown)} more, which `famulus model list` shows")
    return _pick(ask("Model", next(iter(shown), usual or None)), shown)


def _pick(answer: str, options: list[str]) -> str:
    if not answer.isdecimal():
        return answer
    if len(answer) > 3 or not 1 <= int(answer) <= len(options):
        raise BadInput(f"There is no number {answer} in the list.")
    return options[int(answer) - 1]
