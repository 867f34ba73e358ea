"""Asking for a secret that is not there yet. Its value comes by a private page or a hidden prompt, never the chat."""

import asyncio
import html
import secrets
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlencode

from famulus.config.editing import set_secret
from famulus.config.pasted import take_up
from famulus.config.secrets import VARIABLE_NAME, read_secrets
from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.safety.grants import Grants

LONGEST = 2**14
_PAGE = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>Famulus</title>
<body style="font: 1.1rem/1.5 system-ui; max-width: 30rem; margin: 3rem auto; padding: 0 1rem">{}"""
_FORM = """<h1>{name}</h1><p>It will be sent to <b>{host}</b> alone. The model never sees it.</p>
<form method="post"><input type="password" name="value" aria-label="{name}" autocomplete="off" required autofocus>
<button>Store</button></form>"""
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
}


async def ask_for_value(ctx: ToolContext, name: str, host: str, why: str) -> str:
    """Returns the person's answer once the value is stored and in use, or raises `Refused`."""
    engine, root = ctx.engine, await ctx.engine.session((await ctx.session.root()).id)
    if not VARIABLE_NAME.fullmatch(name):
        raise BadInput("Name the secret like a variable, such as GH_TOKEN.")
    command = f"famulus secrets set {name} --host {shlex.quote(host)}"
    by_hand = f"Never ask for its value in the chat. The user can store it with: {command}"
    if root.info.shared or not ctx.input.attended:
        raise Refused(f"There is no secret {name}, and it cannot be asked for here. {by_hand}")

    async def store(value: str) -> None:
        await Grants(engine.journal).revoke_secret(name)
        await asyncio.to_thread(set_secret, engine.config.home, name, value)
        if (question := await root.open_question()) and question.id.endswith(key):
            with suppress(NotFound):  # they have just answered by hand
                await root.answer(question.id, "always")

    key, loop = f"secret-{name}", asyncio.get_running_loop()
    with _private_page(name, host, lambda value: asyncio.run_coroutine_threadsafe(store(value), loop).result()) as url:
        text = f"Enter this secret, but not here in the chat.\nWhy I ask: {why}\nOn Famulus's own computer: {url}\n"
        text += _from_elsewhere(engine.config, name, host, command)
        answer = await ctx.approve(key, text, Risk("write", f"The secret {name} for {host}", why, local=False))
    value = read_secrets(engine.config.home.env, {})[0].get(name)
    if not (value and answer and answer.value and answer.value != "no"):
        raise Refused(f"The user did not enter {name}. {by_hand}")
    take_up(engine, name, value)
    return answer.value


def _from_elsewhere(config: Config, name: str, host: str, command: str) -> str:
    if public := config.settings.dashboard.public_url.rstrip("/"):
        form = f"{public}/access?{urlencode({'secret': name, 'host': host})}#secret-value"
        return f"From a phone or elsewhere, save it at {form} and then allow it here."
    return (
        f"That link does not work on a phone. From elsewhere, log in to that computer, run `{command}`, and then allow "
        "it here. Once the dashboard has a dashboard.public_url, you get a link that works anywhere."
    )


@contextmanager
def _private_page(name: str, host: str, store: Callable[[str], None]) -> Iterator[str]:
    """Its address, which takes one value and is gone when the block ends."""
    unused = [path := f"/{secrets.token_hex(16)}"]

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self._is_wanted():
                self._answer(HTTPStatus.OK, _FORM.format(name=name, host=html.escape(host)))

        def do_POST(self) -> None:
            if not self._is_wanted():
                return
            size = self.headers.get("Content-Length", "")
            body = self.rfile.read(int(size)) if size.isdecimal() and int(size) <= 3 * LONGEST else b""
            value = parse_qs(body.decode(errors="replace")).get("value", [""])[0].strip()
            if not (value and value.isprintable()):
                self._answer(HTTPStatus.BAD_REQUEST, "A secret is one line of text. Go back and try again.")
                return
            try:
                store(value)
            except BadInput as error:
                self._answer(HTTPStatus.INTERNAL_SERVER_ERROR, html.escape(str(error)))
            else:
                unused.clear()
                self._answer(HTTPStatus.OK, "Stored. You can close this page.")

        def log_message(self, *_: object) -> None:
            """The address is not for a log."""

        def _is_wanted(self) -> bool:
            if not (is_wanted := bool(unused) and secrets.compare_digest(self.path.encode(), path.encode())):
                self._answer(HTTPStatus.NOT_FOUND, "This link has been used, or is wrong.")
            return is_wanted

        def _answer(self, status: HTTPStatus, content: str) -> None:
            self.send_response(status)
            for header in _HEADERS.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(_PAGE.format(content).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{path}"
        finally:
            server.shutdown()
