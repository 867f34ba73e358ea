"""A scripted model behind OpenAI's chat completions protocol, on a loopback port.

with FakeModel() as model:
    model.script(Call("terminal", {"command": "ls"}), "Two files.")
    ...  # point model.base_url at model.url
    assert model.requests[-1]["messages"][-1]["role"] == "tool"

Every request costs a user money, so the block fails at its end if one was not scripted or was malformed, or if some
of the script was left. A test that does not care says `model.always("ok")`, or `model.allow(...)`.
"""

import itertools
import json
import re
import socket
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)
    """A string is sent verbatim, so it may be broken JSON."""

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    """The error's message when `status` is not 200."""
    calls: Sequence[Call] = ()
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay: float = 0
    """Seconds before the first byte."""
    cut: bool = False
    """Drop the connection before the last piece of text or arguments."""
    reasoning: str = ""
    length: bool = False
    """Stop at the output limit."""
    usage: tuple[int, int, int] | None = None
    """Input, output and cached tokens. About bytes / 4 when left out."""
    hold: threading.Event | None = None
    """Pause before the last piece until this is set."""
    events: Sequence[dict] | None = None
    """Send exactly these stream events instead."""
    error: dict | None = None
    """The whole body of an error."""


class Rejected(Exception):
    """A request that the real service answers with 400."""


def require(condition, complaint):
    if not condition:
        raise Rejected(complaint)


def halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        self.raw = self.rfile.read(length)
        if len(self.raw) < length:
            raise ConnectionAbortedError
        self.server.handle(self)

    do_GET = do_POST

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, body, status=200, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})})
        self.wfile.write(data)

    def send_piece(self, data):
        self.wfile.write(f"{len(data):x}\r\n".encode() + data + b"\r\n")

    def log_message(self, *_):
        pass


class Loopback(ThreadingHTTPServer):
    """A threaded server for the length of a `with` block. Subclasses write `handle(exchange)`."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        self._thread = threading.Thread(target=self._accept, daemon=True)

    def _accept(self):
        while not self.closing.is_set():
            self.handle_request()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        with suppress(OSError):
            socket.create_connection(self.server_address).close()  # wakes the accepting thread
        self._thread.join()
        self.server_close()


class FakeModel(Loopback):
    """A reply is a `str`, a `Call` or a `Reply`. The other protocols' fakes override the last group of methods."""

    MODEL = "fake-model"
    PREFIX = "/v1"
    ROUTE = r"/v1/chat/completions"
    CONTENT_TYPE = "text/event-stream"

    def __init__(self, *replies, window=200_000):
        super().__init__()
        self.url = self.origin + self.PREFIX
        self.window = window
        self.respond = self._refuse
        """Answers when the script has run out."""
        self.requests = []
        """The parsed body of each completion request; `raw` has its bytes and `headers` its headers."""
        self.raw = []
        self.headers = []
        self.rejected = []
        """The complaints about malformed requests."""
        self.probes = []
        """The paths of all other requests."""
        self.pages = {}
        """More JSON to serve, by path."""
        self._script = deque(replies)
        self._unscripted = []
        self._may_reject = self._may_leave_unused = False
        self._ids = itertools.count(1)
        self._lock = threading.Lock()

    def script(self, *replies):
        self._script.extend(replies)

    def always(self, reply):
        """Give this reply to every request that the script does not cover."""
        self.respond = lambda body: reply

    def allow(self, *, rejected=False, unused=False):
        """Say that the test means to send malformed requests, or to leave some of the script unused."""
        self._may_reject |= rejected
        self._may_leave_unused |= unused

    def __exit__(self, failure, *details):
        super().__exit__(failure, *details)
        if failure:
            return
        assert not self._unscripted, f"the model got requests that were not scripted: {self._unscripted}"
        assert self._may_reject or not self.rejected, f"the model rejected requests: {self.rejected}"
        assert self._may_leave_unused or not self._script, f"the model was never asked for: {list(self._script)}"

    def _refuse(self, body):
        latest = (body.get("messages") or body.get("input") or body["contents"])[-1]
        self._unscripted.append(f"request {len(self.requests)}, ending in {str(latest)[-200:]}")
        return Reply("The test did not script this.", status=400)

    def handle(self, exchange):
        path = exchange.path.partition("?")[0]
        if not re.fullmatch(self.ROUTE, path):
            self.probes.append(path)
            page = {f"{self.PREFIX}/models": self.listing(), **self.pages}.get(path)
            return exchange.answer(page) if page else exchange.answer(self.error(404, "Not found"), 404)
        body, tokens = json.loads(exchange.raw), len(exchange.raw) // 4
        with self._lock:
            self.raw.append(exchange.raw)
            self.headers.append({name.lower(): value for name, value in exchange.headers.items()})
            self.requests.append(body)
        try:
            self.check(body)
        except Rejected as complaint:
            self.rejected.append(str(complaint))
            return exchange.answer(self.error(400, str(complaint)), 400)
        if tokens > self.window:
            return exchange.answer(self.overflow(tokens), 400)
        reply = self.refusal(body, tokens) or self._next(body)
        if self.closing.wait(reply.delay):
            raise ConnectionAbortedError
        if reply.status != 200:
            return exchange.answer(reply.error or self.error(reply.status, reply.text), reply.status, reply.headers)
        written = len(reply.text + reply.reasoning + "".join(call.text for call in reply.calls)) // 4 + 1
        return self._stream(exchange, reply, reply.usage or (tokens, written, 0))

    def _next(self, body):
        try:
            reply = self._script.popleft()
        except IndexError:
            reply = self.respond(body)
        if isinstance(reply, str):
            return Reply(reply)
        return Reply(calls=[reply]) if isinstance(reply, Call) else reply

    def _stream(self, exchange, reply, usage):
        content, ending = self.events(reply, *usage) if reply.events is None else (reply.events, [])
        exchange.begin(200, {"Content-Type": self.CONTENT_TYPE, "Transfer-Encoding": "chunked", **reply.headers})
        for event in content[:-1]:
            exchange.send_piece(self.frame(event))
        while reply.hold and not reply.hold.wait(0.01) and not self.closing.is_set():
            pass
        if reply.cut:
            raise ConnectionAbortedError
        exchange.send_piece(b"".join(map(self.frame, [*content[-1:], *ending])))
        exchange.send_piece(b"")

    def new_id(self, prefix):
        return f"{prefix}_{next(self._ids)}"

    # What follows is particular to the protocol.

    def refusal(self, body, tokens):
        """The error for a sound request that the account's limits do not allow."""

    def listing(self):
        model = {"id": self.MODEL, "object": "model", "created": 0, "owned_by": "fake", "context_length": self.window}
        return {"object": "list", "data": [model]}

    def error(self, status, message, code=None):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def overflow(self, tokens):
        message = f"This model's maximum context length is {self.window} tokens. However, your messages resulted in "
        return self.error(400, f"{message}{tokens} tokens.", "context_length_exceeded")

    def frame(self, event):
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()

    def check(self, body):
        require(body.get("model") and body.get("messages"), "'model' and 'messages' are required")
        require(body.get("stream"), "this fake only streams")
        require(body.get("tools") != [], "'tools' must not be empty")
        require("tool_choice" not in body or "tools" in body, "'tool_choice' is only allowed with 'tools'")
        for function in (tool["function"] for tool in body.get("tools", ())):
            require(re.fullmatch(r"[\w-]{1,64}", function["name"], re.ASCII), "invalid function name")
            require("properties" in function["parameters"], "object schema missing properties")
        waiting = set()
        for index, message in enumerate(body["messages"]):
            role, calls = message["role"], message.get("tool_calls", ())
            require(role != "system" or index == 0, "System message must be at the beginning")
            require(message.get("content") or calls, f"messages[{index}] has no content")
            if role == "tool":
                require(message["tool_call_id"] in waiting, "a 'tool' message must answer a preceding call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, f"these tool_call_ids did not have response messages: {waiting}")
            waiting = {call["id"] for call in calls}
            require(len(waiting) == len(calls), "duplicate tool call id")
            require(all(len(call_id) <= 40 for call_id in waiting), "tool call id too long")
        require(not waiting, f"these tool_call_ids did not have response messages: {waiting}")

    def events(self, reply, read, written, cached):
        """The events that carry the reply, and those that end the stream."""
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": piece} for piece in halves(reply.reasoning)]
        deltas += [{"content": piece} for piece in halves(reply.text)]
        for index, call in enumerate(reply.calls):
            opening = {"id": self.new_id("call"), "type": "function", "function": {"name": call.name, "arguments": ""}}
            pieces = [opening, *({"function": {"arguments": piece}} for piece in halves(call.text))]
            deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        finish = "length" if reply.length else "tool_calls" if reply.calls else "stop"
        ending = [chunk({}, finish), {**chunk({}), "choices": [], "usage": usage}, "[DONE]"]
        return [chunk(delta) for delta in deltas], ending


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0, "model": "fake", "choices": [choice]}
