"""`signal-cli daemon --http --receive-mode on-connection`, after its manual and its source."""

import base64
import itertools
import json
import re
import threading
from uuid import NAMESPACE_URL, uuid5

from tests.fakes.sockets import SocketServer

ACCOUNT = "+15550100"
_PARAMS = {
    "listGroups": set(),
    "listDevices": set(),
    "getAttachment": {"id"},
    "sendTyping": {"recipient", "groupId"},
    "send": {"recipient", "groupId", "message", "textStyle", "attachments", "quoteTimestamp", "quoteAuthor"},
}


class RpcError(Exception):
    def __init__(self, code, message, result=None):
        self.error = {"code": code, "message": message, "data": result and {"response": {"results": [result]}}}


class FakeSignalCli(SocketServer):
    devices = (None,)
    """Their names. A number that was registered with signal-cli has just the one."""

    def __init__(self):
        super().__init__()
        self.sent, self.troubles, self.attachments = [], [], {}
        self._events, self._delivered, self._stream = [], 0, None
        self._clock, self._changed = itertools.count(1_700_000_000_000), threading.Condition()

    def data(self, text, **fields):
        return {"timestamp": next(self._clock), "message": text, "expiresInSeconds": 0, "viewOnce": False, **fields}

    def receive(self, number, **content):
        source = {"sourceNumber": number, "sourceUuid": str(uuid5(NAMESPACE_URL, str(number))), "sourceName": "Ann"}
        with self._changed:
            self._events.append({"envelope": {**source, "sourceDevice": 1, **content}, "account": ACCOUNT})
            self._changed.notify_all()

    def drop_connections(self):
        with self._changed:
            self._stream = None
            self._changed.notify_all()

    def handle(self, exchange):
        if (exchange.command, exchange.route) == ("GET", "/api/v1/events") and exchange.query["account"] == ACCOUNT:
            return self._serve_events(exchange)
        if (exchange.command, exchange.route) != ("POST", "/api/v1/rpc"):
            return exchange.answer(b"", 404)
        assert exchange.headers["Content-Type"].startswith("application/json")
        request = json.loads(exchange.raw)
        try:
            answer = {"result": self._run(request["method"], **request["params"])}
        except RpcError as refusal:
            answer = {"error": refusal.error}
        return exchange.answer({"jsonrpc": "2.0", "id": request["id"], **answer})

    def _serve_events(self, exchange):
        exchange.close_connection = True
        with self._changed:
            self._stream, at = exchange, self._delivered
            if (last := exchange.headers.get("Last-Event-ID")) is not None:
                at = int(last.removeprefix("run-")) if last.startswith("run-") else 0
            exchange.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
            exchange.send_piece(b":\n")
            while self._stream is exchange:
                for event in self._events[at:]:
                    self._delivered = at = at + 1
                    exchange.send_piece(f"id:run-{at}\nevent:receive\ndata:{json.dumps(event)}\n\n".encode())
                self._changed.wait()

    def _run(self, method, account, **params):
        if account != ACCOUNT:
            raise RpcError(-32602, "Specified account does not exist")
        assert set(params) <= _PARAMS[method]
        if method == "getAttachment":
            return {"data": base64.b64encode(self.attachments[params["id"]]).decode()}
        if method == "listDevices":
            return [{"id": id, "name": name} for id, name in enumerate(self.devices, 1)]
        if method != "send":
            return [] if method == "listGroups" else {}
        if self.troubles:
            raise self.troubles.pop()
        if not (params["message"] or params.get("attachments")):
            raise RpcError(-1, "Sending empty message is not allowed")
        assert len(params["message"].encode()) <= 2048, "Signal's apps would drop it"
        for style in params["textStyle"]:
            found = re.fullmatch(r"(\d+):(\d+):(BOLD|ITALIC|SPOILER|STRIKETHROUGH|MONOSPACE)", style)
            assert int(found[1]) + int(found[2]) <= len(params["message"].encode("utf-16-le")) // 2
        uris = (re.fullmatch(r"data:[^;,]+;filename=[^;,]+;base64,(.*)", uri) for uri in params.get("attachments", ()))
        self.sent.append(params | {"files": [base64.b64decode(uri[1]) for uri in uris]})
        return {"timestamp": next(self._clock), "results": [{"type": "SUCCESS"}]}
